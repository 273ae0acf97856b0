"""The rows that move a fit most, by Cook's distance: how far one Newton step would take the
coefficients if the row were left out."""

from typing import NamedTuple

import numpy as np

from anyloss.evaluation.covariance import Inverse
from anyloss.evaluation.design import Design
from anyloss.evaluation.grouping import PerRow
from anyloss.problem.losses import Loss
from anyloss.rows import Block
from anyloss.rows.table import Terms

SHOWN = 5
_ALONE = 1e-8  # a row whose leverage is this near 1 has a coefficient to itself, and no slope


class Sensitivity(NamedTuple):
    """`inverse` is that of the mean of curvature * x x'. The variance of a slope is `dispersion`
    times its curvature, if that is known."""

    slope: PerRow
    curvature: PerRow
    inverse: Inverse
    dispersion: float | None = None


class InfluentialRow(NamedTuple):
    """`row` counts from 0, and `place` is how a message names it."""

    row: int
    place: str
    actual: float
    prediction: float
    distance: float


def most_influential(
    design: Design, theta: np.ndarray, loss: Loss, sensitivity: Sensitivity
) -> list[tuple[int, float, float, float]]:
    """The number, target, prediction and distance of each, the furthest first."""
    (slope, curvature, inverse, dispersion), total = sensitivity, design.rows.weight

    def terms(block: Block) -> Terms:
        reach = inverse.leverage(block.matrix) / total
        squares = block.weighted(slope(block)) ** 2 * reach
        left = 1 - block.weighted(curvature(block)) * reach
        moves = np.where(left > _ALONE, squares / (left * left), 0.0)
        top = (
            np.argpartition(-moves, SHOWN)[:SHOWN] if len(block) > SHOWN else np.flatnonzero(moves)
        )
        rows = block.take(top)
        found = zip(rows.places, rows.y, loss.prediction(rows, theta), moves[top], strict=True)
        return list(found), squares.sum()

    found, squares = design.sum(terms)
    unit = squares if dispersion is None else design.rank * dispersion
    found = sorted((each for each in found if each[-1] > 0), key=lambda each: (-each[-1], each[0]))
    return [(int(row), float(y), float(p), float(move / unit)) for row, y, p, move in found[:SHOWN]]
