"""The summary of a fit: its coefficients with their errors, its metrics, and what they say."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from anyloss.columns import listed
from anyloss.errors import InputError
from anyloss.evaluation import inference
from anyloss.evaluation.covariance import Covariance
from anyloss.evaluation.design import Design, Withheld
from anyloss.evaluation.display import Displayed, Part, metric_cells
from anyloss.evaluation.measures import (
    METRICS,
    is_least_squares,
    measure,
    why_undefined,
    with_adjusted_r2,
)
from anyloss.evaluation.parameters import (
    Linear,
    has_intercept,
    held,
    loss_of,
    parameter_count,
    penalty_of,
    theta_of,
)
from anyloss.evaluation.reading import of_link, reading
from anyloss.evaluation.recognising import is_minimum, same_targets
from anyloss.evaluation.trust import Errors
from anyloss.formatting import number
from anyloss.keys import GROUPS
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.settings import intercept_name
from anyloss.rows import Rows
from anyloss.solvers.result import Fit

_MAX_COVARIANCE = 10_000  # coefficients, whose matrix takes 800 MB


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Displayed):
    """The arrays have the intercept first, if the model has one, and `conf_int` a row for each.

    Where no standard error would be valid, `stderr`, `p_values`, `conf_int` and `covariance` are
    None, and `withheld` is a sentence that says why. Otherwise `method` says how they were found,
    and `cautions` what to beware of. A single error that cannot be trusted is NaN, and `untrusted`
    has the reason under its name. `reading` puts the `metrics` into sentences.
    """

    names: np.ndarray
    coef: np.ndarray
    has_intercept: bool
    loss: str
    link: str
    n_rows: int
    metrics: dict[str, float]
    reading: list[str]
    alpha: float
    stderr: np.ndarray | None = None
    p_values: np.ndarray | None = None
    conf_int: np.ndarray | None = None
    method: str | None = None
    cautions: Sequence[str] = ()
    withheld: str | None = None
    untrusted: Mapping[str, str] = field(default_factory=dict)
    _covariance: Covariance | None = None

    @cached_property
    def covariance(self) -> np.ndarray | None:
        """Of the coefficients, in the order of `names`. It is worked out when first read."""
        if self._covariance is None or self.stderr is None:
            return None
        if (count := len(self.coef)) > _MAX_COVARIANCE:
            raise InputError(
                f"The covariance of {count:,} coefficients would take {8e-9 * count**2:.1f} GB, "
                f"and the limit is {_MAX_COVARIANCE:,}. stderr has the root of its diagonal."
            )
        with np.errstate(all="ignore"):
            array = np.roll(self._covariance.to_array(), self.has_intercept, axis=(0, 1))
        untrusted = np.isnan(self.stderr)
        array[untrusted] = array[:, untrusted] = np.nan
        return array

    @property
    def formulas(self) -> dict[str, str]:
        return {key: METRICS[key].formula for key in self.metrics}

    @property
    def undefined(self) -> dict[str, str]:
        """Why each metric that is NaN is so."""
        return why_undefined(self.metrics)

    @property
    def remarks(self) -> list[str]:
        """The sentences that go beneath the coefficients."""
        return [*of_link(self.link), *filter(None, [self.method, self.withheld]), *self.cautions]

    def table(self) -> list[list[str]]:
        """The coefficients as cells of text, headings first."""
        columns = {"": self.names.tolist(), "Coefficient": [number(c) for c in self.coef]}
        if not (self.stderr is None or self.p_values is None or self.conf_int is None):
            level = f"{100 * (1 - self.alpha):.6g}%"
            columns["Std. error"] = [number(value, 5) for value in self.stderr]
            columns["p-value"] = list(map(_p_value, self.p_values))
            for side, ends in zip(("Lower", "Upper"), self.conf_int.T, strict=True):
                columns[f"{side} {level}"] = list(map(_interval_end, ends, self.stderr))
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def parts(self) -> list[Part]:
        cells = [["Loss", f"{resolve(self.loss):.8g}"], ["Rows", f"{self.n_rows:,}"]]
        cells += metric_cells(self.metrics, with_reading=True)
        return [
            Part("Coefficients", self.table(), self.remarks),
            Part("How well it fits", cells, self.reading, headed=False),
        ]


def summarize(
    rows: Rows,
    model: Linear,
    *,
    cov: str = "auto",
    alpha: float = 0.05,
    weights_are: str = "relative",
) -> Summary:
    """A `Fit` comes with its own rows. A `Model` is checked against them.

    If the rows have groups, the errors are clustered.
    """
    loss, intercept = loss_of(model), has_intercept(model)
    kind = error_kind(loss, GROUPS in rows.columns, cov, alpha, weights_are)
    counts, metrics = weights_are == "counts", measure(rows, model, adjusted=False)
    own = isinstance(model, Fit) or (same_targets(rows, model) and is_minimum(rows, model))
    design = errors = withheld = None
    try:
        _check_unbiased(rows, model, own)
        with np.errstate(all="ignore"):
            design = Design.of(rows, loss, intercept, counts)
            if kind == "classical":
                errors = inference.classical(design, theta_of(model), loss)
            else:
                errors = inference.sandwich(design, theta_of(model), loss)
    except Withheld as why:
        withheld = f"No standard errors: {why}."
    if not intercept:
        square = _mean_square_target(rows)
        metrics["uncentred_r2"] = 1 - metrics["mse"] / square if square else math.nan
    parameters = design.rank if design else parameter_count(rows, model)
    metrics = with_adjusted_r2(metrics, rows.weight if counts else rows.n, parameters)
    summary = Summary(
        np.array(([intercept_name(rows.names)] if intercept else []) + list(rows.names), object),
        np.roll(theta_of(model), intercept),
        intercept,
        str(loss),
        loss.link,
        rows.n,
        metrics,
        reading(metrics, loss, own, intercept),
        alpha,
        withheld=withheld,
    )
    return _with_errors(summary, errors, kind, rows, counts) if errors else summary


def error_kind(loss: Loss, grouped: bool, cov: str, alpha: float, weights_are: str) -> str:
    """Which errors the options ask for: classical, robust or clustered."""
    if not (isinstance(alpha, numbers.Real) and 0 < float(alpha) < 1):
        raise InputError(f"alpha must lie between 0 and 1, as 0.05 does; not {alpha!r}.")
    if not isinstance(cov, str) or cov not in ("auto", "classical", "robust"):
        raise InputError(f'cov must be "auto", "classical" or "robust", not {cov!r}.')
    if not isinstance(weights_are, str) or weights_are not in ("relative", "counts"):
        raise InputError(f'weights_are must be "relative" or "counts", not {weights_are!r}.')
    if cov == "classical" and grouped:
        raise InputError("Classical errors take no groups. Leave cov out for clustered errors.")
    if cov == "classical" and not is_least_squares(loss):
        raise InputError(f"Classical errors need squared loss, not {loss:.5g}. Leave cov out.")
    if grouped:
        return "clustered"
    if cov != "auto":
        return cov
    # Under a link, the noise is seldom of one size.
    return "classical" if loss.constant_curvature else "robust"


def _check_unbiased(rows: Rows, model: Linear, own_rows: bool) -> None:
    if not own_rows:
        raise Withheld("these are not the rows that the model was fitted on")
    if not penalty_of(model).is_free_of_charge:
        raise Withheld("a penalty biases the coefficients, so intervals about them would mislead")
    if len(bounded := np.flatnonzero(held(model))):
        raise Withheld(f"a bound holds {listed([rows.names[j] for j in bounded.tolist()])}")
    if not model.converged:
        raise Withheld("the fit has not converged")


def _with_errors(summary: Summary, errors: Errors, kind: str, rows: Rows, counts: bool) -> Summary:
    from scipy.special import stdtr, stdtrit

    order = np.roll(np.arange(len(summary.coef)), summary.has_intercept)

    def ordered(values: np.ndarray | float) -> np.ndarray:
        return np.broadcast_to(values, len(order))[order]

    untrusted: dict[str, str] = {}
    trusted = np.ones(len(order), bool)
    for doubt, marks in errors.doubts.items():
        untrusted |= dict.fromkeys(summary.names[ordered(marks) & trusted].tolist(), str(doubt))
        trusted &= ~ordered(marks)
    coef, freedom = summary.coef, ordered(errors.freedom)
    with np.errstate(all="ignore"):
        stderr = np.where(trusted, ordered(errors.covariance.deviations), np.nan)
        unbiased = stderr * ordered(errors.stretch)
        reach = -stdtrit(freedom, summary.alpha / 2) * unbiased
        p_values = 2 * stdtr(freedom, -abs(coef) / unbiased)
    methods = {
        "classical": "Classical standard errors, for independent rows with noise of one size.",
        "robust": "Robust (sandwich) standard errors, for independent rows.",
        "clustered": f"Clustered standard errors, for {errors.groups:,} independent groups.",
    }
    method = methods[kind]
    if rows.sum(lambda block: (block.total(block.each_weight() != 1),))[0]:
        method += f" {_of_weights(rows, counts)}"
    summary = replace(
        summary,
        stderr=stderr,
        p_values=p_values,
        conf_int=np.column_stack([coef - reach, coef + reach]),
        _covariance=errors.covariance,
        method=method,
        untrusted=untrusted,
    )
    adjusted = summary.names[ordered(errors.adjusted) & trusted].tolist()
    return replace(summary, cautions=list(_cautions(summary, adjusted, kind, rows)))


def _of_weights(rows: Rows, counts: bool) -> str:
    if counts:
        return f"A weight counts as that many rows, which makes {number(rows.weight, 6)} in all."
    return "The weights are taken as relative, and not as counts of rows."


def _cautions(summary: Summary, adjusted: list[str], kind: str, rows: Rows) -> Iterator[str]:
    for reason in dict.fromkeys(summary.untrusted.values()):
        names = [name for name, its in summary.untrusted.items() if its == reason]
        yield f"No standard error for {listed(names)}: {reason}."
    if adjusted:
        units = "groups" if kind == "clustered" else "rows"
        yield (
            f"The intervals and p-values of {listed(adjusted)} allow for the few {units} that "
            "carry their evidence."
        )
    r2, mse = summary.metrics["r2"], summary.metrics["mse"]
    if not r2 < 1 and mse <= 1e-28 * _mean_square_target(rows):
        yield "The fit is exact, so the errors and p-values measure only rounding."


def _mean_square_target(rows: Rows) -> float:
    return float(rows.mean(lambda block: (block.total(block.y**2),))[0])


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else "<1e-16" if value < 1e-16 else number(value, 3)


def _interval_end(value: float, stderr: float) -> str:
    """With enough digits to tell the two ends of an interval apart."""
    if math.isnan(value):
        return ""
    ratio = abs(value) / stderr if stderr else 1.0
    return number(value, min(max(math.ceil(math.log10(ratio or 1)) + 2, 5), 12))
