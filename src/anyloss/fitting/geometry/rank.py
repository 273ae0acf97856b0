"""Columns that repeat others, or nearly do, from the singular values of the scaled table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anyloss.errors import InputError
from anyloss.fitting.geometry.basis import Basis
from anyloss.fitting.moments import EPSILON, Moments
from anyloss.fitting.penalty import Penalty
from anyloss.rows import Block, Rows

_MAX_NAMED = 8
_IDLE, _DETERMINED = 1e-12, 1 - 1e-10  # shares that are 0 and 1 but for rounding


@dataclass(frozen=True, eq=False)
class Spectrum:
    """(X - shift - mean) / scale has these singular `values` and right `vectors`, one a column,
    and is zero to rounding in every other direction. With a `ridge`, that loses nothing."""

    mean: np.ndarray
    scale: np.ndarray
    values: np.ndarray
    vectors: np.ndarray
    ridge: bool = False

    @property
    def inflation(self) -> float:
        return float(np.sum(self.values**-2.0))

    def basis(self, basis: Basis) -> Basis:
        shift = self.mean if basis.shift is None else basis.shift + self.mean
        axes = self.vectors / self.scale[:, None]
        return Basis(basis.intercept, shift if basis.intercept else None, axes, self.scale)

    def filler(self, intercept: bool) -> np.ndarray:
        """Curvature along the null directions alone. With it no step has a part along them, which
        leaves the smallest coefficients on scaled columns."""
        null = np.eye(len(self.scale)) - self.vectors @ self.vectors.T
        return np.pad(null * self.scale * self.scale[:, None], (0, int(intercept)))

    @cached_property
    def shares(self) -> np.ndarray:
        """How much of each column's coefficient the table determines: none, if it is constant."""
        return np.einsum("jk,jk->j", self.vectors, self.vectors)

    def aliased(self, basis: Basis) -> np.ndarray:
        """Which coefficients, and then any intercept, other values would fit as well as."""
        columns, offset = self.shares < _DETERMINED, self.basis(basis).shift
        if offset is None:
            return columns
        # The intercept moves with the aliased columns, unless their means cancel as they do.
        means = offset / self.scale * (columns & (self.shares >= _IDLE))
        left = means - self.vectors @ (means @ self.vectors)
        return np.append(columns, np.linalg.norm(left) > 1e-7 * (1 + np.linalg.norm(means)))

    def notices(self, rows: Rows, intercept: bool, bounded: bool = False) -> list[str]:
        shares = self.shares
        if self.ridge or len(self.values) == len(shares):
            return []
        notices = []
        if len(idle := np.flatnonzero(shares < _IDLE)):
            what = "constant" if intercept else "all zero"
            given = "of no use" if bounded else "given a coefficient of 0"
            notices.append(f"{_subject(rows, idle)} {what}, and so {given}.")
        if len(aliased := np.flatnonzero((shares >= _IDLE) & (shares < _DETERMINED))):
            cause = (
                "there are more columns than rows"
                if rows.p >= rows.n
                else ("one is a combination of the others" + " and the intercept" * intercept)
            )
            chosen = "the coefficients are the smallest that give them"
            chosen = "other coefficients may give them too" if bounded else chosen
            notices.append(
                f"{_subject(rows, aliased)} aliased: {cause}. The predictions are right, and "
                f"{chosen}."
            )
        return notices


def of_tall(sample: Rows, basis: Basis, moments: Moments) -> Spectrum:
    """From a QR factor, which keeps the digits that X'X loses. Sparse rows have only X'X."""
    p, gram = sample.p, moments.gram
    mean = gram[-1, :p].copy() if basis.intercept else np.zeros(p)
    if sample.is_sparse:
        covariance = gram[:p, :p] - np.outer(mean, mean)
        varies = covariance.diagonal() > 1e-13 * gram.diagonal()[:p]
        scale = np.sqrt(np.where(varies, covariance.diagonal(), np.inf))
        squares, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
        kept = squares > 1e-12 * squares.max(initial=0)
        return Spectrum(mean, np.where(varies, scale, 1), np.sqrt(squares[kept]), vectors[:, kept])

    def factor(block: Block) -> tuple[list]:
        return ([np.linalg.qr(_rooted(block, block.X - mean), mode="r")],)

    stacked = np.concatenate(sample.sum(factor, tall=True)[0]) / np.sqrt(sample.weight)
    scaled, scale, noise = _scaled(stacked, mean, basis.shift, sample)
    _, values, vectors = np.linalg.svd(scaled, full_matrices=False)
    return _kept(mean, scale, values, vectors.T, noise)


def of_wide(rows: Rows, block: Block, penalty: Penalty) -> Spectrum:
    """For more columns than rows. A ridge solution lies in the span of the rows, as does the
    smallest of the exact fits."""
    p = block.X.shape[1]
    weight = block.total(np.ones(len(block)))
    mean = block.transposed(block.weighted(np.ones(len(block))))[:p] / weight * block.intercept
    if not np.isfinite(mean.sum() if block.intercept else block.X.sum()):
        rows.check_finite()
    centred = _rooted(block, block.X - mean) / np.sqrt(weight)
    if ridge := penalty.has_ridge:
        scale = np.sqrt(penalty.l2[:p])
        scaled, noise = centred / scale, np.zeros(p)
    else:
        scaled, scale, noise = _scaled(centred, mean, block.shift, rows)
    # The small product of the rows is many times quicker, where it has digits to spare.
    squares, left = np.linalg.eigh(scaled @ scaled.T)
    squares, left = squares[int(block.intercept) :], left[:, int(block.intercept) :]
    if len(squares) and squares[0] > 1e-5 * squares[-1]:
        values = np.sqrt(squares)
        return Spectrum(mean, scale, values, scaled.T @ (left / values), ridge)
    vectors, values, _ = np.linalg.svd(scaled.T, full_matrices=False)
    return _kept(mean, scale, values, vectors, noise, ridge)


def _rooted(block: Block, X: np.ndarray) -> np.ndarray:
    return X if block.weights is None else X * np.sqrt(block.weights)[:, None]


def _scaled(
    matrix: np.ndarray, mean: np.ndarray, shift: np.ndarray | None, rows: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns of unit length, their lengths, and the share of each that is only rounding."""
    largest = abs(matrix).max(axis=0)
    if len(odd := np.flatnonzero((largest > 1e150) | ((largest < 1e-150) & (largest > 0)))):
        name = rows.names[odd[0]]
        raise InputError(f'Column "{name}" is outside the limits 1e-150 to 1e150. Change its unit.')
    scale = np.linalg.norm(matrix, axis=0)
    offset = abs(mean if shift is None else mean + shift)
    varies = scale > 2 * EPSILON * (offset + 64 * abs(mean))
    scale = np.where(varies, scale, 1.0)
    return matrix * (varies / scale), scale, varies * EPSILON * offset / scale


def _kept(
    mean: np.ndarray,
    scale: np.ndarray,
    values: np.ndarray,
    vectors: np.ndarray,
    noise: np.ndarray,
    ridge: bool = False,
) -> Spectrum:
    kept = values > 64 * EPSILON * values.max(initial=0) + 2 * noise @ abs(vectors)
    return Spectrum(mean, scale, values[kept], vectors[:, kept], ridge)


def _subject(rows: Rows, columns: np.ndarray) -> str:
    names = ", ".join(f'"{rows.names[j]}"' for j in columns[:_MAX_NAMED].tolist())
    more = f" and {len(columns) - _MAX_NAMED:,} more" if len(columns) > _MAX_NAMED else ""
    return f"Column {names} is" if len(columns) == 1 else f"Columns {names}{more} are"
