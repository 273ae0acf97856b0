"""Standard errors: classical for squared loss, and the sandwich estimate for any loss."""

import numpy as np

from anyloss.evaluation.density import Window, window_for
from anyloss.evaluation.design import Design, Withheld, leverage
from anyloss.evaluation.evidence import evidence
from anyloss.evaluation.grouping import Columns, PerRow, group_sums, times_x
from anyloss.evaluation.threshold import feedback
from anyloss.evaluation.trust import Doubt, Errors, weighed, weighed_at_kink
from anyloss.problem.losses import Loss
from anyloss.rows import Block
from anyloss.rows.table import Terms
from anyloss.solvers.separation import separated

_MOST_LOPSIDED = 4  # more comes from a few wild rows, which only widen an interval


def classical(design: Design, model: np.ndarray) -> Errors:
    """For least squares, with noise whose variance is in inverse proportion to a row's weight."""
    theta, freedom = design.theta(model), design.n - design.rank
    (mse,) = design.rows.mean(lambda block: (block.total(block.residual(theta) ** 2),))
    deviations, correlation = _transformed(design.transform, design.inverse)
    stderr = deviations * np.sqrt(mse / freedom)
    return Errors(stderr, correlation, {Doubt.ALIASED: design.aliased}, freedom)


def sandwich(design: Design, model: np.ndarray, loss: Loss) -> Errors:
    """H^-1 B H^-1, where H sums curvature * x x' and B is the variance of the sum of slope * x.

    The allowances for few rows and few groups are those known as HC1 and CR1.
    """
    rows, theta = design.rows, design.theta(model)
    n, freedom = design.n, design.n - design.rank
    window, hat = window_for(design, loss, theta), design.inverse / design.effective_n

    def slope(block: Block) -> np.ndarray:
        if window:
            return window.slope(block)
        return loss.at(block, theta).slope()

    def curvature(block: Block) -> np.ndarray:
        if window:
            return window.curvature(block, leverage(block, hat))
        return loss.at(block, theta).curvature()

    def stiffness(block: Block) -> np.ndarray:
        """How firmly each row holds the fit. At a kink that does not hang on its residual."""
        return np.maximum(window.typical(block) if window else curvature(block), 0)

    (hessian,) = rows.mean(lambda b: (b.gram(b.weighted(curvature(b))),), tall=True)
    inverse, threshold = design.inverted(hessian.to_array()), feedback(design, loss, theta)
    if not design.is_grouped:
        count, allowance = 0, n / freedom
        variance = _mean_products(design, slope, threshold.side)
    else:
        sums = group_sums(rows, lambda b: _scores(b, slope(b), threshold.side(b)))
        if (count := len(sums)) < 2:
            raise Withheld("the rows are all in one group")
        allowance = count / (count - 1) * (n - 1) / freedom
        variance, freedom = sums.T @ sums, count - 1
    influence = design.transform @ threshold.influence(inverse.matrix)
    stderr, correlation = _transformed(influence, variance * allowance)

    doubts = {
        Doubt.ALIASED: design.aliased,
        Doubt.SEPARATED: separated(design.geometry, loss, design.geometry.scaling.from_user(model)),
        Doubt.FLAT: inverse.undetermined(design.transform),
    }
    errors = Errors(stderr, correlation, doubts, freedom, groups=count)
    # At a kink a single row's slope says nothing of its noise.
    found = evidence(design, window.typical if window and not count else slope, stiffness)
    found = found._replace(ratio=found.ratio * allowance)
    if window is None:
        is_even = loss.constant_curvature or not loss.is_uniform
        return weighed(errors, found, 1.0 if is_even else _lopsidedness(design, slope))
    shown = _slopes_shown(design, window, influence[:, :-1])
    return weighed_at_kink(errors, found, window, shown, design.effective_n)


def _lopsidedness(design: Design, slope: PerRow) -> float:
    """How much noisier than normal a sum of squared slopes is, as under an expectile loss."""
    weighting = design.weighting

    def terms(block: Block) -> Terms:
        copies, squares = weighting.copies(block), slope(block) ** 2
        return copies @ squares, copies @ squares**2

    second, fourth = design.rows.sum(terms)
    kurtosis = np.nan_to_num(design.n * fourth / second / second)
    return float(np.clip((kurtosis - 1) / 2, 1, _MOST_LOPSIDED))


def _slopes_shown(design: Design, window: Window, influence: np.ndarray) -> np.ndarray:
    """The squared slope of the rows that carry each coefficient, against that of all the rows.

    At a kink it does not depend on the noise. It is low if they all lie on the cheap side.
    """
    weighting = design.weighting

    def terms(block: Block) -> Terms:
        copies = weighting.copies(block)
        seen, usual = copies * window.slope(block) ** 2, copies * window.typical(block) ** 2
        return block.gram(seen), block.gram(usual), seen.sum(), usual.sum()

    seen, usual, seen_total, usual_total = design.rows.sum(terms, tall=True)
    found, expected = (_transformed(influence, gram.to_array())[0] for gram in (seen, usual))
    return (found / expected) ** 2 * usual_total / seen_total


def _transformed(transform: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standard deviations and correlations after a linear map."""
    size = abs(transform).max(axis=1)  # its square might overflow
    unit = transform / np.where(size > 0, size, 1)[:, None]
    product = unit @ covariance @ unit.T
    deviations = np.sqrt(np.maximum(product.diagonal(), 0))
    divisors = np.where(deviations > 0, deviations, 1)
    return size * deviations, (product + product.T) / 2 / divisors / divisors[:, None]


def _scores(block: Block, slope: np.ndarray, side: np.ndarray) -> Columns:
    return [*times_x(slope, block), (side, np.ones((len(block), 1)))]


def _mean_products(design: Design, slope: PerRow, side: PerRow) -> np.ndarray:
    """The variance of the weighted mean of s, where s is slope * x and then the side."""
    weighting = design.weighting

    def terms(block: Block) -> Terms:
        importance, slopes, sides = weighting.importance(block), slope(block), side(block)
        gram = block.gram(block.weighted(importance * slopes**2))
        cross = block.transposed(block.weighted(importance * slopes * sides))
        return gram, cross, block.total(importance * sides**2)

    gram, cross, corner = design.rows.mean(terms, tall=True)
    return np.block([[gram.to_array(), cross[:, None]], [cross, corner]])
