"""Everything that a solver is given."""

from dataclasses import dataclass, replace

import numpy as np

from anyloss.problem.losses import Loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.settings import Settings
from anyloss.rows import Rows


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the mean loss of the rows plus the penalty. A model is the coefficients and then
    any intercept. `threshold` is a first guess at the loss's, if that is automatic."""

    rows: Rows
    loss: Loss
    intercept: bool
    penalty: Penalty
    start: np.ndarray | None = None
    threshold: float | None = None

    @classmethod
    def of(cls, rows: Rows, settings: Settings) -> "Problem":
        loss = settings.linked_loss
        loss.require(rows.columns)
        if rows.threads != settings.n_jobs:
            rows = replace(rows, threads=settings.n_jobs)
        start = settings.first_model(rows.names)
        return cls(rows, loss, bool(settings.fit_intercept), settings.penalty(rows.names), start)
