"""One feature's columns of the model: a product of numbers and categories."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from anyloss.columns import Column
from anyloss.rows.coded import Coded
from anyloss.terms.features import Factor

Codes = Mapping[str, np.ndarray]  # each category's level by row, or -1 if it has none


@dataclass(frozen=True)
class Term:
    """The columns from `start` up to `stop`. Each category among the factors has `widths` of them,
    one for each level from its `first`."""

    factors: tuple[Factor, ...]
    first: tuple[int, ...]
    widths: tuple[int, ...]
    start: int
    stop: int

    @property
    def is_coded(self) -> bool:
        return any(factor.is_category for factor in self.factors)

    def values(self, columns: Mapping[str, Column]) -> Any:
        """The product of the factors that are numbers, or None if none is."""
        numbers = [factor.values(columns) for factor in self.factors if not factor.is_category]
        return reduce(partial(np.multiply, dtype=float), numbers) if numbers else None

    def coded(self, columns: Mapping[str, Column], codes: Codes) -> Coded:
        """A row fills at most one of the columns."""
        joint: Any = None
        for factor, first, width in zip(self.factors, self.first, self.widths, strict=True):
            if factor.is_category:
                own = codes[factor.label].clip(min=0) if first else codes[factor.label] + 1
                is_filled = joint is None or (own > 0) & (joint > 0)
                joint = own if joint is None else ((joint - 1) * width + own) * is_filled
        if (values := self.values(columns)) is not None:
            values = np.where(joint > 0, np.asarray(values, float), 0.0)
        return Coded(joint, self.stop - self.start, values)
