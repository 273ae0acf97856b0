"""What every kind of file is read as: a layout, and batches of rows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from anyloss.columns import Meaning
from anyloss.tables.layout import Layout


@dataclass(frozen=True)
class Origin:
    """Where rows came from: the numbers that a spreadsheet would show beside them."""

    numbers: np.ndarray
    file: str = ""  # given when the table is in several files

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: np.ndarray | slice) -> "Origin":
        return Origin(self.numbers[rows], self.file)

    def where(self, index: int) -> str:
        return f"row {self.numbers[index]}" + (f" of {self.file}" if self.file else "")


@dataclass(frozen=True)
class Batch:
    """`faults` says, by row number, why a row is unfit to be one of the table's."""

    frame: pl.DataFrame
    origin: Origin
    faults: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def starting_at(cls, first: int, frame: pl.DataFrame) -> "Batch":
        return cls(frame, Origin(np.arange(first, first + frame.height)))

    def take(self, keep: np.ndarray) -> "Batch":
        return Batch(self.frame.filter(keep), self.origin[keep], self.faults)

    def empty_rows(self) -> np.ndarray:
        empty = np.ones(self.frame.height, bool)
        for cells in self.frame:
            blank = cells.is_null()
            if cells.dtype == pl.String:
                blank |= cells.str.strip_chars() == ""
            empty &= blank.to_numpy()
            if not empty.any():
                break
        return empty

    @property
    def size(self) -> int:
        # A cell of text takes 16 bytes besides its characters, which Polars does not count.
        texts = sum(dtype == pl.String for dtype in self.frame.dtypes)
        return int(self.frame.estimated_size()) + (16 * texts + 8) * self.frame.height


class Part(Protocol):
    """One file of a table. `separator` is None unless the file is text, and `notices` tell
    of rows that were left out while it was read."""

    notices: list[str]

    @property
    def layout(self) -> Layout: ...

    @property
    def separator(self) -> str | None: ...

    def batches(
        self, needed: Collection[str], numeric: Collection[str], known: Mapping[str, Meaning]
    ) -> Iterator[Batch]:
        """The rows in order, with at least the `needed` columns.

        Columns in `numeric`, which may change between batches, have held nothing but plain numbers
        so far, and may be parsed as such in place of text. `known` are the meanings that a
        model has for its columns: there are some only if the rows are read to be predicted for.
        """
        ...
