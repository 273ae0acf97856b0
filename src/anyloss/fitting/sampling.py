"""A sample that stands for a long table, with the rare rows that an even spread would miss."""

import numpy as np

from anyloss.fitting.curvature import Dense
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined
from anyloss.rows.table import scrambled

_SHARE = 1 / 40
_MAX_CELLS = 2**23
_DIRECTIONS = 3


def sample_size(rows: Rows) -> int | None:
    """None if the table is too short, beside its width, for a sample to save anything."""
    count = max(int(_SHARE * rows.n), 50 * rows.p, 2000)
    count = min(count, int(_MAX_CELLS / (rows.size / rows.n + 4)))
    return count if 10 * rows.p <= count <= rows.n / 6 else None


def enriched(rows: Rows, sample: Block, plain: Dense) -> tuple[Block, np.ndarray] | None:
    """The sample with the table's rows of high leverage, and their numbers; or None if the sample
    shows no sign of needing them. They stand for themselves, and each other row for many.

    A row's leverage is its squared length on whitened columns. A few random directions estimate
    it at the price of an ordinary pass, and a direction that the sample lacks is hugely magnified.
    """
    m = len(plain.matrix)
    if plain.root is None:
        return None
    signs = np.where(scrambled(np.arange(m * _DIRECTIONS)) < 0.5, -1.0, 1.0).reshape(m, -1)
    signs *= 0.75 + scrambled(np.arange(signs.size), 1).reshape(m, -1) / 2  # so that none cancel
    sketch = plain.root.T @ signs / plain.scale[:, None] / np.sqrt(_DIRECTIONS)
    per_weight = rows.n / rows.weight

    def leverage(block: Block) -> np.ndarray:
        projected = block.times(sketch)
        return block.weighted(np.einsum("ik,ik->i", projected, projected)) * per_weight

    # A direction that fewer than a hundred sampled rows carry is badly measured.
    limit = max(len(sample) / 100, 12 * m)
    seen = leverage(sample)
    if plain.inflation < 1e8 and seen.max() < 2 * limit:
        return None
    limit = max(limit, np.quantile(seen, 0.98))

    def heaviest(block: Block) -> Block:
        found = leverage(block)
        index = np.flatnonzero(~(found <= limit))
        if len(index) > (most := len(block) // 8 + 1):
            index = np.sort(index[np.argpartition(-found[index], most)[:most]])
        return block.take(index)

    heavy = rows.gather(heaviest)
    light = sample.take(np.flatnonzero(~np.isin(sample.places, heavy.places)))
    stands_for = (rows.n - len(heavy)) / max(len(light), 1)
    both = joined([light.with_weights(light.weighted(np.full(len(light), stands_for))), heavy])
    return both.take(np.argsort(both.places, kind="stable")), heavy.places
