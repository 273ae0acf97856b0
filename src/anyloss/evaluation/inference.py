"""Standard errors: classical for squared loss and the deviances, and the sandwich estimate for any
loss."""

import math

import numpy as np

from anyloss.evaluation.covariance import Covariance, Influence, Inverse, Summed
from anyloss.evaluation.density import Window, window_for
from anyloss.evaluation.design import Design, Withheld
from anyloss.evaluation.evidence import evidence
from anyloss.evaluation.grouping import GroupProducts, PerRow, group_sums
from anyloss.evaluation.influential import Sensitivity
from anyloss.evaluation.threshold import feedback
from anyloss.evaluation.trust import Doubt, Errors, weighed, weighed_at_kink
from anyloss.problem.losses import Loss
from anyloss.rows import Block, Gram
from anyloss.rows.table import Terms
from anyloss.solvers.separation import separated

_MOST_LOPSIDED = 4  # more comes from a few wild rows, which only widen an interval


def classical(design: Design, model: np.ndarray, loss: Loss) -> Errors:
    """For least squares or a deviance: the inverse of Fisher's information, times the dispersion.
    Unless the loss fixes that, it is Pearson's statistic over the degrees of freedom.

    A prior adds to the information, which gives the Bayesian errors of a mixed model (Wahba, 1983).
    """
    theta, unit = design.theta(model), loss.constant_curvature

    def slope(block: Block) -> np.ndarray:
        return loss.at(block, theta).slope() / (unit or 1.0)

    def curvature(block: Block) -> np.ndarray:
        """What it would be if each y were as predicted, which is its expected value."""
        if unit:
            return np.ones(len(block))
        r = np.zeros(len(block)) if loss.is_in_residual else loss.argument(block, theta)
        return loss.curve(loss.prediction(block, theta)).curvature(r)

    hessian = design.with_prior(design.gram if unit else _hessian(design, curvature)[0], unit)
    inverse = design.inverse if hessian is design.gram else design.inverted(hessian)
    dispersion, freedom = loss.dispersion, math.inf
    if dispersion is None:
        freedom = design.n - design.rank
        (pearson,) = design.rows.sum(
            lambda block: (block.total(np.nan_to_num(slope(block) ** 2 / curvature(block))),)
        )
        dispersion = pearson / freedom
    size, loadings, _, own = design.influence(inverse)
    # This is H^-1 B H^-1 for B = H, without the rounding of the products.
    covariance = Covariance(size, loadings, loadings / 2, own, hessian)
    return Errors(
        covariance.times(dispersion / design.rows.weight),
        Sensitivity(slope, curvature, inverse, dispersion),
        _doubts(design, model, loss, inverse),
        freedom,
    )


def sandwich(design: Design, model: np.ndarray, loss: Loss) -> Errors:
    """H^-1 B H^-1, where H sums curvature * x x' and B is the variance of the sum of slope * x.

    The allowances for few rows and few groups are those known as HC1 and CR1. A prior adds to H,
    and its own variance adds to B, since that stands for the bias which shrinking brings.
    """
    theta, n, freedom = design.theta(model), design.n, design.n - design.rank
    window = window_for(design, loss, theta)
    leverage, effective_n = design.inverse.leverage, design.effective_n
    unit = loss.constant_curvature or 1.0  # so that the Hessian of squared loss is X'X itself

    def slope(block: Block) -> np.ndarray:
        return window.slope(block) if window else loss.at(block, theta).slope() / unit

    def curvature(block: Block) -> np.ndarray:
        if window:
            return window.curvature(block, leverage(block.matrix) / effective_n)
        return loss.at(block, theta).curvature() / unit

    def stiffness(block: Block) -> np.ndarray:
        """How firmly each row holds the fit. At a kink that does not hang on its residual."""
        if window and loss.is_residual_only:
            return np.ones(len(block))
        return np.maximum(window.typical(block) if window else curvature(block), 0)

    inverse, is_convex = design.inverse, True
    if not loss.constant_curvature:
        hessian, is_convex = _hessian(design, curvature)
        inverse = design.inverted(design.with_prior(hessian))
    elif design.prior is not None:
        inverse = design.inverted(design.with_prior(design.gram, unit))
    threshold = feedback(design, loss, theta)
    axis, move = threshold.axis(inverse)
    influence = design.influence(inverse).with_axis(axis, design.to_user(move))
    scores: Terms
    if design.is_grouped:
        sums, sides = group_sums(design, slope, lambda block: threshold.side(block)[:, None])
        if (count := len(sums)) < 2:
            raise Withheld("the rows are all in one group")
        allowance, freedom = count / (count - 1) * (n - 1) / freedom, count - 1
        side = sides[:, 0]
        scores = GroupProducts(sums), sums.transposed(side), side @ side
    else:
        count, allowance = 0, n / freedom
        scores = _mean_products(design, slope, threshold.side)
    if design.prior is not None:
        variance = design.prior * (_dispersion(design, slope, curvature) / unit)
        scores = Summed(scores[0], variance), *scores[1:]
    covariance = influence.covariance(*scores)

    doubts = _doubts(design, model, loss, inverse)
    if window and loss.is_residual_only:
        inverse = design.inverse
    elif window or not is_convex:
        inverse = design.inverted(design.with_prior(_hessian(design, stiffness)[0]))
    sensitivity = Sensitivity(slope, stiffness, inverse)
    errors = Errors(covariance.times(allowance), sensitivity, doubts, freedom, groups=count)
    # At a kink a single row's slope says nothing of its noise.
    found = evidence(design, window.typical if window and not count else slope, stiffness, inverse)
    found = found._replace(ratio=found.ratio * allowance)
    if window is None:
        is_even = loss.constant_curvature or not loss.is_residual_only
        return weighed(errors, found, 1.0 if is_even else _lopsidedness(design, slope))
    shown = _slopes_shown(design, window, influence)
    return weighed_at_kink(errors, found, window, shown, effective_n)


