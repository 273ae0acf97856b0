"""What anyloss raises and warns."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """The data, a formula or an option cannot be used. The message names the cause."""


class FitError(ArithmeticError):
    """The descent diverged, or the objective has no minimum.

    `history` holds the steps that were taken. `fit` and `model` are the failed run, for drawing.
    """

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit
        self.model: Any = None
        self.history = None if fit is None else fit.history


class Notice(UserWarning):
    """Something about the data that the user should know, though the result stands."""


def did_you_mean(word: str, known: Iterable[str], most: int = 1) -> str:
    """A sentence naming the known words nearest to a mistyped one, or nothing.

    >>> did_you_mean("Hubr", ["huber", "tukey"])
    ' Did you mean "huber"?'
    """
    spellings = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), spellings, n=most, cutoff=0.5)
    quoted = " or ".join(f'"{spellings[name]}"' for name in nearest)
    return f" Did you mean {quoted}?" if nearest else ""
