"""What stands in for a missing number, a missing level, and a level that was never seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anyloss.columns import Column, Labels
from anyloss.errors import InputError
from anyloss.spelling import option
from anyloss.terms.levels import MISSING


@dataclass(frozen=True)
class Filling:
    """A missing number takes its column's entry of `medians`. The columns that had gaps when the
    model was fitted are `flagged`. An unseen level is the average of a category's levels, weighted
    by their `counts` of rows."""

    medians: Mapping[str, float] = field(default_factory=dict)
    flagged: tuple[str, ...] = ()
    counts: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def filled(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        filled = dict(columns)
        for name, median in self.medians.items():
            if (gaps := np.isnan(column := np.asarray(columns[name]))).any():
                filled[name] = np.where(gaps, np.float64(median), column)
        return filled

    def shares(self, label: str) -> np.ndarray:
        counts = np.array(self.counts[label], float)
        return counts / max(counts.sum(), 1)

    @classmethod
    def from_dict(cls, saved: Any) -> "Filling":
        """The inverse of `vars`. A damaged value is a TypeError, ValueError or KeyError."""
        medians = {name: float(value) for name, value in saved["medians"].items()}
        counts = {label: tuple(map(int, each)) for label, each in saved["counts"].items()}
        filling = cls(medians, tuple(saved["flagged"]), counts)
        if not (all(map(math.isfinite, medians.values())) and medians.keys() >= {*filling.flagged}):
            raise ValueError
        return filling


def with_missing_level(labels: Labels) -> Labels:
    if labels.codes.min(initial=0) >= 0:
        return labels
    codes = np.where(labels.codes < 0, np.int32(len(labels.texts)), labels.codes)
    return Labels(codes, [*labels.texts, MISSING], labels.is_ordered)


def is_fill(missing: object) -> bool:
    """Whether the option `missing` asks for gaps to be filled."""
    if missing is not None and not (isinstance(missing, str) and missing.lower() == "fill"):
        raise InputError(f'{option("missing")} takes only "fill", not {missing!r}.')
    return missing is not None
