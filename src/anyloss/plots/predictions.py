"""The actual values against the predictions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.plots import style
from anyloss.plots.subjects import case_of, caveats, target_name


def predictions(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """Each row's actual value against its prediction. Above the diagonal is under-predicted."""
    case = case_of(model, X, y, sample_weight, loss_data)
    predicted, actual, target = case.predictions, case.targets, target_name(case)
    ax = style.axes(ax)
    style.scatter(ax, predicted, actual, case.weights, style.BLUE)
    both = np.append(actual, predicted)
    style.frame(ax, predicted if np.ptp(predicted) else both, both)
    diagonal = ax.plot(ax.get_xlim(), ax.get_xlim(), color=style.ORANGE, lw=1.6, zorder=3)
    style.legend(ax, diagonal, ["a perfect prediction"])
    title = "Actual against predicted"
    return style.finish(ax, title, f"predicted {target}", f"actual {target}", caveats(case))
