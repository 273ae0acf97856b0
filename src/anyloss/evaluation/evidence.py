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

Those sums have a term for each unit and each coefficient, which is too many for the levels of the
largest category. So a level's own units are treated exactly. The others reach it only through the
remaining columns: their sums are found along the principal axes of that influence, and added up
as if the axes were independent. The first axis is usually the base level's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anyloss.evaluation.covariance import Influence, Inverse, Products, Units
from anyloss.evaluation.design import Design
from anyloss.evaluation.grouping import GroupProducts, PerRow, group_sums
from anyloss.rows import Block
from anyloss.rows.table import Terms, add

# The sizes to try for the noise that a typical unit's rows share, against their own.
_SHARED = np.r_[0, np.geomspace(0.1, 1e5, 13)]
_NOTHING_LEFT = 1e-9  # of a unit's noise: the fit follows it wholly, and its slope is rounding
_POWERS = 2, 2, 4, 1  # of the influence, in each of `_summands`


class Evidence(NamedTuple):
    """For each coefficient, the sandwich's variance is on average `ratio` times the true one, and
    as noisy as a sample variance with this many degrees of `freedom`. The units that bear
    on it at all come to `breadth` of equal influence. All the `units` count as this many of equal
    weight."""

    ratio: np.ndarray
    freedom: np.ndarray
    breadth: np.ndarray
    units: float


class _Units(NamedTuple):
    """Each unit occurs `copies` times, and `x` is the mean of its rows, weighted by curvature.

    The rest are its part of a weighted mean over all rows: of 1, the slope, its square and the
    curvature. A group also has the `information`, or curvature * influence^2, along each direction,
    and curvature * x^2 for each of its cells in the levels. For a single row, x gives both.
    """

    copies: np.ndarray
    x: Units
    weight: np.ndarray
    slope: np.ndarray
    square: np.ndarray
    curvature: np.ndarray
    information: np.ndarray | None = None
    cell_information: np.ndarray | None = None


class _Table(NamedTuple):
    """All the units. `products` gives their sum of weight * curvature * x x', and `usual_weight`
    is the mean weight, weighted by itself."""

    sum: Callable[[Callable[[_Units], Terms]], Terms]
    products: Callable[[], Products]
    usual_weight: float


class _Spillover(NamedTuple):
    """x' H^-1 G H^-1 x, where G sums weight * curvature * x x' over the units: the variance that a
    shared noise of 1 gives a unit's prediction.

    The axes' part of that is `(x @ axes) @ (x @ partners)`. The rest needs G for each pair of
    levels, so in the other units they are taken to meet by chance. `squares`, `sums` and `total`
    add up each level's x^2, its x, and 1, as G does.
    """

    inverse: Inverse
    partners: np.ndarray
    squares: np.ndarray
    sums: np.ndarray
    total: float

    @classmethod
    def of(cls, table: _Table, inverse: Inverse) -> "_Spillover":
        products, axes, count = table.products(), inverse.axes, len(inverse.axes)
        along = products.times(axes)
        partners = axes @ (axes.T @ along) + 2 * inverse.diagonal[:, None] * along

        def terms(units: _Units) -> Terms:
            unit, column, value = units.x.level_cells()
            mass = units.copies * units.weight * units.curvature
            return 1.0 * np.bincount(column, mass[unit] * value, count), mass.sum()

        return cls(inverse, partners, products.diagonal, *table.sum(terms))

    def at(self, units: _Units) -> np.ndarray:
        x, mass = units.x, units.weight * units.curvature
        unit, column, value = x.level_cells()
        solved = self.inverse.diagonal[column] * value

        def by_unit(cells: np.ndarray) -> np.ndarray:
            return np.bincount(unit, cells, len(mass))

        def between_levels(cells: np.ndarray) -> np.ndarray:
            return by_unit(solved * cells) ** 2 - by_unit((solved * cells) ** 2)

        others = np.where(self.total > mass, self.total - mass, np.inf)
        return (
            np.vecdot(x.times(self.inverse.axes), x.times(self.partners))
            + by_unit(solved**2 * self.squares[column])
            + between_levels(value) * mass
            + between_levels(self.sums[column] - mass[unit] * value) / others
        )


