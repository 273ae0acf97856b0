"""Dask arrays and data frames: X's partitions, each with its share of y and the other vectors."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from anyloss.errors import InputError
from anyloss.keys import KEYS, joint_codes
from anyloss.rows.arrays import unmasked
from anyloss.rows.files import from_pieces
from anyloss.rows.lazy import (
    OfPart,
    by_label,
    counted_from,
    has_own_order,
    in_memory,
    is_dask,
    piece,
    ranked_share,
    share,
    values_in,
)
from anyloss.rows.pairing import Labelling, check_labellings, has_index
from anyloss.rows.shuffles import check_shuffles
from anyloss.rows.table import Rows
from anyloss.rows.vectors import WEIGHTS, Vector, Vectors, Y


class Partitions:
    """A Dask array or data frame. The vectors may be partitioned in any way, or be in memory."""

    def __init__(self, X: Any, vectors: Vectors) -> None:
        X = _whole_rows(X)
        self.example = _example(X)
        kept = _persisted(by_label(X, vectors))
        self._X = kept["X"]
        self.n = self._X.edges[-1]
        self._vectors = {
            role: kept[given.label].as_vector(given.label, self.n)
            if is_dask(given.values)
            else in_memory(role, given, self.n)
            for role, given in vectors.items()
        }

    def each(self, function: Callable[[Any, Any], Any]) -> list[Any]:
        return self._each_with(WEIGHTS, function)

    def each_target(self, function: OfPart) -> list[Any]:
        return self._each_with(Y, lambda _, y: function(y))

    def rows(self, matrix: OfPart, names: Sequence[str], target: OfPart) -> Rows:
        labels = {role: label for role, (_, label) in self._vectors.items()}
        vectors = [self._numbers(role, given) for role, given in self._vectors.items()]
        make = dask.delayed(partial(piece, matrix, target, labels), traverse=False)
        tasks = [
            make(part, [_share(values, start, stop) for values in vectors], start)
            for part, start, stop in self._X.filled()
        ]
        if (client := _current_client()) is None:
            return from_pieces(dask.compute(*tasks), names)
        from anyloss.rows.cluster import computed_on

        return computed_on(client, tasks, names)

    def _each_with(self, role: str, function: Callable[[Any, Any], Any]) -> list[Any]:
        values = self._vectors[role].values if role in self._vectors else None
        of_part = dask.delayed(lambda part, share: function(part, values_in(part, share)))
        tasks = (of_part(part, _share(values, *edges)) for part, *edges in self._X.filled())
        return list(dask.compute(*tasks))

    def _numbers(self, role: str, given: Vector) -> Any:
        """A key on the workers is ranked over all the partitions."""
        values, label = given
        if role not in KEYS or isinstance(values, np.ndarray):
            return values
        tasks = [
            dask.delayed(ranked_share)(part, _share(values, start, stop), label, start)
            for part, start, stop in self._X.filled()
        ]
        return joint_codes(dask.compute(*tasks), label)


def computed(X: Any, vectors: Vectors) -> Vectors:
    """The vectors in memory, for an X that is not Dask's."""
    kept = _persisted(by_label(X, vectors))
    return {
        role: Vector(_joined(dask.compute(*kept[label].parts)) if label in kept else values, label)
        for role, (values, label) in vectors.items()
    }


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

    def as_vector(self, label: str, n: int) -> Vector:
        if self.edges[-1] != n:
            raise InputError(f"The lengths differ: {label} has {self.edges[-1]:,} rows, not {n:,}.")
        return Vector(self, label)

    def filled(self) -> Iterator[tuple[Any, int, int]]:
        """Each part that has rows, with its edges."""
        for part, (start, stop) in zip(self.parts, pairwise(self.edges), strict=True):
            if start < stop:
                yield part, start, stop


def _persisted(arguments: Mapping[str, Any]) -> dict[str, _Partitioned]:
    """Those that are Dask's, computed together, once nothing shows that rows are mispaired."""
    lazy = {
        label: _whole_rows(values) if values.ndim > 1 else values
        for label, values in arguments.items()
        if is_dask(values)
    }
    # Optimised apart, X and y would each repeat a read or a shuffle, and its order may differ.
    tasks = {
        label: np.ravel(collection.to_delayed(optimize_graph=False)).tolist()
        for label, collection in lazy.items()
    }
    apart = [label for label, values in arguments.items() if has_own_order(values)]
    if len(apart) > 1:
        check_shuffles({label: tasks.get(label, []) for label in apart})
    (kept,) = dask.persist(tasks)
    indexed = {label: [values] for label, values in arguments.items() if has_index(values)}
    indexed |= {label: kept[label] for label in lazy if hasattr(lazy[label], "index")}
    lengths, labellings = dask.compute(
        {label: _lengths(lazy[label], kept[label]) for label in lazy},
        {label: _labellings(indexed[label]) for label in indexed} if len(indexed) > 1 else {},
    )
    check_labellings(
        {label: sum(labellings[label], Labelling()) for label in apart if label in labellings}
    )
    return {label: _Partitioned(kept[label], [0, *accumulate(lengths[label])]) for label in lazy}


def _labellings(parts: Sequence[Any]) -> list[Any]:
    return [Labelling.of(p) if has_index(p) else dask.delayed(Labelling.of)(p) for p in parts]


def _share(values: Any, start: int, stop: int) -> Any:
    if not isinstance(values, _Partitioned):
        return share(values, start, stop)
    first, last = bisect_right(values.edges, start) - 1, bisect_left(values.edges, stop)
    skip = start - values.edges[first]
    return dask.delayed(_cut)(values.parts[first:last], skip, skip + stop - start)


def _cut(parts: Sequence[Any], start: int, stop: int) -> np.ndarray:
    return _joined(parts)[start:stop].copy()


def _joined(parts: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.asarray(unmasked(part)) for part in parts])


def mapped(X: Any, predict: OfPart) -> Any:
    """A lazy array, or for a data frame a lazy series with the same index."""
    X = _whole_rows(X)

    def of_part(part: Any) -> np.ndarray:
        with counted_from(None):
            return predict(part) if part.shape[0] else np.zeros(0)

    def as_series(part: Any) -> Any:
        import pandas as pd

        return pd.Series(of_part(part), part.index, name="prediction")

    predict(
        _example(X).iloc[:0] if hasattr(X, "columns") else _example(X)[:0]
    )  # wrong columns show at once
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
    if not hasattr(X, "columns"):
        return np.zeros((1, X.shape[1]), X.dtype)
    from dask.dataframe.utils import make_meta, meta_nonempty

    return meta_nonempty(make_meta(X))


def _lengths(collection: Any, parts: Sequence[Any]) -> list[Any]:
    known = collection.chunks[0] if hasattr(type(collection), "chunks") else [np.nan]
    return [part.shape[0] for part in parts] if np.isnan(known).any() else list(known)
