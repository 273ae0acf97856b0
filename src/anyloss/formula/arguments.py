"""What each argument of a loss function stands for: by its name if that is a customary one."""

import re
from collections.abc import Sequence

from anyloss.errors import InputError

# A name has a role if one of its words does, as y_pred and predictedPrice do.
_WORDS = {
    "r": "r|resid|residuals?|err|errors?",
    "p": "p|ŷ|y?hat|y?pred[st]?|predict(ed|ions?)?|y?est|estimate[ds]?|forecasts?|fitted|mu"
    "|inputs?|out|outputs?|logits?",
    "y": "t|y?true|truth|desired|actuals?|real|y?obs|observ(ed|ations?)|measured|targets?|labels?",
}
# The target beside y_hat, but the prediction beside t or desired.
_EITHER = "y", "actual", "measured"


def readings(names: Sequence[str]) -> list[list[str]]:
    """For each argument r, y, p, or the name of a column; twice if the names leave that open.

    >>> readings(["a", "b"]), readings(["y_hat", "y"]), readings(["r", "margin"])
    ([['y', 'p']], [['p', 'y']], [['r', 'margin']])
    """
    if len(names) == 1:
        return [["r"]]
    if len(names) > 2 and {"r", "p"} & set(names):  # the others are columns, whatever their names
        return [list(names)]
    found = [_role(name) for name in names]
    if len(names) == 2 and "r" not in found:
        return _pair(names, found)
    chosen = [role or name for role, name in zip(found, names, strict=True)]
    if len(set(chosen)) < len(chosen):
        raise unclear(names)
    return [chosen]


def _role(name: str) -> str | None:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower().split("_")
    found = [role for role in _WORDS if any(re.fullmatch(_WORDS[role], word) for word in words)]
    return found[0] if len(found) == 1 else None


def _pair(names: Sequence[str], found: list[str | None]) -> list[list[str]]:
    """The target and then the prediction, unless the names plainly say otherwise."""
    (first, second), in_order, swapped = found, ["y", "p"], ["p", "y"]
    if first == "p" != second:
        return [swapped]
    if names[1].lower() in _EITHER and names[0].lower() != "y":
        return [in_order] if first else [in_order, swapped]
    if first and first == second:
        return [in_order, swapped]
    return [swapped if second == "y" else in_order]


def unclear(names: Sequence[str]) -> InputError:
    return InputError(
        f"The loss function's arguments ({', '.join(names)}) do not say which is which. Call the "
        "target y, the prediction p and the residual r."
    )
