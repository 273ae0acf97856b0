"""Labels that group the rows, or put them in order -> a number for each row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError

# Among a block's data, under names that no loss can spell.
ORDER, GROUPS = "`order`", "`groups`"
KEYS = ORDER, GROUPS
OFFSET = "`offset`"


def source_key(name: str) -> str:
    """For a column of numbers as the user gave it, which rows carry only to be drawn."""
    return f"`source` {name}"


def level_key(label: str) -> str:
    """The same for the codes of a category's levels."""
    return f"`level` {label}"


class Ranked(NamedTuple):
    """Row i holds `distinct[codes[i]]`, and `distinct` is sorted."""

    distinct: np.ndarray
    codes: np.ndarray


def ranked(values: Any, name: str, n: int, first_row: int = 0) -> Ranked:
    array = np.asarray(values)
    if array.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} must have one value for each of the {n:,} rows, not {array.shape}."
        )
    array = array.ravel()
    gaps = [_is_gap(value) for value in array] if array.dtype == object else array != array
    if np.any(gaps):
        raise InputError(f"{name} has a missing value in row {first_row + np.argmax(gaps)}.")
    try:
        distinct, codes = np.unique(array, return_inverse=True)
    except TypeError:
        raise InputError(f"{name} mixes kinds of value, such as numbers and text.") from None
    return Ranked(distinct, codes.astype(np.min_scalar_type(len(distinct))))


def joint_codes(parts: Sequence[Ranked], name: str) -> np.ndarray:
    """The codes that consecutive parts would have had, were they ranked as one."""
    distinct = np.concatenate([part.distinct for part in parts])
    joint = ranked(distinct, name, len(distinct)).codes
    by_part = np.split(joint, np.cumsum([len(part.distinct) for part in parts[:-1]], dtype=int))
    return np.concatenate([new[part.codes] for new, part in zip(by_part, parts, strict=True)])


def _is_gap(value: Any) -> bool:
    same = value == value  # pandas' NA is neither equal to itself nor unequal
    return value is None or not (isinstance(same, bool | np.bool_) and same)
