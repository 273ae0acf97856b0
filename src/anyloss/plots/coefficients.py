"""The coefficients, with their intervals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.evaluation import Summary, summarize
from anyloss.evaluation.case import Case
from anyloss.evaluation.parameters import is_plain
from anyloss.evaluation.reading import of_link
from anyloss.plots import style
from anyloss.plots.subjects import cases_of

_MAX_SHOWN = 20


def coefficients(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    summary: Summary | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """The largest coefficients of a model, or of a list or dict of models.

    Given X and y, each is scaled by its column's standard deviation, so that they compare, and has
    its confidence interval. Pass one model's `summary` to draw the intervals that it holds.
    """
    cases = cases_of(model, X, y, sample_weight, loss_data)
    first = next(iter(cases.values()))
    p, scaled = len(first.model.coef), first.rows is not None
    unit = first.deviations if scaled else np.ones(p)
    effects = np.array([case.theta[:p] * unit for case in cases.values()])
    order = np.argsort(-abs(effects).max(axis=0), kind="stable")
    listed = order[is_plain(first.model)[order]]
    order = listed[:_MAX_SHOWN]
    notes = [f"The {len(order)} largest of {len(listed):,}." if len(order) < len(listed) else ""]
    notes += ["For smooth and pooled terms, see the effects."] if len(listed) < p else []
    link, *others = {case.model.link for case in cases.values()}
    notes += ["The links differ, and so do the coefficients' units."] if others else of_link(link)
    ax = style.axes(ax)
    ax.axvline(0, color=style.INK, lw=0.9)
    handles = []
    for index, case in enumerate(cases.values()):
        places = np.arange(len(order)) + 0.7 * ((index + 0.5) / len(cases) - 0.5)
        colour = style.series(index)["color"]
        marker, shown = "osD^v"[index % 5], effects[index, order]
        handles += ax.plot(shown, places, marker, color=colour, ms=6)
        bounds, note = _intervals(case, summary if len(cases) == 1 else None)
        if bounds is not None:
            ax.hlines(places, *(bounds[order].T * unit[order]), color=colour, lw=2)
            if (lost := np.isnan(bounds[order, 0])).any():
                ax.plot(shown[lost], places[lost], marker, color=colour, ms=6, mfc="white")
        elif note and len(cases) > 1 and not case.failed:
            note = "A fit with no standard errors has no bars."  # its reason is not the others'
        notes.append(note)
    names = [style.shown(first.names[j], 26) for j in order]
    ax.set_yticks(range(len(order)), names, **style.LITERAL)
    label = "coefficient × standard deviation" if scaled else "coefficient"
    style.finish(ax, "Coefficients", label, notes=dict.fromkeys(notes))
    ax.tick_params("y", labelcolor=style.INK)
    ax.set_ylim(max(len(order), 1) - 0.5, -0.5)
    if len(cases) > 1:
        style.legend(ax, handles, cases)
    elif scaled:
        _print_values(ax, first.theta[order])
    return ax


def _intervals(case: Case, summary: Summary | None) -> tuple[np.ndarray | None, str]:
    """A row for each column, if there are any, and what to say of them."""
    if case.failed:
        return None, "A failed fit is shown at its best iteration."
    if summary is None and case.rows is None:
        return None, ""
    summary = summary or summarize(case.table.with_ones(False), case.model, case.model)
    if summary.conf_int is None:
        return None, summary.withheld or ""
    note = f"Bars are {100 * (1 - summary.alpha):.6g}% confidence intervals."
    if summary.untrusted:
        note += " A hollow dot has no standard error."
    return summary.conf_int[int(summary.has_intercept) :], note


def _print_values(ax: Axes, values: np.ndarray) -> None:
    """Down the right-hand side, in the columns' own units."""
    side = ax.secondary_yaxis("right")
    side.set_ticks(range(len(values)), [style.number(value).replace("-", "−") for value in values])
    side.set_ylabel("coefficient", color=style.MUTED)
    side.tick_params(length=0, labelsize=9, labelcolor=style.MUTED)
    side.spines["right"].set_visible(False)
