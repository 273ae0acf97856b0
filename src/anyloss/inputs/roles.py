"""What a caller passes beside X -> a vector for each role, which may be a column of X by name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from anyloss.columns import Names
from anyloss.errors import InputError
from anyloss.inputs.containers import labels_of
from anyloss.keys import GROUPS, KEYS, ORDER
from anyloss.rows.lazy import is_dask, is_query
from anyloss.rows.vectors import WEIGHTS, Named, Vector, Vectors, Y

if TYPE_CHECKING:
    from anyloss.problem.losses import Loss


class Beside(NamedTuple):
    """The arguments that hold a value for each row of X, under their own names."""

    y: Any
    sample_weight: Any = None
    loss_data: Any = None
    groups: Any = None
    order_by: Any = None

    def vectors(self, X: Any, losses: Sequence["Loss"]) -> Vectors:
        if self.y is None:
            raise InputError("A fit requires y to be passed, but the target y is None.")
        vectors = {}
        for role, argument in _ARGUMENTS.items():
            if isinstance(values := getattr(self, argument), str):
                values = Named(_names(X, f'{argument}="{values}"').find(values))
            if values is not None:
                vectors[role] = Vector.of(values, argument)
        for loss in losses:
            if isinstance(self.y, str) and self.loss_data is None:
                columns = _found_in(X, loss)
            else:
                columns = _taken_from(self.loss_data, loss, losses)
            for name, values in columns.items():
                vectors[name] = Vector.of(values, f'loss_data["{name}"]')
        for values, label in vectors.values():
            if is_query(values) and not is_query(X):
                raise InputError(f"{label} is a Polars query, but X is not. Collect it first.")
        return vectors


_ARGUMENTS = {Y: "y", WEIGHTS: "sample_weight", GROUPS: "groups", ORDER: "order_by"}


def reserved(vectors: Vectors) -> set[str]:
    """The columns of X that are no default features. Grouping or ordering by one has no bearing."""
    named = (each.values for role, each in vectors.items() if role not in KEYS)
    return {values.name for values in named if isinstance(values, Named)}


def target_name(vectors: Vectors) -> str:
    y = vectors[Y].values
    # A Dask array's name is that of its task.
    name = None if is_dask(y) and hasattr(y, "chunks") else getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"


def _names(X: Any, naming: str) -> Names:
    names = [label for label in labels_of(X) or () if isinstance(label, str)]
    if not names:
        raise InputError(
            f"{naming} names a column, but the columns of X have no names. Pass the values "
            "themselves, or X as a data frame."
        )
    return Names(names)


def _found_in(X: Any, loss: "Loss") -> dict[str, Named]:
    labels = [label for label in labels_of(X) or () if isinstance(label, str)]
    names = Names(labels)
    found = {name: Named(column) for name in loss.columns if (column := names.get(name))}
    loss.require([*labels, *found])
    return found


def _taken_from(loss_data: Any, loss: "Loss", losses: Sequence["Loss"]) -> dict[str, Any]:
    if loss_data is None:
        loss.require(())
        return {}
    available = list(loss_data) if isinstance(loss_data, Mapping) else labels_of(loss_data)
    if available is None:
        if len({name for each in losses for name in each.columns}) != 1:
            raise InputError("loss_data must be a data frame, or a dict of columns by name.")
        return dict.fromkeys(loss.columns, loss_data)
    loss.require([name for name in available if isinstance(name, str)])
    column = loss_data.select if is_query(loss_data) else loss_data.__getitem__
    return {name: column(name) for name in loss.columns}
