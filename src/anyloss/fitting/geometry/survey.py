"""The shape of the columns, learned before the descent. It does the work of feature scaling."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from anyloss.fitting.curvature import Dense
from anyloss.fitting.geometry import sampling
from anyloss.fitting.geometry.basis import Basis
from anyloss.fitting.geometry.rank import Spectrum, of_tall, of_wide
from anyloss.fitting.medians import median
from anyloss.fitting.moments import EPSILON, Moments
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.spread import check_range, offset_of
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import settled

MAX_FACTORED = 5000
MAX_FACTORED_SPARSE = 1000  # beyond this, products through sparse rows are cheaper than a factor
SMALL = 2**19  # cells; such a table is copied and centred, and its fit is polished to rounding
_SWEPT_FROM = 2**18  # sparse cells from which coordinate descent repays loading Numba
_MAX_HELD = 2**25
MAX_INFLATION = 1e8  # X'X keeps half its digits
_MAX_TO_STEER = 1e12  # it still steers a descent, which spares a long table its rotation


@dataclass(frozen=True, eq=False)
class Geometry:
    """`rows` and `sample` are in the working coordinates of `basis`; a short table is its own
    sample. `moments` are the sample's, and `plain` is their X'X with the `filler` that stands in
    for its null space. Both are None if there are too many columns. `heavy` numbers the rows that
    a sample must not miss, which are the last of `look`: the sample, or a glance at the table."""

    rows: Rows
    sample: Rows
    basis: Basis
    look: Block
    moments: Moments | None = None
    plain: Dense | None = None
    filler: np.ndarray | None = None
    heavy: np.ndarray | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def is_small(self) -> bool:
        return is_small(self.rows)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.rows.vector(lambda block: block.weighted(np.ones(len(block))))

    @cached_property
    def columns(self) -> Any:
        """A sparse X in column order, unless it is too large to hold."""
        if not self.rows.is_sparse or self.rows.size > _MAX_HELD:
            return None
        block = self.rows.in_memory() or self.rows.sample(self.rows.n)
        X = block.X.tocsc()
        if isinstance(block.numbers, range):
            return X
        places = block.numbers.astype(X.indices.dtype)[X.indices]
        return type(X)((X.data, places, X.indptr), (self.rows.span, self.rows.p))

    @cached_property
    def scale(self) -> np.ndarray:
        """Each column's root mean square."""
        if self.moments is not None:
            return np.sqrt(self.moments.gram.diagonal())
        (squares,) = self.rows.mean(lambda b: (b.gram_diagonal(b.weighted(np.ones(len(b)))),))
        check_range(self.rows, squares)
        return np.sqrt(squares)

    @cached_property
    def unit(self) -> float:
        """The size of a typical target that is not zero."""
        y = self.look.y[:: len(self.look) // 500 + 1]
        y = abs(y[y != 0])
        return median(y) if len(y) else 1.0

    def size(self, theta: np.ndarray) -> float:
        """How large the terms of a prediction are."""
        return float(np.dot(self.scale, abs(theta)))

    def rounding(self, theta: np.ndarray) -> float:
        """The least residual that means anything. It does not vanish as the model does."""
        return 8 * EPSILON * max(self.size(theta), self.unit)


def is_small(rows: Rows) -> bool:
    return rows.size + 4 * rows.n <= SMALL


def survey(rows: Rows, intercept: bool, penalty: Penalty, whole: bool, factored: bool) -> Geometry:
    """`whole` asks for the moments of every row, and `factored` for a matrix wherever possible."""
    limit = MAX_FACTORED
    if rows.is_sparse and not factored:
        sweeps = penalty.l1.any() and rows.size > _SWEPT_FROM and rows.size < rows.n * rows.p / 20
        limit = 0 if sweeps else MAX_FACTORED_SPARSE
    rotates = not penalty.has_corners and np.count_nonzero(penalty.l2) in (0, rows.p)
    wide = rows.n < min(rows.p, MAX_FACTORED) and rotates and not rows.is_sparse
    count = sampling.sample_size(rows) if not is_small(rows) and rows.p <= limit else None
    most = MAX_INFLATION if factored or is_small(rows) else _MAX_TO_STEER
    if count is None or whole or wide:
        look = rows.sample(rows.n if is_small(rows) or wide else 256)
        basis = Basis(intercept, _shift(look, is_small(rows) or wide) if intercept else None)
        working = _in_basis(rows, basis, look)
        look = look.with_model(intercept, basis.shift)
        if wide:
            rows.check_finite()
            return _rotated(rows, basis, of_wide(look, penalty), look, None)
        if rows.p > limit:
            return Geometry(working, working, basis, look)
        found = _measured(working, working, basis, look)
        if count is None or _inflation(found) < most:
            return _ranked(rows, found, penalty, most)

    sample = rows.sample(count)
    basis = Basis(
        intercept, _shift(sample.take(slice(0, None, count // 256 + 1))) if intercept else None
    )
    working, sample = basis.applied(rows), sample.with_model(intercept, basis.shift)
    found = _measured(working, settled(working, sample), basis, sample)
    assert found.plain is not None
    if enriched := sampling.enriched(working, sample, found.plain):
        sample, heavy = enriched
        found = _measured(working, settled(working, sample), basis, sample, heavy)
    return _ranked(rows, found, penalty, most)


def _shift(look: Block, always: bool = False) -> np.ndarray | None:
    """What to subtract from the columns, so that none of them is mostly offset.

    A long table pays for that in every pass, so it is shifted only where it must be.
    """
    if look.is_sparse or not always:
        return offset_of(look)
    mean = (look.with_model(False).X.T @ np.ones(len(look))) / len(look)
    return np.where(np.isfinite(mean), mean, 0.0)  # a bad cell must not spread to other rows


def _in_basis(rows: Rows, basis: Basis, look: Block) -> Rows:
    if len(look) < rows.n:
        return basis.applied(rows)
    return settled(rows, basis.applied_to(look))


def _measured(
    rows: Rows, sample: Rows, basis: Basis, look: Block, heavy: np.ndarray | None = None
) -> Geometry:
    moments = Moments.of(sample, float(look.y.mean()) if basis.intercept else None)
    check_range(rows, moments.gram.diagonal(), moments.square)
    return Geometry(rows, sample, basis, look, moments, Dense(moments.gram), heavy=heavy)


def _inflation(found: Geometry) -> float:
    return np.inf if found.plain is None else found.plain.inflation


def _ranked(rows: Rows, found: Geometry, penalty: Penalty, most: float) -> Geometry:
    """Deal with columns that repeat others, or nearly do. A penalty deals with them itself."""
    if not penalty.is_free_of_charge or _inflation(found) < most:
        return found
    assert found.moments is not None
    spectrum = of_tall(found.sample, found.basis, found.moments)
    # Rotating a long table costs a matrix product in every pass.
    can_do_without = not found.is_small and spectrum.inflation < most
    if not (can_do_without or penalty.has_corners or rows.is_sparse):
        return _rotated(
            rows, found.basis, spectrum, found.look, found.heavy, found.sample is found.rows
        )
    filler = None if penalty.has_corners else spectrum.filler(found.basis.intercept)
    plain = found.plain if filler is None else Dense(found.moments.gram + filler)
    notices = spectrum.notices(rows, found.basis.intercept, penalty.is_bounded)
    return replace(found, plain=plain, filler=filler, notices=notices)


def _rotated(
    rows: Rows,
    basis: Basis,
    spectrum: Spectrum,
    look: Block,
    heavy: np.ndarray | None,
    own_sample: bool = True,
) -> Geometry:
    """The geometry on orthogonal columns, which span the same predictions."""
    basis = spectrum.basis(basis)
    look = basis.applied_to(look)
    working = basis.applied(rows)
    if len(look) == rows.n:
        working = settled(working, look)
    found = _measured(
        working, working if own_sample else settled(working, look), basis, look, heavy
    )
    found.notices.extend(spectrum.notices(rows, basis.intercept))
    return found
