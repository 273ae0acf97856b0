"""The objective by iteration, for one run or several."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from anyloss.evaluation.framing import spaced
from anyloss.minimizing import Minimum
from anyloss.plots import style
from anyloss.plots.subjects import case_of, labelled, run_of
from anyloss.problem.losses import resolve
from anyloss.solvers.history import History

_MAX_POINTS = 2000
_HEADROOM = 100  # how far from its start a failed run is followed, beside runs that did not fail


def convergence(models: Any, ax: Axes | None = None) -> Axes:
    """The objective by iteration.

    `models` is a fitted Regressor, the FitError of a failed fit or a result of `minimize`; or a
    list of those, or a dict of them by label.
    """
    given = labelled(models)
    runs = {label: run_of(model) for label, model in given.items()}
    ax = style.axes(ax)
    _scale(ax, list(runs.values()))
    handles = []
    for index, (history, _) in enumerate(runs.values()):
        kept = spaced(len(history), _MAX_POINTS)
        marker = "o" if len(history) <= 30 else None
        points = on_graph(ax, history)[kept]
        handles += ax.plot(*points.T, lw=2, marker=marker, ms=4, **style.series(index))
    if not any(np.isfinite(history.objective).any() for history, _ in runs.values()):
        style.nothing_to_show(ax, "The run ended before its first step.")
    note = "An automatic threshold moves as it is found, and the objective with it."
    notes = [note] if any(map(_has_moving_threshold, given.values())) else []
    style.finish(ax, "The objective by iteration", "iteration", "objective", notes)
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    labels = [f"{label} (failed)" if failed else label for label, (_, failed) in runs.items()]
    style.legend(ax, handles, labels)
    return ax


def on_graph(ax: Axes, history: History) -> np.ndarray:
    """Each iteration as a point, with objectives that are out of sight kept drawable."""
    low, high = ax.get_ylim()
    far = (
        (low / 1e30, high * 1e30)
        if ax.get_yscale() == "log"
        else (low - 1e3 * (high - low), high + 1e3 * (high - low))
    )
    return np.column_stack([history.iteration, history.objective.clip(*far)])


def _has_moving_threshold(model: Any) -> bool:
    if isinstance(model, Minimum):
        return False
    return bool(resolve(case_of(model).model.options["loss"]).tuning)


def _scale(ax: Axes, runs: list[tuple[History, bool]]) -> None:
    """Logarithmic, in either direction, where an even scale would hide a run."""
    seen, lengths = [], []
    all_failed = all(failed for _, failed in runs)
    for history, failed in runs:
        size = abs(history.objective)
        limit = _HEADROOM * size[0] if failed and not all_failed else 1e200
        beyond = np.append(size[1:] > limit, True)  # NaN is neither beyond nor drawn
        count = int(beyond.argmax()) + 1
        seen.append(history.objective[:count])
        lengths.append(max(history.iteration[min(count, len(history) - 1)], 1))
    values = np.concatenate(seen)
    values = values[abs(values) < 1e250]
    positive = values[values > 0]
    if positive.size and values.min() >= 0 and positive.max() / 30 > positive.min():
        ax.set_yscale("log")
        least = max(positive.min(), np.median(positive[:3]) * 1e-40)
        room = (positive.max() / least) ** 0.05
        ax.set_ylim(least / room, positive.max() * room)
    else:
        style.frame(ax, y=values)
    if max(lengths) > 30 * min(lengths):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(-0.2, max(lengths) * 1.2)
    else:
        style.frame(ax, [0, max(lengths)], margin=0.03)
