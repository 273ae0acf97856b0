"""Tables that are computed a part at a time: what they have in common, and Polars' LazyFrame."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.arrays import check_signs, compressed, numeric, vector
from anyloss.rows.files import Piece, from_pieces
from anyloss.rows.table import Rows
from anyloss.spill import Spill

BATCH_CELLS = 2**21

OfPart = Callable[[Any], Any]


@dataclass(frozen=True)
class Recipe:
    """How to make a piece from a part of X and its share of the vectors. They come in the order
    y, the weights or None, and the loss's `columns`."""

    matrix: OfPart
    columns: tuple[str, ...]

    def piece(self, X: Any, vectors: Sequence[Any], start: int) -> Piece:
        with counted_from(start):
            matrix = self.matrix(X)
        if not isinstance(matrix, np.ndarray):
            matrix = compressed(matrix)
        n = X.shape[0]
        y, weights, *data = (
            v if v is None else vector(np.full(n, v) if np.isscalar(v) else v, label, n, start)
            for v, label in zip(vectors, labels_of(self.columns), strict=True)
        )
        if weights is not None:
            check_signs(weights, start)
        return matrix, y, weights, dict(zip(self.columns, data, strict=True))  # type: ignore[return-value, arg-type]


class Parts(Protocol):
    """X and its vectors, computed once and kept. `example` has X's columns and their types."""

    example: Any
    n: int

    def each(self, function: OfPart) -> list[Any]:
        """A small result from every part of X."""
        ...

    def rows(self, matrix: OfPart, names: Sequence[str]) -> Rows: ...


def is_lazy(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_query(X) or is_dask(X))


def is_query(X: Any) -> bool:
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].LazyFrame)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "to_delayed")


def parts_of(X: Any, y: Any, weights: Any, data: dict[str, Any]) -> Parts:
    vectors, columns = [y, weights, *data.values()], tuple(data)
    if is_query(X):
        parts: Parts = _Query(X, vectors, columns)
    else:
        from anyloss.rows.dask import Partitions

        parts = Partitions(X, vectors, columns)
    if not parts.n:
        raise InputError("X has no rows (0 samples), and a fit needs at least one.")
    return parts


def by_part(X: Any, predict: OfPart) -> Any:
    """One number a row: in an array for a query, and not yet computed for Dask."""
    if not is_query(X):
        from anyloss.rows.dask import mapped

        return mapped(X, predict)
    results, start = [np.zeros(0)], 0
    for batch in _batches(X):
        with counted_from(start):
            results.append(predict(batch))
        start += batch.height
    return np.concatenate(results)


def labels_of(columns: Sequence[str]) -> list[str]:
    return ["y", "sample_weight", *(f'loss_data["{name}"]' for name in columns)]


@contextmanager
def counted_from(start: int | None) -> Iterator[None]:
    """Say which part of the table the row in a message belongs to."""
    try:
        yield
    except InputError as error:
        if start == 0 or " row " not in str(error):
            raise
        origin = "the start of its partition" if start is None else f"row {start:,}"
        raise InputError(f"{error} (The row is counted from {origin}.)") from None


class _Query:
    def __init__(self, X: Any, vectors: Sequence[Any], columns: tuple[str, ...]) -> None:
        import polars as pl

        self._columns, self._labels = columns, labels_of(columns)
        # One query for all, so that rows stay together even if their order is not fixed.
        beside = []
        for values, label in zip(vectors, self._labels, strict=True):
            if is_query(values):
                if (width := len(values.collect_schema())) != 1:
                    raise InputError(f"{label} must have one column, but it has {width}.")
                beside.append(values.select(pl.first().alias(_MARK + label)))
        self._batches: Spill[Any] = Spill()
        self.n = 0
        for batch in _batches(pl.concat([X, *beside], how="horizontal") if beside else X):
            self._batches.append(batch, int(batch.estimated_size()))
            self.n += batch.height
        self.example = pl.DataFrame(schema=X.collect_schema())
        self._vectors = [
            v if is_query(v) else eager(v, label, self.n)
            for v, label in zip(vectors, self._labels, strict=True)
        ]

    def each(self, function: OfPart) -> list[Any]:
        return [function(batch[:, : self.example.width]) for batch in self._batches]

    def rows(self, matrix: OfPart, names: Sequence[str]) -> Rows:
        recipe, start = Recipe(matrix, self._columns), 0
        pieces: Spill[Piece] = Spill()
        for batch in self._batches.drain():
            shares = [
                batch[_MARK + label] if is_query(v) else share(v, start, start + batch.height)
                for v, label in zip(self._vectors, self._labels, strict=True)
            ]
            piece = recipe.piece(batch[:, : self.example.width], shares, start)
            pieces.append(piece, 8 * (piece[0].size + len(shares) * batch.height))
            start += batch.height
        return from_pieces(pieces, names)


_MARK = "\0"  # keeps the vectors' names apart from X's


def eager(values: Any, label: str, n: int) -> Any:
    """A vector that is not lazy, as an array. None and a single number stay as they are."""
    if values is None or np.isscalar(values):
        return values
    return numeric(values, label, n)


def share(values: Any, start: int, stop: int) -> Any:
    return values[start:stop] if isinstance(values, np.ndarray) else values


def _batches(query: Any) -> Iterator[Any]:
    import polars as pl

    try:
        height = BATCH_CELLS // max(len(query.collect_schema()), 1) + 1
        yield from (batch for batch in query.collect_batches(chunk_size=height) if batch.height)
    except pl.exceptions.ShapeError:
        raise InputError(
            "The lengths differ: each lazy frame must have as many rows as X."
        ) from None
