"""A fit as a picture needs it: the model, its descent, and a sample of its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.columns import Names
from anyloss.errors import InputError
from anyloss.evaluation.framing import best_in_view
from anyloss.evaluation.parameters import has_intercept, is_plain, loss_of, penalty_of, theta_of
from anyloss.evaluation.variables import Variable, Variables, column_of
from anyloss.model import Model
from anyloss.problem.deviations import deviations
from anyloss.problem.links import IDENTITY, LINKS
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.medians import robust_scale
from anyloss.problem.passes import mean_loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.typical import best_arguments
from anyloss.rows import Block, Rows
from anyloss.solvers.history import History

SAMPLE = 2000
_MAX_SAMPLE_CELLS = 2**24
_CURVE_POINTS = 40

Column = str | int


@dataclass(frozen=True, eq=False)
class Profile:
    """The target against one column. `design` has the model's columns at the points `at`."""

    name: str
    x: np.ndarray
    y: np.ndarray
    fitted: np.ndarray
    at: np.ndarray
    design: np.ndarray
    others_held: bool
    offset: float = 0.0

    def predictions(self, theta: np.ndarray, link: str) -> np.ndarray:
        """At those points. `theta` may have a row for each of several models."""
        with np.errstate(all="ignore"):
            return LINKS[link].inverse(theta @ self.design.T + self.offset)


