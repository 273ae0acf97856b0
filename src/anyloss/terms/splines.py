"""The functions that a smooth effect is made of, and what each is charged for its roughness.

They are chosen so that the charges add up with no cross terms (the Demmler-Reinsch basis), which
makes a smooth's penalty an ordinary l2. Only a monotone one needs more.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.terms.distribution import Distribution

MAX_KNOTS = 200
# A change of slope is charged by this power of the knots' spacing. At -1 that would be the usual
# integral of f''^2, which leaves the sparse tail of a skewed column free to swing. Real tables
# were predicted best from 0 to 1/2.
_SPACING_POWER = 1 / 3
_MAX_REACH = 1e6  # times the middle half of the values; further out, a value only marks something
_TRIMMINGS = 6  # each cuts the largest share of the rows to a small part of what it was
_RUN = 2**14  # values, which stay in the cache
_POINTS = 200  # quantiles, which stand for the rows
_LEAST_SIZE = 1e-10  # of the smoothest function's; a smaller singular value is rounding


@dataclass(frozen=True, eq=False)
class Spline:
    """The cubic splines through each column of `values` at the `knots`. They are straight beyond
    the ends, unless they repeat with a `period`. An x outside the `limits` counts as the limit.

    A combination's roughness is sum(roughness * coef^2). If `is_monotone`, it rises or falls
    throughout when no coefficient is negative, and its roughness is sum(roughness * diff(coef)^2).
    """

    knots: np.ndarray
    values: np.ndarray
    roughness: np.ndarray
    period: float | None = None
    is_monotone: bool = False
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def free(cls, seen: Distribution, count: int) -> "Spline":
        """The straight line comes first. All have a mean of 0 and a mean square of 1."""
        knots, points, limits = _placed(seen, count)
        ramps, stiffness = _ramps(knots)
        bends = ramps[:, :0:-1].cumsum(axis=1)[:, ::-1] / np.sqrt(stiffness)
        at_points = _interpolation(knots, points)
        line = np.column_stack([np.ones(len(knots)), ramps.sum(axis=1)])
        orthonormal, triangle = np.linalg.qr(at_points @ line)
        line = line @ np.linalg.inv(triangle) * np.sign(triangle[1, 1])
        bends -= line @ (np.sign(triangle[1, 1]) * orthonormal.T @ at_points @ bends)
        _, sizes, axes = np.linalg.svd(at_points @ bends, full_matrices=False)
        sizes = np.maximum(sizes, _LEAST_SIZE * sizes.max(initial=0))
        values = np.column_stack([line[:, 1], bends @ axes.T / sizes]) * np.sqrt(len(points))
        values[:, 1:] *= np.where(values[0, 1:] < 0, -1, 1)  # LAPACK's signs are arbitrary
        return cls(knots, values, np.append(0.0, (sizes[:1] / sizes) ** 2), limits=limits)

    @classmethod
    def monotone(cls, seen: Distribution, count: int, sign: int) -> "Spline":
        """Each coefficient is the slope about one interval between knots."""
        knots, points, limits = _placed(seen, count)
        ramps, stiffness = _ramps(knots)
        at_points = _interpolation(knots, points) @ ramps
        values = sign * (ramps - at_points.mean(axis=0)) / at_points.sum(axis=1).std()
        return cls(knots, values, np.append(stiffness, 0.0), is_monotone=True, limits=limits)

    @classmethod
    def periodic(cls, count: int, period: float) -> "Spline":
        """On even knots, sines and cosines are the functions whose charges add up."""
        order = np.arange(2, count + 1)
        angles = 2 * np.pi * (order // 2) / count
        values = np.cos(np.outer(np.arange(count), angles) - order % 2 * np.pi / 2)
        roughness = (1 - np.cos(angles)) ** 2 / (2 + np.cos(angles))
        knots = np.arange(count) * period / count
        return cls(knots, values / values.std(axis=0), roughness / roughness[0], period)

    @cached_property
    def polynomials(self) -> np.ndarray:
        """By piece, power of t and function. The first and last pieces lie beyond the knots."""
        y, widths = self.values, np.diff(self._edges)
        if self.period:
            y = np.vstack([y, y[0]])
        h = (widths / widths.max())[:, None]
        slopes = np.diff(y, axis=0) / h
        # Each row of this system makes the slopes either side of one knot agree.
        count = len(self.knots)
        system, at = np.zeros((count, count)), np.arange(0 if self.period else 1, len(h))
        for step, entries in (-1, h[at - 1]), (0, 2 * (h[at - 1] + h[at])), (1, h[at]):
            system[at, (at + step) % count] += entries[:, 0]
        second = np.zeros((count, y.shape[1]))
        second[at] = np.linalg.solve(system[np.ix_(at, at)], slopes[at] - slopes[at - 1])
        left, right = second[: len(h)] * h * h, np.roll(second, -1, axis=0)[: len(h)] * h * h
        rise = np.diff(y, axis=0) - 2 * left - right
        inside = np.stack([y[:-1], rise, 3 * left, right - left], axis=1)
        ends = np.zeros((2, *inside.shape[1:]))
        ends[:, 0], ends[:, 1] = y[[0, -1]], (rise[0], np.arange(4) @ inside[-1])
        return np.concatenate([ends[:1], inside, ends[1:]])

    def located(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's piece, and how far along that it lies."""
        x, edges = np.ascontiguousarray(x, float), self._edges
        with np.errstate(invalid="ignore"):
            x = x % self.period if self.period else x
        if np.isfinite(self.limits).any():
            x = np.where(np.isinf(x), x, x.clip(*self.limits))
        widths = np.diff(edges)
        origins, units = (
            np.append(edges[0], edges),
            np.concatenate([widths[:1], widths, widths[-1:]]),
        )
        pieces, t = np.empty(len(x), np.int32), np.empty(len(x))
        for start in range(0, len(x), _RUN):
            # Counting the knots below takes no branches, which makes it quicker than a search.
            run = slice(start, start + _RUN)
            pieces[run] = at = np.add.reduce(x[run] >= edges[:, None], 0, np.uint8)
            np.divide(x[run] - origins.take(at), units.take(at), out=t[run])
        return pieces, t

    def to_dict(self) -> dict[str, Any]:
        return {
            "knots": self.knots.tolist(),
            "values": self.values.tolist(),
            "roughness": self.roughness.tolist(),
            "period": self.period,
            "monotone": self.is_monotone,
            "limits": [limit if np.isfinite(limit) else None for limit in self.limits],
        }

    @classmethod
    def from_dict(cls, saved: Any) -> "Spline":
        """The inverse of `to_dict`. A damaged value is a TypeError, ValueError or KeyError."""
        knots, values, roughness = (
            np.array(saved[key], float) for key in ("knots", "values", "roughness")
        )
        (low, high), period = saved["limits"], saved["period"] and float(saved["period"])
        limits = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        spline = cls(knots, values, roughness, period, saved["monotone"] is True, limits)
        if not (
            knots.ndim == roughness.ndim == 1 < len(knots) <= MAX_KNOTS
            and values.shape == (len(knots), len(roughness))
            and all(np.isfinite(each).all() for each in (spline._edges, values, roughness))
            and (np.diff(spline._edges) > 0).all()
            and limits[0] < limits[1]
        ):
            raise ValueError
        return spline

    @property
    def _edges(self) -> np.ndarray:
        return np.append(self.knots, self.period) if self.period else self.knots


