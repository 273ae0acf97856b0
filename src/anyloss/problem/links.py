"""How the linear predictor eta becomes the prediction p."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError, did_you_mean
from anyloss.formula.functions import sigmoid

IDENTITY = "identity"
_BELOW = 2.0  # how far from the best constant eta a target on the edge is taken to lie


class Link(NamedTuple):
    """The inverse link as a `formula` in eta and as code, and its derivative as a formula in p
    and as code. `guess` is the link itself, with targets at or past its range's edge drawn in."""

    formula: str
    inverse: Callable[[np.ndarray], np.ndarray]
    slope_in_p: str
    slope: Callable[[np.ndarray], np.ndarray]
    guess: Callable[[np.ndarray, Any], np.ndarray]  # given the best constant eta


def _log_guess(y: np.ndarray, constant: Any) -> np.ndarray:
    return np.where(y > 0, np.log(y), constant - _BELOW)


def _logit_guess(y: np.ndarray, constant: Any) -> np.ndarray:
    edge = np.where(y > 0, np.maximum(constant, 0) + _BELOW, np.minimum(constant, 0) - _BELOW)
    return np.where((y > 0) & (y < 1), np.log(y / (1 - y)), edge)


LINKS = {
    IDENTITY: Link("eta", np.asarray, "1", np.ones_like, lambda y, _: y),
    "log": Link("exp(eta)", np.exp, "p", np.exp, _log_guess),
    "logit": Link(
        "sigmoid(eta)",
        sigmoid,
        "p * (1 - p)",
        lambda eta: sigmoid(eta) * sigmoid(-eta),
        _logit_guess,
    ),
}


def link_named(given: object, own: str = IDENTITY) -> str:
    """The key in LINKS that an option means. "auto" is the loss's `own`."""
    name = given.strip().lower() if isinstance(given, str) else ""
    if name == "auto":
        return own
    if name not in LINKS:
        hint = did_you_mean(name, LINKS) or f" Choose from auto, {', '.join(LINKS)}."
        raise InputError(f"Unknown link {given!r}.{hint}")
    return name