@dataclass(frozen=True, eq=False)
class Case:
    """A loaded model has no `history`, and some pictures need no `rows`."""

    model: Model
    history: History | None = None
    rows: Rows | None = None
    failed: bool = False

    def on(self, rows: Rows) -> "Case":
        return replace(self, rows=rows)

    @cached_property
    def loss(self) -> Loss:
        """An automatic threshold runs away with a failed fit, so it is found again for `theta`."""
        if not self.failed:
            return loss_of(self.model)
        loss = resolve(self.model.options["loss"]).with_link(self.model.link)
        if not (loss.tuning and self.rows):
            return loss
        scale = robust_scale(self.sample.y - self.predictions)
        return loss.with_scale(scale) if 0 < scale < np.inf else loss

    @property
    def has_intercept(self) -> bool:
        return has_intercept(self.model)

    @cached_property
    def names(self) -> list[str]:
        """Of the entries of `theta`."""
        return [*self.model.encoding.names, *(["intercept"] if self.has_intercept else [])]

    @cached_property
    def theta(self) -> np.ndarray:
        """The model to show. A failed run may end at infinity, so its best point stands for it."""
        if self.failed:
            return self.descent.coefficients[best_in_view(self.descent)]
        return theta_of(self.model)

    @cached_property
    def penalty(self) -> Penalty:
        """On the entries of `theta`."""
        return penalty_of(self.model)

    @property
    def descent(self) -> History:
        if self.history is None:
            raise InputError("A loaded model keeps no history. Fit it again to draw its descent.")
        return self.history

    @cached_property
    def table(self) -> Rows:
        if self.rows is None:
            raise InputError("A fitted model keeps no rows, so pass X and y to draw this picture.")
        return self.rows.with_ones(self.has_intercept)

    @cached_property
    def sample(self) -> Block:
        table = self.table
        affordable = _MAX_SAMPLE_CELLS * table.span // max(table.size, 1)
        sample = table.sample(min(SAMPLE, max(affordable, 100)))
        if not np.isfinite(sample.transposed(np.ones(len(sample)))).all():
            table.check_finite()
        return sample

    @cached_property
    def weights(self) -> np.ndarray:
        """The sample's, scaled to a mean of one."""
        weights = self.sample.weighted(np.ones(len(self.sample)))
        return weights / weights.mean()

    @cached_property
    def targets(self) -> np.ndarray:
        """The sample's y. On a loss's own scale, its best predictions, endless ones at the edge."""
        if not self.model.has_own_scale:
            return self.sample.y
        best = -best_arguments(self.loss.with_link(IDENTITY), self.sample)
        seen = np.append(best, self.predictions)
        seen = seen[np.isfinite(seen)]
        room = np.ptp(seen) / 10 or 1
        return best.clip(seen.min() - room, seen.max() + room)

    @cached_property
    def predictions(self) -> np.ndarray:
        """For the sample."""
        with np.errstate(all="ignore"):
            return loss_of(self.model).prediction(self.sample, self.theta)

    @cached_property
    def deviations(self) -> np.ndarray:
        """Each column's standard deviation."""
        return deviations(self.table.with_ones(False))

    @cached_property
    def ranking(self) -> list[int]:
        """The columns, from the plain one that moves the prediction most."""
        effect = abs(self.theta[: self.table.p]) * self.deviations
        return np.lexsort([-self._agreement, -effect, ~is_plain(self.model)]).tolist()

    @cached_property
    def leading(self) -> int:
        """The column to draw if none is named: the one that explains the most, other than a flag.

        Correlated columns can have large effects that cancel, so its agreement with y counts too.
        """
        if not self.ranking:
            raise InputError("This picture needs a column, and the model has only an intercept.")
        shares = abs(self.theta[: self.table.p]) * self.deviations * self._agreement
        best = sorted(self.ranking[:50], key=lambda j: -shares[j])
        return next((j for j in best if len(np.unique(column_of(self.sample, j))) > 2), best[0])

    @cached_property
    def _agreement(self) -> np.ndarray:
        """In proportion to the size of each column's correlation with y."""
        centred = self.targets - np.average(self.targets, weights=self.weights)
        covariances = abs(self.sample.transposed(self.weights * centred)[: self.table.p])
        return covariances / np.where(self.deviations > 0, self.deviations, np.inf)

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.model.encoding, self.sample)

    def influence(self, varied: Iterable[Variable]) -> float:
        """How far these variables move eta, as a standard deviation over the sample."""
        rows = self.variables.rows({each: self.variables.values[each] for each in varied})
        return float(np.std(rows.times(self.theta[: self.table.p])))

    def cost(self, theta: np.ndarray) -> float:
        """The objective, over all the rows."""
        with np.errstate(all="ignore"):
            return mean_loss(self.table, self.loss, theta) + self.penalty.value(theta)

    def after_a_flat_line(self) -> "Case":
        """With a line that uses no column put before the descent, as iteration -1."""
        flat = np.zeros(len(self.theta))
        if self.model.link == IDENTITY:
            offset = 0.0 if self.sample.offset is None else self.sample.offset
            flat[self.table.p :] = np.median(self.targets - offset)
        else:
            flat[self.table.p :] = np.median(self.sample.times(self.theta))
        first: Any = -1, self.cost(flat), np.nan, 0, flat
        pairs = zip(first, astuple(self.descent), strict=True)
        return replace(self, history=History(*(np.insert(rest, 0, row, 0) for row, rest in pairs)))

    def profile(self, column: Column | None = None, beside: Iterable["Case"] = ()) -> Profile:
        """Other columns are held at their means, and the rows are moved to match. The models that
        are drawn `beside` this one may curve where it does not."""
        sample, theta, names = self.sample, self.theta, self.model.encoding.names
        smoothed = self.model.encoding.smoothed
        if smoothed and column is None:
            # A slice through a surface may pass far from any row.
            alone = [f.inputs[0] for f in self.model.encoding.factors if len(f.arguments) == 1]
            choices = map(Variable, alone or smoothed)
            return self._curve(max(choices, key=lambda each: self.influence([each])))
        if isinstance(column, str) and (name := Names(smoothed).get(column)):
            return self._curve(Variable(name))
        sources = self.model.encoding.inputs
        source = names.index(sources[0]) if len(sources) == 1 and sources[0] in names else None
        default = self.leading if source is None else source
        j = default if column is None else position(column, names)
        x = column_of(sample, j)
        has_others = len(names) > 1 or sample.offset is not None
        if (
            j == source and len(names) > 1 and sample.offset is None
        ):  # every column follows from this one: a curve
            picked = _spanning(x)
            design = np.column_stack([column_of(sample, k)[picked] for k in range(len(theta))])
            return Profile(names[j], x, self.targets, self.predictions, x[picked], design, False)
        is_straight = all(case.model.link == IDENTITY for case in (self, *beside))
        at = np.linspace(x.min(), x.max(), 2 if is_straight else _CURVE_POINTS)
        design = np.tile(sample.transposed(self.weights) / len(x), (len(at), 1))
        design[:, j] = at
        offset = self._mean_offset
        with np.errstate(all="ignore"):
            eta = design[0] @ theta + (x - at[0]) * theta[j] + offset
            fitted = LINKS[self.model.link].inverse(eta)
            y = self._moved(fitted) if has_others else self.targets
        return Profile(names[j], x, y, fitted, at, design, has_others, offset)

    @cached_property
    def _mean_offset(self) -> float:
        offset = self.sample.offset
        return 0.0 if offset is None else float(offset @ self.weights) / len(offset)

    def _curve(self, variable: Variable) -> Profile:
        """Along a column that is inside a smooth, for the rows that have it."""
        sample, variables = self.sample, self.variables
        x, at = variables.values[variable], variables.spanning(variable, 2 * _CURVE_POINTS)
        design = variables.averaged({variable: at})
        offset = self._mean_offset
        has_others = len(variables.values) > 1 or sample.offset is not None
        with np.errstate(all="ignore"):
            own = variables.rows({variable: np.append(at[0], x)}).times(self.theta[: self.table.p])
            fitted = LINKS[self.model.link].inverse(
                design[0] @ self.theta + own[1:] - own[0] + offset
            )
            y = self._moved(fitted) if has_others else self.targets
        return Profile(variable.name, x, y, fitted, at, design, has_others, offset)

    def _moved(self, fitted: np.ndarray) -> np.ndarray:
        """The targets, had their predictions been these. They stay within the link's range."""
        y, p = self.targets, self.predictions
        if self.model.link == IDENTITY:
            return y - p + fitted
        if self.model.link == "log":
            return y * fitted / p
        shares = (y > 0) & (y < 1)  # an outcome of 0 or 1 has no odds to multiply
        odds = y / (1 - y) * fitted / (1 - fitted) * (1 - p) / p
        return np.where(shares, odds / (1 + odds), y)


