"""Wald's test that several coefficients are all zero, as those of a category that has no effect."""

import math
from typing import NamedTuple

import numpy as np

from anyloss.evaluation.evidence import Evidence
from anyloss.evaluation.trust import Errors

MAX_TESTED = 1000  # coefficients, whose covariance is factored
_SINGULAR = 1e-10  # an eigenvalue of the correlations that is only rounding


class JointTest(NamedTuple):
    """Of `tested` coefficients. Where no test would be valid, the other fields are NaN."""

    tested: int
    statistic: float = math.nan
    p_value: float = math.nan


def joint_test(errors: Errors, theta: np.ndarray, columns: np.ndarray) -> JointTest:
    from scipy.special import chdtrc, fdtrc

    if not 0 < (count := len(columns)) <= MAX_TESTED:
        return JointTest(count)
    deviations, correlations = errors.covariance.among(columns)
    if not np.isfinite(correlations).all():
        return JointTest(count)
    values, vectors = np.linalg.eigh(correlations)
    if values[0] < _SINGULAR:  # as with no more groups than coefficients
        return JointTest(count)

    def wald(ratios: np.ndarray) -> float:
        return float(np.sum((ratios @ vectors) ** 2 / values))

    ratios = theta[columns] / deviations
    if errors.evidence is None or count == 1:
        stretch, freedom = (
            np.broadcast_to(each, len(theta))[columns[0]]
            for each in (errors.stretch, errors.freedom)
        )
        mean_square = wald(ratios / stretch) / count
    else:
        bias, freedom = errors.evidence.ratio[columns], _hotelling(errors.evidence, columns)
        mean_square = freedom / (freedom + count - 1) * wald(ratios * np.sqrt(bias)) / count
    if not freedom >= 1:
        return JointTest(count)
    if freedom == math.inf:
        return JointTest(count, wald(ratios), float(chdtrc(count, count * mean_square)))
    return JointTest(count, wald(ratios), float(fdtrc(count, freedom, mean_square)))


def _hotelling(evidence: Evidence, columns: np.ndarray) -> float:
    """The second degrees of freedom of the F distribution, if the sandwich is taken for a sample
    covariance with as much noise in all its entries together (Pustejovsky and Tipton, 2018).

    A coefficient's freedom is up to twice its level's, as it counts the base level's too.
    """
    count = len(columns)
    of_variances = 2 * np.sum(2 / evidence.freedom[columns])
    of_covariances = count * (count - 1) / evidence.units
    return float(count * (count + 1) / (of_variances + of_covariances) - count + 1)