def _placed(seen: Distribution, count: int) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
    """Knots at quantiles, finer quantiles that include them, and the limits of x."""
    values, counts = seen.values, seen.counts
    if len(values) < 2:  # any line will do for a constant
        first = values[0] if len(values) else 0.0
        ends = np.array([first, first + max(abs(first), 1)])
        return ends, ends, (-np.inf, np.inf)
    if seen.greatest > values[-1]:
        values, counts = np.append(values, seen.greatest), np.append(counts, 1)
    # A value that many rows share would otherwise draw several knots to itself.
    for _ in range(_TRIMMINGS):
        counts = np.minimum(counts, -(-counts.sum() // count))

    def quantiles(shares: np.ndarray) -> np.ndarray:
        middles = counts.cumsum() - counts / 2
        nearest = (middles[1:] + middles[:-1]) / 2
        return nearest.searchsorted(middles[0] + shares * (middles[-1] - middles[0]))

    low, high = values[quantiles(np.array([0.25, 0.75]))]
    reach = _MAX_REACH * (high - low) or np.inf
    is_tame = (values >= low - reach) & (values <= high + reach)
    values, counts = values[is_tame], counts[is_tame]
    limits = -np.inf if is_tame[0] else values[0], np.inf if is_tame[-1] else values[-1]
    shares = np.linspace(0, 1, count)
    knots = values if len(values) <= count else values[np.unique(quantiles(shares))]
    points = values[quantiles((np.arange(_POINTS) + 0.5) / _POINTS)]
    return knots, np.append(points, knots), limits


def _ramps(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values at the knots of natural splines whose slopes are quadratic B-splines, one for
    each interval; and what a change of slope from one interval to the next is charged."""
    h = np.diff(knots) / (knots[-1] - knots[0])
    spans, second = (h[1:] + h[:-1]) / 2, np.zeros((len(knots), len(h)))
    second[1:-1] = np.diff(np.eye(len(h)), axis=0) / spans[:, None]
    rises = h[:, None] * (np.eye(len(h)) + h[:, None] * np.diff(second, axis=0) / 6)
    return np.vstack([np.zeros(len(h)), rises.cumsum(axis=0)]), spans**_SPACING_POWER


def _interpolation(knots: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The matrix that takes a natural spline's values at the knots to those at the points."""
    cardinal = Spline(knots, np.eye(len(knots)), np.zeros(len(knots)))
    pieces, t = cardinal.located(points)
    return np.einsum("ia,iaj->ij", np.vander(t, 4, True), cardinal.polynomials[pieces])
