"""A column of Polars, pandas or NumPy -> numbers or labels, going by its type alone.

`known` is the meaning that a model has for the column. Times that have a zone are read off its
clock, or else off their own. The meaning that is returned has their own zone.
"""

import datetime
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from anyloss import zones
from anyloss.columns import NUMBER, Column, Labels, Meaning, quoted, spell
from anyloss.errors import InputError

_DAY = np.timedelta64(1, "D")
_DURATIONS = datetime.timedelta, np.timedelta64, datetime.time
_FLAG, _CATEGORY = Meaning("flag"), Meaning("category")


def from_polars(series: Any, known: Meaning | None = None) -> tuple[Meaning, Column]:
    import polars as pl

    name, dtype, series = series.name, series.dtype, series.alias("")  # a name may be a pattern
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return _FLAG if dtype == pl.Boolean else NUMBER, series.cast(pl.Float64).to_numpy()
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1)
        return _CATEGORY, Labels(codes.to_numpy(), dtype.categories.to_list(), is_ordered=True)
    if dtype in (pl.String, pl.Categorical):
        series = series.cast(pl.String)
        texts = series.drop_nulls().unique(maintain_order=True)
        codes = series.cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(-1)
        return _CATEGORY, Labels(codes.to_numpy(), texts.to_list())
    if dtype == pl.Object:
        return from_array(name, np.array(series.to_list(), object), known)
    if dtype == pl.Time:
        series = series.cast(pl.Duration)
    elif dtype == pl.Datetime and dtype.time_zone:
        return from_instants(series.to_numpy(), dtype.time_zone, known)
    elif not dtype.is_temporal():
        raise _unusable(name, dtype)
    return from_array(name, series.to_numpy())


def from_pandas(name: str, series: Any, known: Meaning | None = None) -> tuple[Meaning, Column]:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_array(name, series.to_numpy())
    if dtype.kind in "fiub":
        return _FLAG if dtype.kind == "b" else NUMBER, series.to_numpy(float, na_value=np.nan)
    if own := getattr(dtype, "tz", None):
        return from_instants(series.dt.tz_convert(None).to_numpy(), zones.named(own), known)
    if dtype.name == "category" and (dtype.ordered or len(dtype.categories) <= len(series)):
        texts = [spell(value) for value in dtype.categories.tolist()]
        return _CATEGORY, Labels(series.array.codes, texts, bool(dtype.ordered))
    try:
        codes, values = pd.factorize(series.values)
    except (TypeError, NotImplementedError):
        raise _unusable(name, "lists or other collections") from None
    if dtype.name == "category" or "str" in dtype.name:
        return _CATEGORY, Labels(codes, [spell(value) for value in values.tolist()])
    return _from_objects(name, codes, values.tolist(), known)


def from_array(
    name: str, values: np.ndarray, known: Meaning | None = None
) -> tuple[Meaning, Column]:
    match values.dtype.kind:
        case "f" | "i" | "u":
            return NUMBER, values
        case "b":
            return _FLAG, values.astype(float)
        case "M":
            return Meaning("date"), _days(values)
        case "m":
            return NUMBER, values / _DAY
        case "O" | "U" | "T":
            seen: dict[Any, int] = {}
            try:
                codes = [
                    -1 if value is None or value != value else seen.setdefault(value, len(seen))
                    for value in values.tolist()
                ]
            except (TypeError, ValueError):
                raise _unusable(name, "values that are neither numbers nor text") from None
            return _from_objects(name, np.array(codes, int), list(seen), known)
    raise _unusable(name, values.dtype)


def _days(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64(0, "D")) / _DAY


def from_instants(utc: np.ndarray, own: str, known: Meaning | None) -> tuple[Meaning, Column]:
    clock = known.zone if known and known.zone and known.zone != zones.OWN else own
    return Meaning("date", zone=own), _days(zones.wall_clock(utc, clock))


def _from_objects(
    name: str, codes: np.ndarray, values: list[Any], known: Meaning | None
) -> tuple[Meaning, Column]:
    """A column of Python objects, given as its distinct values and their codes."""
    if values and all(isinstance(v, _DURATIONS) for v in values):
        if known and known.kind == "category":
            return _CATEGORY, Labels(codes, [str(value) for value in values])
        days = [_duration(value) / _DAY for value in values]
        return NUMBER, np.array([*days, np.nan])[codes]
    is_number = [isinstance(value, numbers.Real | Decimal | np.bool_) for value in values]
    if all(is_number):
        return NUMBER, np.array([*values, np.nan], float)[codes]
    if all(isinstance(value, datetime.date | np.datetime64) for value in values):
        meaning, days = _from_times(name, values, known)
        return meaning, np.append(days, np.nan)[codes]
    if any(is_number):
        row = int(np.argmax(codes == is_number.index(False)))
        raise InputError(
            f'Column "{name}" mixes numbers with text, such as {quoted(str(values[codes[row]]))} '
            f"in row {row}. Fix the cell, or make the column a category with astype(str)."
        )
    return _CATEGORY, Labels(codes, [str(value) for value in values])


def _duration(value: Any) -> np.timedelta64:
    """A time of day is the time since midnight."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    return np.timedelta64(value)


def _from_times(name: str, values: list[Any], known: Meaning | None) -> tuple[Meaning, Any]:
    """Times with different offsets, as summer and winter ones may have, count in UTC."""
    aware = [value for value in values if getattr(value, "tzinfo", None)]
    if not aware or (known and known.zone == zones.OWN):
        shown = [v.replace(tzinfo=None) if isinstance(v, datetime.datetime) else v for v in values]
        return from_array(name, np.array(shown, "datetime64[us]"))
    if len(aware) < len(values):
        raise _unusable(name, "times with a time zone and times without one")
    own, *others = {zones.named(each) for each in {value.tzinfo for value in aware}}
    utc = [value.replace(tzinfo=None) - value.utcoffset() for value in aware]
    return from_instants(np.array(utc, "datetime64[us]"), zones.UTC if others else own, known)


def _unusable(name: str, what: object) -> InputError:
    return InputError(f'Column "{name}" holds {what}, which a model cannot use. Leave it out.')
