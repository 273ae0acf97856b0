"""A column of Polars, pandas or NumPy -> numbers or labels, going by its type alone."""

import datetime
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.tables.columns import Column, Kind, Labels, quoted, spell

_DAY = np.timedelta64(1, "D")


def from_polars(series: Any) -> tuple[Kind, Column]:
    import polars as pl

    name, dtype, series = series.name, series.dtype, series.alias("")  # a name may be a pattern
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return "flag" if dtype == pl.Boolean else "number", series.cast(pl.Float64).to_numpy()
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
        texts = series.drop_nulls().unique(maintain_order=True)
        codes = series.cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(-1)
        return "category", Labels(codes.to_numpy(), texts.to_list())
    if dtype == pl.Time:
        series = series.cast(pl.Duration)
    elif dtype == pl.Datetime:
        series = series.dt.replace_time_zone(None)
    elif not dtype.is_temporal():
        raise _unusable(name, dtype)
    return from_array(name, series.to_numpy())


def from_pandas(name: str, series: Any) -> tuple[Kind, Column]:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_array(name, series.to_numpy())
    if dtype.kind in "fiub":
        return "flag" if dtype.kind == "b" else "number", series.to_numpy(float, na_value=np.nan)
    if getattr(dtype, "tz", None):
        return from_array(name, series.dt.tz_localize(None).to_numpy())
    try:
        codes, values = pd.factorize(series.values)
    except (TypeError, NotImplementedError):
        raise _unusable(name, "lists or other collections") from None
    if dtype.name == "category" or "str" in dtype.name:
        return "category", Labels(codes, [spell(value) for value in values.tolist()])
    return _from_objects(name, codes, values.tolist())


def from_array(name: str, values: np.ndarray) -> tuple[Kind, Column]:
    match values.dtype.kind:
        case "f" | "i" | "u":
            return "number", values
        case "b":
            return "flag", values.astype(float)
        case "M":
            return "date", (values - np.datetime64(0, "D")) / _DAY
        case "m":
            return "number", values / _DAY
        case "O" | "U" | "T":
            seen: dict[Any, int] = {}
            try:
                codes = [
                    -1 if value is None or value != value else seen.setdefault(value, len(seen))
                    for value in values.tolist()
                ]
            except (TypeError, ValueError):
                raise _unusable(name, "values that are neither numbers nor text") from None
            return _from_objects(name, np.array(codes, int), list(seen))
    raise _unusable(name, values.dtype)


def _from_objects(name: str, codes: np.ndarray, values: list[Any]) -> tuple[Kind, Column]:
    """A column of Python objects, given as its distinct values and their codes."""
    is_number = [isinstance(value, numbers.Real | Decimal | np.bool_) for value in values]
    if all(is_number):
        return "number", np.array([*values, np.nan], float)[codes]
    if all(isinstance(value, datetime.date) for value in values):
        local = [v.replace(tzinfo=None) if isinstance(v, datetime.datetime) else v for v in values]
        return from_array(name, np.array([*local, None], "datetime64[us]")[codes])
    if any(is_number):
        row = int(np.argmax(codes == is_number.index(False)))
        raise InputError(
            f'Column "{name}" mixes numbers with text, such as {quoted(str(values[codes[row]]))} '
            f"in row {row}. Fix the cell, or make the column a category with astype(str)."
        )
    return "category", Labels(codes, [str(value) for value in values])


def _unusable(name: str, what: object) -> InputError:
    return InputError(f'Column "{name}" holds {what}, which a model cannot use. Leave it out.')
