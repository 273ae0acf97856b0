"""The columns as the user knows them, and the model's rows as one or two of those vary."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anyloss.keys import level_key, source_key
from anyloss.rows import Block, Matrix
from anyloss.terms.encoding import Encoding
from anyloss.terms.term import Term

_FEW = 10  # distinct values


class Variable(NamedTuple):
    """A source column of numbers, or a category, whose values are the codes of its levels."""

    name: str
    is_category: bool = False


Values = Mapping[Variable, np.ndarray]


def variables_of(term: Term) -> list[Variable]:
    """The numbers come first."""
    numbers = [each for f in term.factors for each in f.arguments or [f] if not f.is_category]
    names = dict.fromkeys(name for factor in numbers for name in factor.inputs)
    return [*map(Variable, names), *(Variable(each.label, True) for each in term.categories)]


class Variables:
    """`values` has each one's for a sample of the rows. A typical row has each number at its
    median, and each category at its commonest level."""

    def __init__(self, encoding: Encoding, sample: Block) -> None:
        self._encoding, self._sample = encoding, sample
        used = dict.fromkeys(each for term in encoding.terms for each in variables_of(term))
        self.values = {variable: self._read(variable) for variable in used}

    def rows(self, varied: Values) -> Matrix:
        """The model's columns for rows that are typical but for these values."""
        n = len(next(iter(varied.values())))
        values = {each: np.full(n, value) for each, value in self._typical.items()} | dict(varied)
        columns = {name: v for (name, is_category), v in values.items() if not is_category}
        codes = {
            name: v.astype(np.int32) for (name, is_category), v in values.items() if is_category
        }
        with np.errstate(all="ignore"):
            return self._encoding.matrix(columns, codes, n)

    def averaged(self, varied: Values) -> np.ndarray:
        """The sample's mean row with any intercept, moved as those rows are from their own mean."""
        shares = self._sample.each_weight() / self._sample.census()[1]
        usual = self.rows({each: self.values[each] for each in varied}).transposed(shares)
        design = np.tile(self._sample.transposed(shares), (len(moved := self.rows(varied)), 1))
        design[:, : moved.width] += moved.to_array() - usual
        return design

    def spanning(self, variable: Variable, count: int) -> np.ndarray:
        """Values across a number's range, closest where the rows are; or all, if it has few."""
        seen = self.values[variable]
        distinct = np.unique(seen[np.isfinite(seen)])
        if len(distinct) < _FEW:
            return distinct if len(distinct) else np.zeros(1)
        shares = np.linspace(0, 1, count)
        return np.unique(
            [np.quantile(distinct, shares), np.linspace(distinct[0], distinct[-1], count)]
        )

    @cached_property
    def _typical(self) -> dict[Variable, float]:
        typical = {}
        for variable, values in self.values.items():
            distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
            middle = counts.cumsum().searchsorted(counts.sum() / 2)
            at = counts.argmax() if variable.is_category else middle
            typical[variable] = distinct[at] if len(distinct) else np.nan
        return typical

    def _read(self, variable: Variable) -> np.ndarray:
        """A table that is fitted as it is given keeps no copy of its columns."""
        key = (level_key if variable.is_category else source_key)(variable.name)
        if key in self._sample.data:
            return self._sample.data[key]
        return column_of(self._sample, self._encoding.features.index(variable.name))


def column_of(block: Block, j: int) -> np.ndarray:
    """One column of a block. The one past the last is the intercept's."""
    if j == block.matrix.width:
        return np.ones(len(block))
    return block.matrix.with_ones(False).with_columns(np.array([j])).to_array()[:, 0]
