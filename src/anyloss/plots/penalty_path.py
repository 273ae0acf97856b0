"""The coefficients and the held-out loss at each strength of a penalty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from anyloss.errors import InputError
from anyloss.plots import style
from anyloss.plots.subjects import case_of

_MAX_NAMED = 6
_MAX_LINES = 100


def penalty_path(model: Any, ax: Axes | None = None) -> Axes:
    """How the coefficients shrink as the penalty grows, and below, what cross-validation found."""
    fitted = case_of(model).model
    path = fitted.path
    if path is None:
        raise InputError('There is a penalty path only for a fit with l1="cv" or l2="cv".')
    # The penalty was scaled by each column's deviation, which puts the coefficients on one scale.
    unit = getattr(fitted, path.name) / path.values[path.best]
    unit = np.sqrt(unit) if path.name == "l2" else unit
    sizes = path.coef * unit if path.coef.size else path.coef
    order = np.argsort(-abs(sizes[path.best]), kind="stable")[:_MAX_LINES]
    named = order[:_MAX_NAMED]
    ax = style.axes(ax)
    below = style.split(ax, 0.34, sharex=ax)
    ax.set_xscale("log")
    weakest, strongest = path.values.min(), path.values.max()
    if 0 < weakest < strongest:  # with room for the legend, where every line has reached zero
        ratio = strongest / weakest
        ax.set_xlim(weakest / ratio**0.02, strongest * ratio**0.18)
    ax.plot(path.values, sizes[:, order[_MAX_NAMED:]], color=style.DOTS, lw=0.7, alpha=0.5)
    lines = [
        ax.plot(path.values, sizes[:, j], lw=1.8, **style.series(at))[0]
        for at, j in enumerate(named)
    ]
    if lines:
        style.legend(ax, lines, [fitted.encoding.names[j] for j in named], loc="upper right")
    else:
        style.nothing_to_show(ax, "The path was too wide to save with the model.")
    scores = np.where(np.isfinite(path.scores), path.scores, np.nan)
    mean, error = scores.mean(axis=1), scores.std(axis=1) / np.sqrt(max(scores.shape[1] - 1, 1))
    below.fill_between(path.values, mean - error, mean + error, color=style.BLUE, alpha=0.18, lw=0)
    below.plot(path.values, mean, color=style.BLUE, lw=2)
    for panel in ax, below:
        panel.axvline(path.values[path.best], color=style.INK, lw=1)
    hidden = sizes.shape[1] > len(order)
    notes = [
        f"The upright line is the choice, {style.number(path.values[path.best])}.",
        f"The {len(order)} largest of {sizes.shape[1]:,} coefficients are shown." if hidden else "",
    ]
    label = "coefficient" if np.allclose(unit, 1) else "coefficient × spread"
    style.finish(ax, f"The path of the {path.name} penalty", y=label, notes=notes)
    style.finish(below, x=path.name, y="held-out loss")
    ax.tick_params(labelbottom=False)
    return ax
