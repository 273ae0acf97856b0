"""The line at every iteration, or lines that the user proposes, each with its cost."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from anyloss.evaluation.case import Case, Column, Profile, checked_candidates
from anyloss.evaluation.framing import in_view, spaced
from anyloss.plots import style
from anyloss.plots.fit import draw_rows
from anyloss.plots.subjects import case_of, caveats, row_notes
from anyloss.problem.links import LINKS

_MAX_LINES = 40
_MAX_LABELS = 6


def lines(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    candidates: Any = None,
    column: Column | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """The line at every iteration, with the cost of some.

    Given `candidates`, it draws those beside the fitted line, each with its cost. A candidate is
    the coefficients and then the intercept, as in `[(0.5, 2), (1, 1)]`.
    """
    case = case_of(model, X, y, sample_weight, loss_data)
    profile = case.profile(column)
    if candidates is None:
        return _iterations(case, profile, ax)
    thetas = checked_candidates(candidates, len(case.names), case.has_intercept)
    heights = profile.predictions(np.vstack([case.theta, thetas]), case.model.link)
    ax = style.axes(ax)
    draw_rows(ax, case, profile, "Candidate lines and their costs", caveats(case), heights)
    handles, labels = [], []
    drawn = style.clipped_lines(ax, profile.at, heights)
    for index, theta in enumerate([case.theta, *thetas]):
        handles += ax.plot(*drawn[index].T, lw=2, zorder=3, **style.series(index))
        name = _equation(case, theta) if len(case.model.coef) == 1 else f"line {index}"
        labels.append(f"{name if index else 'the fit'}: cost {style.number(case.cost(theta))}")
    style.legend(ax, handles, labels)
    return ax


def draw_stage(ax: Axes, case: Case, profile: Profile, title: str) -> None:
    """The rows, in a frame that holds the lines of the descent until they run away."""
    history = case.descent
    framed = history.coefficients[spaced(in_view(history, case.failed), _MAX_LINES)]
    notes = [
        "The fit failed, and its lines may leave the picture." if case.failed else "",
        *row_notes(case),
    ]
    draw_rows(ax, case, profile, title, notes, profile.predictions(framed, case.model.link))


def _iterations(case: Case, profile: Profile, ax: Axes | None) -> Axes:
    history = case.descent
    count = min(in_view(history, case.failed) + 2, len(history))
    drawn = spaced(count, _MAX_LINES)
    named = np.arange(len(drawn))
    if len(drawn) > _MAX_LABELS:
        named = np.unique(np.geomspace(1, len(drawn), _MAX_LABELS).round().astype(int) - 1)
    ax = style.axes(ax)
    draw_stage(ax, case, profile, "The line at each iteration")
    shades = np.log1p(np.arange(len(drawn))) / np.log(max(len(drawn), 2))
    shades[-1] = 1
    colours = colormaps["viridis"](0.88 * (1 - shades))
    handles = []
    for at, colour in zip(drawn, colours, strict=True):
        heights = profile.predictions(history.coefficients[at], case.model.link)
        line = style.clipped_lines(ax, profile.at, heights)
        width, depth = (2.4, 3) if at == drawn[-1] else (1.1, 1.8)
        handles += ax.plot(*line.T, color=colour, lw=width, zorder=depth)
    labels = [
        f"iteration {history.iteration[at]:,}: cost {style.number(history.objective[at])}"
        for at in drawn[named]
    ]
    style.legend(ax, [handles[at] for at in named], labels)
    return ax


def _equation(case: Case, theta: np.ndarray) -> str:
    eta = f"{style.number(theta[0])} × {style.shown(case.names[0], 16)}"
    if case.has_intercept:
        eta += f" {'−' if theta[1] < 0 else '+'} {style.number(abs(theta[1]))}"
    return LINKS[case.model.link].formula.replace("eta", eta)
