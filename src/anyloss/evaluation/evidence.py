"""How much evidence each sandwich error has behind it.

A sandwich adds up one squared term for each independent unit: a row, or a group of rows. If a few
units carry a coefficient, that sum is noisy, and it is too small because the fit follows those
units. Both effects are worked out under a working model of the noise, after Bell and McCaffrey
(2002) and Imbens and Kolesár (2016).

In that model a unit of weight w has a mean slope of variance (1 + shared * w) / w. Call the bracket
its noise. With H the hat matrix of the units, the fit leaves unit i a noise of

    noise[i] * (1 - 2 * H[i, i]) + the sum over j of H[i, j]^2 * noise[j]

A coefficient's true variance adds up influence^2 * noise, and the sandwich's what is left of that.
Within a group, influence that cancels out meets only the rows' own noise.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anyloss.evaluation.design import Design, leverage, short
from anyloss.evaluation.grouping import Columns, PerRow, group_sums, times_x
from anyloss.rows import Block, Matrix
from anyloss.rows.table import Terms, add

# The sizes to try for the noise that a typical unit's rows share, against their own.
_SHARED = np.r_[0, np.geomspace(0.1, 1e5, 13)]
_NOTHING_LEFT = 1e-9  # of a unit's noise: the fit follows it wholly, and its slope is rounding


class Evidence(NamedTuple):
    """For each coefficient, the sandwich's variance is on average `ratio` times the true one, and
    as noisy as a sample variance with this many degrees of `freedom`. The units that bear
    on it at all come to `breadth` of equal influence."""

    ratio: np.ndarray
    freedom: np.ndarray
    breadth: np.ndarray


class _Units(NamedTuple):
    """Each unit occurs `copies` times, and `x` is the mean of its rows, weighted by curvature.

    The rest are its part of a weighted mean over all rows: of 1, the slope, its square, the
    curvature, and curvature * influence^2. The last is None for single rows, where x gives it.
    """

    copies: np.ndarray
    x: Block
    weight: np.ndarray
    slope: np.ndarray
    square: np.ndarray
    curvature: np.ndarray
    information: np.ndarray | None = None


class _Noise(NamedTuple):
    """`inverse` is the Hessian's. `spillover` is the covariance that a shared noise of 1 gives the
    coefficients, or None if shared noise cannot be told from the rest."""

    inverse: np.ndarray
    spillover: np.ndarray | None

    def of(self, units: _Units, shared: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's noise, and what the fit leaves of it. `shared` may be a column of values."""
        own = 1 + shared * units.weight
        h = units.curvature * leverage(units.x, self.inverse)
        left = own * (1 - 2 * h) + h
        if self.spillover is not None:
            left += shared * units.curvature * leverage(units.x, self.spillover)
        return own, np.maximum(left, 0)


_Summer = Callable[[Callable[[_Units], Terms]], Terms]


def evidence(design: Design, slope: PerRow, curvature: PerRow) -> Evidence:
    """`curvature` is never negative, and its scale does not matter."""
    (hessian,) = design.rows.mean(lambda b: (b.gram(b.weighted(curvature(b))),), tall=True)
    inverse = design.inverted(hessian.to_array()).matrix
    # x @ influence is how far a row's slope moves each coefficient, in that coefficient's errors.
    transform = design.transform / abs(design.transform).max(axis=1)[:, None]
    influence = inverse @ transform.T
    influence /= np.sqrt(np.einsum("kj,jk->j", influence, transform))
    if design.is_grouped:
        groups = _groups(design, slope, curvature, influence)
        over_units: _Summer = partial(_over_groups, groups)
        usual_weight = groups.weight @ groups.weight
    else:
        over_units = partial(_over_rows, design, slope, curvature)
        usual_weight = 1 / design.effective_n
    model, shared = _Noise(inverse, None), 0.0
    if not np.isclose(usual_weight * design.n, 1):  # groups, or rows of unequal weight
        (gram,) = over_units(lambda u: (u.x.gram(u.copies * u.weight * u.curvature),))
        model = _Noise(inverse, inverse @ gram.to_array() @ inverse)
        shared = _shared_noise(over_units, model, design.n, _SHARED / usual_weight)

    def terms(units: _Units) -> Terms:
        copies, squares = units.copies, units.x.times(influence) ** 2
        # For each unit of squared influence: the true variance, and what the sandwich sees of it.
        true, seen = (units.curvature * noise for noise in model.of(units, shared))
        if units.information is None:
            sums = copies * true @ squares, copies * seen @ squares, copies * seen**2 @ squares**2
            return *sums, copies * np.sqrt(true) @ np.sqrt(squares)
        within = np.maximum(units.information - units.curvature[:, None] * squares, 0)
        true = true[:, None] * squares + within
        seen = seen[:, None] * squares + within * (1 - units.information)
        return tuple(copies @ term for term in (true, seen, seen**2, np.sqrt(true)))

    true, seen, seen_squared, deviations = over_units(terms)
    # Satterthwaite's count, less the share of it that the fit has used up.
    return Evidence(seen / true, seen**2 / seen_squared * seen / true, deviations**2 / true)


def _shared_noise(over_units: _Summer, model: _Noise, n: float, candidates: np.ndarray) -> float:
    """The likeliest ratio of the noise that a unit's rows share to their own (random effects).

    A single row's own noise shrinks as its weight grows, and its shared noise does not. So this
    also tells weights that are precisions from those of a survey.
    """

    def terms(units: _Units) -> Terms:
        left = model.of(units, candidates[:, None])[1]
        left = np.where(left[0] > _NOTHING_LEFT, np.maximum(left, _NOTHING_LEFT), 1.0)
        between = units.slope**2 / units.weight
        within = units.copies @ np.maximum(units.square - between, 0)
        return within + between / left @ units.copies, np.log(left) @ units.copies

    squares, log_determinant = over_units(terms)
    return float(candidates[np.argmin(n * np.log(squares) + log_determinant)])


def _over_rows(
    design: Design, slope: PerRow, curvature: PerRow, summand: Callable[[_Units], Terms]
) -> Terms:
    weighting, width = design.weighting, design.rank

    def units(block: Block) -> _Units:
        block = block.present()
        weight, slopes = weighting.importance(block), slope(block)
        curved = weight * curvature(block)
        return _Units(
            weighting.copies(block), block, weight, weight * slopes, weight * slopes**2, curved
        )

    return design.rows.sum(lambda b: add(summand(units(part)) for part in short(b, width)))


def _over_groups(groups: _Units, summand: Callable[[_Units], Terms]) -> Terms:
    return summand(groups)


def _groups(design: Design, slope: PerRow, curvature: PerRow, influence: np.ndarray) -> _Units:
    def columns(block: Block) -> Columns:
        ones, slopes, curved = np.ones(len(block)), slope(block), curvature(block)
        numbers = np.column_stack([ones, slopes, slopes**2, curved])
        return [(ones, numbers), *times_x(curved, block), (curved, block.times(influence) ** 2)]

    numbers, x, information = np.split(group_sums(design.rows, columns), [4, 4 + len(influence)], 1)
    weight, slopes, squares, curved = numbers.T
    means = Block(Matrix(x / np.where(curved, curved, 1)[:, None]), weight, None, {}, range(len(x)))
    return _Units(np.ones(len(x)), means, weight, slopes, squares, curved, information)
