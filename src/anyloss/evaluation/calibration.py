"""How often outcomes occur among the rows that were given about the same probability."""

from typing import NamedTuple

import numpy as np

from anyloss.evaluation.case import Case
from anyloss.rows import Block

_MAX_BINS = 10
_ROWS_A_BIN = 15
_Z = 1.959964  # for 95% intervals


class Calibration(NamedTuple):
    """For each bin: the mean prediction, the mean outcome, and Wilson's interval for the latter."""

    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, case: Case) -> "Calibration":
        """From all the rows. The sample only places the bins."""
        loss, theta, edges = case.loss, case.theta, _edges(case)

        def terms(block: Block) -> tuple[np.ndarray]:
            block = block.present()
            p, weights = loss.prediction(block, theta), block.each_weight()
            bins, values = edges.searchsorted(p), (1, weights, p, block.y)
            return (np.array([np.bincount(bins, weights * v, len(edges) + 1) for v in values]),)

        (sums,) = case.table.sum(terms)
        weight, square, p, y = sums[:, sums[0] > 0]
        share, doubt = (y / weight).clip(0, 1), _Z**2 * square / weight**2
        middle = (share + doubt / 2) / (1 + doubt)
        reach = np.sqrt(doubt * (share * (1 - share) + doubt / 4)) / (1 + doubt)
        return cls(p / weight, share, middle - reach, middle + reach)


def _edges(case: Case) -> np.ndarray:
    """Each bin has as much of the outcomes' variance as any other. Bins of equal rows would put
    nearly all the rare events into the last."""
    p = case.predictions
    mass = case.weights * abs(p * (1 - p)) + 1e-300
    count = int(np.clip(min(len(p), case.table.n * 4 * mass.mean()) / _ROWS_A_BIN, 3, _MAX_BINS))
    return np.unique(
        np.quantile(p, np.arange(1, count) / count, weights=mass, method="inverted_cdf")
    )
