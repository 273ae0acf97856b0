"""How the linear predictor eta becomes the prediction p."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anyloss.errors import InputError, did_you_mean
from anyloss.formula.functions import sigmoid

IDENTITY = "identity"


class Link(NamedTuple):
    """The inverse link as a `formula` in eta and as code, and its derivative as a formula in p
    and as code."""

    formula: str
    inverse: Callable[[np.ndarray], np.ndarray]
    slope_in_p: str
    slope: Callable[[np.ndarray], np.ndarray]


LINKS = {
    IDENTITY: Link("eta", np.asarray, "1", np.ones_like),
    "log": Link("exp(eta)", np.exp, "p", np.exp),
    "logit": Link("sigmoid(eta)", sigmoid, "p * (1 - p)", lambda eta: sigmoid(eta) * sigmoid(-eta)),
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
