"""What a caller passes as X, y, weights and loss data -> rows, or a matrix to predict for."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from anyloss.errors import InputError
from anyloss.model import Model
from anyloss.rows import Rows, from_arrays
from anyloss.rows.arrays import unmasked
from anyloss.rows.lazy import Parts, by_part, is_dask, is_lazy, is_query, parts_of
from anyloss.tables import Encoding, apply_encoding, encode_frame, encoding_of_parts

if TYPE_CHECKING:
    from anyloss.fitting import Fit
    from anyloss.losses import Loss


class _NotNumbers(InputError, TypeError):
    """scikit-learn's conventions call for a TypeError here."""


@dataclass(frozen=True)
class Inputs:
    """`given` are the names of X's columns, or None if it had none."""

    rows: Rows
    encoding: Encoding
    target: str
    width: int
    given: tuple[str, ...] | None
    notices: list[str]

    def model(self, fit: "Fit", options: dict[str, Any]) -> Model:
        table = self.width, self.given
        return Model.from_fit(fit, self.rows, self.encoding, self.target, options, table)


def to_fit(
    X: Any,
    y: Any,
    weights: Any,
    loss_data: Any,
    loss: "Loss",
    features: Sequence[str] | None,
    intercept: bool,
) -> Inputs:
    if is_lazy(X):
        return _to_fit_in_parts(_parts(X, y, weights, loss_data, loss), y, features, intercept)
    X = _table(X)
    n, width = X.shape
    if not width:
        raise InputError(f"X has 0 feature(s) (shape=({n}, 0)) while a minimum of 1 is required.")
    notices: list[str] = []
    if _is_numeric(X) and features is None:
        encoding, matrix = Encoding.numbered(width), X
    elif _is_sparse(X):
        raise InputError("features needs a data frame or an array, and X is sparse.")
    else:
        encoding, matrix, notices = encode_frame(X, features, intercept)
    rows = _rows(matrix, y, weights, loss_data, loss, encoding)
    return Inputs(rows, encoding, _target(y), width, _names(X), notices)


def _to_fit_in_parts(
    parts: Parts, y: Any, features: Sequence[str] | None, intercept: bool
) -> Inputs:
    example = _table(parts.example)
    width = example.shape[1]
    if _is_numeric(example) and features is None:
        encoding, notices = Encoding.numbered(width), list[str]()
        rows = parts.rows(_table, encoding.names)
    else:
        encoding, notices = encoding_of_parts(example, features, parts.each, parts.n, intercept)
        rows = parts.rows(partial(apply_encoding, encoding), encoding.names)
    return Inputs(rows, encoding, _target(y), width, _names(example), notices)


def _target(y: Any) -> str:
    # A Dask array's name is that of its task.
    name = None if is_dask(y) and hasattr(y, "chunks") else getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def to_judge(model: Model, X: Any, y: Any, weights: Any, loss_data: Any, loss: "Loss") -> Rows:
    """Rows with the columns of a fitted model."""
    if is_lazy(X):
        parts = _parts(X, y, weights, loss_data, loss)
        return parts.rows(partial(matrix_for, model), model.encoding.names)
    return _rows(matrix_for(model, X), y, weights, loss_data, loss, model.encoding)


def predictions(model: Model, X: Any) -> Any:
    if is_lazy(X):
        return by_part(X, partial(predictions, model))
    matrix = matrix_for(model, X)
    found = model.predict(matrix)
    if not np.isfinite(found).all():
        from_arrays(matrix, np.zeros(len(found)), names=model.encoding.names).check_finite()
    return found


def matrix_for(model: Model, X: Any) -> Any:
    """Columns are matched by name if both sides have names, and otherwise by position."""
    X, encoding = _table(X), model.encoding
    names = _names(X)
    if names is not None and model.given is not None:
        if names != model.given:
            _check_order(names, encoding.inputs)
        return apply_encoding(encoding, X)
    if X.shape[1] != model.width:
        raise InputError(
            f"X has {X.shape[1]} features, but Regressor is expecting {model.width} features "
            "as input."
        )
    if _is_numeric(X) and encoding.is_plain and len(encoding.inputs) == model.width:
        return X
    if _is_sparse(X):
        raise InputError("This model has features or categories, so X cannot be sparse.")
    return apply_encoding(encoding, X, model.given or Encoding.numbered(model.width).inputs)


def _rows(
    matrix: Any, y: Any, weights: Any, loss_data: Any, loss: "Loss", encoding: Encoding
) -> Rows:
    n, columns = matrix.shape[0], _columns(loss_data, loss).items()
    data = {name: np.full(n, c) if np.isscalar(c) else c for name, c in columns}
    return from_arrays(matrix, _required(y), weights, data, encoding.names)


def _parts(X: Any, y: Any, weights: Any, loss_data: Any, loss: "Loss") -> Parts:
    return parts_of(X, _required(y), weights, _columns(loss_data, loss))


def _required(y: Any) -> Any:
    if y is None:
        raise InputError("A fit requires y to be passed, but the target y is None.")
    return y


def _columns(loss_data: Any, loss: "Loss") -> dict[str, Any]:
    if loss_data is None:
        loss.require(())
        return {}
    available = list(loss_data) if isinstance(loss_data, Mapping) else _labels(loss_data)
    if available is None:
        if len(loss.columns) != 1:
            raise InputError("loss_data must be a data frame, or a dict of columns by name.")
        return {loss.columns[0]: loss_data}
    loss.require([name for name in available if isinstance(name, str)])
    column = loss_data.select if is_query(loss_data) else loss_data.__getitem__
    return {name: column(name) for name in loss.columns}


def _table(X: Any) -> Any:
    """A data frame or a sparse matrix as it is, and anything else as an array."""
    if type(X) is not np.ndarray:
        if _labels(X) is not None:
            return X
        if not _is_sparse(X):
            X = _array(unmasked(X))
    if X.ndim != 2:
        raise InputError(
            f"X must have a row for each sample and a column for each feature, but its shape is "
            f"{X.shape}. Reshape your data: for one feature, pass X.reshape(-1, 1)."
        )
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers.")
    if X.dtype.kind in "OUS":
        try:
            return X.astype(np.float64)
        except ValueError:  # some columns are text
            return X
        except TypeError as error:
            if any(isinstance(cell, dict | list | tuple | set) for cell in X.flat):
                raise _NotNumbers(f"X must hold numbers or text ({error}).") from None
    return X


def _array(X: Any) -> np.ndarray:
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    # NumPy would turn the numbers of a mixed list into text.
    return np.asarray(X, object) if array.dtype.kind == "U" else array


def _is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def _is_numeric(X: Any) -> bool:
    return (isinstance(X, np.ndarray) and X.dtype.kind in "fiub") or _is_sparse(X)


def _labels(X: Any) -> list[Any] | None:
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


def _names(X: Any) -> tuple[str, ...] | None:
    labels = _labels(X)
    return tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None


def _check_order(names: Sequence[str], expected: Sequence[str]) -> None:
    if needed := set(expected).intersection(names):
        found = (name for name in names if name in needed)
        for name, wanted in zip(found, (name for name in expected if name in needed), strict=False):
            if name != wanted:
                raise InputError(
                    f'Column "{name}" stands where the fit had "{wanted}". The feature names must '
                    "be in the same order as they were in fit."
                )
