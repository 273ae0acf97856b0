"""The actual values against the predictions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.plots import style
from anyloss.plots.subjects import case_of, caveats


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
    predicted, actual, target = case.predictions, case.sample.y, case.model.target
    ax = style.axes(ax)
    style.scatter(ax, predicted, actual, style.BLUE)
    style.frame(ax, predicted, np.append(actual, predicted))
    diagonal = ax.plot(ax.get_xlim(), ax.get_xlim(), color=style.ORANGE, lw=1.6, zorder=3)
    style.legend(ax, diagonal, ["a perfect prediction"])
    title = "Actual against predicted"
    return style.finish(ax, title, f"predicted {target}", f"actual {target}", caveats(case))
