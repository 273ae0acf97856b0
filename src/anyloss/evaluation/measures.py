"""A model's metrics on any rows, led by its own loss."""

import math
from typing import Protocol

import numpy as np

from anyloss.descent import Outcome
from anyloss.errors import InputError
from anyloss.fitting.fit import Problem, solve
from anyloss.fitting.objective import mean_loss
from anyloss.fitting.penalty import Penalty
from anyloss.losses import Loss, resolve
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import settled

_MAX_KEPT_ROWS = 2**22


class Linear(Protocol):
    """A fit, or a model."""

    @property
    def coef(self) -> np.ndarray: ...

    @property
    def intercept(self) -> float: ...

    @property
    def loss(self) -> Loss | str: ...


def measure(rows: Rows, model: Linear) -> dict[str, float]:
    """The mean loss, `score`, the share of rows under-predicted, and the usual metrics.

    One that is undefined is NaN. A weight counts as that many rows, except in adjusted R².
    """
    loss, theta = resolve(model.loss), np.append(model.coef, model.intercept)
    loss.require(rows.columns)
    origin = float(rows.sample(16).y[0])

    def terms(block: Block) -> tuple[np.ndarray]:
        r, y = block.residual(theta), block.y - origin
        under = r > 1e-12 * abs(block.y)  # a row that a kink holds on the line is not under it
        parts = loss.on(block.y, block.data).value(r), under, r * r, abs(r), y, y * y
        return (np.array([block.total(part) for part in parts]),)

    cost, under, mse, mae, centre, square = rows.with_model(True).mean(terms)[0].tolist()
    if not math.isfinite(mse):
        rows.check_finite()
    variance = max(square - centre**2, 0.0)
    r2 = 1 - mse / variance if variance else math.nan
    freedom = rows.n - np.count_nonzero(model.coef) - 1
    return {
        "loss": cost,
        "score": r2 if loss.bend else _share_removed(cost, best_constant(rows, loss)),
        "share_under": under,
        "r2": r2,
        "adjusted_r2": 1 - (1 - r2) * (rows.n - 1) / freedom if freedom > 0 else math.nan,
        "mse": mse,
        "rmse": math.sqrt(mse),
        "mae": mae,
    }


def score(rows: Rows, model: Linear) -> float:
    """The share of the loss removed, against the best constant prediction."""
    return measure(rows, model)["score"]


def best_constant(rows: Rows, loss: Loss) -> tuple[float, float]:
    """The mean loss of the best constant prediction, and of a perfect one."""
    empty = rows.with_columns(np.zeros(0, int))
    if rows.span <= _MAX_KEPT_ROWS:
        empty = settled(empty)
    try:
        with np.errstate(all="ignore"):
            flat = solve(Problem(empty, loss, True, Penalty.ridge(np.zeros(1))), 1e-12)
    except InputError:  # the loss is undefined for every constant
        return math.nan, math.nan
    if flat.outcome == Outcome.NO_MINIMUM:
        return math.nan, math.nan
    (perfect,) = empty.mean(lambda b: (b.total(loss.on(b.y, b.data).value(np.zeros(len(b)))),))
    return mean_loss(empty.with_model(True), loss, flat.model), perfect


def _share_removed(cost: float, limits: tuple[float, float]) -> float:
    flat, perfect = limits
    if flat < 0 or cost < 0:  # a loss that goes below zero is measured from a perfect prediction
        flat, cost = flat - perfect, cost - perfect
    return 1 - cost / flat if flat > 0 else math.nan
