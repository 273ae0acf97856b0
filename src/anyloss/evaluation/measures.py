"""A model's metrics on any rows, led by its own loss."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from anyloss.descent import Outcome
from anyloss.errors import InputError
from anyloss.evaluation.parameters import Linear, parameter_count
from anyloss.fitting.fit import Problem, solve
from anyloss.fitting.link import Link, least_loss
from anyloss.fitting.penalty import Penalty
from anyloss.losses import Loss, resolve
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import settled
from anyloss.rows.table import add

_MAX_KEPT_ROWS = 2**22


class Metric(NamedTuple):
    """In a formula r = y - p, there are n rows, and k parameters were fitted."""

    label: str
    formula: str


METRICS = {
    "loss": Metric("Mean loss", "mean(loss)"),
    "score": Metric("Share of loss removed", "1 - mean(loss) / mean(loss of the best constant)"),
    "share_under": Metric("Share under-predicted", "mean(r > 0)"),
    "r2": Metric("R²", "1 - mean(r^2) / mean((y - mean(y))^2)"),
    "adjusted_r2": Metric("Adjusted R²", "1 - (1 - R²) (n - 1) / (n - k)"),
    "uncentred_r2": Metric("Uncentred R²", "1 - mean(r^2) / mean(y^2)"),
    "mse": Metric("MSE", "mean(r^2)"),
    "rmse": Metric("RMSE", "sqrt(mean(r^2))"),
    "mae": Metric("MAE", "mean(abs(r))"),
}


def measure(
    rows: Rows, model: Linear, adjusted: bool = True, counts: bool = False
) -> dict[str, float]:
    """The mean loss, `score`, the share of rows under-predicted, and the usual metrics.

    One that is undefined is NaN. Adjusted R² allows for having been fitted to these rows, so leave
    it out for any others. If the weights are `counts`, it takes each as that many rows.
    """
    found = pooled(rows, resolve(model.loss), [(rows, model)])
    if adjusted:
        n = rows.weight if counts else rows.n
        left = n - parameter_count(rows, model)
        ratio = (n - 1) / left if min(left, n - 1) > 1e-9 else math.nan
        found["adjusted_r2"] = 1 - (1 - found["r2"]) * ratio
    return {key: found[key] for key in METRICS if key in found}


def pooled(rows: Rows, loss: Loss, parts: Iterable[tuple[Rows, Linear]]) -> dict[str, float]:
    """The metrics over rows that fall into parts, each predicted by a model of its own."""
    loss.require(rows.columns)
    origin, link = float(rows.sample(16).y[0]), Link.of(rows, loss)

    def terms(theta: np.ndarray, block: Block) -> tuple[np.ndarray]:
        r, y = block.residual(theta), block.y - origin
        under = r > 1e-12 * abs(block.y)  # a row that a kink holds on the line is not under it
        if link:
            linked = link.applied_to(block)
            cost = link.loss.on(linked.y, linked.data).value(linked.residual(theta))
        else:
            cost = loss.on(block.y, block.data).value(r)
        values = cost, under, r * r, abs(r), y, y * y
        return (np.array([block.total(value) for value in values]),)

    (sums,) = add(
        part.with_model(True).sum(partial(terms, np.append(model.coef, model.intercept)))
        for part, model in parts
    )
    cost, under, mse, mae, centre, square = (sums / rows.weight).tolist()
    if not math.isfinite(mse):
        rows.check_finite()
    variance = max(square - centre * centre, 0.0)
    r2 = 1 - mse / variance if variance else math.nan
    return {
        "loss": cost,
        "score": r2 if loss.bend else _share_removed(cost, rows, loss, link),
        "share_under": under,
        "r2": r2,
        "mse": mse,
        "rmse": math.sqrt(mse),
        "mae": mae,
    }


def why_undefined(metrics: Mapping[str, float]) -> dict[str, str]:
    """The reason for each metric that is NaN."""
    lost = {key for key, value in metrics.items() if math.isnan(value)}
    reasons = {
        "loss": "the loss has no value for some prediction",
        "score": "the loss is not least at p = y, or the best constant leaves none to remove",
        "r2": "y is constant",
        "adjusted_r2": "the rows leave no degrees of freedom",
        "uncentred_r2": "y is all zero",
    }
    for key, source in ("adjusted_r2", "r2"), ("score", "r2"), ("score", "loss"):
        if source in lost:
            reasons[key] = reasons[source]
    if "mse" in lost:
        reasons = {}
    return {key: reasons.get(key, "the predictions overflow") for key in metrics if key in lost}


def score(rows: Rows, model: Linear) -> float:
    """The share of the loss removed, against the best constant prediction."""
    return measure(rows, model, adjusted=False)["score"]


def _share_removed(cost: float, rows: Rows, loss: Loss, link: Link | None) -> float:
    empty = rows.with_columns(np.zeros(0, int))
    if rows.span <= _MAX_KEPT_ROWS:
        empty = settled(empty)
    if link:
        empty, loss = link.applied(empty), link.loss
    try:
        with np.errstate(all="ignore"):
            best = solve(Problem(empty, loss, True, Penalty.ridge(np.zeros(1))), 1e-12)
    except InputError:  # the loss is undefined for every constant
        return math.nan
    if best.outcome == Outcome.NO_MINIMUM:
        return math.nan
    flat, perfect = best.objective, 0.0
    # A loss with a link, or one that goes below zero, is measured from perfect predictions.
    if link:
        (perfect,) = empty.mean(lambda b: (b.total(least_loss(loss, b)),))
    elif flat < 0 or cost < 0:
        (perfect,) = empty.mean(lambda b: (b.total(loss.on(b.y, b.data).value(0 * b.y)),))
    if cost < perfect - 1e-9 * abs(perfect) or not flat > perfect:
        return math.nan
    return 1 - (cost - perfect) / (flat - perfect)
