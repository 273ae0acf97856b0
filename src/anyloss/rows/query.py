"""Polars' LazyFrame: the query is run once, and its batches are kept with their vectors."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from anyloss.errors import InputError, Notice
from anyloss.keys import KEYS, joint_codes
from anyloss.rows.files import Piece, from_pieces
from anyloss.rows.lazy import (
    OfPart,
    counted_from,
    has_own_order,
    in_memory,
    is_query,
    piece,
    ranked_share,
    share,
    values_in,
)
from anyloss.rows.plans import unordered_step, unshared_step
from anyloss.rows.table import Rows
from anyloss.rows.vectors import WEIGHTS, Named, Vector, Vectors, Y
from anyloss.spill import Spill

BATCH_CELLS = 2**21
_MARK = "\0"  # keeps the vectors' names apart from X's
_BY_NAME = 'Keep every column in one query and pass names, as in fit(q, "y")'


class Batches:
    def __init__(self, X: pl.LazyFrame, vectors: Vectors) -> None:
        self.example = pl.DataFrame(schema=X.collect_schema())
        self._batches: Spill[pl.DataFrame] = Spill()
        self.n = 0
        for batch in _batches(_side_by_side(X, vectors)):
            self._batches.append(batch, int(batch.estimated_size()))
            self.n += batch.height
        self._vectors = {
            role: given._replace(values=Named(_MARK + role))
            if is_query(given.values)
            else in_memory(role, given, self.n)
            for role, given in vectors.items()
        }

    def each(self, function: Callable[[Any, Any], Any]) -> list[Any]:
        return [function(self._of_x(batch), weights) for batch, weights in self._with(WEIGHTS)]

    def each_target(self, function: OfPart) -> list[Any]:
        return [function(y) for _, y in self._with(Y)]

    def rows(self, matrix: OfPart, names: Sequence[str], target: OfPart) -> Rows:
        labels = {role: label for role, (_, label) in self._vectors.items()}
        vectors = [self._numbers(role, given) for role, given in self._vectors.items()]
        pieces: Spill[Piece] = Spill()
        for start, batch in _numbered(self._batches.drain()):
            shares = [share(values, start, start + batch.height) for values in vectors]
            made = piece(
                lambda batch: matrix(self._of_x(batch)), target, labels, batch, shares, start
            )
            pieces.append(made, 8 * (made[0].size + len(shares) * batch.height))
        return from_pieces(pieces, names)

    def _with(self, role: str) -> Iterator[tuple[pl.DataFrame, Any]]:
        """Each batch with its share of a vector, or with None."""
        values = self._vectors[role].values if role in self._vectors else None
        for start, batch in _numbered(self._batches):
            yield batch, values_in(batch, share(values, start, start + batch.height))

    def _of_x(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch[:, : self.example.width]

    def _numbers(self, role: str, given: Vector) -> Any:
        """A key in the batches is ranked over all of them."""
        if not (role in KEYS and isinstance(given.values, Named)):
            return given.values
        parts = [ranked_share(batch, *given, start) for start, batch in _numbered(self._batches)]
        return joint_codes(parts, given.label)


def mapped(X: pl.LazyFrame, predict: OfPart) -> np.ndarray:
    if step := unordered_step(X):
        warnings.warn(
            f"The query has {step}, so another run of it may give its rows in another order than "
            "these predictions. To pair them, collect the query first.",
            Notice,
            stacklevel=5,
        )
    results = [np.zeros(0)]
    for start, batch in _numbered(_batches(X)):
        with counted_from(start):
            results.append(predict(batch))
    return np.concatenate(results)


def _side_by_side(X: pl.LazyFrame, vectors: Vectors) -> pl.LazyFrame:
    """X and the lazy vectors as one query, provided that every vector's rows will meet X's."""
    beside = {}
    for role, (values, label) in vectors.items():
        if is_query(values):
            if (width := len(values.collect_schema())) != 1:
                raise InputError(f"{label} must have one column, but it has {width}.")
            beside[label] = values.select(pl.first().alias(_MARK + role))
        elif has_own_order(values) and (step := unordered_step(X)):
            raise InputError(
                f"X is a query with {step}, so its rows come in no fixed order and cannot be "
                f"paired with {label}. {_BY_NAME}, or collect the query first."
            )
    if not beside:
        return X
    queries = [X, *beside.values()]
    joint = pl.concat(queries, how="horizontal")
    if step := unshared_step(queries, joint):
        raise InputError(
            f"X and {' and '.join(beside)} would be computed apart, and after {step} their rows "
            f"come in no fixed order, so they cannot be paired. {_BY_NAME}."
        )
    return joint


def _numbered(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each batch after the number of its first row."""
    start = 0
    for batch in batches:
        yield start, batch
        start += batch.height


def _batches(query: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    try:
        height = BATCH_CELLS // max(len(query.collect_schema()), 1) + 1
        yield from (batch for batch in query.collect_batches(chunk_size=height) if batch.height)
    except pl.exceptions.ShapeError:
        raise InputError(
            "The lengths differ: each lazy frame must have as many rows as X."
        ) from None
