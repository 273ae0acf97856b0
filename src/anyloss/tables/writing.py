"""Rows with their predictions -> CSV, TSV or Parquet."""

import gzip
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import PurePath
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from anyloss.errors import InputError
from anyloss.tables.cells import is_number, tidy
from anyloss.tables.layout import Layout
from anyloss.tables.predicting import Predicted


def check_format(name: str) -> None:
    suffix = PurePath(name).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".zip", ".bz2", ".xz"):
        raise InputError(f"Cannot write {suffix} files. Use .csv, .tsv, .csv.gz or .parquet.")


def write(table: Predicted, file: IO[bytes], name: str) -> None:
    """Write in the format that the end of `name` asks for, and otherwise as CSV."""
    suffixes = [suffix.lower() for suffix in PurePath(name).suffixes]
    if suffixes[-1:] in ([".parquet"], [".pq"]):
        _write_parquet(table, file)
        return
    separator = "\t" if ".tsv" in suffixes[-2:] else ","
    packed = suffixes[-1:] == [".gz"]
    with gzip.GzipFile("", "wb", 4, file) if packed else nullcontext(file) as stream:
        for frame in chain([pl.DataFrame([table.header], orient="row")], table.frames()):
            cells = pl.DataFrame([_as_cells(column) for column in frame])
            # Through Python, so that a full disk or a closed pipe raises its own OSError.
            stream.write(cells.write_csv(include_header=False, separator=separator).encode())


def _as_cells(column: pl.Series) -> pl.Series:
    """A column fit for CSV, with text that a spreadsheet would run marked as text."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        texts = [None if value is None else str(value) for value in column.to_list()]
        column = pl.Series(column.name, texts, pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    # Most cells that start with a sign are plain negative numbers, and a cast finds those fastest.
    rows = column.cast(pl.Float64, strict=False).is_null().arg_true()
    rows = rows.filter(column[rows].str.contains(r"^(\s*[-=+@]|[\t\r])").fill_null(False))
    if not len(rows):
        return column
    cell = pl.first()
    harmless = is_number(tidy(cell), ".") | is_number(tidy(cell), ",") | cell.is_in(["-", "--"])
    marked = column[rows].to_frame().select(pl.when(harmless).then(cell).otherwise("'" + cell))
    return column.clone().scatter(rows, marked.to_series())


def _write_parquet(table: Predicted, file: IO[bytes]) -> None:
    names = Layout(tuple(table.header), len(table.header), 0).names
    # The files of one table may store a column in different types.
    types = pl.concat([frame.clear() for frame in table.frames()], how="vertical_relaxed").dtypes
    schema = pl.Schema(zip(names, types, strict=True))

    def frames(*pushed_down: Any) -> Iterator[pl.DataFrame]:
        for frame in table.frames():
            frame.columns = names
            yield frame.cast(schema)

    try:
        register_io_source(frames, schema=schema).sink_parquet(file)
    except (pl.exceptions.PolarsError, OSError) as error:
        # Polars gives the cause of a failed write, such as a full disk, only in its text.
        if found := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from None
        raise