def position(column: Column, names: Sequence[str]) -> int:
    """Where a column stands, given its name or its number."""
    if isinstance(column, str):
        return list(names).index(Names(names).find(column))
    if not isinstance(column, int | np.integer) or not 0 <= column < len(names):
        raise InputError(f"A column is a name or a number below {len(names)}, not {column!r}.")
    return int(column)


def checked_candidates(candidates: Any, width: int, has_intercept: bool) -> np.ndarray:
    try:
        thetas = np.array(candidates, float, ndmin=2)
    except (TypeError, ValueError):
        thetas = np.zeros((1, 0))
    if thetas.shape[1:] != (width,) or not (abs(thetas) < 1e100).all():
        what = "the coefficients, then the intercept" if has_intercept else "the coefficients"
        numbers = "numbers" if width > 1 else "number"
        raise InputError(f"A candidate line is {width} finite {numbers}: {what}.")
    return thetas


def trend(x: np.ndarray, y: np.ndarray, weights: np.ndarray, by_mean: bool = False) -> np.ndarray:
    """The medians or means of x and y, in groups of neighbouring x that are large enough to be
    steady. Rows that tie in x stay together."""

    def quantile(values: np.ndarray, share: Any, rows: Any = ...) -> np.ndarray:
        return np.quantile(values[rows], share, weights=weights[rows], method="inverted_cdf")

    count = int(np.clip(weights.sum() ** 2 / (weights @ weights) // 30, 1, 15))
    places = np.searchsorted(quantile(x, np.arange(1, count + 1) / count), x)
    groups = (places == place for place in np.unique(places))
    if by_mean:
        return np.array([np.average([x[g], y[g]], 1, weights[g]) for g in groups])
    return np.array([(quantile(x, 0.5, group), quantile(y, 0.5, group)) for group in groups])


def _spanning(x: np.ndarray) -> np.ndarray:
    """Rows whose values run evenly from the least to the greatest."""
    order = np.argsort(x)
    marks = np.linspace(x.min(), x.max(), _CURVE_POINTS)
    return order[np.unique(np.searchsorted(x[order], marks).clip(max=len(x) - 1))]
