"""Tables that are computed a part at a time: what Polars' queries and Dask have in common."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from anyloss.errors import InputError
from anyloss.keys import KEYS, Ranked, ranked
from anyloss.rows.arrays import check_signs, numeric, one_a_row, vector
from anyloss.rows.beside import bare, data_of
from anyloss.rows.files import Piece
from anyloss.rows.matrix import Matrix
from anyloss.rows.table import Rows
from anyloss.rows.vectors import WEIGHTS, Named, Vector, Vectors, Y

OfPart = Callable[[Any], Any]


class Parts(Protocol):
    """X and its vectors, computed once and kept. `example` has X's columns and their types."""

    example: Any
    n: int

    def each(self, function: Callable[[Any, Any], Any]) -> list[Any]:
        """A small result from every part of X, with its weights or None."""
        ...

    def each_target(self, function: OfPart) -> list[Any]:
        """A small result from every part's share of y."""
        ...

    def rows(self, matrix: OfPart, names: Sequence[str], target: OfPart) -> Rows:
        """`matrix` is applied to each part of X, and `target` to its share of y."""
        ...


def is_lazy(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_query(X) or is_dask(X))


def is_query(X: Any) -> bool:
    return "polars" in sys.modules and isinstance(X, sys.modules["polars"].LazyFrame)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "to_delayed")


def by_label(X: Any, vectors: Vectors) -> dict[str, Any]:
    return {"X": X} | {label: values for values, label in vectors.values()}


def has_own_order(values: Any) -> bool:
    """Whether these are rows that come apart from X, as a number or a column of X does not."""
    return not (values is None or isinstance(values, Named) or np.isscalar(values))


def in_memory(role: str, given: Vector, n: int) -> Vector:
    """A vector that is not lazy, as an array if it has rows of its own."""
    values, label = given
    if role in KEYS and not isinstance(values, Named):
        return Vector(ranked(values, label, n).codes, label)
    read = one_a_row if role == Y else numeric  # y may be text
    return Vector(read(values, label, n), label) if has_own_order(values) else given


def share(values: Any, start: int, stop: int) -> Any:
    return values[start:stop] if isinstance(values, np.ndarray) else values


def ranked_share(X: Any, values: Any, label: str, start: int) -> Ranked:
    """A part of X's share of a key."""
    return ranked(values_in(X, values), label, X.shape[0], start)


def piece(
    matrix: OfPart,
    target: OfPart,
    labels: dict[str, str],
    X: Any,
    shares: Sequence[Any],
    start: int,
) -> Piece:
    """From a part of X and its share of each vector. `labels` are theirs, by role."""
    read = {role: values_in(X, values) for role, values in zip(labels, shares, strict=True)}
    with counted_from(start):
        columns, read[Y] = matrix(X), target(read[Y])
    data = {role: vector(read[role], label, X.shape[0], start) for role, label in labels.items()}
    y, weights = data.pop(Y), data.pop(WEIGHTS, None)
    if weights is not None:
        check_signs(weights, start)
    with counted_from(start):
        data |= data_of(columns, weights, "row {}".format)
    return Matrix.of(bare(columns)), y, weights, data


def values_in(X: Any, values: Any) -> Any:
    """A vector's values for the rows of X."""
    if isinstance(values, Named):
        return X[values.name]
    return np.full(X.shape[0], values) if np.isscalar(values) else values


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
