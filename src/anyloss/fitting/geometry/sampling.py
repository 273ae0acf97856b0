"""A sample that stands for a long table, with the rare rows that an even spread would miss."""

import numpy as np

from anyloss.fitting.curvature import Dense
from anyloss.fitting.medians import quantile
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined
from anyloss.rows.table import scrambled

_SHARE = 1 / 40
_MAX_CELLS = 2**23


def sample_size(rows: Rows) -> int | None:
    """None if the table is too short, beside its width, for a sample to save anything."""
    count = max(int(_SHARE * rows.n), 50 * rows.p, 2000)
    count = min(count, int(_MAX_CELLS / (rows.size / rows.n + 4)))
    return count if 10 * rows.p <= count <= rows.n / 6 else None


def enriched(rows: Rows, sample: Block, plain: Dense) -> tuple[Block, np.ndarray] | None:
    """The sample with the table's rows of high leverage, and their numbers; or None if the sample
    shows no sign of needing them. They stand for themselves, and each other row for many.

    A row's leverage is its squared length on whitened columns. Its square along one random
    direction estimates that for less than an ordinary pass, and a direction that the sample lacks
    is hugely magnified.
    """
    m = len(plain.matrix)
    if plain.root is None:
        return None
    draws = scrambled(np.arange(m)) - 0.5
    sketch = (np.copysign(0.75, draws) + draws) @ plain.root
    sketch *= np.sqrt(rows.n / rows.weight)

    def leverage(block: Block) -> np.ndarray:
        projected = block.times(sketch)
        return block.weighted(projected * projected)

    # A direction that fewer than a hundred sampled rows carry is badly measured.
    limit = max(len(sample) / 100, 12 * m)
    seen = leverage(sample)
    if plain.inflation < 1e8 and seen.max() < 2 * limit:
        return None
    limit = max(limit, quantile(seen, 0.98 * len(seen)))

    def heaviest(block: Block) -> Block:
        found = leverage(block)
        index = np.flatnonzero(~(found <= limit))
        if len(index) > (most := len(block) // 8 + 1):
            index = np.sort(index[np.argpartition(-found[index], most)[:most]])
        return block.take(index)

    heavy = rows.gather(heaviest)
    light = ~np.isin(sample.places, heavy.places, kind="sort")
    stands_for = (rows.n - len(heavy)) / max(int(light.sum()), 1)
    return joined([sample.with_weights(sample.weighted(stands_for * light)), heavy]), heavy.places
