"""What is charged for the coefficients themselves, and where they may lie."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Penalty:
    """sum(l1 * abs(theta) + l2 * theta^2) for lower <= theta <= upper, coordinate by coordinate.

    l2 is smooth, and the objective counts it in its gradient. With a `centre`, it charges for the
    distance from that. Any `fusion` adds sum(fusion[j] * (theta[j + 1] - theta[j])^2) to the smooth
    part. The nonsmooth part has breakpoints: zero under l1, and each bound. `is_shrunk` marks
    the coefficients of any terms that choose their own penalties.
    """

    l1: np.ndarray
    l2: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    centre: np.ndarray | None = None
    fusion: np.ndarray | None = None
    is_shrunk: np.ndarray | None = None

    @classmethod
    def ridge(cls, l2: np.ndarray) -> "Penalty":
        limit = np.full(len(l2), np.inf)
        return cls(np.zeros(len(l2)), l2, -limit, limit)

    @cached_property
    def is_bounded(self) -> bool:
        return bool(np.count_nonzero(np.isfinite([self.lower, self.upper])))

    @cached_property
    def is_nonsmooth(self) -> bool:
        return bool(np.count_nonzero(self.l1)) or self.is_bounded

    @cached_property
    def has_ridge(self) -> bool:
        return bool(np.count_nonzero(self.l2)) or self.fusion is not None

    @cached_property
    def diagonal(self) -> np.ndarray:
        """Of the smooth part's quadratic form."""
        return self.l2 if self.fusion is None else self.l2 + self.fusion + np.roll(self.fusion, 1)

    @cached_property
    def is_free_of_charge(self) -> bool:
        return not (self.has_ridge or np.count_nonzero(self.l1))

    def value(self, theta: np.ndarray) -> float:
        if self.is_free_of_charge:
            return 0.0
        away = theta if self.centre is None else theta - self.centre
        fused = 0.0 if self.fusion is None else self.fusion[:-1] @ np.diff(theta) ** 2
        return float(np.dot(self.l1, abs(theta)) + np.dot(self.l2 * away, away) + fused)

    def gradient(self, theta: np.ndarray) -> np.ndarray | float:
        """Of the smooth part."""
        if not self.has_ridge:
            return 0.0
        gradient = 2 * self.l2 * (theta if self.centre is None else theta - self.centre)
        if self.fusion is not None:
            gradient -= 2 * np.diff(self.fusion[:-1] * np.diff(theta), prepend=0, append=0)
        return gradient

    def plus(self, ridge: "Penalty") -> "Penalty":
        """With another's l2 added, and that one's fusion."""
        return replace(self, l2=self.l2 + ridge.l2, fusion=ridge.fusion)

    def tethered(self, l2: np.ndarray, anchor: np.ndarray) -> "Penalty":
        """Plus sum(l2 * (theta - anchor)^2), but for a constant."""
        total = self.l2 + l2
        centre = anchor * np.divide(l2, total, out=np.zeros(len(l2)), where=total > 0)
        return replace(self, l2=total, centre=centre)

    def rise(self, theta: np.ndarray, target: np.ndarray) -> float:
        """How much more l1 charges at `target` than at `theta`."""
        return float(np.dot(self.l1, abs(target) - abs(theta))) if self.is_nonsmooth else 0.0

    def feasible(self, theta: np.ndarray) -> np.ndarray:
        return np.clip(theta, self.lower, self.upper) if self.is_bounded else theta

    def prox(self, theta: np.ndarray, rate: float | np.ndarray) -> np.ndarray:
        """The proximal step: shrink towards zero, then keep within the bounds."""
        reach = rate * self.l1
        return self.feasible(theta - np.clip(theta, -reach, reach))

    def steepest(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The smallest subgradient: zero for a coordinate that a breakpoint holds in place."""
        side = np.sign(theta)
        slope, jump = gradient + side * self.l1, self.l1 * (side == 0)
        up, down = np.minimum(slope + jump, 0.0), np.maximum(slope - jump, 0.0)
        return (
            up * (theta < self.upper) + down * (theta > self.lower)
            if self.is_bounded
            else up + down
        )

    def at_breakpoint(self, theta: np.ndarray) -> np.ndarray:
        resting = (theta == 0) & (self.l1 > 0)
        if self.is_bounded:
            resting |= (theta == self.lower) | (theta == self.upper)
        return resting

    def segment(self, theta: np.ndarray, steepest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The breakpoints either side of each coordinate, as it sets off downhill."""
        side = np.where(theta == 0, -steepest, theta) * (self.l1 > 0)
        return (
            np.where(side > 0, np.maximum(self.lower, 0), self.lower),
            np.where(side < 0, np.minimum(self.upper, 0), self.upper),
        )

    def take(self, index: np.ndarray) -> "Penalty":
        """Coefficients stay fused only if they stay next to each other."""
        centre, is_shrunk = (v if v is None else v[index] for v in (self.centre, self.is_shrunk))
        fusion = None
        if self.fusion is not None:
            kept = self.fusion[index] * (np.diff(index, append=-1) == 1)
            fusion = kept if kept.any() else None
        limits = self.lower[index], self.upper[index]
        return Penalty(self.l1[index], self.l2[index], *limits, centre, fusion, is_shrunk)
