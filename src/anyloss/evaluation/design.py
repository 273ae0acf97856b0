"""The columns as standard errors see them: well conditioned, and with a meaning for the weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anyloss.evaluation.inverse import Inverse
from anyloss.keys import GROUPS
from anyloss.problem.geometry import Geometry, is_small
from anyloss.problem.losses import Loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.survey import MAX_FACTORED, survey
from anyloss.rows import Block, Rows
from anyloss.rows.local import height

_MAX_INFLATION = 1e3  # on a small table, errors keep nearly all their digits at no cost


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
    """`geometry` is measured on every row. `aliased` marks the coefficients, and then any
    intercept, that the columns do not tell apart, and `rank` counts the independent ones.

    It holds the rows, so a function that is sent to them takes only the parts that it needs.
    """

    geometry: Geometry
    aliased: np.ndarray
    rank: int
    weighting: Weighting

    @classmethod
    def of(cls, rows: Rows, loss: Loss, intercept: bool, counts: bool) -> "Design":
        _check_size(rows, rows.p + intercept, counts)
        problem = Problem(rows, loss, intercept, Penalty.ridge(np.zeros(rows.p + intercept)))
        geometry = survey(
            problem, whole=True, exact=True, most=_MAX_INFLATION if is_small(rows) else None
        )
        found = geometry.dependencies
        if not (rank := int(np.sum(~found.idle))):
            raise Withheld("every column is zero")
        aliased = found.undetermined(intercept, geometry.scaling.shift)
        return cls(geometry, aliased, rank, Weighting(counts, rows.weight))

    @cached_property
    def rows(self) -> Rows:
        """In the working coordinates."""
        found, rows = self.geometry.dependencies, self.geometry.rows
        if found.is_full_rank and not len(found.weak.columns):
            return rows
        kept = np.flatnonzero(~found.idle)

        def working(block: Block) -> Block:
            X = found.applied(block.matrix).scaled(np.ones(len(block)))
            return block.with_matrix(X.with_columns(kept))

        return rows.view(working)

    def theta(self, model: np.ndarray) -> np.ndarray:
        found = self.geometry.dependencies
        return found.backward.times(self.geometry.scaling.from_user(model))[~found.idle]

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
        assert self.geometry.gram is not None
        kept = ~self.geometry.dependencies.idle
        return Inverse.of(self.geometry.gram.to_array()[np.ix_(kept, kept)]).matrix

    @cached_property
    def transform(self) -> np.ndarray:
        """From the working coordinates to the user's."""
        found = self.geometry.dependencies
        models = found.forward.times(np.eye(len(found.idle))[:, ~found.idle])
        return np.column_stack([self.geometry.scaling.to_user(model) for model in models.T])

    def inverted(self, hessian: np.ndarray) -> Inverse:
        """The inverse of a mean of curvature * x x'. Aliased directions play no part in it."""
        if not np.isfinite(hessian).all():
            raise Withheld("the loss has no finite curvature at the fit")
        return Inverse.of(hessian)


def leverage(block: Block, inverse: np.ndarray) -> np.ndarray:
    """x' inverse x, a few rows at a time because the product is dense even if X is not."""
    parts = []
    for part in short(block, len(inverse)):
        parts.append(np.vecdot(part.times(inverse), part.matrix.to_array()))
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
