"""The record of a descent, in bounded memory."""

from dataclasses import dataclass, fields

import numpy as np

MAX_ITERATIONS = 10_000
MAX_NUMBERS = 2_000_000


@dataclass(frozen=True, eq=False)
class History:
    """One row per iteration, the start included. Fields can be read as `history["gap"]` too.

    `step` is the distance from the iteration before, and `gap` is NaN where it was not measured.
    A run longer than the limits keeps evenly spaced iterations and the last.
    """

    iteration: np.ndarray
    objective: np.ndarray
    gap: np.ndarray
    step: np.ndarray
    coefficients: np.ndarray

    def __len__(self) -> int:
        return len(self.iteration)

    def keys(self) -> list[str]:
        return [field.name for field in fields(self)]

    def __getitem__(self, name: str) -> np.ndarray:
        return vars(self)[name]


class Recorder:
    def __init__(self) -> None:
        self._rows: list[tuple[int, float, float, np.ndarray, np.ndarray]] = []
        self._stride = 1

    def add(self, iteration: int, objective: float, gap: float, x: np.ndarray) -> None:
        """Keep an iteration. `x` is not copied, so it must not change afterwards."""
        rows = self._rows
        before = rows[-1][3] if rows else x
        if rows and rows[-1][0] % self._stride:
            rows.pop()  # it was only there for being the latest
        elif len(rows) > MAX_ITERATIONS or len(rows) > max(MAX_NUMBERS // (len(x) + 1), 16):
            del rows[1::2]
            self._stride *= 2
        rows.append((iteration, objective, gap, x, before))

    def history(self) -> History:
        iteration, objective, gap, x, before = map(np.array, zip(*self._rows, strict=True))
        return History(iteration, objective, gap, np.hypot.reduce(x - before, 1, initial=0), x)
