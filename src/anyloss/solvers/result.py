"""What a fit comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from anyloss.penalty_path import Path
from anyloss.problem.losses import Loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.solvers import separation
from anyloss.solvers.loop import Outcome, Run
from anyloss.terms.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Fit(Run):
    """`loss` has its threshold filled in, and `penalty` is per column, as it was applied.

    `x` is the coefficients and then any intercept, as is each row of `history.coefficients`.
    `separated` marks those whose best value is infinite, if there are any. `freedom` has the
    effective degrees of freedom of each term that chose its own penalty.
    """

    has_intercept: bool
    loss: Loss
    penalty: Penalty
    notices: list[str]
    path: Path | None = None
    separated: np.ndarray | None = None
    freedom: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: Problem, run: Run, loss: Loss, notices: list[str]) -> "Fit":
        intercept, penalty = problem.intercept, problem.penalty
        return cls(
            **vars(run), has_intercept=intercept, loss=loss, penalty=penalty, notices=notices
        )

    def explained(self, encoding: Encoding) -> "Fit":
        """With a notice that names the coefficients, and the levels, that are `separated`."""
        if self.separated is None:
            return self
        names = list(compress(encoding.names, self.separated))
        bases = encoding.base_levels(names) if self.has_intercept and self.separated[-1] else []
        return replace(self, notices=[*self.notices, separation.notice(names, bases)])

    @property
    def converged(self) -> bool:
        return self.outcome == Outcome.CONVERGED

    @property
    def coef(self) -> np.ndarray:
        return self.x[: len(self.x) - self.has_intercept].copy()

    @property
    def intercept(self) -> float:
        return float(self.x[-1]) if self.has_intercept else 0.0
