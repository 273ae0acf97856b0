"""A Parquet file, with the columns that its folders stand for."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import polars as pl

from anyloss.columns import Meaning, quoted
from anyloss.errors import InputError
from anyloss.tables.batches import Batch
from anyloss.tables.layout import Layout

_MAX_DECIMAL_DIGITS = 38  # Polars holds a decimal in 128 bits


class Parquet:
    separator = None

    def __init__(self, file: IO[bytes], path: str, batch_cells: int) -> None:
        # Polars knows time zones by name, and otherwise refuses a file that has one like +05:30.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        self._file, self._batch_cells = file, batch_cells
        self._stored = self._scan().collect_schema()
        self._implied = _partition(path, self._stored)
        header = (*self._stored, *self._implied)
        self.layout = Layout(header, len(header), 0)
        self.notices: list[str] = []
        self.share_read = 0.0

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._file)

    def batches(
        self, needed: Collection[str], numeric: Collection[str], known: Mapping[str, Meaning]
    ) -> Iterator[Batch]:
        total = self._scan().select(pl.len()).collect().item()
        step = max(self._batch_cells // self.layout.width, 1)
        columns = list(self._columns(needed))
        for start in range(0, total, step):
            # A scan for each batch: one scan of the whole file would keep all of it mapped.
            frame = self._scan().slice(start, step).select(columns).collect()
            self.share_read = (start + frame.height) / total
            yield Batch.starting_at(start + 1, frame)

    def _columns(self, needed: Collection[str]) -> Iterator[pl.Expr]:
        names = self.layout.names
        for at, dtype in enumerate(self._stored.dtypes()):
            if isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MAX_DECIMAL_DIGITS:
                if names[at] in needed:
                    raise InputError(
                        f"Column {quoted(names[at])} holds decimals of {dtype.precision} digits, "
                        f"and at most {_MAX_DECIMAL_DIGITS} can be read. Store it as floating "
                        "point, or leave it out."
                    )
            elif isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
                yield pl.nth(at).dt.convert_time_zone("UTC").alias(names[at])
            else:
                yield pl.nth(at).alias(names[at])
        for name, value in zip(names[len(self._stored) :], self._implied.values(), strict=True):
            yield pl.repeat(value, pl.len(), dtype=pl.String).alias(name)


def _partition(path: str, stored: Collection[str]) -> dict[str, str]:
    """The columns that folders named like year=2024 hold, and the file does not."""
    folders = (folder.partition("=") for folder in Path(path).parent.parts)
    return {key: unquote(text) for key, _, text in folders if key and text and key not in stored}
