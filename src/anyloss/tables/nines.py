"""Finding the runs of nines, such as -999, that instruments and surveys write for no value."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from anyloss.tables.columns import Meaning, listed
from anyloss.tables.conversion import read_values
from anyloss.tables.gaps import run_of_nines
from anyloss.tables.scan import Scan

# A code stands apart by a stretch without values, of at least this share of their range.
_MIN_DISTANCE = 1 / 3
# From here down, a run of nines is too odd a number to be a column's only negative one by chance.
_LONG_RUN = -99.9


def with_nines(scan: Scan, meanings: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """The meanings, with the runs of nines that mark missing values among their codes.

    A run counts once it occurs twice, in any columns, far below the other values. It then holds
    for every column that it lies far below, so that new rows are read alike.
    """
    numeric = [name for name, meaning in meanings.items() if meaning.kind == "number"]
    if not any(scan.surveys[name].sorts["-99"] for name in numeric):
        return dict(meanings)
    columns = {name: _Values() for name in numeric}
    for batch in scan.batches:
        for name, column in columns.items():
            values, _ = read_values(batch.frame[name], meanings[name])
            column.take_in(values.astype("f4") if batch.frame[name].dtype == pl.Float32 else values)

    found: dict[str, Counter[str]] = defaultdict(Counter)
    for name, column in columns.items():
        for code in column.far_below(column.runs):
            found[code][name] = column.runs[code]
    scan.notices += [_notice(code, counts) for code, counts in found.items()]
    codes = [code for code, counts in found.items() if counts.total() > 1]
    return {
        name: replace(meaning, na=(*meaning.na, *columns[name].far_below(codes)))
        if name in columns
        else meaning
        for name, meaning in meanings.items()
    }


def _notice(code: str, counts: Counter[str]) -> str:
    where = f"{listed(list(counts))}, far below the other values"
    if counts.total() == 1:
        return f"{code} occurs once in {where}. If it marks a missing value, pass --na {code}."
    return (
        f"Read {code} as missing in {counts.total():,} cells of {where}. If it is a real value, "
        "pass --keep-nines."
    )


@dataclass
class _Values:
    """A column's runs of nines, their opposites, and the range of its values without the runs."""

    runs: Counter[str] = field(default_factory=Counter)
    opposites: Counter[str] = field(default_factory=Counter)
    low: float = np.inf
    high: float = -np.inf

    def take_in(self, values: np.ndarray) -> None:
        values = values[np.isfinite(values)]
        # Spelling a number is slow, so only those whose whole part is all nines are spelled.
        near = np.isin(np.floor(np.abs(values)), 10.0 ** np.arange(1, 16) - 1)
        for value, count in zip(*np.unique(values[near], return_counts=True), strict=True):
            if code := run_of_nines(-abs(value)):
                (self.runs if value < 0 else self.opposites)[code] += int(count)
                values = values[values != value] if value < 0 else values
        self.low = float(values.min(initial=self.low))
        self.high = float(values.max(initial=self.high))

    def far_below(self, codes: Collection[str]) -> list[str]:
        """Those of the codes that lie far below the values. A run that is near them is one too."""
        low = self.low
        for code in sorted({*codes, *self.runs}, key=float, reverse=True):
            if self._is_apart(code, low):
                return [other for other in codes if float(other) <= float(code)]
            if code in self.runs:
                low = min(low, float(code))
        return []

    def _is_apart(self, code: str, low: float) -> bool:
        if not low < self.high:
            return False
        value = float(code)
        is_distant = low - value > _MIN_DISTANCE * (self.high - low)
        if low < 0:
            # Among other negative numbers -9 is nothing special, and -99 must be twice as low.
            return is_distant and value <= min(-99, 2 * low)
        is_refund = 2 * self.opposites[code] > self.runs[code]  # as -99.99 is, among prices
        return is_distant or (value <= _LONG_RUN and not is_refund)
