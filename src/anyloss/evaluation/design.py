"""The columns as standard errors see them: well conditioned, and with a meaning for the weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anyloss.evaluation.covariance import Influence, Inverse
from anyloss.evaluation.parameters import Linear, has_intercept, is_plain, loss_of, penalty_of
from anyloss.keys import GROUPS
from anyloss.problem.dependencies import factor_of
from anyloss.problem.geometry import Geometry, is_small
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.survey import MAX_BORDER, MAX_FACTORED, survey
from anyloss.rows import Block, Gram, Rows
from anyloss.rows.local import height
from anyloss.rows.table import Summand, Terms, add

_MAX_INFLATION = 1e3  # on a small table, errors keep nearly all their digits at no cost
_MAX_STRAY = 1e-6  # what rounding adds to a null vector's entries is far less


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
        weights = block.each_weight()
        return weights if self.counts else np.sign(weights)


@dataclass(frozen=True, eq=False)
class Design:
    """`geometry` is measured on every row. `gram` is the mean of x x', and `inverse` its inverse.

    If some terms chose their own penalties, those are a `prior`, with this Hessian. The terms then
    have `spared` fewer degrees of freedom than columns, and `inverse` has a ridge to match.

    It holds the rows, so a function that is sent to them takes only the parts that it needs.
    """

    geometry: Geometry
    gram: Gram
    inverse: Inverse
    weighting: Weighting
    prior: Gram | None
    spared: float

    @classmethod
    def of(cls, rows: Rows, model: Linear, counts: bool) -> "Design":
        penalty = penalty_of(model)
        unbounded = Penalty.ridge(np.zeros(len(penalty.l2))).plus(penalty)
        problem = Problem(rows, loss_of(model), has_intercept(model), unbounded)
        most = _MAX_INFLATION if is_small(rows) else None
        geometry = survey(problem, all_rows=True, must_factor=True, max_inflation=most)
        if geometry.gram is None or geometry.curvature is None:
            raise Withheld(
                f"they need a factor of X'X, which is limited to {MAX_FACTORED:,} columns beside "
                f"the largest category, and to {MAX_BORDER:,} pairs of such a column and a level"
            )
        if (idle := geometry.dependencies.idle).all():
            raise Withheld("every column is zero")
        inverse = Inverse.of_factor(factor_of(geometry.curvature), idle)
        found, prior = geometry.dependencies, None
        if penalty.has_ridge:
            prior = found.plus_diagonal(geometry.gram * 0.0, 2 * penalty.l2)
            prior = found.plus_fusion(prior, penalty.fusion)
        spared = np.sum(~is_plain(model)) - sum(model.freedom.values())
        return cls(geometry, geometry.gram, inverse, Weighting(counts, rows.weight), prior, spared)

    @cached_property
    def rows(self) -> Rows:
        """In the working coordinates."""
        applied = self.geometry.dependencies.applied
        return self.geometry.rows.view(lambda block: block.with_matrix(applied(block.matrix)))

    def theta(self, model: np.ndarray) -> np.ndarray:
        found = self.geometry.dependencies
        return found.backward.times(self.geometry.scaling.from_user(model)) * ~found.idle

    @property
    def rank(self) -> float:
        return float(np.sum(~self.geometry.dependencies.idle) - self.spared)

    @property
    def is_shrunk(self) -> np.ndarray | None:
        """Which coefficients the prior bears on, if there is one."""
        return None if self.prior is None else self.prior.diagonal > 0

    @property
    def aliased(self) -> np.ndarray:
        """The coefficients, and then any intercept, that the columns do not tell apart."""
        scaling = self.geometry.scaling
        return self.geometry.dependencies.undetermined(scaling.intercept, scaling.shift)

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

    @property
    def height(self) -> int:
        """How many rows to multiply by an inverse's axes at a time. The product is dense even if X
        is not, so it should fit in the cache, unless the axes themselves do not."""
        return max(height(len(self.gram.inner)), len(self.gram))

    def sum(self, summand: Summand) -> Terms:
        """Over the rows that have weight, in parts of at most `height`."""
        most = self.height

        def in_parts(block: Block) -> Terms:
            block = block.present()
            return add(map(summand, list(block.split(most)) or [block]))

        return self.rows.sum(in_parts, tall=True)

    def with_prior(self, hessian: Gram, unit: float | None = None) -> Gram:
        """For a Hessian of the loss, or of the loss over a `unit`."""
        return hessian if self.prior is None else hessian + self.prior / (unit or 1.0)

    def inverted(self, hessian: Gram) -> Inverse:
        """The inverse of a mean of curvature * x x'. Aliased directions play no part in it."""
        if not np.isfinite(hessian.diagonal).all():
            raise Withheld("the loss has no finite curvature at the fit")
        return Inverse.of(hessian, self.geometry.dependencies.idle)

    def to_user(self, directions: np.ndarray) -> np.ndarray:
        """Each column, from the working coordinates. A level's own direction is left as it is."""
        moves = self.geometry.dependencies.forward.times(directions).copy()
        if (shift := self.geometry.scaling.shift) is not None:
            moves[-1] -= shift @ moves[:-1]
        return moves

    def influence(self, inverse: Inverse) -> Influence:
        return Influence.of(inverse, self.to_user(inverse.axes))

    def undetermined(self, inverse: Inverse) -> np.ndarray:
        """Which of the user's coefficients change along a direction with no curvature."""
        if not (inverse.flat.any() or inverse.null.size):
            return inverse.flat
        gram, count = self.gram, len(self.gram.inner)
        inner = gram.merged(np.eye(count), np.zeros_like(gram.border)) / inverse.scale[:, None]
        null = np.hstack([inverse.null, inner[:, gram.split(inverse.flat)[0]]])
        moved, sizes = (abs(self.to_user(each)).max(axis=1, initial=0) for each in (null, inner))
        return inverse.flat | (moved > _MAX_STRAY * np.maximum(sizes, 1 / inverse.scale))


def check_rows(rows: Rows, count: float, counts: bool, has_dispersion: bool) -> None:
    """Unless the loss `has_dispersion`, the noise is told from what `count` parameters leave."""
    if rows.n < count:
        raise Withheld("there are more parameters than rows")
    if has_dispersion:
        return
    if counts and rows.weight <= count * (1 + 1e-9):
        raise Withheld(f"the weights count rows, and add up to only {rows.weight:g}")
    if rows.n == count and not counts:
        raise Withheld("there are as many parameters as rows")
