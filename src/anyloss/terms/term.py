"""One feature's columns of the model: a product of numbers, categories and at most one smooth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from anyloss.columns import Column, unshielded
from anyloss.rows.coded import Coded
from anyloss.rows.combined import Combined
from anyloss.rows.mixing import Mixing
from anyloss.terms.features import Factor
from anyloss.terms.smooths import Charge, Smooth

# Each category's level by row. It is -1 if there is none, and one past the last for the average.
Codes = Mapping[str, np.ndarray]


class Shrunk(NamedTuple):
    """A term whose penalty is chosen along with the fit. If it `is_monotone`, none of its
    coefficients may be negative."""

    name: str
    span: slice
    charges: list[Charge]
    is_monotone: bool = False


class Category(NamedTuple):
    """A factor with `count` levels, and a column for each from the `first`. The average level is
    made up of the `shares` of them, or else has no cell."""

    label: str
    count: int  # type: ignore[assignment]
    first: int
    shares: np.ndarray | None

    @property
    def width(self) -> int:
        return max(self.count - self.first, 0)

    def mixing(self) -> Any:
        """The cells of each level, and then of the average."""
        from scipy.sparse import csr_array, eye_array, vstack

        shares = np.zeros(self.count) if self.shares is None else self.shares
        return vstack([eye_array(self.count), csr_array(shares[None])]).tocsr()[:, self.first :]


@dataclass(frozen=True, eq=False)
class Term:
    """Its columns begin at `start`. There is one for each combination of the categories' columns
    and the smooth's."""

    factors: tuple[Factor, ...]
    categories: tuple[Category, ...]
    smooth: Smooth | None
    start: int

    @cached_property
    def span(self) -> slice:
        return slice(
            self.start, self.start + self._copies * (self.smooth.width if self.smooth else 1)
        )

    @property
    def is_number(self) -> bool:
        return not (self.categories or self.smooth)

    @property
    def name(self) -> str:
        labels = ((unshielded(factor.label), factor.is_pooled) for factor in self.factors)
        return " * ".join(f"pooled({label})" if pooled else label for label, pooled in labels)

    def shrunk(self) -> Shrunk | None:
        """A smooth is equally smooth at each level of a category."""
        name = self.name
        if self.smooth:
            charges = [
                charge._replace(weights=np.tile(charge.weights, self._copies))
                for charge in self.smooth.charges
            ]
            return Shrunk(name, self.span, charges, self.smooth.splines[0].is_monotone)
        if any(factor.is_pooled for factor in self.factors):
            return Shrunk(name, self.span, [Charge(np.ones(self._copies))])
        return None

    def values(self, columns: Mapping[str, Column]) -> Any:
        """The product of the factors that are numbers, or None if none is."""
        numbers = [factor.values(columns) for factor in self.factors if factor.is_number]
        return reduce(partial(np.multiply, dtype=float), numbers) if numbers else None

    def part(self, columns: Mapping[str, Column], codes: Codes) -> Coded | Combined:
        values = self.values(columns)
        values = None if values is None else np.asarray(values, float)
        is_averaged = any(
            each.shares is not None and codes[each.label].max(initial=-1) == each.count
            for each in self.categories
        )
        if not (self.smooth or is_averaged):
            return self._coded(codes, values)
        joint: Any = np.int32(0)
        for each in self.categories:
            joint = joint * np.int32(each.count + 1) + codes[each.label].clip(min=0)
        count = math.prod(each.count + 1 for each in self.categories)
        if self.smooth is None:
            return Combined(Coded(joint + 1, count, values), self._mixing)
        (factor,) = (factor for factor in self.factors if factor.arguments)
        powers = self.smooth.powers([np.asarray(each.values(columns)) for each in factor.arguments])
        if self.categories:
            pieces = joint * np.int32(powers.pieces) + powers.codes
            powers = replace(powers, codes=pieces, pieces=count * powers.pieces)
        return Combined(replace(powers, values=values), self._mixing)

    @property
    def _copies(self) -> int:
        return math.prod(each.width for each in self.categories)

    @cached_property
    def _mixing(self) -> Mixing:
        if self.smooth and not self.categories:
            return self.smooth.mixing
        from scipy.sparse import csr_array, kron

        parts = [each.mixing() for each in self.categories]
        parts += [self.smooth.mixing.matrix] if self.smooth else []
        return Mixing(csr_array(reduce(partial(kron, format="csr"), parts)))

    def _coded(self, codes: Codes, values: np.ndarray | None) -> Coded:
        """A row fills at most one of the columns."""
        joint: Any = None
        for each in self.categories:
            own = codes[each.label].clip(min=0) if each.first else codes[each.label] + 1
            if own.max(initial=0) > each.width:  # the average of pooled levels is zero
                own = np.where(own > each.width, 0, own)
            is_filled = joint is None or (own > 0) & (joint > 0)
            joint = own if joint is None else ((joint - 1) * each.width + own) * is_filled
        return Coded(
            joint, self._copies, None if values is None else np.where(joint > 0, values, 0.0)
        )
