"""What an encoding learns from the rows, a batch at a time: levels, knots and medians."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from anyloss.columns import Column, Labels
from anyloss.errors import InputError
from anyloss.terms.defaults import MIN_SMOOTHED
from anyloss.terms.distribution import Distribution
from anyloss.terms.encoding import Encoding
from anyloss.terms.features import Factor, Feature
from anyloss.terms.filling import Filling
from anyloss.terms.levels import Seen, level_notices, with_base
from anyloss.terms.smooths import Smooth


class Tally(NamedTuple):
    """By the label of a category, and of a number that is smoothed or filled."""

    categories: dict[str, Seen]
    numbers: dict[str, Distribution]

    def plus(self, later: "Tally") -> "Tally":
        return Tally(
            {name: seen.plus(later.categories[name]) for name, seen in self.categories.items()},
            {name: seen + later.numbers[name] for name, seen in self.numbers.items()},
        )


def tallied_columns(draft: Encoding) -> set[str]:
    factors = [*draft.categories.values(), *_numbers(draft).values()]
    return {name for factor in factors for name in factor.inputs}


def tally(
    draft: Encoding, columns: Mapping[str, Column], labels: Mapping[str, Labels], weights: Any
) -> Tally:
    """Of one batch of rows. Those of weight zero place no knot, and count towards no fill."""
    numbers = {name: np.asarray(factor.values(columns)) for name, factor in _numbers(draft).items()}
    counted = None
    if weights is not None and (numbers or draft.filling):
        counted = np.asarray(weights) != 0
        numbers = {name: values[counted] for name, values in numbers.items()}
    return Tally(
        {name: Seen.of(each, counted) for name, each in labels.items()},
        {name: Distribution.of(values) for name, values in numbers.items()},
    )


def learned(draft: Encoding, tallies: Iterable[Tally], fold: bool = False) -> Encoding:
    """With `fold`, the spellings of a level are taken as one."""
    nothing = Distribution.of(np.zeros(0))
    seen = Tally(
        {name: Seen(Counter()) for name in draft.categories},
        dict.fromkeys(_numbers(draft), nothing),
    )
    for batch in tallies if any(seen) else ():
        seen = seen.plus(batch)
    levels = {name: each.levels(fold) for name, each in seen.categories.items()}
    for name, base in _chosen_bases(draft).items():
        levels[name] = with_base(name, levels[name], base) if levels[name] else ()

    few = {
        text: name
        for text, name in draft.tentative.items()
        if len(seen.numbers[name].values) < MIN_SMOOTHED
    }
    draft = replace(draft, features=tuple(few.get(f, f) for f in draft.features), tentative={})
    smooths = {
        factor.label: Smooth.of(factor.shape, [seen.numbers[a.label] for a in factor.arguments])
        for factor in draft.factors
        if factor.arguments
    }
    filling = draft.filling and Filling(
        {name: seen.numbers[name].median for name in draft.filled},
        tuple(name for name in draft.filled if seen.numbers[name].missing),
        {name: seen.categories[name].by_level(levels[name]) for name in draft.averaged},
    )
    return replace(draft, levels=levels, smooths=smooths, filling=filling).checked()


def notices(encoding: Encoding, n: int) -> list[str]:
    levels = encoding.levels
    return level_notices({name: levels[name] for name in levels if name in encoding.unpooled}, n)


def _numbers(draft: Encoding) -> dict[str, Factor]:
    smoothed = {each.label: each for factor in draft.factors for each in factor.arguments}
    columns = (Feature.column(name).factors(draft.meanings)[0] for name in draft.filled)
    return smoothed | {factor.label: factor for factor in columns}


def _chosen_bases(draft: Encoding) -> dict[str, str]:
    bases: dict[str, str] = {}
    for factor in draft.factors:
        if factor.base is not None and bases.setdefault(factor.label, factor.base) != factor.base:
            raise InputError(f'The features give "{factor.label}" two different bases.')
    return bases
