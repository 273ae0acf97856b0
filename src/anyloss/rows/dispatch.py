"""Which module serves each kind of lazy table. Each is loaded only when its kind turns up."""

from typing import Any

from anyloss.errors import InputError
from anyloss.rows.lazy import OfPart, Parts, by_label, is_dask, is_query
from anyloss.rows.pairing import check_indexes
from anyloss.rows.vectors import Vectors


def parts_of(X: Any, vectors: Vectors) -> Parts:
    parts: Parts
    if is_query(X):
        from anyloss.rows.query import Batches

        parts = Batches(X, paired(X, vectors))
    else:
        from anyloss.rows.dask import Partitions

        parts = Partitions(X, vectors)
    if not parts.n:
        raise InputError("X has no rows (0 samples), and a fit needs at least one.")
    return parts


def by_part(X: Any, predict: OfPart) -> Any:
    """One number a row: in an array for a query, and not yet computed for Dask."""
    if is_query(X):
        from anyloss.rows.query import mapped
    else:
        from anyloss.rows.dask import mapped
    return mapped(X, predict)


def paired(X: Any, vectors: Vectors) -> Vectors:
    """The vectors with any Dask collection computed, once nothing shows that their rows are in
    another order than each other's or X's. X may be None, and is not itself Dask's."""
    if any(is_dask(each.values) for each in vectors.values()):
        from anyloss.rows.dask import computed

        vectors = computed(X, vectors)
    check_indexes(by_label(X, vectors))
    return vectors
