"""The recipe that turns a table's columns into the model's matrix."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from anyloss.columns import NUMBER, Column, Labels, Meaning, Names, unshielded
from anyloss.errors import InputError
from anyloss.formula.syntax import excerpt
from anyloss.rows import Matrix
from anyloss.rows.offset import WithOffset
from anyloss.terms.features import Factor, Feature, alone_in_category
from anyloss.terms.levels import Levels, Positions, Tally, check_size, learn, with_base
from anyloss.terms.term import Codes, Term


@dataclass(frozen=True)
class Encoding:
    """What the source columns mean, the features made from them, and each category's levels.

    A batch of columns gives `labels`, those give `codes`, and columns and codes give the `matrix`.
    Levels are learned from the labels' tallies, a batch at a time. Without an `intercept` to stand
    for its first level, the first category keeps every level.
    """

    meanings: Mapping[str, Meaning]
    features: tuple[str, ...]
    levels: Levels = field(default_factory=dict)
    intercept: bool = True

    @classmethod
    def of_numbers(cls, names: Iterable[str]) -> "Encoding":
        """Numeric columns, each taken as it is."""
        features = tuple(names)
        return cls(dict.fromkeys(features, NUMBER), features)

    @staticmethod
    @lru_cache(maxsize=16)
    def numbered(count: int) -> "Encoding":
        """The columns of an array: x0, x1 and so on."""
        return Encoding.of_numbers(f"x{j}" for j in range(count))

    @classmethod
    def draft(
        cls, meanings: Mapping[str, Meaning], features: Sequence[Feature], intercept: bool
    ) -> "Encoding":
        """An encoding that has yet to learn its levels. A feature listed twice counts once, as
        does a column of text that is also listed inside `category()`."""
        twice = {name for name in alone_in_category(features) if meanings[name].kind == "category"}
        unique = {feature.text: feature for feature in features if feature.text not in twice}
        used = {name for feature in unique.values() for name in feature.inputs}
        needed = {name: meaning for name, meaning in meanings.items() if name in used}
        return cls(needed, tuple(unique), intercept=intercept)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The source columns that are needed, in the table's order."""
        return tuple(self.meanings)

    @cached_property
    def is_as_given(self) -> bool:
        """Whether the matrix is the source columns themselves."""
        changed = (meaning.kind == "category" or meaning.na for meaning in self.meanings.values())
        return self.features == self.inputs and not any(changed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        if self.is_as_given:
            return tuple(map(unshielded, self.features))
        names: list[str] = []
        for term in self._terms:
            choices = [
                [f"{unshielded(f.label)}={level}" for level in self.levels[f.label][first:]]
                if f.is_category
                else [unshielded(f.label)]
                for f, first in zip(term.factors, term.first, strict=True)
            ]
            names += map(" * ".join, itertools.product(*choices))
        return tuple(names)

    @cached_property
    def categories(self) -> dict[str, Factor]:
        products = () if self.is_as_given else self._products.values()
        return {f.label: f for factors in products for f in factors if f.is_category}

    @cached_property
    def offsets(self) -> list[Factor]:
        """The terms whose coefficient is 1."""
        features = () if self.is_as_given else self._features
        return [feature.factors(self.meanings)[0] for feature in features if feature.is_offset]

    @cached_property
    def coded_terms(self) -> dict[str, slice]:
        """The columns of each feature that has a category in it, by its name."""
        terms = self._terms if self.categories else ()
        return {
            " * ".join(unshielded(f.label) for f in term.factors): slice(term.start, term.stop)
            for term in terms
            if term.is_coded
        }

    @cached_property
    def bases(self) -> dict[str, str]:
        """For each category that has one, the level that its others are measured from."""
        return {
            unshielded(factor.label): self.levels[factor.label][0]
            for term in (self._terms if self.categories else ())
            for factor, first in zip(term.factors, term.first, strict=True)
            if first
        }

    def base_levels(self, names: Collection[str]) -> list[str]:
        """The first level of each category that has a column for every other, all among `names`."""
        return [
            f"{unshielded(term.factors[0].label)}={self.levels[term.factors[0].label][0]}"
            for term in self._terms
            if term.first == (1,) and set() < set(self.names[term.start : term.stop]) <= set(names)
        ]

    def with_levels(self, tallies: Iterable[Tally], fold: bool = False) -> "Encoding":
        levels = dict(learn(self.categories, tallies, fold))
        for name, base in self._chosen_bases().items():
            levels[name] = with_base(name, levels[name], base) if levels[name] else ()
        encoding = replace(self, levels=levels)
        _check_names(encoding.names)
        return encoding

    def labels(self, columns: Mapping[str, Column]) -> dict[str, Labels]:
        """Each category's text by row."""
        return {name: Labels.of(factor.values(columns)) for name, factor in self.categories.items()}

    def codes(self, labels: Mapping[str, Labels]) -> Codes:
        """Each category's level by row: -1 if missing or unseen."""
        codes = {}
        for name, column in labels.items():
            positions = map(self._positions[name].__getitem__, column.texts)
            codes[name] = np.array([*positions, -1], np.int32).take(column.codes)
        return codes

    def with_offset(self, matrix: Any, columns: Mapping[str, Column]) -> Any:
        """The matrix, together with the sum of any offsets."""
        if not self.offsets:
            return matrix
        with np.errstate(invalid="ignore"):
            total = reduce(np.add, (np.asarray(f.values(columns), float) for f in self.offsets))
        return WithOffset(matrix, total, " + ".join(factor.label for factor in self.offsets))

    def matrix(self, columns: Mapping[str, Column], codes: Codes, n: int) -> Matrix:
        numbers = [term for term in self._terms if not term.is_coded]
        dense = np.empty((len(numbers), n))
        for row, term in zip(dense, numbers, strict=True):
            row[:] = term.values(columns)
        coded = [
            (np.arange(term.start, term.stop), term.coded(columns, codes))
            for term in self._terms
            if term.is_coded
        ]
        if not coded:
            return Matrix(dense.T)
        return Matrix.assembled(dense.T, np.array([term.start for term in numbers], int), coded)

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": [{"name": name} | m.to_dict() for name, m in self.meanings.items()],
            "features": list(self.features),
            "levels": {label: list(levels) for label, levels in self.levels.items()},
            "base_level": self.intercept,
        }

    @classmethod
    def from_dict(cls, saved: Any) -> "Encoding":
        """The inverse of `to_dict`, for a value that may be damaged."""
        try:
            names = _saved_texts([column["name"] for column in saved["columns"]])
            meanings = dict(zip(names, map(Meaning.from_dict, saved["columns"]), strict=True))
            levels = {label: _saved_texts(texts) for label, texts in saved["levels"].items()}
            encoding = cls(meanings, _saved_texts(saved["features"]), levels, saved["base_level"])
            if set(levels) != set(encoding.categories) or type(encoding.intercept) is not bool:
                raise KeyError("levels")
        except (KeyError, TypeError, AttributeError):
            raise InputError("Its description of the columns is damaged.") from None
        _check_names(encoding.names)
        return encoding

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached syntax trees, which can be too deep to pickle.
        return Encoding, (self.meanings, self.features, self.levels, self.intercept)

    @cached_property
    def _features(self) -> list[Feature]:
        names = Names(self.meanings)
        return [Feature.read(text, names) for text in self.features]

    @cached_property
    def _products(self) -> dict[str, tuple[Factor, ...]]:
        """The factors of each feature that has coefficients."""
        return {f.text: f.factors(self.meanings) for f in self._features if not f.is_offset}

    def _chosen_bases(self) -> dict[str, str]:
        bases: dict[str, str] = {}
        for factor in itertools.chain(*(self._products.values() if self.categories else ())):
            if (
                factor.base is not None
                and bases.setdefault(factor.label, factor.base) != factor.base
            ):
                raise InputError(f'The features give "{factor.label}" two different bases.')
        return bases

    @cached_property
    def _terms(self) -> list[Term]:
        # A category's first level is the baseline when the rest of its product is a feature too:
        # `area * city` beside `area` holds differences of slopes, and alone it holds the slopes.
        present = {frozenset(f.label for f in factors) for factors in self._products.values()}
        if self.intercept:
            present.add(frozenset())
        terms: list[Term] = []
        stop = 0
        for text, factors in self._products.items():
            labels = frozenset(factor.label for factor in factors)
            first = tuple(int(f.is_category and labels - {f.label} in present) for f in factors)
            widths = tuple(
                max(len(self.levels[factor.label]) - skipped, 0) if factor.is_category else 1
                for factor, skipped in zip(factors, first, strict=True)
            )
            start, stop = stop, stop + math.prod(widths)
            terms.append(Term(factors, first, widths, start, stop))
            if all(factor.is_category for factor in factors) and not any(first):
                present.add(frozenset())  # its columns add up to one, as an intercept's do
            if stop - start > 1:
                check_size(stop - len(terms), f"The feature {excerpt(text)}")
        return terms

    @cached_property
    def _positions(self) -> dict[str, Positions]:
        return {name: Positions(levels) for name, levels in self.levels.items()}


def _check_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f'Two features both make the column "{name}". Leave one out.')


def _saved_texts(texts: Any) -> tuple[str, ...]:
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise TypeError
    if len(set(texts)) < len(texts):
        raise TypeError
    return tuple(texts)
