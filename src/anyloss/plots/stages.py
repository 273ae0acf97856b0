"""Pictures with parts that move from one iteration to the next, for animations and reports."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from anyloss.evaluation.case import Case, Column
from anyloss.minimizing import Minimum
from anyloss.plots import style
from anyloss.plots.contours import draw_map
from anyloss.plots.convergence import convergence, on_graph
from anyloss.plots.cost import draw_curve, on_curve
from anyloss.plots.lines import draw_stage
from anyloss.plots.subjects import along_the_bottom, foremost, landscape_of, run_of
from anyloss.solvers.history import History


class Track(NamedTuple):
    """What moves. `shapes` has for each frame a point, which leaves a trail, or a whole line."""

    shapes: np.ndarray
    colour: str

    @property
    def is_point(self) -> bool:
        return self.shapes.ndim == 2


# Draws what stands still, and returns what moves over the given iterations.
Stage = Callable[[Axes, np.ndarray], list[Track]]


def stages(subject: Case | Minimum, columns: Sequence[Column] = ()) -> list[Stage]:
    """The two views of one descent that go side by side."""
    if isinstance(subject, Minimum):
        label = subject.function.text or "f"
        return [partial(descending, subject, columns), partial(converging, {label: subject})]
    return [
        partial(settling, [subject], along_the_bottom(subject, columns)),
        partial(descending, subject, columns),
    ]


def rows_at(history: History, iterations: np.ndarray) -> np.ndarray:
    """The rows of a history that stand for these iterations. A run that has ended stays put."""
    return np.searchsorted(history.iteration, iterations, side="right") - 1


def settling(
    cases: Sequence[Case], column: Column | None, ax: Axes, iterations: np.ndarray
) -> list[Track]:
    first = foremost(cases)
    profile = first.profile(column, cases)
    draw_stage(ax, first, profile, "The line on the data")
    tracks = []
    for index, case in enumerate(cases):
        thetas = case.descent.coefficients[rows_at(case.descent, iterations)]
        colour = style.series(index)["color"] if len(cases) > 1 else style.ORANGE
        heights = profile.predictions(thetas, case.model.link)
        tracks.append(Track(style.clipped_lines(ax, profile.at, heights), colour))
    return tracks


def descending(
    subject: Case | Minimum, columns: Sequence[Column], ax: Axes, iterations: np.ndarray
) -> list[Track]:
    land = landscape_of(subject, min(len(subject.names), 2), list(columns))
    steps = land.path[rows_at(run_of(subject)[0], iterations)]
    title = "The point on the " + ("function" if isinstance(subject, Minimum) else "cost")
    if len(land.names) == 1:
        draw_curve(ax, land, title)
        return [Track(on_curve(ax, land, steps), style.ORANGE)]
    draw_map(ax, land, title)
    return [Track(style.clipped(ax, *steps.T), style.ORANGE)]


def converging(runs: dict[str, Any], ax: Axes, iterations: np.ndarray) -> list[Track]:
    convergence(runs, ax)
    tracks = []
    for line, run in zip(ax.get_lines(), runs.values(), strict=True):
        line.set_alpha(0.3)
        history = run_of(run)[0]
        points = on_graph(ax, history)[rows_at(history, iterations)]
        tracks.append(Track(points, str(line.get_color())))
    return tracks
