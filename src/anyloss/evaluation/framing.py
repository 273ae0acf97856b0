"""Which of a descent's iterations to show."""

import numpy as np

from anyloss.solvers.history import History

_RUNAWAY = 30  # times the objective at the start


def in_view(history: History, failed: bool) -> int:
    """How many of the first points a picture should frame: a failed run leaves any frame."""
    if not failed or len(history) == 1:
        return len(history)
    with np.errstate(all="ignore"):
        change = abs(history.objective - history.objective[0])
        bounded = change <= max(_RUNAWAY * abs(history.objective[0]), min(change[1], 1e200))
        bounded &= abs(history.coefficients).max(axis=1, initial=0) < 1e100
    return max(int(np.append(bounded, False).argmin()), 1)


def best_in_view(history: History) -> int:
    """The row of the history that stands for a failed run."""
    objective = history.objective[: in_view(history, True)]
    return int(np.where(np.isfinite(objective), objective, np.inf).argmin())


def spaced(length: int, count: int) -> np.ndarray:
    """At most `count` of the positions below `length`, closest at the start, where much happens."""
    if length <= count:
        return np.arange(length)
    return np.arange(count) + np.round((length - count) * np.linspace(0, 1, count) ** 3).astype(int)
