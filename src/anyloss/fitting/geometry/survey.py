"""Learning the shape of the columns: from every row, from a sample, or from a wide table's rows."""

from dataclasses import replace

import numpy as np

from anyloss.fitting.curvature import Dense
from anyloss.fitting.geometry import Geometry, is_small, sampling
from anyloss.fitting.geometry.basis import Basis
from anyloss.fitting.geometry.rank import Spectrum, of_tall, of_wide
from anyloss.fitting.moments import Moments
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.spread import GLANCE, check_range, offset_of
from anyloss.rows import Block, Rows
from anyloss.rows.arrays import settled

MAX_FACTORED = 5000
MAX_FACTORED_SPARSE = 1000  # beyond this, products through sparse rows are cheaper than a factor
_SWEPT_FROM = 2**18  # sparse cells from which coordinate descent repays loading Numba
MAX_INFLATION = 1e8  # X'X keeps half its digits
_MAX_TO_STEER = 1e12  # it still steers a descent, which spares a long table its rotation


def survey(rows: Rows, intercept: bool, penalty: Penalty, whole: bool, factored: bool) -> Geometry:
    """`whole` asks for the moments of every row, and `factored` for a matrix wherever possible."""
    if _is_wide(rows, penalty):
        look = rows.sample(rows.n)
        basis = Basis(intercept, centre_of(look) if intercept else None)
        return _rotated(rows, basis, of_wide(rows, basis.applied_to(look), penalty), look)
    small, fits = is_small(rows), rows.p <= _most_factored(rows, penalty, factored)
    count = sampling.sample_size(rows) if fits and not small else None
    most = MAX_INFLATION if factored or small else _MAX_TO_STEER
    if count is None or whole:
        look = rows.sample(rows.n if small else GLANCE)
        # A long table pays for a shift in every pass, so it is shifted only where it must be.
        basis = Basis(intercept, (centre_of if small else offset_of)(look) if intercept else None)
        working, seen = _in_basis(rows, basis, look)
        if not fits:
            return Geometry(working, working, basis, seen)
        found = _measured(working, working, basis, seen)
        if count is None or found.inflation < most:
            return _ranked(rows, look, found, penalty, most)
    return _ranked(rows, *_from_sample(rows, intercept, count), penalty, most)


def _is_wide(rows: Rows, penalty: Penalty) -> bool:
    """Whether the answer lies in the span of the rows, and they are fewer than the columns."""
    if rows.is_sparse or rows.n >= min(rows.p, MAX_FACTORED) or penalty.has_corners:
        return False
    return np.count_nonzero(penalty.l2) in (0, rows.p)


def _most_factored(rows: Rows, penalty: Penalty, factored: bool) -> int:
    if factored or not rows.is_sparse:
        return MAX_FACTORED
    sweeps = penalty.l1.any() and _SWEPT_FROM < rows.size < rows.n * rows.p / 20
    return 0 if sweeps else MAX_FACTORED_SPARSE


def centre_of(look: Block) -> np.ndarray | None:
    if look.is_sparse:
        return offset_of(look)
    mean = np.ones(len(look)) @ look.X / len(look)
    mean[~np.isfinite(mean)] = 0.0  # a bad cell must not spread to other rows
    return mean


def _in_basis(rows: Rows, basis: Basis, look: Block) -> tuple[Rows, Block]:
    """The rows and `look` in the working coordinates, worked out once if `look` is all of them."""
    look = basis.applied_to(look)
    if len(look) < rows.n:
        return basis.applied(rows), look
    return _settled(rows if basis.axes is None else basis.applied(rows), look)


def _settled(rows: Rows, block: Block) -> tuple[Rows, Block]:
    rows = settled(rows, block)
    return rows, rows.whole or block


def _from_sample(rows: Rows, intercept: bool, count: int) -> tuple[Block, Geometry]:
    """The sample as it is stored, and what it shows."""
    sample = rows.sample(count)
    glance = sample.take(slice(0, None, count // GLANCE + 1))
    basis = Basis(intercept, offset_of(glance) if intercept else None)
    working, sample = basis.applied(rows), basis.applied_to(sample)

    def measured(block: Block, heavy: np.ndarray | None = None) -> Geometry:
        sampled, look = _settled(working, block)
        return _measured(working, sampled, basis, look, heavy)

    found = measured(sample)
    assert found.plain is not None
    if enriched := sampling.enriched(working, sample, found.plain):
        return enriched[0], measured(*enriched)
    return sample, found


def _measured(
    rows: Rows, sample: Rows, basis: Basis, look: Block, heavy: np.ndarray | None = None
) -> Geometry:
    moments = Moments.of(sample, float(look.y.sum()) / len(look) if basis.intercept else None)
    plain = Dense(moments.gram)
    check_range(rows, plain.diagonal, moments.square)
    return Geometry(rows, sample, basis, look, moments, plain, heavy=heavy)


def _ranked(rows: Rows, look: Block, found: Geometry, penalty: Penalty, most: float) -> Geometry:
    """Deal with columns that repeat others, or nearly do. A penalty deals with them itself.
    `rows` and `look` are as stored."""
    if not penalty.is_free_of_charge or found.inflation < most:
        return found
    assert found.moments is not None
    spectrum = of_tall(found.sample, found.basis, found.moments)
    # Rotating a long table costs a matrix product in every pass.
    can_do_without = not found.is_small and spectrum.inflation < most
    if not (can_do_without or penalty.has_corners or rows.is_sparse):
        return _rotated(rows, found.basis, spectrum, look, found.heavy, found.sample is found.rows)
    filler = None if penalty.has_corners else spectrum.filler(found.basis.intercept)
    plain = found.plain if filler is None else Dense(found.moments.gram + filler)
    notices = spectrum.notices(rows, found.basis.intercept, penalty.is_bounded)
    return replace(found, plain=plain, filler=filler, notices=notices)


def _rotated(
    rows: Rows,
    basis: Basis,
    spectrum: Spectrum,
    look: Block,
    heavy: np.ndarray | None = None,
    own_sample: bool = True,
) -> Geometry:
    """The geometry on orthogonal columns, which span the same predictions."""
    basis = spectrum.basis(basis)
    working, look = _in_basis(rows, basis, look)
    sample, look = (working, look) if own_sample else _settled(working, look)
    found = _measured(working, sample, basis, look, heavy)
    found.notices.extend(spectrum.notices(rows, basis.intercept))
    return found
