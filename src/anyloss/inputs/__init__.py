"""What a caller passes as X and beside it -> rows to fit or judge, or predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from anyloss.columns import Classes, Target
from anyloss.errors import InputError
from anyloss.inputs import sparse
from anyloss.inputs.containers import as_table, is_numeric, labels_of
from anyloss.inputs.matching import has_names, matrix_for, table_for
from anyloss.inputs.roles import Beside, reserved, target_name
from anyloss.keys import KEYS, ranked
from anyloss.model import Model
from anyloss.rows import Rows, from_arrays
from anyloss.rows.arrays import numeric, vector
from anyloss.rows.beside import WithOffset
from anyloss.rows.compressed import is_sparse
from anyloss.rows.dispatch import by_part, paired, parts_of
from anyloss.rows.lazy import is_lazy, values_in
from anyloss.rows.vectors import WEIGHTS, Named, Vectors, Y
from anyloss.tables import apply_encoding, encode_frame, encoding_of_parts, outcomes
from anyloss.tables.frames import Features, chosen_features
from anyloss.terms.encoding import Encoding
from anyloss.terms.filling import is_fill

if TYPE_CHECKING:
    from anyloss.problem.losses import Loss
    from anyloss.solvers.result import Fit

__all__ = ["Beside", "Inputs", "has_names", "predictions", "to_fit", "to_judge"]

_Encoded = tuple[Rows, Encoding, Classes | None, list[str]]  # the last are notices


@dataclass(frozen=True)
class Inputs:
    """`given` are the labels of X's `width` columns, or None if it had none. A column that serves
    only as the target, the weights or a value of the loss is not among them."""

    rows: Rows
    encoding: Encoding
    target: Target
    width: int
    given: tuple[str, ...] | None
    notices: list[str]

    def model(self, fit: "Fit", options: dict[str, Any]) -> Model:
        table = self.width, self.given
        return Model.from_fit(fit, self.rows, self.encoding, self.target, options, table)


def to_fit(
    X: Any,
    beside: Beside,
    losses: Sequence["Loss"],
    features: Features,
    intercept: bool,
    missing: str | None = None,
) -> Inputs:
    """Rows that suit each of the losses."""
    X = X if is_lazy(X) else as_table(X)
    vectors, labels = beside.vectors(X, losses), labels_of(X)
    given, aside = None if labels is None else tuple(map(str, labels)), reserved(vectors)
    if given and aside:
        if list(given) != labels:  # a frame that goes by name needs one for every column
            X = X.rename(columns=str)
        if not (features := chosen_features(features, given, aside)):
            raise InputError("No column of X is left to fit on.")
    takes_labels = any(loss.is_logistic for loss in losses)
    encode = _encoded_in_parts if is_lazy(X) else _encoded
    rows, encoding, classes, notices = encode(
        X, vectors, features, intercept, is_fill(missing), takes_labels
    )
    _check_target(vectors, encoding)
    for loss in losses:
        loss.check_targets(rows)
    if given and (unused := aside.difference(encoding.inputs)):
        given = tuple(name for name in given if name not in unused)
    width = X.shape[1] if given is None else len(given)
    return Inputs(rows, encoding, Target(target_name(vectors), classes), width, given, notices)


def to_judge(model: Model, X: Any, beside: Beside, loss: "Loss", sources: bool = False) -> Rows:
    """Rows with the columns of a fitted model, and for a picture with their `sources` too."""
    X = X if is_lazy(X) else table_for(model, X)
    vectors, encoding = beside.vectors(X, [loss]), model.encoding
    if has_names(model):
        _check_target(vectors, encoding)
    matrix = partial(matrix_for, model, reserved=reserved(vectors), sources=sources)
    flags = partial(outcomes.as_flags, model.target.classes, vectors[Y].label)
    if is_lazy(X):
        rows = parts_of(X, vectors).rows(lambda part: matrix(as_table(part)), encoding.names, flags)
    else:
        rows = _rows(X, matrix(X), paired(X, vectors), encoding, model.target.classes)
    loss.check_targets(rows)
    return rows


def predictions(model: Model, X: Any) -> Any:
    if is_lazy(X):
        return by_part(X, partial(predictions, model))
    matrix = matrix_for(model, table_for(model, X))
    found = model.predict(matrix)
    if not np.isfinite(found).all():
        if isinstance(matrix, WithOffset):  # one of minus infinity predicts a count of zero
            matrix = matrix._replace(offset=np.where(np.isfinite(found), 0.0, matrix.offset))
        from_arrays(matrix, np.zeros(len(found)), names=model.encoding.names).check_finite()
    return found


def _check_target(vectors: Vectors, encoding: Encoding) -> None:
    if isinstance(y := vectors[Y].values, Named) and y.name in encoding.inputs:
        raise InputError(f'The target "{y.name}" cannot also be in a feature.')


def _encoded(
    X: Any, vectors: Vectors, features: Features, intercept: bool, fill: bool, takes_labels: bool
) -> _Encoded:
    n, width = X.shape
    if not width:
        raise InputError(f"X has 0 feature(s) (shape=({n}, 0)) while a minimum of 1 is required.")
    notices: list[str] = []
    (given, label), vectors, classes = vectors[Y], paired(X, vectors), None
    if is_numeric(X) and features is None and not fill:
        encoding, matrix = Encoding.numbered(width), X
    elif is_sparse(X):
        encoding = sparse.encoding_of(X, features, intercept, fill)
        matrix = sparse.matrix_of(encoding, X, Encoding.numbered(width).inputs)
    else:
        weights = None
        if WEIGHTS in vectors:
            weights = numeric(values_in(X, vectors[WEIGHTS].values), vectors[WEIGHTS].label, n)
        encoding, matrix, notices = encode_frame(X, features, intercept, fill, weights)
    if takes_labels:
        counts = outcomes.tally(label, values_in(X, vectors[Y].values))
        classes = outcomes.classes_of(label, [counts], outcomes.declared_order(values_in(X, given)))
    return _rows(X, matrix, vectors, encoding, classes), encoding, classes, notices


def _encoded_in_parts(
    X: Any, vectors: Vectors, features: Features, intercept: bool, fill: bool, takes_labels: bool
) -> _Encoded:
    parts, label, classes = parts_of(X, vectors), vectors[Y].label, None
    if takes_labels:
        order = outcomes.declared_order(values_in(parts.example, vectors[Y].values))
        tallies = parts.each_target(partial(outcomes.tally, label))
        classes = outcomes.classes_of(label, tallies, order)
    example, flags = as_table(parts.example), partial(outcomes.as_flags, classes, label)
    if is_numeric(example) and features is None and not fill:
        encoding = Encoding.numbered(example.shape[1])
        return parts.rows(as_table, encoding.names, flags), encoding, classes, []
    encoding, notices = encoding_of_parts(example, features, parts.each, parts.n, intercept, fill)
    rows = parts.rows(partial(apply_encoding, encoding), encoding.names, flags)
    return rows, encoding, classes, notices


def _rows(
    X: Any, matrix: Any, vectors: Vectors, encoding: Encoding, classes: Classes | None
) -> Rows:
    """Of a table in memory, and the matrix that was made from it."""
    n, data = X.shape[0], {}
    for role, (values, label) in vectors.items():
        if role in KEYS:
            values = ranked(X[values.name] if isinstance(values, Named) else values, label, n).codes
        elif role == Y and classes:
            values = vector(outcomes.as_flags(classes, label, values_in(X, values)), label, n)
        elif isinstance(values, Named):
            values = vector(X[values.name], label)
        elif role != Y and np.isscalar(values):
            values = np.full(n, values)
        data[role] = values
    return from_arrays(matrix, data.pop(Y), data.pop(WEIGHTS, None), data, encoding.names)
