"""A model's metrics on any rows, led by its own loss."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.evaluation.parameters import Linear, loss_of, parameter_count
from anyloss.evaluation.ranking import Ranking
from anyloss.keys import OFFSET
from anyloss.problem.links import IDENTITY
from anyloss.problem.losses import Loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.typical import least_loss
from anyloss.rows import Block, Rows, materialised
from anyloss.rows.table import Terms, add
from anyloss.solvers.default import solve

_MAX_KEPT_ROWS = 2**22
OWN_SCALE = "the loss predicts on another scale than y"


class Metric(NamedTuple):
    """In a formula r = y - p, there are n rows, and k parameters were fitted. `least` is the
    mean loss if each row had its own best prediction: zero for the named losses, but for
    logistic loss on shares."""

    label: str
    formula: str


METRICS = {
    "loss": Metric("Mean loss", "mean(loss)"),
    "score": Metric(
        "Share of loss removed",
        "1 - (mean(loss) - least) / (mean(loss of the best constant) - least)",
    ),
    "deviance": Metric("Deviance", "2 * sum(loss - least)"),
    "log_loss": Metric("Log loss", "-mean(y log(p) + (1 - y) log(1 - p))"),
    "auc": Metric("AUC", "the chance that a row with y = 1 has a higher p than one with y = 0"),
    "brier": Metric("Brier score", "mean(r^2)"),
    "share_under": Metric("Share under-predicted", "mean(r > 0)"),
    "r2": Metric("R²", "1 - mean(r^2) / mean((y - mean(y))^2)"),
    "adjusted_r2": Metric("Adjusted R²", "1 - (1 - R²) (n - 1) / (n - k)"),
    "uncentred_r2": Metric("Uncentred R²", "1 - mean(r^2) / mean(y^2)"),
    "mse": Metric("MSE", "mean(r^2)"),
    "rmse": Metric("RMSE", "sqrt(mean(r^2))"),
    "mae": Metric("MAE", "mean(abs(r))"),
}


def measure(rows: Rows, model: Linear, adjusted: bool = True) -> dict[str, float]:
    """The mean loss, `score`, the share of rows under-predicted, and the usual metrics.

    One that is undefined is NaN. Adjusted R² allows for having been fitted to these rows, so leave
    it out for any others.
    """
    found = pooled(rows, loss_of(model), [(rows, model)])
    if not (adjusted and "r2" in found):
        return found
    return with_adjusted_r2(found, rows.n, parameter_count(rows, model))


def with_adjusted_r2(metrics: Mapping[str, float], n: float, parameters: float) -> dict[str, float]:
    left = n - parameters
    ratio = (n - 1) / left if min(left, n - 1) > 1e-9 else math.nan
    found = {**metrics, "adjusted_r2": 1 - (1 - metrics["r2"]) * ratio}
    return {key: found[key] for key in METRICS if key in found}


def pooled(
    rows: Rows, loss: Loss, parts: Iterable[tuple[Rows, Linear]], ranked: bool = True
) -> dict[str, float]:
    """The metrics over rows that fall into parts, each predicted by a model of its own. AUC takes
    a sort, and is NaN unless they are to be `ranked`."""
    loss.require(rows.columns)
    origin = float(rows.sample(16).y[0])

    def terms(theta: np.ndarray, block: Block) -> Terms:
        r, y = loss.residual(block, theta), block.y - origin
        under = r > 1e-12 * abs(block.y)  # a row that a kink holds on the line is not under it
        cost = loss.on(block).value(r if loss.is_in_residual else loss.argument(block, theta))
        values = cost, under, r * r, abs(r), y, y * y
        sums = np.array([block.total(value) for value in values])
        is_ranked = ranked and loss.is_logistic
        return (sums, Ranking.of(block, block.eta(theta))) if is_ranked else (sums,)

    sums, *ranking = add(
        part.with_ones(True).sum(partial(terms, np.append(model.coef, model.intercept)))
        for part, model in parts
    )
    cost, under, mse, mae, centre, square = (sums / rows.weight).tolist()
    if not math.isfinite(mse):
        rows.check_finite()
    variance = max(square - centre * centre, 0.0)
    r2 = 1 - mse / variance if variance else math.nan
    compared = {"share_under": under, "r2": r2, "mse": mse, "rmse": math.sqrt(mse), "mae": mae}
    if loss.has_own_scale:
        compared = dict.fromkeys(compared, math.nan)
    share = r2 if is_least_squares(loss) else _share_removed(cost, rows, loss)
    found = {"loss": cost, "score": share}
    if loss.domain:
        found["deviance"] = 2 * max(cost - _least(rows, loss), 0) * rows.weight
    if loss.is_logistic:
        area = ranking[0].area if ranking else math.nan
        compared = {"log_loss": cost, "auc": area, "brier": mse}
    return found | compared


def is_least_squares(loss: Loss) -> bool:
    """Under any link."""
    return bool(loss.with_link(IDENTITY).constant_curvature)


def why_undefined(metrics: Mapping[str, float]) -> dict[str, str]:
    """The reason for each metric that is NaN."""
    lost = {key for key, value in metrics.items() if math.isnan(value)}
    reasons = {
        "loss": "the loss has no value for some prediction",
        "score": "the loss has no least value, or the best constant leaves none to remove",
        "auc": "y has only one outcome",
        "r2": "y is constant",
        "adjusted_r2": "the rows leave no degrees of freedom",
        "uncentred_r2": "y is all zero",
    }
    if "share_under" in lost:  # nothing else leaves that undefined
        return {
            key: reasons[key] if key in ("loss", "score") else OWN_SCALE
            for key in metrics
            if key in lost
        }
    follows = [("adjusted_r2", "r2"), ("score", "r2")]
    for key, source in *follows, *((key, "loss") for key in ("score", "deviance", "log_loss")):
        if source in lost:
            reasons[key] = reasons[source]
    if "mse" in lost:
        reasons = {}
    return {key: reasons.get(key, "the predictions overflow") for key in metrics if key in lost}


def score(rows: Rows, model: Linear) -> float:
    """The share of the loss removed, against the best constant prediction."""
    return pooled(rows, loss_of(model), [(rows, model)], ranked=False)["score"]


def _share_removed(cost: float, rows: Rows, loss: Loss) -> float:
    empty = rows.with_columns(np.zeros(0, int))
    if rows.span <= _MAX_KEPT_ROWS:
        empty = materialised(empty)
    unlinked = loss.with_link(IDENTITY)
    # Only under the link may a row's best prediction be on the edge, as that for a count of 0 is.
    closest = loss if unlinked.cost.uses_y else unlinked
    # The best constant may be one that the link never reaches, like 0.
    if not (unlinked.cost.uses_y or OFFSET in rows.columns):
        loss = unlinked
    try:
        with np.errstate(all="ignore"):
            best = solve(Problem(empty, loss, True, Penalty.ridge(np.zeros(1))), 1e-12)
            least = _least(empty, closest)
    except InputError:  # the loss is undefined for every constant
        return math.nan
    flat, rounding = best.objective, 1e-12 * abs(least)
    if not best.converged or cost < least - 1e3 * rounding or not flat > least + rounding:
        return math.nan
    return 1 - (cost - least) / (flat - least)


def _least(rows: Rows, loss: Loss) -> float:
    """The mean loss if each row had its own best prediction."""
    if loss.is_logistic:
        exact = loss.with_link(IDENTITY)
        return float(rows.mean(lambda b: (b.total(exact.on(b).value(np.zeros(len(b)))),))[0])
    if loss.name:
        return 0.0
    if loss.is_residual_only:
        return float(least_loss(loss, rows.sample(1))[0])
    return float(rows.mean(lambda block: (block.total(least_loss(loss, block)),))[0])
