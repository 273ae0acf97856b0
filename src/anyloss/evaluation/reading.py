"""A fit's metrics in plain sentences, led by the user's own loss."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from anyloss.columns import Target, quoted
from anyloss.evaluation.measures import is_least_squares
from anyloss.formatting import number
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import Loss

_OWN_SCALE = (
    "This loss is least where p is on another scale than y, so no figure compares the two. To "
    "predict y itself, write the loss in that prediction and choose a link."
)
_COEFFICIENTS = {
    "log": "adding 1 to a column multiplies the prediction by exp(coefficient)",
    "logit": "adding 1 to a column multiplies the odds, p / (1 - p), by exp(coefficient)",
}


def of_link(link: str) -> list[str]:
    """How to read the coefficients, if a link makes that less than obvious."""
    return [] if link == IDENTITY else [f"Under the {link} link, {_COEFFICIENTS[link]}."]


def of_classes(target: Target) -> list[str]:
    if not target.classes:
        return []
    zero, one = map(quoted, target.classes)
    return [f"In {quoted(target.name)}, {one} counts as 1 and {zero} as 0."]


def reading(
    metrics: Mapping[str, float], loss: Loss, own_rows: bool, intercept: bool, offset: bool = False
) -> list[str]:
    sentences = [_of_loss(metrics, loss, offset and not is_least_squares(loss))]
    if loss.is_logistic:
        sentences += _of_auc(metrics["auc"])
    elif loss.has_own_scale:
        sentences.append(_OWN_SCALE)
    else:
        sentences.append(_of_sides(metrics["share_under"], loss))
    if is_least_squares(loss):
        sentences += _of_r2(metrics, own_rows)
    elif not math.isnan(metrics.get("r2", math.nan)):
        sentences.append(
            "R² measures squared error, which this fit did not minimise, so it can rank a costlier "
            "model higher."
        )
    if metrics["score"] < -1e-9:
        sentences.append(_why_negative(own_rows, intercept, loss.link))
    return sentences


def _percent(share: float) -> str:
    """Never 100% for a share that falls short of it."""
    return "over 99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{round(100 * share, 1) + 0.0:,g}%"


def _of_loss(metrics: Mapping[str, float], loss: Loss, offset: bool) -> str:
    subject = f"{loss:.5g} loss" if loss.name else f"of {loss}"
    mean, score = f"The mean {subject} is {number(metrics['loss'], 5)}", metrics["score"]
    if math.isnan(score):
        return f"{mean}."
    share, worse = _percent(abs(score)), score < -1e-9
    baseline = "the offset with the best constant" if offset else "the best constant prediction"
    if loss.is_logistic:
        side = "more" if worse else "less"
        return f"{mean}. Its deviance is {share} {side} than that of {baseline}."
    if not loss.name and not _is_zero_when_exact(loss):
        side = "further from" if worse else "closer to"
        return f"{mean}: {share} {side} the least possible than {baseline} gets."
    side = "more" if worse else "less"
    return f"{mean}: {share} {side} than that of {baseline}."


def _is_zero_when_exact(loss: Loss) -> bool:
    loss = loss.with_link(IDENTITY)
    curve = loss.curve(0.7, dict.fromkeys(loss.columns, 0.3))
    return loss.is_in_residual and not curve.value(np.zeros(1))[0]


def _of_auc(area: float) -> Iterator[str]:
    if not math.isnan(area):
        yield (
            f"A row whose outcome is 1 gets a higher prediction than one whose outcome is 0 in "
            f"{_percent(area)} of such pairs (the AUC). Guessing would give 50%."
        )


def _of_sides(under: float, loss: Loss) -> str:
    aim = ""
    if loss.name == "quantile" and loss.setting:
        aim = f", where this quantile aims at {_percent(1 - loss.setting)}"
    return f"The prediction is too low for {_percent(under)} of the rows{aim}."


def _of_r2(metrics: Mapping[str, float], own_rows: bool) -> Iterator[str]:
    r2, adjusted = metrics["r2"], metrics.get("adjusted_r2", math.nan)
    if not r2 >= -1e-9:
        return
    grades = (0.7, "strong"), (0.5, "moderate"), (0.3, "weak"), (-1, "very weak")
    grade = next(word for least, word in grades if r2 >= least)
    yield f"R² is {number(r2, 4)}, a {grade} fit by the usual rule of thumb."
    yield (
        "R² alone does not make a model right: look for a pattern in the residuals, and test on "
        "rows that the fit did not see."
    )
    if own_rows and not math.isnan(adjusted):
        verdict = "close to R², so little of the fit comes from chance"
        if adjusted <= 0:
            verdict = "so the columns do no better than noise would"
        elif r2 - adjusted > 0.05 * r2:
            verdict = "well below R², so there are many columns for so few rows"
        yield (
            "Any added column raises R², even noise. Adjusted R² charges for each, and is "
            f"{number(adjusted, 4)}: {verdict}."
        )


def _why_negative(own_rows: bool, intercept: bool, link: str) -> str:
    causes = [] if intercept else ["it has no intercept"]
    if not own_rows:
        causes += ["it is overfitted", "these rows differ from those it was fitted on"]
    elif intercept:
        limits = "bounds keep" if link == IDENTITY else f"bounds or the {link} link keep"
        causes += ["it has not converged", f"{limits} it from the data"]
    return (
        "A negative score or R² means that the model does worse than a constant. Most likely "
        f"{', or '.join(causes)}."
    )
