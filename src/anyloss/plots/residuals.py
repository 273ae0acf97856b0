"""The residuals against the predictions."""

from typing import Any

from matplotlib.axes import Axes

from anyloss.evaluation.case import trend
from anyloss.plots import style
from anyloss.plots.subjects import case_of, caveats, target_name

_EXACT = "The fit is exact: any pattern here is rounding."


def residuals(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """Each row's residual against its prediction, with their running median or mean."""
    case = case_of(model, X, y, sample_weight, loss_data)
    predicted, target = case.predictions, target_name(case)
    residual = case.targets - predicted
    ax = style.axes(ax)
    style.scatter(ax, predicted, residual, case.weights, style.BLUE)
    style.frame(ax, predicted, [0, residual.min(), residual.max()])
    ax.axhline(0, color=style.INK, lw=1, zorder=3)
    by_mean = case.loss.domain is not None  # a count's median lies below its mean
    if len(centres := trend(predicted, residual, case.weights, by_mean)) > 2:
        line = ax.plot(*centres.T, color=style.ORANGE, lw=2, zorder=4)
        style.legend(ax, line, ["running mean" if by_mean else "running median"])
    exact = bool(abs(residual).max() <= 1e-13 * abs(case.targets).max())
    labels = f"predicted {target}", "residual (actual − predicted)"
    return style.finish(ax, "Residuals", *labels, [_EXACT if exact else "", *caveats(case)])
