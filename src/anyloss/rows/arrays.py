"""Rows held in NumPy arrays, memory maps or SciPy sparse matrices."""

import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.block import Block
from anyloss.rows.local import Local, height
from anyloss.rows.packed import Packed
from anyloss.rows.products import MAX_NARROW
from anyloss.rows.table import Rows, spelled

_THREADED_CELLS = 2**19  # below this, handing work to a thread costs more than doing it


def from_arrays(
    X: Any,
    y: Any,
    weights: Any = None,
    data: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
) -> Rows:
    """X is not checked here, and is copied only if it is sparse and has to be `compressed`."""
    n, p = X.shape
    if not n:
        raise InputError("X has no rows (0 samples), and a fit needs at least one.")
    if not isinstance(X, np.ndarray):
        X = compressed(X, by_column=X.format == "csc")
    columns = {
        name: vector(values, f'loss_data["{name}"]', n) for name, values in (data or {}).items()
    }
    block = Block(X, vector(y, "y", n), checked_weights(weights, n), columns, range(n))
    return of_block(block, names or Positions(p))


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def compressed(X: Any, by_column: bool = False) -> Any:
    """A sparse matrix in float64, with its indices sorted and no cell stored twice.

    SciPy brings a matrix into that form in place whenever it suits, and the arrays that it would
    rearrange are shared with the caller's matrix. So any other form is copied first.
    """
    from scipy.sparse import csc_array, csr_array

    X = (csc_array if by_column else csr_array)(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def of_block(
    block: Block, names: Sequence[str], threads: int | None = None, span: int | None = None
) -> Rows:
    """Rows in memory. `span` is the table's, if they are a part."""
    n, p = block.stored.shape
    present, weight = block.census()
    size = block.stored.nnz if block.is_sparse else n * p
    # The pieces depend on the shape alone, so the sums do not depend on the number of threads.
    pairs = size // 2**22 + 1 if block.is_sparse else -(-n // (4 * height(p, tall=True)))
    by_column = block.is_sparse and block.stored.format == "csc"  # cutting it would be slow
    count = 1 if by_column or size + 8 * n < _THREADED_CELLS else min(2 * pairs, n)
    edges = pairwise(n * i // count for i in range(count + 1))
    pieces = [block.take(slice(*edge)) for edge in edges] if count > 1 else [block]
    return Rows(
        Local(pieces.__getitem__, count),
        names,
        n=present,
        span=span or n,
        weight=weight,
        size=size,
        is_sparse=block.is_sparse,
        columns=tuple(block.data),
        threads=threads,
        whole=block,
    )


def settled(rows: Rows, block: Block | None = None) -> Rows:
    """The rows, or a block of them, in memory with their views worked out once."""
    block = rows.sample(rows.n) if block is None else block
    n, p = block.stored.shape
    if block.is_sparse or p > MAX_NARROW or n * (p + 8) >= _THREADED_CELLS:
        return of_block(block.worked_out(), rows.names, rows.threads, rows.span)
    return of_block(Packed.of(block), rows.names, rows.threads, rows.span)


def by_column(rows: Rows) -> Block:
    """Sparse rows in memory, in column order."""
    block = rows.in_memory() or rows.sample(rows.n)
    return block.with_matrix(block.X.tocsc())


def product(X: Any, coef: np.ndarray, intercept: float) -> np.ndarray:
    """X @ coef + intercept, without ever converting all of X to float64 at once."""
    with np.errstate(all="ignore"):
        if isinstance(X, np.ndarray) and X.size > _THREADED_CELLS and not _suits_blas(X):
            rows = of_block(Block(X, X[:, 0], None, {}, range(len(X))), ())
            result = np.concatenate(rows.sum(lambda block: ([block.times(coef)],))[0])
        else:
            result = X @ coef
        result += intercept
    return result


def _suits_blas(X: np.ndarray) -> bool:
    return X.dtype == np.float64 and X.itemsize in X.strides


class Positions(Sequence[str]):
    """The names x0, x1 and so on, made only when they are asked for."""

    def __init__(self, count: int) -> None:
        self._places = range(count)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        found = self._places[index]
        return [f"x{j}" for j in found] if isinstance(found, range) else f"x{found}"


def unmasked(values: Any) -> Any:
    """A masked array with NaN for its masked cells, which NumPy would otherwise just uncover."""
    is_masked = isinstance(values, np.ndarray) and hasattr(values, "mask")
    return np.ma.filled(values.astype(float), np.nan) if is_masked else values


def numeric(values: Any, name: str, n: int | None = None) -> np.ndarray:
    """One number for each row, of any type. A matrix of one column counts as a vector."""
    try:
        array = np.asarray(unmasked(values))
        if array.dtype.kind in "cmM":
            raise ValueError(
                "Complex data not supported" if array.dtype.kind == "c" else "not times"
            )
        array = array if array.dtype.kind in "fiub" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}).") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must have one number a row, but its shape is {array.shape}.")
    if n is not None and len(array) != n:
        raise InputError(f"The lengths differ: {name} has {len(array):,} rows, not {n:,}.")
    return array


def vector(values: Any, name: str, n: int | None = None, first_row: int = 0) -> np.ndarray:
    """One finite float64 for each row."""
    array = numeric(values, name, n).astype(np.float64, copy=False)
    if not (finite := np.isfinite(array)).all():
        row = int(finite.argmin())
        raise InputError(f"{name} has {spelled(array[row])} in row {first_row + row}.")
    return array


def checked_weights(weights: Any, n: int) -> np.ndarray | None:
    if weights is None:
        return None
    array = vector(np.full(n, weights) if np.isscalar(weights) else weights, "sample_weight", n)
    check_signs(array)
    if not array.any():
        raise InputError("Every weight in sample_weight is zero, so there are no rows to use.")
    return array


def check_signs(weights: np.ndarray, first_row: int = 0) -> None:
    if weights.min() < 0:
        row = int((weights < 0).argmax())
        raise InputError(f"sample_weight is negative in row {first_row + row} ({weights[row]:g}).")
