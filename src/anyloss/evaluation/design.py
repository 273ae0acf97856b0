"""The columns as standard errors see them: well conditioned, and with a meaning for the weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anyloss.fitting.curvature import Dense
from anyloss.fitting.geometry import Geometry, is_small
from anyloss.fitting.geometry.basis import Basis
from anyloss.fitting.geometry.inverse import Inverse
from anyloss.fitting.geometry.rank import of_tall
from anyloss.fitting.geometry.survey import MAX_FACTORED, MAX_INFLATION, centre_of
from anyloss.fitting.moments import Moments
from anyloss.fitting.spread import GLANCE
from anyloss.keys import GROUPS
from anyloss.rows import Block, Rows
from anyloss.rows.local import height


class Withheld(Exception):
    """No standard error would be valid. The message says why."""


class Weighting(NamedTuple):
    """If weights are `counts`, a row stands for that many copies. Otherwise it is one row, and its
    weight says how much it matters. `total` is their sum."""

    counts: bool
    total: float

    def importance(self, block: Block) -> np.ndarray:
        """The share of the total weight that one copy of each row has."""
        ones = np.ones(len(block))
        return (ones if self.counts else block.weighted(ones)) / self.total

    def copies(self, block: Block) -> np.ndarray:
        weights = block.weighted(np.ones(len(block)))
        return weights if self.counts else np.sign(weights)


@dataclass(frozen=True, eq=False)
class Design:
    """`geometry` is measured on every row. `aliased` marks the coefficients, and then any
    intercept, that the columns do not tell apart, and `rank` counts the independent ones.

    It holds the rows, so a function that is sent to them takes only the parts that it needs.
    """

    geometry: Geometry
    aliased: np.ndarray
    rank: int
    weighting: Weighting

    @classmethod
    def of(cls, rows: Rows, intercept: bool, counts: bool) -> "Design":
        _check_size(rows, rows.p + intercept, counts)
        look = rows.sample(GLANCE)
        basis = Basis(intercept, centre_of(look) if intercept else None)
        working = basis.applied(rows)
        moments = Moments.of(working, None)
        gram, filler = Dense(moments.gram), None
        aliased, rank = np.zeros(rows.p + intercept, bool), rows.p + intercept
        if rows.p and (gram.inflation > MAX_INFLATION or (is_small(rows) and not rows.is_sparse)):
            spectrum = of_tall(working, basis, moments)
            aliased, rank = spectrum.aliased(basis), len(spectrum.values) + intercept
            if rows.is_sparse:
                filler = spectrum.filler(intercept)
                gram = Dense(moments.gram + filler)
            else:  # orthogonal columns keep the digits that X'X loses
                basis = spectrum.basis(basis)
                working = basis.applied(rows)
                moments = Moments.of(working, None)
                gram = Dense(moments.gram)
        if not rank:
            raise Withheld("every column is zero")
        geometry = Geometry(working, working, basis, basis.applied_to(look), moments, gram, filler)
        return cls(geometry, aliased, rank, Weighting(counts, rows.weight))

    @property
    def rows(self) -> Rows:
        """In the working coordinates."""
        return self.geometry.rows

    @property
    def is_grouped(self) -> bool:
        return GROUPS in self.rows.columns

    @property
    def n(self) -> float:
        return self.rows.weight if self.weighting.counts else self.rows.n

    @cached_property
    def effective_n(self) -> float:
        """How many rows of equal weight would give as steady a mean (Kish's formula)."""
        importance = self.weighting.importance
        return 1 / self.rows.mean(lambda block: (block.total(importance(block)),))[0]

    @cached_property
    def inverse(self) -> np.ndarray:
        """Of the mean of x x'."""
        assert self.geometry.plain is not None
        return Inverse.of(self.geometry.plain.matrix).matrix

    @cached_property
    def transform(self) -> np.ndarray:
        """From the working coordinates to the user's. A constant column's coefficient is fixed."""
        return self.geometry.basis.transform(len(self.inverse)) * (self.geometry.scale > 0)

    def inverted(self, hessian: np.ndarray) -> Inverse:
        """The inverse of a mean of curvature * x x'. Aliased directions play no part in it."""
        if not np.isfinite(hessian).all():
            raise Withheld("the loss has no finite curvature at the fit")
        if (filler := self.geometry.filler) is not None:
            hessian = hessian + filler * np.vdot(hessian, self.inverse) / self.rank
        return Inverse.of(hessian)


def leverage(block: Block, inverse: np.ndarray) -> np.ndarray:
    """x' inverse x, a few rows at a time because the product is dense even if X is not."""
    parts = []
    for part in short(block, len(inverse)):
        product, X = part.times(inverse), part.X
        own, ones = product[:, : X.shape[1]], product[:, X.shape[1] :].sum(axis=1)
        inner = (X * own).sum(axis=1) if part.is_sparse else np.einsum("ij,ij->i", X, own)
        parts.append(inner + ones)
    return np.concatenate(parts)


def short(block: Block, columns: int) -> list[Block]:
    """The block in parts of which a dense matrix this wide fits in the cache."""
    return list(block.split(height(columns))) or [block]


def _check_size(rows: Rows, count: int, counts: bool) -> None:
    if rows.p > MAX_FACTORED:
        raise Withheld(f"they need a factor of X'X, which is limited to {MAX_FACTORED:,} columns")
    if rows.n < count:
        raise Withheld("there are more parameters than rows")
    if counts and rows.weight <= count * (1 + 1e-9):
        raise Withheld(f"the weights count rows, and add up to only {rows.weight:g}")
    if rows.n == count and not counts:
        raise Withheld("there are as many parameters as rows")
