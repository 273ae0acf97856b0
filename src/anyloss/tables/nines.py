"""Finding the runs of nines, such as -999, that instruments and surveys write for no value."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from anyloss.columns import Meaning, listed, quoted
from anyloss.tables.conversion import read_values
from anyloss.tables.gaps import run_of_nines
from anyloss.tables.scan import Scan

# A code stands apart by a stretch without values, of at least this share of their range.
_MIN_DISTANCE = 1 / 3
# From here down, a run of nines is too odd a number to be a column's only negative one by chance.
_LONG_RUN = -99.9
# -9 is an everyday number. It is a code only among whole numbers, this many of their ranges below.
_SHORT_RUN_DISTANCE = 1.5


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
    codes = [code for code, counts in found.items() if counts.total() > 1]
    scan.notices += [_read_as_missing(code, found[code]) for code in codes]
    for name, column in columns.items():
        kept = column.conspicuous() - set(column.far_below(codes))
        scan.notices += [_kept(code, name, column.runs[code]) for code in sorted(kept)]
    return {
        name: replace(meaning, na=(*meaning.na, *columns[name].far_below(codes)))
        if name in columns
        else meaning
        for name, meaning in meanings.items()
    }


def _read_as_missing(code: str, counts: Counter[str]) -> str:
    return (
        f"Read {code} as missing in {counts.total():,} cells of {listed(list(counts))}, far below "
        "the other values. If it is a real value, pass --keep-nines."
    )


def _kept(code: str, name: str, count: int) -> str:
    times = "once" if count == 1 else f"{count:,} times"
    return (
        f"{code} occurs {times} in {quoted(name)}, far below the other values. If it marks a "
        f"missing value, pass --na {code}."
    )


@dataclass
class _Values:
    """A column's runs of nines, their opposites, and the range of its values without the runs."""

    runs: Counter[str] = field(default_factory=Counter)
    opposites: Counter[str] = field(default_factory=Counter)
    low: float = np.inf
    high: float = -np.inf
    is_whole: bool = True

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
        self.is_whole = self.is_whole and not (values % 1).any()

    def far_below(self, codes: Collection[str]) -> list[str]:
        """Those of the codes that lie far below the values. A run that is near them is one too."""
        low = self.low
        for code in sorted({*codes, *self.runs}, key=float, reverse=True):
            if self._is_apart(float(code), low) and not self._is_refund(code):
                return [c for c in codes if float(c) <= float(code) and not self._is_refund(c)]
            if code in self.runs:
                low = min(low, float(code))
        return []

    def conspicuous(self) -> set[str]:
        """The runs that are worth a word, whether or not they are surely codes."""
        distant = (c for c in self.runs if self.low >= 0 and self._is_distant(float(c), self.low))
        return {*distant, *self.far_below(self.runs)}

    def _is_refund(self, code: str) -> bool:
        """As -9.99 is, where 9.99 is a common price."""
        return 2 * self.opposites[code] > self.runs[code]

    def _is_distant(self, value: float, low: float, ranges: float = _MIN_DISTANCE) -> bool:
        return low < self.high and low - value > ranges * (self.high - low)

    def _is_apart(self, value: float, low: float) -> bool:
        if value > -99:
            return self.is_whole and low >= 0 and self._is_distant(value, low, _SHORT_RUN_DISTANCE)
        if low < 0:
            return self._is_distant(value, low) and value <= 2 * low
        return self._is_distant(value, low) or (value <= _LONG_RUN and low < self.high)
