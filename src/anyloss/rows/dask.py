"""Dask arrays and data frames: X's partitions, each with its share of y and the other vectors."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from anyloss.errors import InputError
from anyloss.rows.arrays import numeric
from anyloss.rows.files import from_pieces
from anyloss.rows.lazy import OfPart, Recipe, counted_from, eager, is_dask, labels_of, share
from anyloss.rows.table import Rows


class Partitions:
    """A Dask array or data frame. The vectors may be partitioned in any way, or be in memory."""

    def __init__(self, X: Any, vectors: Sequence[Any], columns: tuple[str, ...]) -> None:
        X = _whole_rows(X)
        self.example = _example(X)
        self._columns = columns
        collections = [X, *(_whole_rows(v) if v.ndim > 1 else v for v in vectors if is_dask(v))]
        # Optimised apart, X and y would each repeat a read or a shuffle, and its order may differ.
        tasks = [np.ravel(c.to_delayed(optimize_graph=False)).tolist() for c in collections]
        (kept,) = dask.persist(tasks)
        (lengths,) = dask.compute(list(map(_lengths, collections, kept)))
        self._X, *others = map(_Partitioned, kept, ([0, *accumulate(n)] for n in lengths))
        self.n = self._X.edges[-1]
        self._vectors = [
            others.pop(0).checked(label, self.n) if is_dask(v) else eager(v, label, self.n)
            for v, label in zip(vectors, labels_of(columns), strict=True)
        ]

    def each(self, function: OfPart) -> list[Any]:
        return list(dask.compute(*(dask.delayed(function)(part) for part in self._X.parts)))

    def rows(self, matrix: OfPart, names: Sequence[str]) -> Rows:
        make = dask.delayed(Recipe(matrix, self._columns).piece, traverse=False)
        tasks = [
            make(part, [_share(v, start, stop) for v in self._vectors], start)
            for part, (start, stop) in zip(self._X.parts, pairwise(self._X.edges), strict=True)
            if start < stop
        ]
        if (client := _current_client()) is None:
            return from_pieces(dask.compute(*tasks), names)
        from anyloss.rows.cluster import computed_on

        return computed_on(client, tasks, names)


def _current_client() -> Any:
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None


@dataclass(frozen=True)
class _Partitioned:
    """Part i holds the rows from `edges[i]` up to `edges[i + 1]`."""

    parts: list[Any]
    edges: list[int]
    label: str = "X"

    def checked(self, label: str, n: int) -> "_Partitioned":
        if self.edges[-1] != n:
            raise InputError(f"The lengths differ: {label} has {self.edges[-1]:,} rows, not {n:,}.")
        return _Partitioned(self.parts, self.edges, label)


def _share(values: Any, start: int, stop: int) -> Any:
    if not isinstance(values, _Partitioned):
        return share(values, start, stop)
    first, last = bisect_right(values.edges, start) - 1, bisect_left(values.edges, stop)
    skip = start - values.edges[first]
    return dask.delayed(_cut)(values.parts[first:last], values.label, skip, skip + stop - start)


def _cut(parts: Sequence[Any], label: str, start: int, stop: int) -> np.ndarray:
    return np.concatenate([numeric(part, label) for part in parts])[start:stop].copy()


def mapped(X: Any, predict: OfPart) -> Any:
    """A lazy array, or for a data frame a lazy series with the same index."""
    X = _whole_rows(X)

    def of_part(part: Any) -> np.ndarray:
        with counted_from(None):
            return predict(part) if part.shape[0] else np.zeros(0)

    def as_series(part: Any) -> Any:
        import pandas as pd

        return pd.Series(of_part(part), part.index, name="prediction")

    predict(X._meta if hasattr(X, "columns") else _example(X)[:0])  # wrong columns show at once
    if hasattr(X, "columns"):
        return X.map_partitions(as_series, meta=("prediction", float))
    return X.map_blocks(of_part, drop_axis=1, meta=np.zeros(0))


def _whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise InputError(
            "X must have a row for each sample and a column for each feature, but it has "
            f"{X.ndim} dimension{'s' * (X.ndim != 1)}. For one feature, pass a table of one column."
        )
    return X if hasattr(X, "columns") else X.rechunk({1: -1})


def _example(X: Any) -> Any:
    """Made-up rows of the right types: with none, text could not be told from numbers."""
    return X._meta_nonempty if hasattr(X, "columns") else np.zeros((1, X.shape[1]), X.dtype)


def _lengths(collection: Any, parts: Sequence[Any]) -> list[Any]:
    known = collection.chunks[0] if hasattr(type(collection), "chunks") else [np.nan]
    return [part.shape[0] for part in parts] if np.isnan(known).any() else list(known)
