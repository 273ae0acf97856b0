"""The losses that go by a name."""

import math
from typing import NamedTuple

from anyloss.domains import NOT_NEGATIVE, POSITIVE, SHARE, Domain
from anyloss.errors import InputError
from anyloss.problem.links import IDENTITY


class Named(NamedTuple):
    """A formula with at most one parameter, which is required unless it has a `default`, or a
    `tuning` constant by which to multiply the robust scale of the residuals.

    One with a `domain` is half the unit deviance of an exponential family, but for a term in y.
    Classical errors estimate its `dispersion`, unless that is given.
    """

    formula: str
    parameter: str | None = None
    default: float | None = None
    tuning: float | None = None
    link: str = IDENTITY
    domain: Domain | None = None
    dispersion: float | None = None


_U = "clip(r/c, -1, 1)"
_POISSON = "xlogy(y, y) - xlogy(y, p) - y + p"
_CROSS_ENTROPY = "-xlogy(y, p) - xlogy(1 - y, 1 - p)"
_GAMMA = "y/p - log(y) + log(p) - 1"
_TWEEDIE = (
    "y^(2 - power)/((1 - power)*(2 - power)) - y*p^(1 - power)/(1 - power)"
    " + p^(2 - power)/(2 - power)"
)
_NEGATIVE_BINOMIAL = (
    "y*log1p(theta/p) + xlogy(y, y/(y + theta)) + theta*(log1p(p/theta) - log1p(y/theta))"
)
NAMED = {
    "squared": Named("r^2"),
    "absolute": Named("abs(r)"),
    "huber": Named("clip(r, -delta, delta) * (r - clip(r, -delta, delta)/2)", "delta", None, 1.345),
    "logcosh": Named("log(cosh(r/scale))", "scale", default=1.0),
    "quantile": Named("max(q*r, (q - 1)*r)", "q"),
    "expectile": Named("where(r > 0, q, 1 - q) * r^2", "q"),
    "pseudo_huber": Named("delta^2 * (sqrt(1 + (r/delta)^2) - 1)", "delta", tuning=1.345),
    "epsilon_insensitive": Named("max(abs(r) - epsilon, 0)", "epsilon"),
    "tukey": Named(f"c^2/6 * {_U}^2 * (3 - 3*{_U}^2 + {_U}^4)", "c", tuning=4.685),
    "cauchy": Named("c^2/2 * log(1 + (r/c)^2)", "c", tuning=2.385),
    "poisson": Named(_POISSON, link="log", domain=NOT_NEGATIVE, dispersion=1.0),
    "logistic": Named(_CROSS_ENTROPY, link="logit", domain=SHARE, dispersion=1.0),
    "gamma": Named(_GAMMA, link="log", domain=POSITIVE),
    "tweedie": Named(_TWEEDIE, "power", link="log", domain=NOT_NEGATIVE),
    "negative_binomial": Named(_NEGATIVE_BINOMIAL, "theta", link="log", domain=NOT_NEGATIVE),
}
ALIASES = {
    **dict.fromkeys(["mse", "l2", "squared_error"], "squared"),
    **dict.fromkeys(["mae", "l1", "absolute_error"], "absolute"),
    **dict.fromkeys(["log_loss", "binomial"], "logistic"),
    "pinball": "quantile",
    "bisquare": "tukey",
}
SPELLINGS = {word.replace("_", ""): ALIASES.get(word, word) for word in [*NAMED, *ALIASES]}
# Tweedie's formula is 0/0 at these powers.
TWEEDIE_LIMITS: dict[float | None, str] = {1: _POISSON, 2: _GAMMA}

_EXAMPLES = {"power": 1.5, "theta": 2}


def checked_setting(name: str, value: float | None) -> float | None:
    parameter = NAMED[name].parameter
    if value is None:
        if parameter and not NAMED[name].tuning:
            example = _EXAMPLES.get(parameter, 0.9)
            raise InputError(f"{name} needs its {parameter}, as in {name}({example}).")
    elif parameter == "q" and not 0 < value < 1:
        raise InputError(f"The q of {name} must lie between 0 and 1, and {value:g} does not.")
    elif parameter == "power" and not 1 <= value < math.inf:
        raise InputError(
            f"The power of {name} must be 1 or more, not {value:g}. A power of 0 is squared loss."
        )
    elif not (0 < value < math.inf or (value, parameter) == (0, "epsilon")):
        raise InputError(f"The {parameter} of {name} must be positive, not {value:g}.")
    return value


def domain_of(name: str, value: float | None) -> Domain | None:
    """From a power of 2 on, a Tweedie distribution has no zeros."""
    return POSITIVE if name == "tweedie" and value and value >= 2 else NAMED[name].domain
