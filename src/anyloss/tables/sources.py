"""Paths -> the files of one table, each opened as what its first bytes say it is."""

import glob
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import polars as pl

from anyloss.columns import DateOrder
from anyloss.errors import InputError, did_you_mean
from anyloss.spill import naming_the_folder, scratch_file
from anyloss.tables.batches import Part
from anyloss.tables.delimited import Delimited
from anyloss.tables.packing import DAMAGE, unpacked
from anyloss.tables.parquet import Parquet

BATCH_CELLS = 2**21

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET = rb"PAR1[^\t\n\r -~]"  # with more text after it, PAR1 is a heading
_TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".parquet", ".pq", ".xlsx", ".xls"}
_DAMAGED = "The file is damaged or cut short. Get a new copy of it."


@dataclass(frozen=True)
class Source:
    """Where a table is, and the user's word on what its files leave open.

    Each path is a file, a folder, a pattern with * or ?, or "-" for standard input. `na` are
    further spellings of a missing value, and `keep_nines` says that -999 and the like are not.
    `watch` is told the share of the input that has been read.
    """

    paths: Sequence[str]
    sheet: str | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None
    na: Sequence[str] = ()
    keep_nines: bool = False
    watch: Callable[[float], None] | None = None

    def files(self) -> list[str]:
        return list(dict.fromkeys(file for path in self.paths for file in _expand(path)))


def _expand(path: str) -> list[str]:
    if Path(path).is_dir():
        inside = sorted(file for file in Path(path).rglob("*") if _is_table(file, Path(path)))
        # Notes and exports often lie beside the data, so text and workbooks come second.
        main = [file for file in inside if not {".txt", ".xls", ".xlsx"} & set(file.suffixes)]
        if not inside:
            raise InputError(f"The folder {path} holds no CSV, TSV, Excel or Parquet file.")
        return [str(file) for file in main or inside]
    if path == "-" or Path(path).exists():
        return [path]
    if matches := sorted(glob.glob(path, recursive=True)):
        return [file for match in matches for file in _expand(match)]
    beside = glob.glob(str(Path(glob.escape(path)).parent / "*"))
    raise InputError(f"There is no file {path}.{did_you_mean(path, beside[:1000])}")


def _is_table(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    return not hidden and bool(_TABLES & set(map(str.lower, file.suffixes))) and file.is_file()


@contextmanager
def opened(
    path: str, sheet: str | None, expected: Collection[str], gaps: Collection[str]
) -> Iterator[tuple[Part, Callable[[], float]]]:
    """A file, and the share of it read so far. Within the block, damage is reported as such.

    `expected` names and the user's spellings of `gaps` help to find the table in it.
    """
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        if path == "-" or not file.seekable():
            pipe, file = file, scratch_file(stack)
            with naming_the_folder():
                shutil.copyfileobj(pipe, file)
                file.flush()
        size = file.seek(0, 2)
        file.seek(0)
        magic = file.read(8)
        file.seek(0)
        if sheet is not None and not magic.startswith(_WORKBOOKS):
            raise InputError("--sheet is for Excel workbooks, and this file is not one.")
        if magic.startswith(_WORKBOOKS):
            from zipfile import BadZipFile

            from fastexcel import FastExcelError

            from anyloss.tables.workbook import Workbook

            with _refusing((*DAMAGE, BadZipFile), (FastExcelError, NotImplementedError)):
                yield Workbook(file, expected, gaps, sheet), lambda: 1.0
        elif re.match(_PARQUET, magic):
            file.seek(-4, 2)
            if file.read() != b"PAR1":
                raise InputError(_DAMAGED)
            file.seek(0)
            with _refusing(DAMAGE, (pl.exceptions.PolarsError, pl.exceptions.PanicException)):
                parquet = Parquet(file, path, BATCH_CELLS)
                yield parquet, lambda: parquet.share_read
        else:
            with _refusing(DAMAGE):
                yield Delimited(unpacked(file, magic), expected, gaps), lambda: file.tell() / size


@contextmanager
def _refusing(
    damage: tuple[type[BaseException], ...], unreadable: tuple[type[BaseException], ...] = ()
) -> Iterator[None]:
    """A library that cannot read a whole file knows why, so its own reason is passed on."""
    try:
        yield
    except unreadable as error:
        reason = str(error).partition("\n")[0].rstrip(".")[:300]
        raise InputError(f"The file cannot be read ({reason}). Save it again, or as CSV.") from None
    except damage as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(_DAMAGED) from None
