"""The record of a penalty's cross-validation."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Path:
    """For each of the `values` tried for the penalty `name`: the `coef` and `intercept` on all
    rows, and the mean loss on each fold's held-out rows. `best` is the index of the one chosen."""

    name: str
    values: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    scores: np.ndarray
    best: int

    @property
    def mean_scores(self) -> np.ndarray:
        return self.scores.mean(axis=1)
