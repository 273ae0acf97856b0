"""The share of outcomes that occurred, against the probability that was predicted."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.domains import SHARE
from anyloss.errors import InputError
from anyloss.evaluation.calibration import Calibration
from anyloss.plots import style
from anyloss.plots.subjects import case_of, failure_notes


def calibration(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """For a target from 0 to 1: among rows with about the same prediction, how often it came true.

    A model whose probabilities can be taken at their word follows the diagonal.
    """
    case = case_of(model, X, y, sample_weight, loss_data)
    if case.model.has_own_scale or not SHARE.low <= case.sample.y.min() <= case.sample.y.max() <= 1:
        raise InputError("A calibration curve needs a target and predictions from 0 to 1.")
    with np.errstate(all="ignore"):
        predicted, observed, low, high = Calibration.of(case)
    ax = style.axes(ax)
    both = np.r_[predicted, low, high]
    style.frame(ax, both, both)
    diagonal = ax.plot([0, 1], [0, 1], color=style.ORANGE, lw=1.6, zorder=2)
    ax.vlines(predicted, low, high, color=style.BLUE, lw=1.4, alpha=0.6, zorder=3)
    curve = ax.plot(predicted, observed, "o-", color=style.BLUE, lw=1.6, zorder=4)
    labels = ["rows with about this prediction", "perfect calibration"]
    style.legend(ax, curve + diagonal, labels, "upper left")
    notes = ["Bars are 95% intervals.", *failure_notes(case)]
    target = case.model.target
    return style.finish(ax, "Calibration", f"predicted {target}", "observed share", notes)
