"""Dense products, each posed in the form that BLAS runs fastest and that lets other threads run."""

import numpy as np

from anyloss.rows.threads import has_small_kernels

_UNLOCKED = 500  # entries of a result, past which matmul releases the interpreter lock
_SMALL_KERNEL = 10**6  # multiplications, up to which OpenBLAS works without repacking
MAX_NARROW = 32  # columns; past this the arithmetic outweighs calls and copies


def times(X: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """X @ theta. matmul has no quick way with one column, and dot would copy a strided view."""
    return X.dot(theta) if X.flags.forc else X @ theta


def gram(X: np.ndarray, v: np.ndarray | None = None) -> np.ndarray:
    """X' diag(v) X."""
    n, p = X.shape
    if 1 < p <= MAX_NARROW and n * p * p > _SMALL_KERNEL and has_small_kernels():
        return _in_small_products(X, v)
    if v is None:
        return summed(X.T, X)
    if p <= MAX_NARROW or v.min(initial=0) < 0:
        return summed(X.T * v, X)
    root = X * np.sqrt(v)[:, None]  # an array times its own transpose takes half the work
    return summed(root.T, root)


def summed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b, for a long inner dimension.

    np.dot always lets other threads run, but copies a strided view. matmul does only if its result
    is large, so a small one is computed as a stack of partial sums.
    """
    if a.flags.forc and b.flags.forc:
        return a.dot(b)
    left = np.atleast_2d(a)
    count = _UNLOCKED // max(len(left) * b.shape[1], 1) + 1
    if count == 1 or len(b) < 64 * count:
        return a @ b
    return _stacked(left, b, count).reshape(a.shape[:-1] + b.shape[1:])


def _in_small_products(X: np.ndarray, v: np.ndarray | None) -> np.ndarray:
    n, p = X.shape
    count = max(n * p * p // _SMALL_KERNEL, _UNLOCKED // (p * p - p)) + 1
    if v is not None:
        return _stacked(X.T * v, X, count)
    # NumPy would send X'X to the symmetric routine, which has no such kernel. So the first row is
    # left out, and filled in by symmetry.
    result = np.empty((p, p))
    result[1:] = _stacked(X.T[1:], X, count)
    result[0, 1:], result[0, 0] = result[1:, 0], X[:, 0].dot(X[:, 0])
    return result


def _stacked(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    end = len(b) - len(b) % count
    parts = a[:, :end].reshape(len(a), count, -1).swapaxes(0, 1)
    total = (parts @ b[:end].reshape(count, end // count, -1)).sum(axis=0)
    return total + a[:, end:] @ b[end:]


def rows_of(X: np.ndarray, index: slice | np.ndarray) -> np.ndarray:
    """X[index]. `take` is quicker, but only on contiguous memory."""
    if isinstance(index, slice) or not X.flags.forc:
        return X[index]
    return X.take(index, axis=0) if X.flags.c_contiguous else X.T.take(index, axis=1).T
