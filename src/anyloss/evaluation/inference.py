"""Standard errors: classical for squared loss, and the sandwich estimate for any loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anyloss.evaluation.density import NoDensity, window_for
from anyloss.evaluation.threshold import feedback
from anyloss.fitting.curvature import Dense
from anyloss.fitting.geometry.basis import Basis
from anyloss.fitting.geometry.rank import of_tall
from anyloss.fitting.geometry.survey import MAX_FACTORED, survey
from anyloss.fitting.penalty import Penalty
from anyloss.losses import Loss
from anyloss.rows import Block, Rows
from anyloss.rows.local import height
from anyloss.rows.table import add

PerRow = Callable[[Block], np.ndarray]


class Withheld(Exception):
    """Standard errors would not be valid. The message says why."""


@dataclass(frozen=True, eq=False)
class Errors:
    """The coefficients' and then any intercept's, for a t distribution with this `freedom`.

    `support` is how many rows each rests on in effect, and `groups` counts the clusters.
    """

    stderr: np.ndarray
    freedom: float
    support: np.ndarray
    groups: int = 0


@dataclass(frozen=True, eq=False)
class Design:
    """`rows` in the working coordinates of `basis`, and the inverse of their mean x x'."""

    rows: Rows
    basis: Basis
    inverse: np.ndarray

    @classmethod
    def of(cls, rows: Rows, intercept: bool) -> "Design":
        count = rows.p + intercept
        if rows.p > MAX_FACTORED:
            raise Withheld(
                f"they need a factor of X'X, which is limited to {MAX_FACTORED:,} columns"
            )
        if rows.n < count:
            raise Withheld("there are more parameters than rows")
        if rows.weight <= count * (1 + 1e-9):
            raise Withheld(_no_freedom(rows, count))
        found = survey(rows, intercept, Penalty.ridge(np.zeros(count)), whole=True, factored=True)
        assert found.moments is not None
        if found.notices:
            said = " ".join(found.notices).removesuffix(".")
            raise Withheld(f"aliased columns leave some coefficients unsettled. {said}")
        working, basis, gram = found.rows, found.basis, found.moments.gram
        if found.is_small and basis.axes is None and not rows.is_sparse:
            # Orthogonal columns keep the digits that X'X loses.
            basis = of_tall(working, basis, found.moments).basis(basis)
            working = basis.applied(rows)
            (gram,) = working.mean(lambda block: (block.gram(block.weights),), tall=True)
        return cls(working, basis, _inverted(gram))

    @property
    def to_user(self) -> np.ndarray:
        return np.column_stack([self.basis.to_user(axis) for axis in np.eye(len(self.inverse))])


def classical(design: Design, model: np.ndarray) -> Errors:
    """For least squares with noise of one size."""
    rows, theta = design.rows, design.basis.from_user(model)
    freedom = rows.weight - len(theta)
    (mse,) = rows.mean(lambda block: (block.total(block.residual(theta) ** 2),))
    stderr = _deviations(design.to_user, design.inverse) * np.sqrt(mse / freedom)
    return Errors(stderr, freedom, np.full(len(stderr), np.inf))


def sandwich(design: Design, model: np.ndarray, loss: Loss, groups: PerRow | None) -> Errors:
    """H^-1 B H^-1, where H sums curvature * x x' and B is the variance of the sum of slope * x.

    The allowances for few rows and few groups are those known as HC1 and CR1.
    """
    rows, theta, inverse = design.rows, design.basis.from_user(model), design.inverse
    n, freedom = rows.weight, rows.weight - len(theta)
    try:
        window = window_for(rows, loss, theta, inverse)
    except NoDensity as error:
        raise Withheld(f"{error}, so the residuals have no density to work from") from None

    def slope(block: Block) -> np.ndarray:
        if window:
            return window.slope(block)
        return loss.on(block.y, block.data).value_and_slope(block.residual(theta))[1]

    def curvature(block: Block) -> np.ndarray:
        if window:
            return window.curvature(block, _leverage(block, inverse) / n)
        return loss.on(block.y, block.data).curvature(block.residual(theta))

    (hessian,) = rows.sum(lambda block: (block.gram(block.weighted(curvature(block))),), tall=True)
    to_user, threshold = design.to_user, feedback(rows, loss, theta)
    influence = to_user @ threshold.influence(_inverted(hessian))
    if groups is None:
        count = 0
        variance = _products(rows, slope, threshold.side) * n / freedom
    else:
        sums = _group_sums(rows, slope, threshold.side, groups)
        if (count := len(sums)) < 2:
            raise Withheld("the rows are all in one group")
        variance = sums.T @ sums * count / (count - 1) * (n - 1) / freedom
        freedom = count - 1
    if window:  # a density found from m rows is as uncertain as a deviation found from m / 2
        freedom = min(freedom, max((window.share * n - len(theta)) / 2, 1.0))
    support = _support(rows, to_user @ inverse) * (window.balance if window else 1.0)
    return Errors(_deviations(influence, variance), freedom, support, count)


