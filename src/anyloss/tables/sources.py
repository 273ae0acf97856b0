"""Paths -> the files of one table, each opened as what its first bytes say it is."""

import bz2
import glob
import gzip
import lzma
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import polars as pl

from anyloss.errors import InputError, did_you_mean
from anyloss.spill import naming_the_folder, scratch_file
from anyloss.tables.batches import Batch, Part
from anyloss.tables.columns import DateOrder
from anyloss.tables.delimited import Delimited
from anyloss.tables.layout import Layout

BATCH_CELLS = 2**21

# Patterns for the first bytes of a file.
_PACKINGS = {b"\x1f\x8b": gzip, b"BZh[1-9]1AY&": bz2, b"\xfd7zXZ": lzma}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".parquet", ".pq", ".xlsx", ".xls"}


@dataclass(frozen=True)
class Source:
    """Where a table is, and the user's word on what its files leave open.

    Each path is a file, a folder, a pattern with * or ?, or "-" for standard input. `watch` is
    told the share of the input that has been read.
    """

    paths: Sequence[str]
    sheet: str | None = None
    decimal: str | None = None
    date_order: DateOrder | None = None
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
    path: str, sheet: str | None, expected: Collection[str]
) -> Iterator[tuple[Part, Callable[[], float]]]:
    """A file, and the share of it read so far. Within the block, damage is reported as such."""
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
        damage: tuple[type[BaseException], ...] = (OSError, EOFError, zlib.error, lzma.LZMAError)
        try:
            if magic.startswith(_WORKBOOKS):
                from fastexcel import FastExcelError

                from anyloss.tables.workbook import Workbook

                damage += (FastExcelError, zipfile.BadZipFile, NotImplementedError)
                yield Workbook(file, expected, sheet), lambda: 1.0
            elif magic.startswith(b"PAR1"):
                damage += (pl.exceptions.PolarsError, pl.exceptions.PanicException)
                parquet = _Parquet(file, path)
                yield parquet, lambda: parquet.share_read
            else:
                packing = next((m for k, m in _PACKINGS.items() if re.match(k, magic)), None)
                stream = packing.open(file) if packing else file
                yield Delimited(stream, expected), lambda: file.tell() / size
        except damage as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise InputError("The file is damaged or cut short. Get a new copy of it.") from None


class _Parquet:
    separator = None

    def __init__(self, file: IO[bytes], path: str) -> None:
        # Folders named like year=2024 hold a column that the files in them leave out.
        folders = (part.partition("=") for part in Path(path).parent.parts)
        self._file = file
        stored = self._scan().collect_schema().names()
        self._implied = {k: unquote(v) for k, _, v in folders if k and v and k not in stored}
        header = (*stored, *self._implied)
        self.layout = Layout(header, len(header), 0)
        self.share_read = 0.0

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._file)

    def batches(self, plain: Collection[str]) -> Iterator[Batch]:
        total = self._scan().select(pl.len()).collect().item()
        step = max(BATCH_CELLS // self.layout.width, 1)
        implied = {name: pl.lit(value) for name, value in self._implied.items()}
        for start in range(0, total, step):
            # A scan for each batch: one scan of the whole file would keep all of it mapped.
            frame = self._scan().slice(start, step).with_columns(**implied).collect()
            frame.columns = self.layout.names
            self.share_read = (start + frame.height) / total
            yield Batch.starting_at(start + 1, frame)
