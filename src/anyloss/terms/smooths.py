"""A smooth effect of one number, or a surface over two: its columns and what they are charged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from anyloss.rows.mixing import Mixing, TensorMixing
from anyloss.rows.powers import Powers
from anyloss.terms.distribution import Distribution
from anyloss.terms.splines import Spline

# The penalty sets the smoothness, so there need only be enough knots. A surface's columns are the
# square of its knots, so it has more only where there are rows to show more.
_KNOTS = 20
_SURFACE_KNOTS = 5, 20
_ROWS_A_COLUMN = 40
_LEAST_PERIODIC = 4


class Shape(NamedTuple):
    """The options of `smooth()`. `direction` is 1 for increasing and -1 for decreasing."""

    k: int | None = None
    period: float | None = None
    direction: int = 0


class Charge(NamedTuple):
    """One part of a term's penalty, whose strength is to be chosen: sum(weights * coef^2), or if it
    `is_fused`, sum(weights[j] * (coef[j + 1] - coef[j])^2)."""

    weights: np.ndarray
    is_fused: bool = False


@dataclass(frozen=True, eq=False)
class Smooth:
    """A surface's columns are the products of its two splines' functions, each with a constant
    added (a tensor product), less the product of the constants."""

    splines: tuple[Spline, ...]

    @classmethod
    def of(cls, shape: Shape, seen: Sequence[Distribution]) -> "Smooth":
        count = shape.k or _usual_knots(seen, shape)
        if shape.period:
            return cls((Spline.periodic(count, shape.period),))
        if shape.direction:
            return cls((Spline.monotone(seen[0], count, shape.direction),))
        return cls(tuple(Spline.free(each, count) for each in seen))

    @property
    def width(self) -> int:
        return int(np.prod([len(spline.roughness) + 1 for spline in self.splines])) - 1

    @property
    def charges(self) -> list[Charge]:
        """For the roughness along each axis, and for the straight part. The last lets a column of
        no use drop out, and keeps apart columns that repeat each other (Marra and Wood, 2011)."""
        first = self.splines[0]
        if first.is_monotone:
            return [Charge(first.roughness, is_fused=True)] if self.width > 1 else []
        grids = np.meshgrid(*(np.append(0, s.roughness) for s in self.splines), indexing="ij")
        bent = [grid.ravel()[1:] for grid in grids]
        straight = np.where(np.any(bent, axis=0), 0.0, 1.0)
        return [Charge(weights) for weights in [*bent, straight] if weights.any()]

    @cached_property
    def mixing(self) -> Mixing:
        """What makes the columns out of the `powers`."""
        if len(self.splines) == 1:
            return Mixing(self.splines[0].polynomials.reshape(-1, self.width))
        return TensorMixing(*(np.insert(s.polynomials, 0, [1, 0, 0, 0], 2) for s in self.splines))

    def powers(self, arguments: Sequence[np.ndarray]) -> Powers:
        (codes, t), *others = map(Spline.located, self.splines, arguments)
        pieces = len(self.splines[0].polynomials)
        if not others:
            return Powers(codes, pieces, t)
        (across, u), count = others[0], len(self.splines[1].polynomials)
        return Powers(codes * np.int32(count) + across, pieces * count, t, u)

    def to_list(self) -> list[dict[str, Any]]:
        return [spline.to_dict() for spline in self.splines]

    @classmethod
    def from_list(cls, saved: Any) -> "Smooth":
        return cls(tuple(map(Spline.from_dict, saved)))


def _usual_knots(seen: Sequence[Distribution], shape: Shape) -> int:
    if len(seen) == 2:
        rows = min(each.counts.sum() for each in seen)
        return int(np.clip(np.sqrt(rows / _ROWS_A_COLUMN), *_SURFACE_KNOTS))
    return int(np.clip(len(seen[0].values), _LEAST_PERIODIC, _KNOTS)) if shape.period else _KNOTS