def _deviations(transform: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    size = abs(transform).max(axis=1)  # its square might overflow
    unit = transform / size[:, None]
    return size * np.sqrt(np.maximum(np.sum(unit @ covariance * unit, axis=1), 0))


def _inverted(matrix: np.ndarray) -> np.ndarray:
    dense = Dense(matrix)
    if not np.isfinite(matrix).all() or dense.root is None or not dense.inflation < 1e13:
        raise Withheld("the loss is flat at the fit, for some combination of the coefficients")
    root = dense.root
    return root.T @ root


def _leverage(block: Block, inverse: np.ndarray) -> np.ndarray:
    """x' inverse x, a few rows at a time because the product is dense even if X is not."""
    parts = [np.zeros(0)]
    for part in block.split(height(len(inverse))):
        product, p = part.times(inverse), part.X.shape[1]
        parts.append((part.X * product[:, :p]).sum(axis=1) + product[:, p:].sum(axis=1))
    return np.concatenate(parts)


def _support(rows: Rows, influence: np.ndarray) -> np.ndarray:
    """Each coefficient is a weighted sum over the rows: how many equal weights would match it."""
    unit = (influence / abs(influence).max(axis=1)[:, None]).T

    def powers(block: Block) -> tuple[np.ndarray, np.ndarray]:
        weights, squares = block.weighted(np.ones(len(block))), block.times(unit) ** 2
        return weights @ squares, weights @ (squares * squares)

    second, fourth = rows.sum(lambda b: add(map(powers, [*b.split(height(len(unit)))] or [b])))
    return second / fourth * second


def _products(rows: Rows, slope: PerRow, side: PerRow) -> np.ndarray:
    """The sum of s s' over the rows, where s is slope * x and then the side."""

    def terms(block: Block) -> tuple[np.ndarray, np.ndarray, float]:
        slopes, sides = slope(block), side(block)
        cross = block.transposed(block.weighted(slopes * sides))
        return block.gram(block.weighted(slopes**2)), cross, block.total(sides**2)

    gram, cross, corner = rows.sum(terms, tall=True)
    return np.block([[gram, cross[:, None]], [cross, corner]])


def _group_sums(rows: Rows, slope: PerRow, side: PerRow, groups: PerRow) -> np.ndarray:
    """The sums of slope * x and then of the side, with a row for each group."""
    from scipy.sparse import csr_array

    def adder(labels: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, csr_array]:
        names, codes = np.unique(labels, return_inverse=True)
        cells = factors, (codes, np.arange(len(labels)))
        return names, csr_array(cells, (len(names), len(labels)))

    def terms(block: Block) -> tuple[list[np.ndarray], list[np.ndarray]]:
        block = block.where(np.ones(len(block), bool))
        slopes = slope(block)
        names, by_group = adder(groups(block), block.weighted(np.ones(len(block))))
        sums = (by_group * slopes) @ block.X
        rest = [by_group @ v for v in [slopes] * block.intercept + [side(block)]]
        return [names], [np.column_stack([sums.toarray() if block.is_sparse else sums, *rest])]

    names, sums = map(np.concatenate, rows.sum(terms))
    return adder(names, np.ones(len(names)))[1] @ sums


def _no_freedom(rows: Rows, count: int) -> str:
    if rows.n == count:
        return "there are as many parameters as rows"
    return (
        f"a weight counts as that many rows, and these add up to only {rows.weight:g}. If they "
        "are relative, scale them to add up to the number of rows"
    )
