"""The recipe that turns a table's columns into the model's matrix."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from anyloss.columns import NUMBER, Column, Labels, Meaning, Names, missing, unshielded
from anyloss.errors import InputError
from anyloss.formula.syntax import excerpt
from anyloss.keys import level_key, source_key
from anyloss.rows import Matrix
from anyloss.rows.beside import WithOffset, WithSources
from anyloss.terms.defaults import suited
from anyloss.terms.features import Factor, Feature, alone_in_category
from anyloss.terms.filling import Filling, with_missing_level
from anyloss.terms.levels import Levels, Positions, check_size
from anyloss.terms.smooths import Charge, Smooth
from anyloss.terms.term import Category, Codes, Shrunk, Term


@dataclass(frozen=True)
class Encoding:
    """What the source columns mean, the features made from them, each category's levels and each
    smooth's splines. There is a `filling` if gaps are filled.

    A batch of columns gives `labels`, those give `codes`, and columns and codes give the `matrix`.
    Without an `intercept` to stand for its first level, the first category keeps every level. In a
    draft, `tentative` has the column of each smooth that may have too few values to stay one.
    """

    meanings: Mapping[str, Meaning]
    features: tuple[str, ...]
    levels: Levels = field(default_factory=dict)
    intercept: bool = True
    smooths: Mapping[str, Smooth] = field(default_factory=dict)
    filling: Filling | None = None
    tentative: Mapping[str, str] = field(default_factory=dict)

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
        cls,
        meanings: Mapping[str, Meaning],
        features: Sequence[Feature],
        intercept: bool,
        fill: bool = False,
    ) -> "Encoding":
        """An encoding that has yet to learn from the rows. A feature listed twice counts once, as
        does a column of text that is also listed inside `category()`."""
        features = [
            suited(f, meanings[f.inputs[0]].kind) if f.is_tentative else f for f in features
        ]
        twice = {name for name in alone_in_category(features) if meanings[name].kind == "category"}
        unique = {feature.text: feature for feature in features if feature.text not in twice}
        used = {name for feature in unique.values() for name in feature.inputs}
        return cls(
            {name: meaning for name, meaning in meanings.items() if name in used},
            tuple(unique),
            intercept=intercept,
            filling=Filling() if fill else None,
            tentative={text: f.inputs[0] for text, f in unique.items() if f.is_tentative},
        )

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The source columns that are needed, in the table's order."""
        return tuple(self.meanings)

    @cached_property
    def is_as_given(self) -> bool:
        """Whether the matrix is the source columns themselves."""
        changed = (meaning.kind == "category" or meaning.na for meaning in self.meanings.values())
        return self.features == self.inputs and not (self.filling or any(changed))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        if self.is_as_given:
            return tuple(map(unshielded, self.features))
        names: list[str] = []
        for term in self.terms:
            firsts, choices = (each.first for each in term.categories), []
            for factor in sorted(term.factors, key=lambda factor: bool(factor.arguments)):
                label = unshielded(factor.label)
                if factor.is_category:
                    levels = self.levels[factor.label][next(firsts) :]
                    choices.append([f"{label}={level}" for level in levels])
                elif term.smooth and factor.arguments:
                    choices.append([f"{label}[{j + 1}]" for j in range(term.smooth.width)])
                else:
                    choices.append([label])
            names += map(" * ".join, itertools.product(*choices))
        return *names, *self._flags

    @cached_property
    def factors(self) -> list[Factor]:
        """Of every feature that has coefficients."""
        return [] if self.is_as_given else list(itertools.chain(*self._products.values()))

    @cached_property
    def categories(self) -> dict[str, Factor]:
        return {factor.label: factor for factor in self.factors if factor.is_category}

    @cached_property
    def smoothed(self) -> list[str]:
        """The source columns that are inside a smooth."""
        arguments = (each for factor in self.factors for each in factor.arguments)
        return list(dict.fromkeys(name for each in arguments for name in each.inputs))

    @cached_property
    def unpooled(self) -> set[str]:
        """The categories that are anywhere used without pooling."""
        return {f.label for f in self.factors if f.is_category and not f.is_pooled}

    @cached_property
    def averaged(self) -> list[str]:
        """The categories whose unseen levels are made up of the others."""
        return [label for label in self.categories if self.filling and label in self.unpooled]

    @cached_property
    def number_inputs(self) -> list[str]:
        """The source columns that terms use as numbers."""
        used = {name for f in self.factors if not f.is_category for name in f.inputs}
        return [name for name in self.inputs if name in used]

    @cached_property
    def offset_inputs(self) -> set[str]:
        return {name for factor in self.offsets for name in factor.inputs}

    @property
    def filled(self) -> list[str]:
        """The source columns whose gaps take a median."""
        return self.number_inputs if self.filling else []

    @cached_property
    def required(self) -> set[str]:
        """The source columns without which a row has no prediction."""
        return self.offset_inputs if self.filling else set(self.inputs)

    @cached_property
    def shrunk(self) -> tuple[Shrunk, ...]:
        """The terms whose penalties are chosen: smooths, pooled categories, and flags for gaps."""
        terms = [] if self.is_as_given else [term.shrunk() for term in self.terms]
        first = len(self.names) - len(self._flags)
        for at, name in enumerate(self._flags, first):
            terms.append(Shrunk(name, slice(at, at + 1), [Charge(np.ones(1))]))
        return tuple(filter(None, terms))

    @cached_property
    def offsets(self) -> list[Factor]:
        """The terms whose coefficient is 1."""
        features = () if self.is_as_given else self._features
        return [feature.factors(self.meanings)[0] for feature in features if feature.is_offset]

    @cached_property
    def coded_terms(self) -> dict[str, slice]:
        """The columns of each feature that has a category in it and no penalty, by its name."""
        terms = self.terms if self.categories else ()
        return {term.name: term.span for term in terms if term.categories and not term.shrunk()}

    @cached_property
    def bases(self) -> dict[str, str]:
        """For each category that has one, the level that its others are measured from."""
        return {
            unshielded(each.label): self.levels[each.label][0]
            for term in (self.terms if self.categories else ())
            for each in term.categories
            if each.first
        }

    def base_levels(self, names: Collection[str]) -> list[str]:
        """The first level of each category that has a column for every other, all among `names`."""
        return [
            f"{term.name}={self.bases[term.name]}"
            for term in self.terms
            if term.name in self.bases and set() < set(self.names[term.span]) <= set(names)
        ]

    def checked(self) -> "Encoding":
        if len(set(self.names)) < len(self.names):
            name = Counter(self.names).most_common(1)[0][0]
            raise InputError(f'Two features both make the column "{name}". Leave one out.')
        return self

    def labels(self, columns: Mapping[str, Column]) -> dict[str, Labels]:
        """Each category's text by row."""
        labels = {name: Labels.of(f.values(columns)) for name, f in self.categories.items()}
        if self.filling:
            return {name: with_missing_level(each) for name, each in labels.items()}
        return labels

    def codes(self, labels: Mapping[str, Labels]) -> Codes:
        """Each category's level by row: -1 if missing, or if unseen and with no average to take."""
        codes = {}
        for name, column in labels.items():
            positions = np.array(
                [*map(self._positions[name].__getitem__, column.texts), -1], np.int32
            )
            if self.filling or name not in self.unpooled:
                positions[:-1][positions[:-1] < 0] = len(self.levels[name])
            codes[name] = positions.take(column.codes)
        return codes

    def with_offset(self, matrix: Any, columns: Mapping[str, Column]) -> Any:
        """The matrix, together with the sum of any offsets."""
        if not self.offsets:
            return matrix
        with np.errstate(invalid="ignore"):
            total = reduce(np.add, (np.asarray(f.values(columns), float) for f in self.offsets))
        return WithOffset(matrix, total, " + ".join(factor.label for factor in self.offsets))

    def with_sources(self, X: Any, columns: Mapping[str, Column], codes: Codes) -> WithSources:
        """X, together with what a picture needs to vary its rows."""
        numbers = {
            source_key(name): np.asarray(columns[name], float) for name in self.number_inputs
        }
        return WithSources(X, numbers | {level_key(label): codes[label] for label in codes})

    def matrix(self, columns: Mapping[str, Column], codes: Codes, n: int) -> Matrix:
        numbers = [term for term in self.terms if term.is_number]
        dense = np.empty((len(numbers) + len(self._flags), n))
        for row, name in zip(dense[len(numbers) :], self._flags.values(), strict=True):
            row[:] = missing(columns[name])
        columns = self.filling.filled(columns) if self.filling else columns
        for row, term in zip(dense, numbers, strict=False):
            row[:] = term.values(columns)
        places = np.arange(len(self.names))
        parts = [(places[t.span], t.part(columns, codes)) for t in self.terms if not t.is_number]
        if not parts:
            return Matrix(dense.T)
        flags = places[len(places) - len(self._flags) :]
        return Matrix.assembled(
            dense.T, np.array([*(t.start for t in numbers), *flags], int), parts
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": [{"name": name} | m.to_dict() for name, m in self.meanings.items()],
            "features": list(self.features),
            "levels": {label: list(levels) for label, levels in self.levels.items()},
            "base_level": self.intercept,
            "smooths": {label: smooth.to_list() for label, smooth in self.smooths.items()},
            "fills": self.filling and vars(self.filling),
        }

    @classmethod
    def from_dict(cls, saved: Any) -> "Encoding":
        """The inverse of `to_dict`, for a value that may be damaged."""
        try:
            names = _saved_texts([column["name"] for column in saved["columns"]])
            encoding = cls(
                dict(zip(names, map(Meaning.from_dict, saved["columns"]), strict=True)),
                _saved_texts(saved["features"]),
                {label: _saved_texts(texts) for label, texts in saved["levels"].items()},
                saved["base_level"],
                {label: Smooth.from_list(each) for label, each in saved["smooths"].items()},
                None if saved["fills"] is None else Filling.from_dict(saved["fills"]),
            )
            if not encoding._holds_together():
                raise ValueError
        except InputError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            raise InputError("Its description of the columns is damaged.") from None
        return encoding.checked()

    def _holds_together(self) -> bool:
        axes = {f.label: len(f.arguments) for f in self.factors if f.arguments}
        filling = self.filling or Filling()
        return (
            type(self.intercept) is bool
            and self.levels.keys() == self.categories.keys()
            and axes == {label: len(smooth.splines) for label, smooth in self.smooths.items()}
            and filling.medians.keys() == set(self.filled)
            and all(len(filling.counts[name]) == len(self.levels[name]) for name in self.averaged)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached syntax trees, which can be too deep to pickle.
        return Encoding, tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def _features(self) -> list[Feature]:
        names = Names(self.meanings)
        return [Feature.read(text, names) for text in self.features]

    @cached_property
    def _products(self) -> dict[str, tuple[Factor, ...]]:
        """The factors of each feature that has coefficients. A smooth has a mean of zero, so what
        it multiplies is a feature too: each level then has its own height."""
        given = {f.text: f.factors(self.meanings) for f in self._features if not f.is_offset}
        present, products = set(map(_labels, given.values())), {}
        for text, factors in given.items():
            rest = tuple(factor for factor in factors if not factor.arguments)
            if any(factor.inputs for factor in rest) and _labels(rest) not in present:
                products[" * ".join(factor.label for factor in rest)] = rest
                present.add(_labels(rest))
            products[text] = factors
        return products

    @cached_property
    def _flags(self) -> dict[str, str]:
        """The source column of each flag for a gap, by the flag's name."""
        flagged = self.filling.flagged if self.filling else ()
        return {f"missing({unshielded(name)})": name for name in flagged}

    @cached_property
    def terms(self) -> list[Term]:
        # A category's first level is the baseline when the rest of its product is a feature too:
        # `area * city` beside `area` holds differences of slopes, and alone it holds the slopes.
        present = set(map(_labels, self._products.values()))
        if self.intercept:
            present.add(frozenset())
        terms: list[Term] = []
        stop, shrunk = 0, None
        for text, factors in self._products.items():
            smooth = next((self.smooths[f.label] for f in factors if f.arguments), None)
            is_shrunk = smooth or any(factor.is_pooled for factor in factors)
            categories = tuple(
                self._category(f, not is_shrunk and _labels(factors) - {f.label} in present)
                for f in factors
                if f.is_category
            )
            terms.append(Term(factors, categories, smooth, stop))
            start, stop, shrunk = stop, terms[-1].span.stop, text if is_shrunk else shrunk
            if len(categories) == len(factors) and not (
                is_shrunk or any(c.first for c in categories)
            ):
                present.add(frozenset())  # its columns add up to one, as an intercept's do
            if stop - start > 1:
                check_size(stop - len(terms), f"The feature {excerpt(text)}")
        if shrunk and frozenset() not in present:
            raise InputError(
                f"The feature {excerpt(shrunk)} is measured from the average, so the model needs "
                "an intercept."
            )
        return terms

    def _category(self, factor: Factor, has_base: bool) -> Category:
        label = factor.label
        shares = self.filling.shares(label) if self.filling and not factor.is_pooled else None
        return Category(label, len(self.levels[label]), int(has_base), shares)

    @cached_property
    def _positions(self) -> dict[str, Positions]:
        return {name: Positions(levels) for name, levels in self.levels.items()}


def _labels(factors: Iterable[Factor]) -> frozenset[str]:
    return frozenset(factor.label for factor in factors)


def _saved_texts(texts: Any) -> tuple[str, ...]:
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise TypeError
    if len(set(texts)) < len(texts):
        raise TypeError
    return tuple(texts)
