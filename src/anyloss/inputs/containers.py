"""Whatever holds X -> an array, a sparse matrix or a data frame."""

import sys
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.inputs.records import frame_of, has_fields
from anyloss.rows.arrays import unmasked
from anyloss.rows.compressed import is_sparse
from anyloss.rows.lazy import is_query


class _NotNumbers(InputError, TypeError):
    """scikit-learn's conventions call for a TypeError here."""


def as_table(X: Any) -> Any:
    """Columns that have names make a data frame, and those that have none an array."""
    if has_fields(X):
        return frame_of(X)
    if type(X) is not np.ndarray:
        if _is_a("pyarrow", "RecordBatch", X):
            return sys.modules["pyarrow"].Table.from_batches([X])
        if _is_a("pandas", "Series", X) or (_is_a("polars", "Series", X) and X.name):
            return X.to_frame()
        if labels_of(X) is not None:
            return X
        if _is_a("polars", "Series", X):
            X = X.to_numpy()[:, None]
        elif not is_sparse(X):
            X = _array(unmasked(X))
    if X.ndim != 2:
        raise InputError(
            f"X must have a row for each sample and a column for each feature, but its shape is "
            f"{X.shape}. Reshape your data: for one feature, pass np.reshape(X, (-1, 1))."
        )
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    # NumPy would turn its own dates and durations into counts of whatever unit they are in.
    if X.dtype.kind in "OUS" and not {np.datetime64, np.timedelta64} & set(map(type, X[:1].flat)):
        try:
            return X.astype(np.float64)
        except ValueError:  # some columns are text
            return X
        except TypeError as error:
            if any(isinstance(cell, dict | list | tuple | set) for cell in X.flat):
                raise _NotNumbers(f"X must hold numbers or text ({error}).") from None
    return X


def is_numeric(X: Any) -> bool:
    return (isinstance(X, np.ndarray) and X.dtype.kind in "fiub") or is_sparse(X)


def labels_of(X: Any) -> list[Any] | None:
    """The column labels of a data frame."""
    if isinstance(X, np.ndarray):
        return None
    if is_query(X):
        return X.collect_schema().names()
    labels: Any = (
        getattr(X, "column_names", None)
        if hasattr(type(X), "column_names")
        else getattr(X, "columns", None)
    )
    if hasattr(labels, "tolist"):  # iterating over a pandas index is slow
        return labels.tolist()
    return None if labels is None else list(labels)


def _is_a(library: str, kind: str, X: Any) -> bool:
    return library in sys.modules and isinstance(X, getattr(sys.modules[library], kind))


def _array(X: Any) -> np.ndarray:
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    # NumPy would turn the numbers of a mixed list into text.
    return np.asarray(X, object) if array.dtype.kind == "U" else array
