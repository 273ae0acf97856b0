"""Rows are paired by position. Where pandas' labels show that to be a mistake, it is refused."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from anyloss.errors import InputError


@dataclass(frozen=True)
class Labelling:
    """A digest of n row labels, which adds up over the consecutive parts of a table.

    `content` is the sum of their hashes, and `order` weights each hash by its row number.
    """

    n: int = 0
    content: int = 0
    order: int = 0

    @classmethod
    def of(cls, labelled: Any) -> "Labelling":
        import pandas as pd

        index = labelled.index
        if isinstance(index, pd.DatetimeIndex):  # equal times must hash alike in any unit
            index = index.as_unit("us")
        elif index.dtype.kind in "iu":  # and equal numbers in any type
            index = index.astype(float)
        hashes = pd.util.hash_pandas_object(index, index=False).to_numpy()
        return cls(len(index), int(hashes.sum()), int(hashes @ np.arange(len(index), dtype="u8")))

    def __add__(self, later: "Labelling") -> "Labelling":
        order = self.order + later.order + self.n * later.content
        return Labelling(self.n + later.n, (self.content + later.content) % 2**64, order % 2**64)


def has_index(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, (pandas.Series, pandas.DataFrame))


def check_indexes(arguments: Mapping[str, Any]) -> None:
    """Check those of the arguments that are pandas objects against each other."""
    labelled = {name: values for name, values in arguments.items() if has_index(values)}
    indexes = [values.index for values in labelled.values()]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        check_labellings({name: Labelling.of(values) for name, values in labelled.items()})


def check_labellings(labellings: Mapping[str, Labelling]) -> None:
    """Refuse the same labels in another order. Other labels prove nothing: y may have been made
    afresh for a filtered X, or be taken a day later than X."""
    for (first, one), (second, other) in combinations(labellings.items(), 2):
        if (one.n, one.content) == (other.n, other.content) and one.order != other.order:
            raise InputError(
                f"{second} has the same index labels as {first}, but in another order, and rows "
                f"are paired by position. Put them in one order, as .loc[{first}.index] does. To "
                f"go by position as they stand, pass {second}.to_numpy(), or .values in Dask."
            )
