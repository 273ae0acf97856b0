"""What goes with X, one value a row, before any of it is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Named:
    """A column of X itself. It is read with the rest of its row, so nothing can part them."""

    name: str


class Vector(NamedTuple):
    """`values` are an array, a lazy collection, a `Named` column, or one number for every row.
    `label` is what a message calls them."""

    values: Any
    label: str

    @classmethod
    def of(cls, values: Any, argument: str) -> "Vector":
        return cls(values, f'Column "{values.name}"' if isinstance(values, Named) else argument)


# By role: these two, GROUPS, ORDER, and the names of the loss's columns.
Vectors = Mapping[str, Vector]
Y, WEIGHTS = "`y`", "`weights`"
