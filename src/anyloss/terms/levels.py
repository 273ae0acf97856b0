"""The levels of categories: which there are, in what order, and what to say about them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from anyloss.columns import Labels, listed, loose, quoted
from anyloss.errors import InputError, did_you_mean

MAX_INDICATORS = 200_000
MISSING = "(missing)"  # the level of a gap, where gaps are filled

_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_CLOSING_MARK = re.compile(r"(?<=[^\W\d_]) ?[.,;:]$")  # after a letter
_AS_FLAG = {"false": "0", "no": "0", "true": "1", "yes": "1"}
_composed = partial(unicodedata.normalize, "NFC")

Levels = Mapping[str, tuple[str, ...]]


class Seen(NamedTuple):
    """How often each level of a category occurs, and their `order` if the column gives one."""

    counts: Counter[str]
    order: Sequence[str] = ()

    @classmethod
    def of(cls, labels: Labels, counted: np.ndarray | None) -> "Seen":
        """A level of only rows that are not `counted` is still a level."""
        counts = labels.counts()
        if counted is not None:
            counts = Counter(dict.fromkeys(counts, 0) | dict(labels[counted].counts()))
        return cls(counts, labels.texts if labels.is_ordered else ())

    def plus(self, later: "Seen") -> "Seen":
        """The counts are added in place, so that many batches take no longer than their rows."""
        self.counts.update(later.counts)
        check_size(len(self.counts), "A category")
        is_same = later.order == self.order
        return Seen(
            self.counts, self.order if is_same else [*dict.fromkeys([*self.order, *later.order])]
        )

    def levels(self, fold: bool) -> tuple[str, ...]:
        """With `fold`, a level's commonest spelling stands for all."""
        known = merged_spellings(self.counts) if fold else self.counts
        texts = in_order(text for text in known if text != MISSING)
        if ranks := {text: rank for rank, text in enumerate(self.order)}:
            texts = tuple(sorted(texts, key=lambda text: ranks.get(text, len(ranks))))
        return (*texts, MISSING) if MISSING in self.counts else texts

    def by_level(self, levels: Sequence[str]) -> tuple[int, ...]:
        positions, counts = Positions(levels), [0] * len(levels)
        for text, count in self.counts.items():
            counts[positions[text]] += count
        return tuple(counts)


def with_base(name: str, levels: Sequence[str], base: str) -> tuple[str, ...]:
    """The levels, with the one that the others are to be measured from put first."""
    if set(levels) <= {"0", "1"}:  # a flag is read as these
        base = _AS_FLAG.get(loose(base), base)
    if (at := Positions(levels)[base]) < 0:
        hint = did_you_mean(base, levels) or f" Its levels are {listed(levels)}."
        raise InputError(f'"{name}" has no level {quoted(base)} to be its base.{hint}')
    return levels[at], *levels[:at], *levels[at + 1 :]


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


def in_order(levels: Iterable[str], key: Callable[[str], str] = _composed) -> tuple[str, ...]:
    """By value if every level is a number, and otherwise as text."""
    ordered = sorted(levels, key=lambda level: (key(level), level))
    with suppress(ValueError):
        if all(math.isfinite(float(level)) for level in ordered):
            ordered.sort(key=float)
    return tuple(ordered)


def merged_spellings(counts: Counter[str]) -> list[str]:
    """The commonest spelling of each level."""
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(_folded(text), text)
    return list(spellings.values())
