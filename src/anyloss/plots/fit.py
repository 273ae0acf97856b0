"""The data, the fitted line and the residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.evaluation.case import Case, Column, Profile
from anyloss.plots import style
from anyloss.plots.subjects import cases_of, caveats, foremost, target_name
from anyloss.problem.links import IDENTITY


def fit(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    column: Column | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
) -> Axes:
    """The rows and the fitted line, with each residual as a segment.

    `column` is the one along the bottom: by default that which explains the most. Given a
    list or dict of models, it draws the line of each.
    """
    cases = cases_of(model, X, y, sample_weight, loss_data)
    first = foremost(cases.values())
    profile = first.profile(column, cases.values())
    ax = style.axes(ax)
    heights = np.array(
        [profile.predictions(each.theta, each.model.link) for each in cases.values()]
    )
    title = f"{style.shown(first.model.target.name, 36)} against {style.shown(profile.name, 36)}"
    mixed = len({case.model.has_own_scale for case in cases.values()}) > 1
    notes = [
        "Some of the losses predict on a scale of their own." if mixed else "",
        *caveats(first),
    ]
    draw_rows(ax, first, profile, title, notes, heights)
    handles = []
    for index, line in enumerate(style.clipped_lines(ax, profile.at, heights)):
        handles += ax.plot(*line.T, lw=2.2, zorder=3, **style.series(index))
    labels = [f"{label} (failed)" if case.failed else label for label, case in cases.items()]
    if len(cases) == 1:
        count = len(profile.x)
        options: dict[str, Any] = {"lw": 0.8, "alpha": np.clip(40 / count, 0.3, 1), "zorder": 1.5}
        options |= {"color": style.ORANGE, "rasterized": count > 300}
        segments = ax.vlines(profile.x, profile.fitted, profile.y, **options)
        is_rescaled = profile.others_held and first.model.link != IDENTITY
        style.legend(
            ax, [*handles, segments], [*labels, "residual, rescaled" if is_rescaled else "residual"]
        )
    else:
        style.legend(ax, handles, labels)
    return ax


def draw_rows(
    ax: Axes, case: Case, profile: Profile, title: str, notes: list[str], heights: np.ndarray
) -> None:
    """The rows, in a frame that also holds the lines' `heights`, short of crushing the rows."""
    style.scatter(ax, profile.x, profile.y, case.weights)
    near = abs(heights) < 4 * (np.ptp(profile.y) + abs(profile.y).max())
    style.frame(ax, profile.x, np.concatenate([profile.y, profile.fitted, heights[near]]))
    if set(np.unique(profile.x)) <= {0, 1}:
        ax.set_xticks([0, 1])
    meaning = case.model.encoding.meanings.get(profile.name)
    if meaning and meaning.kind == "date":
        style.as_dates(ax)
    held = "The other columns are held at their means." if profile.others_held else ""
    style.finish(ax, title, profile.name, target_name(case), [held, *notes])
