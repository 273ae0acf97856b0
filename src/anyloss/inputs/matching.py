"""The columns of new rows -> those that a model was fitted on."""

from collections.abc import Collection, Sequence
from typing import Any

from anyloss.columns import listed
from anyloss.errors import InputError
from anyloss.inputs import sparse
from anyloss.inputs.containers import as_table, is_numeric, labels_of
from anyloss.inputs.records import has_fields
from anyloss.model import Model
from anyloss.rows.compressed import is_sparse
from anyloss.rows.pairing import has_index
from anyloss.tables import apply_encoding
from anyloss.terms.encoding import Encoding

_UNUSED = "\0"  # before a label, keeps it apart from the model's names


def has_names(model: Model) -> bool:
    """Whether the model calls its columns by X's labels, and not x0, x1 and so on."""
    return model.given is not None and set(model.encoding.inputs).issubset(model.given)


def table_for(model: Model, X: Any) -> Any:
    """As `as_table`, but the model's own names show when a pandas series is a row, and when
    a list holds named rows."""
    if has_index(X) and X.ndim == 1 and any(name in X.index for name in model.encoding.inputs):
        X = X.to_dict()
    if isinstance(X, list | tuple) and X and set(_record(X[0]) or ()) >= set(model.encoding.inputs):
        X = [_record(row) for row in X]
    table = as_table(X)
    if has_fields(X) and not has_names(model):
        expected = model.given or _own_names(model)
        if not set(expected).issubset(labels_of(table) or ()):
            raise InputError(
                f"X goes by name, but the model was fitted on columns known only as "
                f"{listed(expected)}. Use those names, or pass a list of rows."
            )
    return table


def matrix_for(model: Model, X: Any, reserved: Collection[str] = (), sources: bool = False) -> Any:
    """Of a table. Its `reserved` columns serve another purpose, and so have no position."""
    encoding = model.encoding
    if (labels := labels_of(X)) is not None:
        return apply_encoding(encoding, X, _matched(model, labels, reserved), sources)
    _check_width(model, X.shape[1])
    if is_numeric(X) and encoding.is_as_given and len(encoding.inputs) == model.width:
        return X
    if is_sparse(X):
        return sparse.matrix_of(encoding, X, _own_names(model))
    return apply_encoding(encoding, X, _own_names(model), sources)


def _record(row: Any) -> dict[Any, Any] | None:
    """A named tuple or a pandas series, as a dict."""
    if hasattr(row, "_asdict"):
        return row._asdict()
    return row.to_dict() if has_index(row) else None


def _matched(model: Model, labels: list[Any], reserved: Collection[str]) -> Sequence[str]:
    """The model's name for each column: by label if both sides have them, or else by position."""
    spelled = tuple(map(str, labels))
    if has_names(model):
        is_named = any(isinstance(label, str) for label in labels)
        if is_named or set(model.encoding.inputs).issubset(spelled):
            return spelled
    own = _own_names(model)
    fitted, free = model.given or own, tuple(label for label in spelled if label not in reserved)
    if free != fitted and set(fitted).issubset(free):
        by_label = dict(zip(fitted, own, strict=True))
        return [by_label.get(label, _UNUSED + label) for label in spelled]
    _check_width(model, len(free))
    in_order = iter(own)
    return [_UNUSED + label if label in reserved else next(in_order) for label in spelled]


def _own_names(model: Model) -> tuple[str, ...]:
    """What the model calls each column that X had."""
    named = model.given if has_names(model) else None
    return named or Encoding.numbered(model.width).inputs


def _check_width(model: Model, width: int) -> None:
    if width != model.width:
        raise InputError(
            f"X has {width} features, but Regressor is expecting {model.width} features as input."
        )
