"""The targets that a loss is defined for."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anyloss.errors import InputError


class Domain(NamedTuple):
    """From `low` to `high`, ends included. `advice` says what to do about other values."""

    words: str
    low: float
    high: float = math.inf
    advice: str = ""

    def check(
        self, loss: str, y: np.ndarray, weights: np.ndarray | None, where: Callable[[int], str]
    ) -> None:
        """`where` names a row by its position. A row of weight zero may hold anything."""
        if self.low <= y.min(initial=math.inf) and y.max(initial=-math.inf) <= self.high:
            return
        outside = (y < self.low) | (y > self.high)
        for at in np.flatnonzero(outside if weights is None else outside & (weights > 0))[:1]:
            raise InputError(
                f"The {loss} loss needs a target {self.words}, but it is {y[at]:g} in {where(at)}. "
                f"{self.advice}"
            )


NOT_NEGATIVE = Domain("of zero or more", 0, advice="Fix or leave out such rows.")
POSITIVE = Domain(
    "above zero", math.ulp(0), advice="For amounts that may be zero, use tweedie(1.5)."
)
SHARE = Domain(
    "from 0 to 1",
    0,
    1,
    "Write a percentage as a share, and two outcomes as 0 and 1 or as text. For a count of "
    "successes, divide by the trials and use those as weights.",
)
