"""A panel for each term: how the prediction changes with its columns."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from anyloss.evaluation import Summary, summarize
from anyloss.evaluation.effects import Effect, effect_of, shown_terms
from anyloss.plots import style
from anyloss.plots.subjects import case_of, failure_notes, listed, target_name

_MAX_PANELS = 100
_PANEL = 4.0, 3.0  # inches
_RUG = 0.035  # of a panel's height


def effects(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    terms: str | Sequence[str] | None = None,
    summary: Summary | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """The predictions as each term's columns vary, with the others at typical values.

    Each panel has a confidence band, and a rug that shows where the rows lie. `terms` picks some,
    by their own names or their columns'. The panels share the room of `ax`, which is the first.
    Pass the model's `summary` to draw the bands that it implies.
    """
    case = case_of(model, X, y, sample_weight, loss_data, sources=True)
    shown, count = shown_terms(case, listed(terms), _MAX_PANELS)
    if summary is None and not case.failed:
        summary = summarize(case.table.with_ones(False), case.model, case.model)
    found = [effect_of(case, term, summary) for term in shown]
    columns = min(int(np.ceil(np.sqrt(len(found)))), 4) if len(found) > 3 else len(found)
    shape = -(-len(found) // columns), columns
    ax = style.axes(ax)
    figure = cast(Figure, ax.figure)
    notes = [*band_notes(summary), *failure_notes(case)]
    if len(found) == 1:
        return draw_effect(ax, found[0], target_name(case), notes)
    if len(figure.axes) == 1:  # nothing else is in the figure, so it can grow to fit
        figure.set_size_inches(_PANEL[0] * columns, _PANEL[1] * shape[0] + 0.4)
        cut = f"The {len(found)} largest of {count:,} terms. " if len(found) < count else ""
        figure.supxlabel(
            cut + " ".join(notes), size=9, color=style.MUTED, wrap=True, **style.LITERAL
        )
    panels = style.grid(ax, shape, len(found))
    for panel, effect in zip(panels, found, strict=True):
        draw_effect(panel, effect, target_name(case))
    return ax


def band_notes(summary: Summary | None) -> list[str]:
    notes = ["The other columns are held at typical values."]
    if summary is not None:
        level = f"{100 * (1 - summary.alpha):.6g}%"
        notes.append(summary.withheld or f"Bands and bars are {level} confidence intervals.")
    return notes


def draw_effect(ax: Axes, effect: Effect, target: str, notes: Sequence[str] = ()) -> Axes:
    first, *others = effect.axes
    said = [] if effect.freedom is None else [f"{effect.freedom:,.1f} degrees of freedom."]
    said += [
        f"The {len(axis.at)} commonest of {axis.count:,} levels."
        for axis in effect.axes
        if len(axis.at) < axis.count
    ]
    if others and not others[0].labels:
        _surface(ax, effect, target)
        labels = first.name, others[0].name
    else:
        draw = _levels if first.labels else _curves
        handles = draw(ax, effect, _by_series(effect))
        labels = (target, "") if first.labels else (first.name, target)
        if others:
            style.legend(ax, handles, others[0].labels)
    if first.is_date:
        style.as_dates(ax)
    return style.finish(ax, effect.name, *labels, [*said, *notes])


def _by_series(effect: Effect) -> np.ndarray:
    """For each level of any second axis: the predictions, the lower limits and the upper."""
    values = effect.predictions
    band = np.full((2, *values.shape), np.nan) if effect.band is None else effect.band
    stacked = np.concatenate([values[None], band]).reshape(3, len(values), -1)
    return np.where(np.isfinite(stacked), stacked, np.nan).transpose(2, 0, 1)


def _curves(ax: Axes, effect: Effect, series: np.ndarray) -> list[Any]:
    axis, handles = effect.axes[0], []
    for index, (values, lower, upper) in enumerate(series):
        look = style.series(index)
        handles += ax.plot(axis.at, values, lw=2, zorder=3, **look)
        ax.fill_between(axis.at, lower, upper, color=look["color"], alpha=0.16, lw=0)
    style.frame(ax, axis.at, _framed(series), margin=0.07)
    seen = np.unique(axis.seen)
    rug: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "rasterized": len(seen) > 100}
    ax.vlines(seen, 0, _RUG, color=style.INK, lw=0.6, alpha=0.45, **rug)
    if len(axis.at) == 2:
        ax.set_xticks(axis.at)
    return handles


def _levels(ax: Axes, effect: Effect, series: np.ndarray) -> list[Any]:
    axis, handles = effect.axes[0], []
    places = np.arange(len(axis.at))
    for index, (values, lower, upper) in enumerate(series):
        at, colour = (
            places + 0.7 * ((index + 0.5) / len(series) - 0.5),
            style.series(index)["color"],
        )
        handles += ax.plot(values, at, "osD^v"[index % 5], color=colour, ms=5, zorder=3)
        ax.hlines(at, lower, upper, color=colour, lw=2, alpha=0.55)
    # The rug of a category is a bar for each level's rows.
    counts = (axis.seen == axis.at[:, None]).sum(axis=1)
    widths = 3 * _RUG * counts / max(counts.max(), 1)
    ax.barh(places, widths, 0.5, color=style.DOTS, alpha=0.45, transform=ax.get_yaxis_transform())
    style.frame(ax, _framed(series), margin=0.16)
    ax.set_yticks(places, [style.shown(label, 18) for label in axis.labels], **style.LITERAL)
    ax.set_ylim(len(places) - 0.5, -0.5)
    return handles


def _surface(ax: Axes, effect: Effect, target: str) -> None:
    along, across = effect.axes
    heights = np.ma.masked_invalid(effect.predictions)
    if min(heights.shape) > 1 and heights.count():
        # Its rim is seen by few rows, and must not take up all the colours.
        levels = MaxNLocator(10).tick_values(*np.quantile(heights.compressed(), [0.03, 0.97]))
        filled = ax.contourf(along.at, across.at, heights.T, levels, cmap="viridis", extend="both")
        bar = ax.figure.colorbar(filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
        bar.set_label(style.shown(target), color=style.INK, **style.LITERAL)
        style.plain_ticks(bar.ax)
    ax.scatter(along.seen, across.seen, 1.5, color=style.INK, alpha=0.3, lw=0, rasterized=True)


def _framed(series: np.ndarray) -> np.ndarray:
    """What to keep in view. A band may flare where rows are few, and must not crush the rest."""
    values, widths = series[:, 0], (series[:, 2] - series[:, 1]).ravel()
    if not (np.isfinite(widths).any() and np.isfinite(values).any()):
        return values
    low, high = np.nanmin(values), np.nanmax(values)
    room = max(high - low, 3 * np.nanmedian(widths))
    return series.clip(low - room, high + room)
