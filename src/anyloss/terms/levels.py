"""The levels of categories: which there are, in what order, and what to say about them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from anyloss.columns import Labels, loose, quoted
from anyloss.errors import InputError

MAX_INDICATORS = 200_000

_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_CLOSING_MARK = re.compile(r"(?<=[^\W\d_]) ?[.,;:]$")  # after a letter

Levels = Mapping[str, tuple[str, ...]]
Tally = dict[str, Counter[str]]


def tally(categories: Mapping[str, Labels]) -> Tally:
    """How often each level of each category occurs in one batch of rows."""
    return {name: labels.counts() for name, labels in categories.items()}


def learn(names: Iterable[str], tallies: Iterable[Tally], fold: bool) -> Levels:
    """The named categories' levels. With `fold`, a level's commonest spelling stands for all."""
    totals: Tally = {name: Counter() for name in names}
    for batch in tallies if totals else ():
        for name, counts in batch.items():
            totals[name].update(counts)
            check_size(len(totals[name]), "A category")
    return {
        name: _in_order(_commonest_spellings(counts) if fold else counts)
        for name, counts in totals.items()
    }


def check_size(indicators: int, cause: str) -> None:
    if indicators > MAX_INDICATORS:
        raise InputError(
            f"{cause} takes the table past the limit of {MAX_INDICATORS:,} columns for levels. "
            "Leave it out, or group its levels."
        )


class Positions(dict[str, int]):
    """A level's position by its exact spelling, or else by the closest; -1 if it has none."""

    def __init__(self, levels: Sequence[str]) -> None:
        super().__init__({level: at for at, level in enumerate(levels)})

    def __missing__(self, text: str) -> int:
        for respell, positions in self._respelled.items():
            if (key := respell(text)) in positions:
                return self.get(key, positions[key])
        return -1

    @cached_property
    def _respelled(self) -> dict[Callable[[str], str], dict[str, int]]:
        """The positions under ever looser spellings."""
        return {
            respell: {respell(level): at for level, at in self.items()}
            for respell in (loose, _folded, _unpadded)
        }


def level_notices(levels: Levels, n: int) -> list[str]:
    """Categories of n rows with too few levels to matter, or too many to learn from."""
    notices = []
    for name, texts in levels.items():
        if len(texts) == 1:
            notices.append(f'"{name}" is always {quoted(texts[0])}, so it adds nothing.')
        elif len(texts) > max(n / 2, 20):
            notices.append(
                f'"{name}" has {len(texts):,} levels in {n:,} rows, so the model can memorise '
                "those rows. If it names them, leave it out."
            )
    return notices


def _folded(text: str) -> str:
    """What spellings of a level share that differ in case, spaces, width or a closing mark."""
    return _CLOSING_MARK.sub("", loose(text.translate(_FULL_WIDTH)))


def _unpadded(text: str) -> str:
    """Lets the code 02134 be found after a spreadsheet has saved it as 2134."""
    text = _folded(text)
    return (text.lstrip("0") or "0") if text.isdigit() else text


def _in_order(levels: Iterable[str]) -> tuple[str, ...]:
    """By value if every level is a number, and otherwise as text."""
    ordered = sorted(levels, key=lambda level: (unicodedata.normalize("NFC", level), level))
    with suppress(ValueError):
        if all(math.isfinite(float(level)) for level in ordered):
            ordered.sort(key=float)
    return tuple(ordered)


def _commonest_spellings(counts: Counter[str]) -> list[str]:
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(_folded(text), text)
    return list(spellings.values())
