"""The values of a column of numbers, summed up a part at a time: for medians and knots."""

from dataclasses import dataclass

import numpy as np

MAX_BINS = 2**16


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distinct `values` in order, with their `counts`, and how many rows are `missing`.

    Past `MAX_BINS` values, those that differ only in their last `dropped` bits share a bin, which
    has the least of them. So it comes out the same however the rows are ordered or parted.
    """

    values: np.ndarray
    counts: np.ndarray
    greatest: float = -np.inf
    missing: int = 0
    dropped: int = 0

    @classmethod
    def of(cls, column: np.ndarray) -> "Distribution":
        values = np.add(column, 0.0, dtype=float)  # which also makes -0.0 plain zero
        values.sort()
        missing = len(values) - int(values.searchsorted(np.nan))
        values = values[values.searchsorted(-np.inf, "right") : values.searchsorted(np.inf)]
        starts, dropped = _bins(values, 0)
        greatest = float(values[-1]) if len(values) else -np.inf
        return cls(values[starts], np.diff(starts, append=len(values)), greatest, missing, dropped)

    def __add__(self, other: "Distribution") -> "Distribution":
        values = np.concatenate([self.values, other.values])
        order = values.argsort(kind="stable")
        values, counts = values[order], np.concatenate([self.counts, other.counts])[order]
        starts, dropped = _bins(values, max(self.dropped, other.dropped))
        return Distribution(
            values[starts],
            np.add.reduceat(counts, starts),
            max(self.greatest, other.greatest),
            self.missing + other.missing,
            dropped,
        )

    @property
    def median(self) -> float:
        """Zero if there are no values."""
        if not len(climb := self.counts.cumsum()):
            return 0.0
        middle = climb.searchsorted([(climb[-1] - 1) // 2, climb[-1] // 2], "right")
        return float(self.values[middle].mean())


def _bins(values: np.ndarray, least: int) -> tuple[np.ndarray, int]:
    """Where each bin of some sorted values starts, and how many bits are dropped to make them."""
    bits = values.view(np.uint64)
    changes = bits[1:] ^ bits[:-1]
    if len(changes) >= MAX_BINS:
        least = max(least, int(np.partition(changes, -MAX_BINS)[-MAX_BINS]).bit_length())
    is_start = np.append(np.ones(min(len(values), 1), bool), changes >= np.uint64(1 << least))
    return np.flatnonzero(is_start), least
