"""The entries of `features` that stand for all the default columns: "." and "smooth(.)"."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from anyloss.columns import Kind, Names
from anyloss.terms.features import Feature, alone_in_category, displaced

MIN_SMOOTHED = 10  # distinct values
_SMOOTH_ALL = re.compile(r"\s*smooth\s*\(\s*\.\s*(,\s*k\s*=[^(),]*)?\)\s*", re.IGNORECASE)


class Entries:
    """The `named` entries are read at once, and the others wait for the default columns."""

    def __init__(self, texts: Iterable[str | Feature], names: Names) -> None:
        self._entries: list[Feature | None] = []
        self._smoothing: str | None = None  # the options of smooth(.), if it is there
        for text in texts:
            if isinstance(text, Feature):
                self._entries.append(text)
            elif (found := _SMOOTH_ALL.fullmatch(text := str(text))) or text == ".":
                self._smoothing = found[1] or "" if found else self._smoothing
                self._entries.append(None)
            else:
                self._entries.append(Feature.read(text, names))
        self.named = [entry for entry in self._entries if entry]

    @property
    def has_defaults(self) -> bool:
        return len(self.named) < len(self._entries)

    @property
    def displaced(self) -> set[str]:
        """The columns that are no default. One that is listed as it is stays as it is."""
        names = displaced(self.named)
        if self._smoothing is None:
            return names
        return names | alone_in_category(self.named) | {feature.text for feature in self.named}

    def with_defaults(self, columns: Sequence[str]) -> list[Feature]:
        defaults = list(map(self._default, columns))
        return [each for entry in self._entries for each in ([entry] if entry else defaults)]

    def _default(self, name: str) -> Feature:
        if self._smoothing is None or not name:  # a formula cannot spell an empty name
            return Feature.column(name)
        return replace(Feature.call("smooth", name, self._smoothing), is_tentative=True)


def suited(feature: Feature, kind: Kind) -> Feature:
    """A tentative smooth of a category is pooled."""
    return Feature.call("pooled", feature.inputs[0]) if kind == "category" else feature
