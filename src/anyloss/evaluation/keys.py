"""What a caller passes to group the rows, or to put them in order -> a number for each row."""

from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.evaluation.inference import PerRow


def group_labels(groups: Any, n: int) -> PerRow:
    codes = ranks(groups, "groups", n)
    return lambda block: block.part_of(codes)


def ranks(values: Any, name: str, n: int) -> np.ndarray:
    """The place of each row's value among the different ones."""
    array = np.asarray(values)
    if array.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} must have one value for each of the {n:,} rows, not {array.shape}."
        )
    array = array.ravel()
    gaps = [_is_gap(value) for value in array] if array.dtype == object else array != array
    if np.any(gaps):
        raise InputError(f"{name} has a missing value in row {np.argmax(gaps)}.")
    try:
        different, codes = np.unique(array, return_inverse=True)
    except TypeError:
        raise InputError(f"{name} mixes kinds of value, such as numbers and text.") from None
    return codes.astype(np.min_scalar_type(len(different)))


def _is_gap(value: Any) -> bool:
    same = value == value  # pandas' NA is neither equal to itself nor unequal
    return value is None or not (isinstance(same, bool | np.bool_) and same)
