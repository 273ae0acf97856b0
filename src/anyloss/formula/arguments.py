"""What each argument of a loss function stands for: by its name if that is a customary one."""

import re
from collections.abc import Sequence

from anyloss.errors import InputError

# A name has a role if one of its words does, as y_pred and predictedPrice do.
_WORDS = {
    "r": "r|res|resid|residuals?|err|errors?",
    "p": "p|ŷ|y?hat|y?pred[st]?|predict(ed|ions?)?|y?est|estimate[ds]?|forecasts?|fitted|mu"
    "|inputs?|out|outputs?|logits?",
    "y": "t|y?true|truth|desired|actuals?|real|y?obs|observ(ed|ations?)|measured|targets?|labels?",
}
# The target beside y_hat, but the prediction beside t or desired.
_EITHER = "y", "actual", "measured"


def roles(names: Sequence[str]) -> list[str]:
    """For each argument r, y, p, or the name of a column of the loss's data.

    >>> roles(["a", "b"]), roles(["y_hat", "y"]), roles(["r", "margin"])
    (['y', 'p'], ['p', 'y'], ['r', 'margin'])
    """
    if len(names) == 1:
        return ["r"]
    if len(names) > 2 and {"r", "p"} & set(names):  # the others are columns, whatever their names
        return list(names)
    found = [_role(name) for name in names]
    if len(names) == 2 and found[0] != "r" and names[1] != "r":
        return _pair(names, found)
    chosen = [role or name for role, name in zip(found, names, strict=True)]
    if len(set(chosen)) < len(chosen):
        raise _unclear(names)
    return chosen


def _role(name: str) -> str | None:
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower().split("_")
    found = [role for role in _WORDS if any(re.fullmatch(_WORDS[role], word) for word in words)]
    return found[0] if len(found) == 1 else None


def _pair(names: Sequence[str], found: list[str | None]) -> list[str]:
    """The target and then the prediction, unless the names plainly say otherwise."""
    first, second = found
    if first == "p" != second:
        return ["p", "y"]
    if names[1].lower() in _EITHER and first == "y":
        return ["y", "p"]
    is_open = names[1].lower() in _EITHER and names[0].lower() != "y"
    if is_open or (first and first == second):
        raise _unclear(names)
    return ["p", "y"] if second == "y" else ["y", "p"]


def _unclear(names: Sequence[str]) -> InputError:
    return InputError(
        f"The loss function's arguments ({', '.join(names)}) do not say which is which. Call the "
        "target y, the prediction p and the residual r."
    )
