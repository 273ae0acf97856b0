"""A sample that stands for a long table, with the rare rows that an even spread would miss."""

from dataclasses import dataclass

import numpy as np

from anyloss.problem.dependencies import factor_of
from anyloss.problem.geometry import Geometry
from anyloss.problem.medians import quantile
from anyloss.rows import Block, Rows
from anyloss.rows.block import among, joined
from anyloss.rows.table import scrambled

_SHARE = 1 / 40
_ROWS_A_COLUMN = 50
_MAX_CELLS = 2**23
_MAX_SHARE = 1 / 6  # a larger sample saves too little
_ENOUGH_ROWS = 100  # a direction that fewer sampled rows carry is badly measured
_NULL_MAGNIFIED = 1e14  # so that a row stands out if it leaves the null space by over 1e-12
_CONSTANT_MAGNIFIED = 1e150
_SINGULAR = 1e8  # an inflation from which the sample may lack a direction


def sample_size(rows: Rows) -> int | None:
    """None if the table is too short, beside its width, for a sample to save anything. A sparse
    column needs as many values in the sample as a dense one does."""
    count = max(int(_SHARE * rows.n), int(_ROWS_A_COLUMN * rows.p / rows.density), 2000)
    count = min(count, int(_MAX_CELLS / (rows.size / rows.n + 4)))
    return count if 10 * rows.p / rows.density <= count <= _MAX_SHARE * rows.n else None


def may_mislead(geometry: Geometry) -> bool:
    """Whether the sample lacks a direction, or has one that few of its rows carry."""
    assert geometry.curvature is not None
    inflation = factor_of(geometry.curvature).inflation
    if not (geometry.dependencies.is_full_rank and inflation < _SINGULAR):
        return True
    return bool(_leverage(_sketch(geometry), geometry.sample_block).max() >= 2 * _limit(geometry))


def enriched(geometry: Geometry, sample: Block) -> tuple[Block, np.ndarray] | None:
    """The sample with all the table's rows of high leverage, and their numbers; or None if those
    are too many. They stand for themselves, and each other row for many.

    Any row outside the sample's span is among them, so the two have the same rank.
    """
    rows, sketch = geometry.rows, _sketch(geometry)
    seen = _leverage(sketch, geometry.sample_block)
    limit = max(_limit(geometry), quantile(seen, 0.98 * len(seen)))
    most = max(int(min(_MAX_SHARE * rows.n, 2 * _MAX_CELLS * rows.n / rows.size)), len(sample))

    def heaviest(block: Block) -> tuple[_Capped]:
        high_leverage = block.take(np.flatnonzero(~(_leverage(sketch, block) <= limit)))
        return (_Capped([high_leverage], len(high_leverage), most),)

    (found,) = rows.sum(heaviest)
    if found.count > most:
        return None
    high_leverage = joined(found.blocks)
    light = ~among(sample.places, high_leverage.places)
    stands_for = (rows.n - len(high_leverage)) / max(int(light.sum()), 1)
    return joined(
        [sample.with_weights(sample.weighted(stands_for * light)), high_leverage]
    ), high_leverage.places


@dataclass(frozen=True)
class _Capped:
    """Blocks, which are dropped once they hold more than `most` rows."""

    blocks: list[Block]
    count: int
    most: int

    def __add__(self, other: "_Capped") -> "_Capped":
        count = self.count + other.count
        return _Capped(self.blocks + other.blocks if count <= self.most else [], count, self.most)


def _limit(geometry: Geometry) -> float:
    return max(len(geometry.sample_block) / _ENOUGH_ROWS, 12 * len(geometry.scale))


def _sketch(geometry: Geometry) -> np.ndarray:
    """A row's leverage is its squared length on whitened columns. Its square along one random
    direction estimates that, for less than an ordinary pass. Directions that the sample lacks are
    magnified, so that any row outside its span counts as one of high leverage."""
    assert geometry.curvature is not None
    found, rows = geometry.dependencies, geometry.rows
    draws = scrambled(np.arange(len(geometry.scale))) - 0.5
    draws += np.copysign(0.75, draws)
    whitened = factor_of(geometry.curvature).whitened(draws)
    if whitened is None:
        return np.full(len(draws), np.nan)
    sketch = found.forward.times(whitened * ~found.idle) * np.sqrt(rows.n / rows.weight)
    if found.aliased.any():
        null = found.null @ (draws[found.aliased] / (geometry.scale @ abs(found.null)))
        sketch += _NULL_MAGNIFIED / geometry.size(null) * null
    return sketch + _CONSTANT_MAGNIFIED * draws * found.constant


def _leverage(sketch: np.ndarray, block: Block) -> np.ndarray:
    projected = block.times(sketch)
    return block.weighted(projected * projected)
