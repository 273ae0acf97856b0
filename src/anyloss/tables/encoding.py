"""The recipe that turns a table's columns into the model's matrix."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, get_args

import numpy as np

from anyloss.errors import InputError
from anyloss.formula.syntax import excerpt
from anyloss.tables.columns import NUMBER, Column, DateOrder, Kind, Labels, Meaning, Names, loose
from anyloss.tables.features import Factor, Feature
from anyloss.tables.shielding import unshielded

MAX_INDICATORS = 200_000
_SPARSE_FROM = 256  # columns; narrower tables are faster dense, however many zeros they hold

Tally = dict[str, Counter[str]]


@dataclass(frozen=True)
class _Term:
    """A feature's place in the matrix. Its categories have a column for each level from `first`."""

    factors: tuple[Factor, ...]
    first: tuple[int, ...]
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Encoding:
    """What the source columns mean, the features made from them, and each category's levels.

    Levels can be learned a batch at a time: `tally` each batch, then call `with_levels`.
    """

    meanings: Mapping[str, Meaning]
    features: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def plain(cls, names: Iterable[str]) -> "Encoding":
        """Numeric columns, each taken as it is."""
        features = tuple(names)
        return cls(dict.fromkeys(features, NUMBER), features)

    @staticmethod
    @lru_cache(maxsize=16)
    def numbered(count: int) -> "Encoding":
        """The columns of an array: x0, x1 and so on."""
        return Encoding.plain(f"x{j}" for j in range(count))

    @classmethod
    def draft(cls, meanings: Mapping[str, Meaning], features: Iterable[Feature]) -> "Encoding":
        """An encoding that has yet to learn its levels. A feature listed twice counts once."""
        unique = {feature.text: feature for feature in features}
        used = {name for feature in unique.values() for name in feature.inputs}
        return cls({name: m for name, m in meanings.items() if name in used}, tuple(unique))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The source columns that are needed, in the table's order."""
        return tuple(self.meanings)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the matrix is the source columns themselves."""
        kinds = (meaning.kind for meaning in self.meanings.values())
        return self.features == self.inputs and "category" not in kinds

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the matrix's columns."""
        if self.is_plain:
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

    @property
    def is_sparse(self) -> bool:
        return len(self.names) >= max(_SPARSE_FROM, 8 * len(self.features))

    @cached_property
    def categories(self) -> dict[str, Factor]:
        products = () if self.is_plain else self._products
        return {f.label: f for factors in products for f in factors if f.is_category}

    def tally(self, columns: Mapping[str, Column]) -> Tally:
        """How often each level of each category occurs in one batch of rows."""
        categories = self.categories.items()
        return {label: Labels.of(factor.values(columns)).counts() for label, factor in categories}

    def with_levels(self, tallies: Iterable[Tally], fold: bool = False) -> "Encoding":
        """Adopt the batches' levels. With `fold`, a level's commonest spelling stands for all."""
        totals: Tally = {label: Counter() for label in self.categories}
        for tally in tallies:
            for label, counts in tally.items():
                totals[label].update(counts)
            _check_size(max(map(len, totals.values()), default=0), "A category")
        levels = {
            label: _in_order(_commonest_spellings(counts) if fold else counts)
            for label, counts in totals.items()
        }
        encoding = replace(self, levels=levels)
        _check_names(encoding.names)
        return encoding

    def encode(self, columns: Mapping[str, Column], n: int) -> tuple[Any, dict[str, np.ndarray]]:
        """The matrix of n rows, and each category's level by row: -1 if missing or unseen."""
        codes = {
            label: self._codes(label, Labels.of(factor.values(columns)))
            for label, factor in self.categories.items()
        }
        width = len(self.names)
        entries = self._entries(columns, codes)
        if self.is_sparse:
            return _sparse(entries, n, width), codes
        matrix = (np.zeros if codes else np.empty)((n, width), order="F")
        for rows, places, values in entries:
            matrix[rows, places] = values
        return matrix, codes

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": [
                {"name": name} | {key: value for key, value in vars(meaning).items() if value}
                for name, meaning in self.meanings.items()
            ],
            "features": list(self.features),
            "levels": {label: list(levels) for label, levels in self.levels.items()},
        }

    @classmethod
    def from_dict(cls, saved: Any) -> "Encoding":
        """The inverse of `to_dict`, for a value that may be damaged."""
        try:
            meanings = dict(map(_saved_column, saved["columns"]))
            levels = {label: _saved_texts(texts) for label, texts in saved["levels"].items()}
            encoding = cls(meanings, _saved_texts(saved["features"]), levels)
            if set(levels) != set(encoding.categories):
                raise KeyError("levels")
        except (KeyError, TypeError, AttributeError):
            raise InputError("Its description of the columns is damaged.") from None
        _check_names(encoding.names)
        return encoding

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached syntax trees, which can be too deep to pickle.
        return Encoding, (self.meanings, self.features, self.levels)

    @cached_property
    def _products(self) -> list[tuple[Factor, ...]]:
        names = Names(self.meanings)
        return [Feature.read(text, names).factors(self.meanings) for text in self.features]

    @cached_property
    def _terms(self) -> list[_Term]:
        # A category's first level is the baseline when the rest of its product is a feature too:
        # `area * city` beside `area` holds differences of slopes, and alone it holds the slopes.
        present = {frozenset(f.label for f in factors) for factors in self._products}
        present.add(frozenset())
        terms, indicators = [], 0
        for text, factors in zip(self.features, self._products, strict=True):
            labels = frozenset(factor.label for factor in factors)
            first = tuple(int(f.is_category and labels - {f.label} in present) for f in factors)
            widths = tuple(
                max(len(self.levels[factor.label]) - skipped, 0) if factor.is_category else 1
                for factor, skipped in zip(factors, first, strict=True)
            )
            indicators += math.prod(widths) - 1
            _check_size(indicators, f"The feature {excerpt(text)}")
            terms.append(_Term(factors, first, widths))
        return terms

    @cached_property
    def _positions(self) -> dict[str, dict[str, int]]:
        """For each category, a level's position by its exact spelling or else by a loose one."""
        return {
            label: {_loose_level(level): at for at, level in enumerate(levels)}
            | {level: at for at, level in enumerate(levels)}
            for label, levels in self.levels.items()
        }

    def _codes(self, label: str, labels: Labels) -> np.ndarray:
        known = self._positions[label]
        found = [known[t] if t in known else known.get(_loose_level(t), -1) for t in labels.texts]
        return np.array([*found, -1], np.int32)[labels.codes]

    def _entries(
        self, columns: Mapping[str, Column], codes: Mapping[str, np.ndarray]
    ) -> Iterable[tuple[Any, Any, Any]]:
        """Rows, columns and values of the matrix. A feature fills at most one cell of a row."""
        start = 0
        for term in self._terms:
            values: Any = None
            places: Any = 0
            filled: Any = None
            for factor, first, width in zip(term.factors, term.first, term.widths, strict=True):
                if factor.is_category:
                    code = codes[factor.label] - first
                    places = places * width + code
                    filled = code >= 0 if filled is None else filled & (code >= 0)
                else:
                    numbers = np.asarray(factor.values(columns), float)
                    values = numbers if values is None else values * numbers
            if filled is None:
                yield slice(None), start, values
            else:
                rows = np.flatnonzero(filled)
                values = np.broadcast_to(1.0 if values is None else values, filled.shape)
                yield rows, start + places[rows], values[rows]
            start += math.prod(term.widths)


