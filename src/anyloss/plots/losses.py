"""Losses side by side: their curves and their slopes."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from anyloss.evaluation.loss_curves import USUAL, LossCurves
from anyloss.plots import style
from anyloss.plots.subjects import listed
from anyloss.problem.losses import LossLike


def losses(
    *given: LossLike | Sequence[LossLike],
    ax: Axes | None = None,
    actual: float | None = None,
    range: Sequence[float] | None = None,
    loss_data: Mapping[str, float] | None = None,
) -> Axes:
    """The curves of some losses, and below them their slopes.

    They are drawn against the residual, or against the prediction if the `actual` value is given,
    over `range=(low, high)`. `loss_data` has one number for each column that a formula names.
    """
    flat = [loss for each in given for loss in listed(each)]
    return draw(LossCurves.of(flat or USUAL, actual, range, loss_data or {}), style.axes(ax))


def draw(curves: LossCurves, ax: Axes) -> Axes:
    below = style.split(ax, 0.42, sharex=ax)
    handles = []
    for index, loss in enumerate(curves.losses):
        x = curves.grid(loss)
        value, slope = curves.at(loss, x)
        handles += ax.plot(x, value, lw=2, **style.series(index))
        below.plot(x, slope, lw=2, **style.series(index))
    below.axhline(0, color=style.DOTS, lw=0.8, zorder=1)
    ax.set_xlim(curves.low, curves.high)
    ax.tick_params(labelbottom=False)
    row = (
        curves.data if curves.actual is None else {"the actual value": curves.actual} | curves.data
    )
    facts = " and ".join(f"{style.shown(name)} is {style.number(x, 6)}" for name, x in row.items())
    notes = [f"For a row in which {facts}." if row else "", *curves.notes]
    style.finish(ax, "What each error costs", y="loss", notes=notes)
    along = "residual (actual − predicted)" if curves.actual is None else "prediction"
    style.finish(below, x=along, y="slope")
    style.legend(ax, handles, [f"{loss:.6g}" for loss in curves.losses])
    return ax
