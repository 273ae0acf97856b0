"""Standard errors, each with what can be made of it: the textbook's interval, a wider or narrower
one, or none."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from anyloss.evaluation.density import Window
from anyloss.evaluation.evidence import Evidence

# In simulations, no t distribution made an interval hold as often as it says below these.
_LEAST_FREEDOM, _LEAST_BIAS = 2.5, 0.6
_LEAST_FREEDOM_AT_A_KINK, _LEAST_ROWS_AT_A_KINK = 4, 11
_BOUNDED_FREEDOM = 3  # slopes at a kink are bounded, so however lopsided, they act as no fewer
_COVERAGE_SLACK = 0.025  # how far a textbook 95% interval may be from holding 95% of the time


class Doubt(StrEnum):
    """Why one coefficient has no standard error."""

    ALIASED = "the column is constant, or a combination of others"
    SEPARATED = "there is no finite coefficient, as when a level has no events"
    FLAT = "the loss is flat at the fit, so other values fit as well"
    FEW_ROWS = "too few rows carry the evidence, as with a rare level or one far-out value"
    FEW_GROUPS = "too few groups carry the evidence, as when a column marks a group"


@dataclass(frozen=True, eq=False)
class Errors:
    """For the coefficients and then any intercept. The covariance is `stderr` times `correlation`
    times `stderr`, which might overflow. `doubts` mark the errors that cannot be trusted.

    A coefficient over `stretch` times its error has a t distribution with this `freedom`. Those
    are the textbook's, unless the coefficient is marked as `adjusted`.
    """

    stderr: np.ndarray
    correlation: np.ndarray
    doubts: dict[Doubt, np.ndarray]
    freedom: np.ndarray | float
    stretch: np.ndarray | float = 1.0
    adjusted: np.ndarray | bool = False
    groups: int = 0


def weighed(errors: Errors, found: Evidence, window: Window | None, rows_a_unit: float) -> Errors:
    """Sandwich errors in the light of their evidence. `window` is that of a loss with a kink."""
    carried, textbook = found.freedom, errors.freedom
    enough = (found.bias >= _LEAST_BIAS) & (carried >= _LEAST_FREEDOM)
    if window:
        # What counts is the emptier side of the fit, whose rows may all belong to a few groups.
        enough &= found.breadth * rows_a_unit * 2 * window.tail >= _LEAST_ROWS_AT_A_KINK
        enough &= carried >= _LEAST_FREEDOM_AT_A_KINK * (
            window.lopsidedness if errors.groups else 1
        )
        carried, textbook = (
            np.maximum(carried / window.lopsidedness, _BOUNDED_FREEDOM),
            np.minimum(textbook, window.freedom),
        )
    doubts = errors.doubts | {Doubt.FEW_GROUPS if errors.groups else Doubt.FEW_ROWS: ~enough}
    return _adjusted(replace(errors, doubts=doubts, freedom=textbook), found.bias, carried)


def _adjusted(errors: Errors, bias: np.ndarray, freedom: np.ndarray) -> Errors:
    """Keep the textbook's t distribution where it would serve. Elsewhere use Young's (2016): the
    degrees of freedom that the evidence has, with the variance's bias divided out."""
    from scipy.special import stdtr, stdtrit

    freedom = np.minimum(freedom, errors.freedom)
    coverage = 1 - 2 * stdtr(freedom, stdtrit(errors.freedom, 0.025) * np.sqrt(bias))
    adjusted = abs(coverage - 0.95) > _COVERAGE_SLACK
    return replace(
        errors,
        freedom=np.where(adjusted, freedom, errors.freedom),
        stretch=np.where(adjusted, bias**-0.5, 1.0),
        adjusted=adjusted,
    )
