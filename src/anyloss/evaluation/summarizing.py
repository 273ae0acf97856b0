"""Working a summary out: which errors are asked for, whether they are valid, and their tests."""

import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from anyloss.columns import Target, listed
from anyloss.errors import InputError
from anyloss.evaluation import inference
from anyloss.evaluation.design import Design, Withheld, check_rows
from anyloss.evaluation.influential import InfluentialRow, most_influential
from anyloss.evaluation.joint import joint_test
from anyloss.evaluation.measures import (
    is_least_squares,
    measure,
    with_adjusted_r2,
)
from anyloss.evaluation.parameters import (
    Linear,
    has_intercept,
    held,
    is_penalised,
    is_plain,
    loss_of,
    parameter_count,
    theta_of,
)
from anyloss.evaluation.reading import reading
from anyloss.evaluation.recognising import is_minimum, same_targets
from anyloss.evaluation.summary import Summary
from anyloss.evaluation.trust import Errors
from anyloss.formatting import number
from anyloss.keys import GROUPS, OFFSET
from anyloss.problem.losses import Loss, resolve
from anyloss.problem.settings import intercept_name
from anyloss.rows import Rows
from anyloss.solvers.result import Fit
from anyloss.terms.encoding import Encoding


class Source(Protocol):
    """What the rows were made from: a `Model`, or a file's `Table`."""

    @property
    def encoding(self) -> Encoding: ...

    @property
    def target(self) -> Target: ...


def summarize(
    rows: Rows,
    model: Linear,
    source: Source,
    where: Callable[[int], str] = "row {}".format,
    *,
    cov: str = "auto",
    alpha: float = 0.05,
    weights_are: str = "relative",
) -> Summary:
    """A `Fit` comes with its own rows. A `Model` is checked against them.

    If the rows have groups, the errors are clustered. `where` names a row by its number.
    """
    loss, intercept, theta = loss_of(model), has_intercept(model), theta_of(model)
    kind = error_kind(loss, GROUPS in rows.columns, cov, alpha, weights_are)
    counts, metrics = weights_are == "counts", measure(rows, model, adjusted=False)
    own = isinstance(model, Fit) or (same_targets(rows, model) and is_minimum(rows, model))
    design = errors = withheld = None
    try:
        _check_unbiased(rows, model, own)
        count = np.sum(is_plain(model)) + intercept + sum(model.freedom.values())
        check_rows(rows, count, counts, kind == "classical" and loss.dispersion is not None)
        with np.errstate(all="ignore"):
            design = Design.of(rows, model, counts)
            method = inference.classical if kind == "classical" else inference.sandwich
            errors = method(design, theta, loss)
    except Withheld as why:
        withheld = f"No standard errors: {why}."
    if "r2" in metrics:
        if not intercept:
            square = _mean_square_target(rows)
            metrics["uncentred_r2"] = 1 - metrics["mse"] / square if square else math.nan
        parameters = design.rank if design else parameter_count(rows, model)
        metrics = with_adjusted_r2(metrics, rows.weight if counts else rows.n, parameters)
    summary = Summary(
        np.array(([intercept_name(rows.names)] if intercept else []) + list(rows.names), object),
        np.roll(theta, intercept),
        intercept,
        str(loss),
        loss.link,
        source.target,
        rows.n,
        metrics,
        reading(metrics, loss, own, intercept, OFFSET in rows.columns),
        alpha,
        source.encoding.bases,
        model.freedom,
        np.append(np.ones(int(intercept), bool), is_plain(model)),
        withheld=withheld,
    )
    if design is None or errors is None:
        return summary
    summary = _with_errors(summary, errors, kind, rows, counts)
    trusted = ~np.isin(summary.names, list(summary.untrusted))[int(intercept) :]
    with np.errstate(all="ignore"):
        tests = {
            name: joint_test(errors, theta, span.start + np.flatnonzero(trusted[span]))
            for name, span in source.encoding.coded_terms.items()
        }
        found = most_influential(design, design.theta(theta), loss, errors.sensitivity)
    influential = [InfluentialRow(row, where(row), *numbers) for row, *numbers in found]
    return replace(summary, category_tests=tests, influential=influential)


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
    if cov == "classical" and not (is_least_squares(loss) or loss.domain):
        raise InputError(
            f"Classical errors need squared loss or a deviance such as poisson, not {loss:.5g}. "
            "Leave cov out."
        )
    if grouped:
        return "clustered"
    if cov != "auto":
        return cov
    # Under a link, the noise is seldom of one size.
    return "classical" if loss.constant_curvature else "robust"


def _check_unbiased(rows: Rows, model: Linear, own_rows: bool) -> None:
    if not own_rows:
        raise Withheld("these are not the rows that the model was fitted on")
    if is_penalised(model):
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
    for doubt, all_marks in errors.doubts.items():
        marks = all_marks & np.roll(summary.is_listed, -summary.has_intercept)  # a prior is enough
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
    method, loss = methods[kind], resolve(summary.loss)
    is_fixed = kind == "classical" and loss.dispersion is not None
    if kind == "classical" and loss.domain:
        dispersion = f"a dispersion of {number(errors.sensitivity.dispersion or 0, 5)}"
        dispersion += ", as the loss assumes" if is_fixed else " by Pearson's statistic"
        method = f"Classical standard errors, for independent rows with {dispersion}."
    if rows.sum(lambda block: (block.total(block.each_weight() != 1),))[0]:
        method += f" {_of_weights(rows, counts or is_fixed)}"
    summary = replace(
        summary,
        stderr=stderr,
        p_values=p_values,
        conf_int=np.column_stack([coef - reach, coef + reach]),
        _covariance=errors.covariance,
        method=method,
        untrusted=untrusted,
    )
    adjusted = summary.names[ordered(errors.adjusted) & trusted & summary.is_listed].tolist()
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
    r2, mse = summary.metrics.get("r2", 0), summary.metrics.get("mse", 1)
    if kind == "classical" and resolve(summary.loss).dispersion:
        return  # these errors do not come from the residuals
    if not r2 < 1 and mse <= 1e-28 * _mean_square_target(rows):
        yield "The fit is exact, so the errors and p-values measure only rounding."


def _mean_square_target(rows: Rows) -> float:
    return float(rows.mean(lambda block: (block.total(block.y**2),))[0])
