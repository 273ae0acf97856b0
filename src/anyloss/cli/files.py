"""The options that say where a table is, and settle what its files leave open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from anyloss.cli.options import option
from anyloss.cli.progress import progress

if TYPE_CHECKING:
    from anyloss.tables.sources import Source


@dataclass(frozen=True)
class ReadingOptions:
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...",
            help="CSV or other text, Excel or Parquet; a folder or pattern; - for standard input.",
        ),
    ]
    sheet: Annotated[str | None, option("NAME", "The sheet of an Excel workbook.")] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, if the file leaves it open.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        Option(help="Whether the day or the month is first, if the file leaves it open."),
    ] = None
    na: Annotated[
        list[str] | None,
        option("CODE", "A further spelling of a missing value, such as MM or -999. Repeatable."),
    ] = None

    def source(self) -> "Source":
        from anyloss.tables.sources import Source

        return Source(self.files, self.sheet, self.decimal, self.date_order, self.na or ())

    def found(self) -> list[str]:
        """The files, with folders and patterns expanded."""
        return self.source().files()

    @contextmanager
    def reading(self, meanwhile: Callable[[], object] = lambda: None) -> Iterator["Source"]:
        """A source that shows its progress, and calls `meanwhile` between batches."""
        with progress() as show:

            def watch(share: float) -> None:
                meanwhile()
                show(f"Reading: {share:.0%}")

            yield replace(self.source(), watch=watch)


@dataclass(frozen=True)
class FileOptions(ReadingOptions):
    """For a table to fit on. In one to predict for, the model says which numbers are codes."""

    keep_nines: Annotated[
        bool, Option("--keep-nines", help="Take -99, -999 and the like as real values.")
    ] = False

    def source(self) -> "Source":
        return replace(super().source(), keep_nines=self.keep_nines)
