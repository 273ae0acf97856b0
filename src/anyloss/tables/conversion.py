"""A batch of a file's cells -> numbers and labels, once the columns' meanings are known."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from anyloss.columns import Column, Labels, Meaning, quoted
from anyloss.errors import InputError
from anyloss.tables import cells, gaps
from anyloss.tables.batches import Batch
from anyloss.tables.typed import from_polars

_STRAYS = {"number": "text", "date": "a cell that is no date", "flag": "neither yes nor no"}


def read_columns(
    batch: Batch,
    meanings: Mapping[str, Meaning],
    levels: Mapping[str, Collection[str]],
    advice: Callable[[str], str],
) -> dict[str, Column]:
    """The columns with the given meanings. A cell that does not suit its column is an error.

    Text that looks like a gap is one, unless it is among the column's `levels`.
    """
    columns: dict[str, Column] = {}
    for name, meaning in meanings.items():
        column = batch.frame[name]
        if meaning.kind == "category":
            columns[name] = _read_category(column, levels.get(name, ()))
            continue
        values, stray = read_values(column, meaning)
        what = _STRAYS[meaning.kind] if column.dtype == pl.String else f"no {meaning.kind}"
        if stray is None and np.isinf(values).any():
            stray, what = int(np.isinf(values).argmax()), "an infinite value"
        if stray is not None:
            cell = str(column[stray])
            raise InputError(
                f'Column "{name}" has {what} in {batch.origin.where(stray)} '
                f"({quoted(cell)}). {advice(name)} {gaps.suggestion(cell)}"
            )
        columns[name] = values
    return columns


def read_values(column: pl.Series, meaning: Meaning) -> tuple[np.ndarray, int | None]:
    """A column as numbers, with the first row that cannot be read so."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.read(column.cast(pl.String), meaning)
    found, values = from_polars(gaps.blanked(column, meaning.na), meaning)
    if (found.kind == "date") != (meaning.kind == "date") and column.count():
        return np.full(len(column), np.nan), column.is_not_null().arg_max()
    return np.asarray(values), None


def _read_category(column: pl.Series, levels: Collection[str]) -> Column:
    labels = from_polars(column)[1]
    if column.dtype != pl.String or isinstance(labels, np.ndarray):
        return labels
    texts = [text.strip() for text in labels.texts]
    is_gap = [cells.is_gap(text, cells.TEXT_GAP) and text not in levels for text in texts]
    return Labels(np.where(np.array([*is_gap, True])[labels.codes], -1, labels.codes), texts)
