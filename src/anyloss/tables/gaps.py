"""Codes for a missing value, beyond the usual spellings: the user's, and runs of nines."""

import math
import re
import shlex
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import polars as pl

from anyloss.columns import loose
from anyloss.formatting import printable


def spellings(codes: Collection[str]) -> set[str]:
    """The codes as loose text, whole numbers also as programs write them from floating point."""
    whole = [f"{number:.0f}" for number in _numbers(codes) if number.is_integer()]
    return {*map(loose, codes), *(text + end for text in whole for end in ("", ".0", ".00"))}


def blanked(column: pl.Series, codes: Collection[str]) -> pl.Series:
    """A column of any type, with nulls in place of the codes."""
    if not codes:
        return column
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = column.cast(pl.String).str.strip_chars().str.to_lowercase()
        coded = cells.str.replace_all(r"\s+", " ").is_in(spellings(codes))
    elif column.dtype.is_numeric():
        # Single precision holds -99.99 only roughly, so the code is rounded likewise.
        precision = pl.Float32 if column.dtype == pl.Float32 else pl.Float64
        coded = column.cast(precision).is_in(pl.Series(_numbers(codes), dtype=precision).implode())
    else:
        return column
    return column.clear(len(column)).zip_with(coded.fill_null(False), column)


def run_of_nines(value: float | np.floating) -> str | None:
    """A number's spelling, if it is a negative one that is written in nines alone.

    >>> run_of_nines(-999.0), run_of_nines(np.float32(-99.99)), run_of_nines(-98.9)
    ('-999', '-99.99', None)
    """
    text = str(value).removesuffix(".0")
    return text if re.fullmatch(r"-9+(\.9+)?", text) else None


def suggestion(cell: str) -> str:
    return f"If it marks a missing value, pass --na {printable(shlex.quote(cell.strip()[:80]))}."


def _numbers(codes: Collection[str]) -> list[float]:
    numbers = []
    for code in codes:
        with suppress(ValueError):
            # A comma is a decimal mark, unless it could group thousands.
            numbers.append(float(re.sub(r",(?![0-9]{3}$)", ".", code.strip())))
    return [number for number in numbers if not math.isnan(number)]
