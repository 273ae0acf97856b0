"""Standard errors, each with what can be made of it: the textbook's interval, a wider or narrower
one, or none."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from anyloss.evaluation.covariance import Covariance
from anyloss.evaluation.density import Window
from anyloss.evaluation.evidence import Evidence
from anyloss.evaluation.influential import Sensitivity

# In simulations, no t distribution made an interval hold as often as it says below these.
_LEAST_FREEDOM, _LEAST_RATIO = 2.5, 0.6
_LEAST_FREEDOM_AT_A_KINK, _LEAST_ROWS_AT_A_KINK = 4, 11
_BOUNDED_FREEDOM = 3  # lopsided slopes count as fewer degrees of freedom, but not below this
_FEW_ON_A_SIDE, _LEAST_SLOPES = 2, 0.45  # a level with no row above its 90th percentile shows 1/9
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
    """For the coefficients and then any intercept. `doubts` mark the errors not to be trusted.

    A coefficient over `stretch` times its error has a t distribution with this `freedom`. Those
    are the textbook's, unless the coefficient is marked as `adjusted`. A sandwich also has its
    `evidence`.
    """

    covariance: Covariance
    sensitivity: Sensitivity
    doubts: dict[Doubt, np.ndarray]
    freedom: np.ndarray | float
    stretch: np.ndarray | float = 1.0
    adjusted: np.ndarray | bool = False
    groups: int = 0
    evidence: Evidence | None = None


def weighed(
    errors: Errors, found: Evidence, lopsidedness: float, enough: np.ndarray | bool = True
) -> Errors:
    """Sandwich errors in the light of their evidence, of which there must also be `enough`."""
    enough = enough & (found.ratio >= _LEAST_RATIO) & (found.freedom >= _LEAST_FREEDOM)
    doubts = errors.doubts | {Doubt.FEW_GROUPS if errors.groups else Doubt.FEW_ROWS: ~enough}
    freedom = np.clip(_BOUNDED_FREEDOM, found.freedom / lopsidedness, found.freedom)
    errors = replace(errors, doubts=doubts, evidence=found._replace(freedom=freedom))
    return _adjusted(errors, found.ratio, freedom)


def weighed_at_kink(
    errors: Errors, found: Evidence, window: Window, slopes_shown: np.ndarray, n: float
) -> Errors:
    """What counts here is the emptier side of the fit, whose rows may all be in a few groups."""
    share = 2 * window.tail * (n / errors.groups if errors.groups else 1)  # of a unit, on that side
    needed = _LEAST_FREEDOM_AT_A_KINK * (window.lopsidedness if errors.groups else 1)
    is_one_sided = (found.freedom * share < _FEW_ON_A_SIDE) & (slopes_shown < _LEAST_SLOPES)
    enough = (found.freedom >= needed) & (found.breadth * share >= _LEAST_ROWS_AT_A_KINK)
    errors = replace(errors, freedom=np.minimum(errors.freedom, window.freedom))
    return weighed(errors, found, window.lopsidedness, enough & ~is_one_sided)


def _adjusted(errors: Errors, ratio: np.ndarray, freedom: np.ndarray) -> Errors:
    """Keep the textbook's t distribution where it would serve. Elsewhere use Young's (2016): the
    degrees of freedom that the evidence has, with the variance's bias divided out."""
    from scipy.special import stdtr, stdtrit

    freedom = np.minimum(freedom, errors.freedom)
    coverage = 1 - 2 * stdtr(freedom, stdtrit(errors.freedom, 0.025) * np.sqrt(ratio))
    adjusted = abs(coverage - 0.95) > _COVERAGE_SLACK
    return replace(
        errors,
        freedom=np.where(adjusted, freedom, errors.freedom),
        stretch=np.where(adjusted, ratio**-0.5, 1.0),
        adjusted=adjusted,
    )
