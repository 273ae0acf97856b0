"""More columns than rows: a ridge solution lies in the span of the rows, as does the smallest of
the exact fits. So the problem is solved there."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anyloss.problem.dependencies import EPSILON, rank_notices
from anyloss.problem.deviations import check_range, check_underflow
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.survey import MAX_FACTORED
from anyloss.rows import Matrix, Rows
from anyloss.rows.arrays import Positions, of_block
from anyloss.solvers.loop import Iterate
from anyloss.solvers.solver import Solver, SolverFor

_MAX_WRITTEN_OUT = 2**22  # cells of a sparse table
_MAX_CONDITION = 1e5  # of the rows' products with each other, if they are to stand in for an SVD
_DETERMINED = 1 - 1e-10  # the share of a coefficient that the rows fix, if they fix all of it


def is_wide(problem: Problem) -> bool:
    rows, penalty = problem.rows, problem.penalty
    if rows.n >= min(rows.p, MAX_FACTORED) or penalty.is_nonsmooth or penalty.centre is not None:
        return False
    can_be_dense = rows.density == 1 or rows.n * rows.p <= _MAX_WRITTEN_OUT
    return can_be_dense and np.count_nonzero(penalty.l2) in (0, rows.p)


class Span(NamedTuple):
    """The rows' span has the coordinates (X - mean) / scale @ vectors, whose columns are
    orthonormal. A column that does not vary takes no part."""

    mean: np.ndarray
    scale: np.ndarray
    varies: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> tuple["Span", Rows]:
        """With the rows in those coordinates."""
        rows, l2 = problem.rows, problem.penalty.l2[: problem.rows.p]
        block = rows.sample(rows.n)
        X, shares = block.matrix.to_array(), block.each_weight() / rows.weight
        mean = shares @ X if problem.intercept else np.zeros(rows.p)
        X = X - mean
        squares = np.einsum("i,ij,ij->j", shares, X, X)
        check_range(rows, squares)
        check_underflow(rows, squares + mean**2, block)
        blur = 8 * EPSILON * abs(mean)
        varies = np.sqrt(squares) > blur
        scale = np.sqrt(l2 if l2.any() else np.where(varies, squares, 1.0))
        X *= varies / scale
        rooted = X * np.sqrt(shares)[:, None]
        vectors = _right_vectors(rooted, blur * varies / scale, problem.intercept)
        block, names = block.with_matrix(Matrix(X @ vectors)), Positions(vectors.shape[1])
        return cls(mean, scale, varies, vectors), of_block(block, names, rows.threads, rows.span)

    @property
    def rank(self) -> int:
        return self.vectors.shape[1]

    def penalty(self, given: Penalty) -> Penalty:
        """The ridge is in proportion to scale^2, and so stays a ridge."""
        l2 = np.full(self.rank, given.l2[0] / self.scale[0] ** 2)
        return Penalty.ridge(np.append(l2, given.l2[len(self.scale) :]))

    def to_user(self, z: np.ndarray) -> np.ndarray:
        coef = self.vectors @ z[: self.rank] * self.varies / self.scale
        return np.append(coef, z[self.rank :] - self.mean @ coef)

    def from_user(self, model: np.ndarray) -> np.ndarray:
        coef, intercept = np.split(model, [len(self.scale)])
        return np.append(coef * self.scale @ self.vectors, intercept + self.mean @ coef)


class RowSpace(Solver):
    def __init__(self, problem: Problem, solver_for: SolverFor) -> None:
        self._problem, self.loss = problem, problem.loss
        self._span, rows = Span.of(problem)
        start = None if problem.start is None else self._span.from_user(problem.start)
        penalty = self._span.penalty(problem.penalty)
        self._solver = solver_for(replace(problem, rows=rows, penalty=penalty, start=start))

    def steps(self, penalty: Penalty, tol: float, polish: bool = True) -> Iterator[Iterate]:
        for reached in self._solver.steps(self._span.penalty(penalty), tol, polish):
            self.loss = self._solver.loss
            yield replace(reached, x=self._span.to_user(reached.x))

    def slopes(self) -> np.ndarray:
        return self._solver.slopes()

    def notices(self) -> list[str]:
        problem, (_, _, varies, vectors) = self._problem, self._span
        if problem.penalty.has_ridge:
            return []
        aliased = varies & (np.vecdot(vectors, vectors) < _DETERMINED)
        return rank_notices(problem.rows, ~varies, aliased, problem.intercept, True)


def _right_vectors(X: np.ndarray, noise: np.ndarray, is_centred: bool) -> np.ndarray:
    """The right singular vectors, but for those along which X is no more than its `noise`."""
    # The small product of the rows is many times quicker, where it has digits to spare.
    squares, left = np.linalg.eigh(X @ X.T)
    squares, left = squares[int(is_centred) :], left[:, int(is_centred) :]
    if len(squares) and _MAX_CONDITION * squares[0] > squares[-1]:
        return X.T @ (left / np.sqrt(squares))
    vectors, values, _ = np.linalg.svd(X.T, full_matrices=False)
    return vectors[:, values > 64 * EPSILON * values.max(initial=0) + noise @ abs(vectors)]
