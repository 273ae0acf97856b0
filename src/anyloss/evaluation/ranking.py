"""How well predictions rank the outcomes of 1 above those of 0: the area under the ROC curve."""

import math
from dataclasses import dataclass

import numpy as np

from anyloss.rows import Block

_MAX_SCORES = 2**22  # past this, scores are rounded so that their number stays bounded
_DECIMALS = 4  # of the log odds, which moves the area by about 1e-9


@dataclass(frozen=True)
class Ranking:
    """Each part has three rows: scores, and the weight of the ones and of the zeros at each. So a
    share of 0.3 counts as 0.3 of a one and 0.7 of a zero."""

    parts: list[np.ndarray]
    count: int

    @classmethod
    def of(cls, block: Block, scores: np.ndarray) -> "Ranking":
        ones, zeros = block.weighted(block.y), block.weighted(1 - block.y)
        return cls([np.array([scores, ones, zeros])], len(block))

    def __add__(self, other: "Ranking") -> "Ranking":
        both = Ranking(self.parts + other.parts, self.count + other.count)
        if both.count <= _MAX_SCORES:
            return both
        scores, ones, zeros = np.hstack(both.parts)
        return Ranking([_with_ties_merged(scores.round(_DECIMALS), ones, zeros)], 0)

    @property
    def area(self) -> float:
        """A tie counts as half. It is NaN unless both outcomes occur."""
        _, ones, zeros = _with_ties_merged(*np.hstack(self.parts))
        pairs = float(ones.sum() * zeros.sum())
        return float(ones @ (zeros.cumsum() - zeros / 2)) / pairs if pairs else math.nan


def _with_ties_merged(scores: np.ndarray, ones: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    distinct, codes = np.unique(scores, return_inverse=True)
    return np.array([distinct, np.bincount(codes, ones), np.bincount(codes, zeros)])