def _sparse(entries: Iterable[tuple[Any, Any, Any]], n: int, width: int) -> Any:
    from scipy.sparse import csr_array

    every = np.arange(n, dtype=np.int32)
    parts = [np.broadcast_arrays(every[rows], places, values) for rows, places, values in entries]
    rows, places, values = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((values, (rows, places.astype(np.int32))), shape=(n, width))


def _as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _loose_level(text: str) -> str:
    """Also lets the code 02134 be found after a spreadsheet has saved it as 2134."""
    return (text.lstrip("0") or "0") if text.isdigit() else loose(text)


def _in_order(levels: Iterable[str]) -> tuple[str, ...]:
    ordered = sorted(levels)
    if all(_as_number(level) is not None for level in ordered):
        ordered.sort(key=float)
    return tuple(ordered)


def _commonest_spellings(counts: Counter[str]) -> list[str]:
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings.setdefault(loose(text), text)
    return list(spellings.values())


def _check_size(indicators: int, cause: str) -> None:
    if indicators > MAX_INDICATORS:
        raise InputError(
            f"{cause} takes the table past the limit of {MAX_INDICATORS:,} columns for levels. "
            "Leave it out, or group its levels."
        )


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


def _saved_column(saved: Any) -> tuple[str, Meaning]:
    meaning = Meaning(saved["kind"], saved.get("decimal"), saved.get("date_order"))
    if not (
        isinstance(saved["name"], str)
        and meaning.kind in get_args(Kind)
        and meaning.decimal in (None, ".", ",")
        and meaning.date_order in (None, *get_args(DateOrder))
    ):
        raise TypeError
    return saved["name"], meaning