class _Noise(NamedTuple):
    """`inverse` is the Hessian's. There is no `spillover` if shared noise cannot be told from the
    rest."""

    inverse: Inverse
    spillover: _Spillover | None

    def of(self, units: _Units, shared: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's noise, and what the fit leaves of it. `shared` may be a column of values."""
        noise = 1 + shared * units.weight
        h = units.curvature * self.inverse.leverage(units.x)
        left = noise * (1 - 2 * h) + h
        if self.spillover is not None:
            left += shared * units.curvature * self.spillover.at(units)
        return noise, np.maximum(left, 0)


def evidence(design: Design, slope: PerRow, curvature: PerRow, inverse: Inverse) -> Evidence:
    """`curvature` is never negative, and `inverse` is that of its mean times x x'."""
    influence, count = design.influence(inverse), len(design.gram.inner)
    directions, loadings = _directions(design, influence)
    own = influence.own
    if design.is_grouped:
        table = _groups(design, slope, curvature, directions)
    else:
        table = _rows(design, slope, curvature)
    model, shared = _Noise(inverse, None), 0.0
    if not np.isclose(table.usual_weight * design.n, 1):  # groups, or rows of unequal weight
        model = _Noise(inverse, _Spillover.of(table, inverse))
        shared = _shared_noise(table, model, design.n, _SHARED / table.usual_weight)

    def terms(units: _Units) -> Terms:
        factors = units.curvature * np.array([np.ones(len(units.copies)), *model.of(units, shared)])
        projected = units.x.times(directions)
        summands = _summands(factors[..., None], projected, units.information)
        # Along the axes, the deviations share out the root of the unit's whole variance.
        variances = summands[0][:, count:]
        whole = np.sqrt(variances.sum(axis=1, keepdims=True))
        summands[-1][:, count:] = variances / np.where(whole > 0, whole, 1)

        unit, column, value = units.x.level_cells()
        weights, information = loadings[column], None
        if units.information is not None and units.cell_information is not None:
            information = np.vecdot(units.information[unit, count:], weights**2)
            information += own[column] ** 2 * units.cell_information
        moved = np.vecdot(projected[unit, count:], weights) + own[column] * value
        corrections = []
        for power, exact, rough in zip(
            _POWERS, _summands(factors[:, unit], moved, information), summands, strict=True
        ):
            excess = exact - np.vecdot(rough[unit, count:], abs(weights) ** power)
            corrections.append(np.bincount(column, units.copies[unit] * excess, len(own)))
        return np.array([units.copies @ each for each in summands]), np.array(corrections, float)

    true, seen, seen_squared, deviations = (
        design.gram.merged(totals[:count], np.zeros(len(design.gram.levels)))
        + abs(loadings) ** power @ totals[count:]
        + corrections
        for power, totals, corrections in zip(_POWERS, *table.sum(terms), strict=True)
    )
    breadth = deviations**2 / true
    if design.prior is not None:  # the rest of the variance is the prior's, which has no noise
        of_prior = np.maximum(1 - true, 0)
        true, seen = true + of_prior, seen + of_prior
    # Satterthwaite's count, less the share of it that the fit has used up.
    freedom = seen**2 / seen_squared * seen / true
    return Evidence(seen / true, freedom, breadth, 1 / table.usual_weight)


def _directions(design: Design, influence: Influence) -> tuple[np.ndarray, np.ndarray]:
    """x @ directions is a unit's influence on each coefficient that is not a level's, and then
    along the levels' principal axes. With them come the coefficients' loadings on those axes, whose
    mean square over the levels is one."""
    inner, levels = design.gram.split(influence.loadings)
    left, sizes, right = np.linalg.svd(levels, full_matrices=False)
    root = np.sqrt(len(levels))
    directions = influence.axes @ np.hstack([inner.T, right.T * sizes / root])
    return directions, design.gram.merged(np.zeros((len(inner), len(sizes))), left * root)


def _summands(
    factors: np.ndarray, influence: np.ndarray, information: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    """What a unit adds to the true variance, to the sandwich's, to its square, and the root of the
    first. `factors` are the unit's curvature, times 1, its noise, and what is left of that."""
    squares = influence**2
    true, seen = factors[1] * squares, factors[2] * squares
    if information is not None:
        within = np.maximum(information - factors[0] * squares, 0)
        true, seen = true + within, seen + within * (1 - information)
    return true, seen, seen**2, np.sqrt(true)


def _shared_noise(table: _Table, model: _Noise, n: float, candidates: np.ndarray) -> float:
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

    squares, log_determinant = table.sum(terms)
    return float(candidates[np.argmin(n * np.log(squares) + log_determinant)])


def _rows(design: Design, slope: PerRow, curvature: PerRow) -> _Table:
    weighting = design.weighting

    def units(block: Block) -> _Units:
        weight, slopes = weighting.importance(block), slope(block)
        numbers = weight, weight * slopes, weight * slopes**2, weight * curvature(block)
        return _Units(weighting.copies(block), block.matrix, *numbers)

    def products(block: Block) -> Terms:
        return (block.gram(block.weighted(weighting.importance(block) * curvature(block))),)

    return _Table(
        lambda summand: design.sum(lambda block: summand(units(block))),
        lambda: design.rows.mean(products, tall=True)[0],
        1 / design.effective_n,
    )


def _groups(design: Design, slope: PerRow, curvature: PerRow, directions: np.ndarray) -> _Table:
    def numbers(block: Block) -> np.ndarray:
        slopes, curved = slope(block), curvature(block)
        information = curved[:, None] * block.times(directions) ** 2
        return np.column_stack([np.ones(len(block)), slopes, slopes**2, curved, information])

    sums, others = group_sums(design, curvature, numbers)
    weight, curved = others[:, 0], others[:, 3]
    means = sums.scaled(1 / np.where(curved, curved, 1))
    parts = [
        _Units(np.ones(len(x)), x, *others[run, :4].T)._replace(
            information=others[run, 4:], cell_information=x.square * curved[run][x.group]
        )
        for run, x in means.split(design.height)
    ]
    return _Table(
        lambda summand: add(map(summand, parts)),
        lambda: GroupProducts(means.scaled(np.sqrt(weight * curved))),
        weight @ weight,
    )
