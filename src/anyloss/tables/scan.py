"""The one pass over a table's files: parse, survey, and keep the columns that are wanted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import cast

import numpy as np
import polars as pl

from anyloss.errors import InputError
from anyloss.spill import Spill
from anyloss.tables import cells
from anyloss.tables.batches import Batch, Origin
from anyloss.tables.columns import DateOrder, Kind, Meaning, Names, loose, quoted
from anyloss.tables.layout import Layout
from anyloss.tables.sources import Source, opened
from anyloss.tables.survey import Survey, favoured, take_in


class Scan:
    """A table that has been read. Its `batches` hold numbers where that much is certain, and text
    where the meaning depends on the rest of the file.

    `expected` are names that help to find the header, and `choose` picks the wanted columns from
    it. Given `written`, every cell is also kept there as it stands, and so are empty rows.
    Columns in `text` are known to be categories, however much their cells look like numbers.
    """

    layout: Layout
    last_row: tuple[object, ...]

    def __init__(
        self,
        source: Source,
        expected: Collection[str],
        choose: Callable[[Layout], list[str]],
        written: Spill[pl.DataFrame] | None = None,
        text: Collection[str] = (),
    ) -> None:
        self.source = source
        self._text = set(map(loose, text))
        self.batches: Spill[Batch] = Spill()
        self.surveys: dict[str, Survey] = defaultdict(Survey)
        self.notices: list[str] = []
        self.wanted: list[str] = []
        self.separator: str | None = None
        self._numeric: dict[str, str] = {}  # the decimal mark of columns that are surely numbers
        self._plain: set[str] = set()  # those that the reader may parse itself
        self._keeps_text = written is not None
        self._usual: dict[tuple[str, str], str | None] = {}  # the whole file's conventions
        for batch, share in self._rows(expected, choose, keep_empty=written is not None):
            if written is not None:
                written.append(batch.frame, batch.size)
            batch = Batch(self._parsed(batch.frame[self.wanted]), batch.origin)
            self.batches.append(batch, batch.size)
            if source.watch:
                source.watch(share)
        if not len(self.batches):
            raise InputError(f"{_shown(source.files()[0])}: The file has no rows of data.")

    def meaning(self, name: str, kind: Kind, known: Meaning | None = None) -> Meaning:
        """The conventions of a column: the user's, its own, its file's, or those `known` before."""
        survey = self.surveys[name]
        if kind == "date":
            order = self._convention(name, ("dmy", "mdy"), self.source.date_order)
            order = order or (known.date_order if known else None)
            if not order and survey.sorts["3/4"]:
                raise InputError(
                    f'In column "{name}", {quoted(survey.examples["3/4"])} could have the day or '
                    "the month first. Pass --date-order dmy or --date-order mdy."
                )
            return Meaning(kind, date_order=cast(DateOrder | None, order))
        if kind != "number":
            return Meaning(kind)
        decimal = self.decimal(name) or (known.decimal if known else None)
        doubts = ["1,234", "1.234"] if self.separator == ";" else ["1,234"]
        example = next((survey.examples[sort] for sort in doubts if survey.sorts[sort]), None)
        if not decimal and example:
            doubt = f'In column "{name}", {quoted(example)} could have thousands or decimals.'
            if self.separator != ",":
                raise InputError(f'{doubt} Name the decimal mark: --decimal "." or --decimal ",".')
            self.notices.append(f'{doubt} Read as thousands; otherwise pass --decimal ",".')
            decimal = "."
        return Meaning(kind, decimal)

    def decimal(self, name: str) -> str | None:
        return self._convention(name, (".", ","), self.source.decimal)

    def _convention(self, name: str, options: tuple[str, str], given: str | None) -> str | None:
        if found := given or favoured([self.surveys[name]], options):
            return found
        if options not in self._usual:
            self._usual[options] = favoured(self.surveys.values(), options)
        return self._usual[options]

    def _rows(
        self, expected: Collection[str], choose: Callable[[Layout], list[str]], keep_empty: bool
    ) -> Iterator[tuple[Batch, float]]:
        """Each batch, with the share of the input that has then been read."""
        files = self.source.files()
        for done, file in enumerate(files):
            try:
                with opened(file, self.source.sheet, expected) as (part, share_read):
                    if not done:
                        self.layout, self.separator = part.layout, part.separator
                        self.notices += part.layout.notices
                        self.wanted = choose(part.layout)
                    needed = self.layout.names if keep_empty else self.wanted
                    theirs = Names(part.layout.names)
                    names = {theirs.find(name): name for name in needed}
                    for batch in _without_empty_rows(part.batches(self._plain), keep_empty):
                        self.last_row = batch.frame.row(-1)
                        frame = pl.DataFrame({new: batch.frame[old] for old, new in names.items()})
                        share = (done + share_read()) / len(files)
                        origin = Origin(batch.origin.numbers, file if len(files) > 1 else "")
                        yield Batch(frame, origin), share
            except InputError as error:
                raise InputError(f"{_shown(file)}: {error}") from None

    def _parsed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Survey a batch, and turn its text into numbers where nothing later can change them."""
        frame = self._with_numbers(frame)
        take_in(self.surveys, frame)
        self._usual.clear()
        for name in (column.name for column in frame if column.dtype == pl.String):
            self._numeric.pop(name, None)
            sorts = self.surveys[name].sorts
            if loose(name) in self._text:
                continue
            if sorts["number"] and not sorts["word"] + sorts["date"] + sorts["007"]:
                decimal = self.decimal(name)
                if decimal or not (self.separator == ";" or sorts["1,234"]):
                    self._numeric[name] = decimal or "."
        return self._with_numbers(frame)

    def _with_numbers(self, frame: pl.DataFrame) -> pl.DataFrame:
        texts = [column.name for column in frame if column.dtype == pl.String]
        self._plain.difference_update(texts)
        for decimal in ".,":
            part = pl.DataFrame([frame[n] for n in texts if self._numeric.get(n) == decimal])
            if part.width:
                read = cells.read_numbers(part, decimal)
                frame = frame.with_columns(values for values, stray in read if stray is None)
                if decimal == "." and not self._keeps_text:
                    gaps = part.cast(pl.Float64, strict=False).null_count().row(0)
                    same = zip(part, gaps, strict=True)
                    self._plain.update(c.name for c, count in same if c.null_count() == count)
        return frame


def _without_empty_rows(batches: Iterator[Batch], keep_inner: bool) -> Iterator[Batch]:
    """Drop the empty rows, or only those that no data follows."""
    waiting: list[Batch] = []
    for batch in batches:
        empty = batch.empty_rows()
        if keep_inner:
            empty = np.logical_and.accumulate(empty[::-1])[::-1]
        if not empty.all():
            yield from waiting
            waiting.clear()
            yield batch.take(~empty) if empty.any() else batch
        if keep_inner and empty.any():
            waiting.append(batch.take(empty))


def _shown(file: str) -> str:
    return "Standard input" if file == "-" else file
