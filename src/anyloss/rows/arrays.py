"""Rows held in NumPy arrays, memory maps or SciPy sparse matrices."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.beside import bare, data_of
from anyloss.rows.block import Block
from anyloss.rows.compressed import Compressed
from anyloss.rows.dense import MAX_NARROW
from anyloss.rows.local import Local, block_height
from anyloss.rows.matrix import Matrix
from anyloss.rows.table import Rows, counted, spelled

_THREADED_CELLS = 2**19  # below this, handing work to a thread costs more than doing it
_COMPRESSED_PIECE = 2**22  # cells


def from_arrays(
    X: Any,
    y: Any,
    weights: Any = None,
    data: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
) -> Rows:
    """X is whatever `Matrix.of` takes, perhaps with an offset. Its cells are not checked here."""
    matrix = Matrix.of(bare(X))
    if not (n := len(matrix)):
        raise InputError("X has no rows (0 samples), and a fit needs at least one.")
    columns = {
        name: vector(values, f'loss_data["{name}"]', n) for name, values in (data or {}).items()
    }
    y, weights = vector(y, "y", n), checked_weights(weights, n)
    block = Block(
        matrix.in_table_of(n), y, weights, columns | data_of(X, weights, counted), range(n)
    )
    return of_block(block, names or Positions(matrix.width))


def of_block(
    block: Block, names: Sequence[str], threads: int | None = None, span: int | None = None
) -> Rows:
    """Rows in memory. `span` is the table's, if they are a part."""
    n, count = len(block), _piece_count(block.matrix)
    present, weight = block.census()
    edges = pairwise(n * i // count for i in range(count + 1))
    pieces = [block.take(slice(*edge)) for edge in edges] if count > 1 else [block]
    return Rows(
        Local(pieces.__getitem__, count),
        names,
        n=present,
        span=span or n,
        weight=weight,
        size=block.matrix.size,
        columns=tuple(block.data),
        threads=threads,
        whole=block,
    )


def _piece_count(X: Matrix) -> int:
    """It depends on the shape alone, so that sums do not depend on the number of threads."""
    formats = [part.cells.format for part in X.sparse if isinstance(part, Compressed)]
    if "csc" in formats or _is_short(X):  # cutting columns into rows would be slow
        return 1
    pairs = X.size // _COMPRESSED_PIECE if formats else (len(X) - 1) // (4 * block_height(X, True))
    return min(2 * (pairs + 1), len(X))


def _is_short(X: Matrix) -> bool:
    return X.size + 8 * len(X) < _THREADED_CELLS


def materialised(rows: Rows, block: Block | None = None) -> Rows:
    """The rows, or a block of them, in memory with their views worked out once."""
    block = rows.sample(rows.n) if block is None else block
    X = block.matrix
    X = X.compacted() if _is_short(X) and (X.sparse or X.width <= MAX_NARROW) else X.worked_out()
    return of_block(block.with_matrix(X), rows.names, rows.threads, rows.span)


def in_column_order(rows: Rows, most: int) -> Rows:
    """Rows from which columns are quick to choose. Those of a SciPy matrix are copied for that,
    unless it has more than `most` cells."""
    if rows.density == 1 or rows.size > most:
        return rows
    if not any(
        isinstance(part, Compressed) for part in (rows.whole or rows.sample(1)).matrix.sparse
    ):
        return rows
    block = rows.in_memory() or rows.sample(rows.n)
    X = Matrix.of(block.matrix.by_column()).with_ones(block.matrix.ones)
    return of_block(block.with_matrix(X), rows.names, rows.threads, rows.span)


def product(X: Any, coef: np.ndarray, intercept: float) -> np.ndarray:
    """X @ coef + intercept, without ever converting all of X to float64 at once."""
    with np.errstate(all="ignore"):
        if isinstance(X, np.ndarray) and X.size > _THREADED_CELLS and not _suits_blas(X):
            rows = of_block(Block(Matrix(X), X[:, 0], None, {}, range(len(X))), ())
            result = np.concatenate(rows.sum(lambda block: ([block.times(coef)],))[0])
        else:
            result = X.times(coef) if isinstance(X, Matrix) else X @ coef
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
    """One number for each row, of any type."""
    try:
        array = np.asarray(unmasked(values))
        if array.dtype.kind in "cmM":
            raise ValueError(
                "Complex data not supported" if array.dtype.kind == "c" else "not times"
            )
        array = array if array.dtype.kind in "fiub" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}).") from None
    return one_a_row(array, name, n)


def one_a_row(values: Any, name: str, n: int | None = None) -> np.ndarray:
    """A matrix of one column counts as a vector."""
    array = np.asarray(unmasked(values))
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
    if not math.isfinite(np.einsum("i->", array)) and not (finite := np.isfinite(array)).all():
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