def _doubts(
    design: Design, model: np.ndarray, loss: Loss, inverse: Inverse
) -> dict[Doubt, np.ndarray]:
    geometry = design.geometry
    return {
        Doubt.ALIASED: design.aliased,
        Doubt.SEPARATED: separated(
            geometry, loss, geometry.scaling.from_user(model), design.is_shrunk
        ),
        Doubt.FLAT: design.undetermined(inverse),
    }


def _hessian(design: Design, curvature: PerRow) -> tuple[Gram, bool]:
    """The mean of curvature * x x', and whether no row's curvature is negative."""

    def terms(block: Block) -> Terms:
        each = block.weighted(curvature(block))
        return block.gram(each), np.count_nonzero(each < 0)

    hessian, concave = design.sum(terms)
    return hessian / design.rows.weight, not concave


def _dispersion(design: Design, slope: PerRow, curvature: PerRow) -> float:
    """The variance of the mean slope, over the mean curvature."""
    importance = design.weighting.importance
    variance, level = design.sum(
        lambda block: (
            block.total(importance(block) * slope(block) ** 2),
            block.total(curvature(block)),
        )
    )
    return float(variance / level)


def _lopsidedness(design: Design, slope: PerRow) -> float:
    """How much noisier than normal a sum of squared slopes is, as under an expectile loss."""
    weighting = design.weighting

    def terms(block: Block) -> Terms:
        copies, squares = weighting.copies(block), slope(block) ** 2
        return copies @ squares, copies @ squares**2

    second, fourth = design.rows.sum(terms)
    kurtosis = np.nan_to_num(design.n * fourth / second / second)
    return float(np.clip((kurtosis - 1) / 2, 1, _MOST_LOPSIDED))


def _slopes_shown(design: Design, window: Window, influence: Influence) -> np.ndarray:
    """The squared slope of the rows that carry each coefficient, against that of all the rows.

    At a kink it does not depend on the noise. It is low if they all lie on the cheap side.
    """
    weighting = design.weighting

    def terms(block: Block) -> Terms:
        copies = weighting.copies(block)
        seen, usual = copies * window.slope(block) ** 2, copies * window.typical(block) ** 2
        return block.gram(seen), block.gram(usual), seen.sum(), usual.sum()

    seen, usual, seen_total, usual_total = design.rows.sum(terms, tall=True)
    found, expected = (influence.covariance(gram).deviations for gram in (seen, usual))
    return (found / expected) ** 2 * usual_total / seen_total


def _mean_products(design: Design, slope: PerRow, side: PerRow) -> Terms:
    """The variance of the weighted mean of slope * x, its covariance with that of the side, and the
    variance of the latter."""
    weighting = design.weighting

    def terms(block: Block) -> Terms:
        importance, slopes, sides = weighting.importance(block), slope(block), side(block)
        gram = block.gram(block.weighted(importance * slopes**2))
        cross = block.transposed(block.weighted(importance * slopes * sides))
        return gram, cross, block.total(importance * sides**2)

    return design.rows.mean(terms, tall=True)
