"""Learning the shape of the columns, from every row or from a sample."""

from dataclasses import replace

import numpy as np

from anyloss.problem import sampling
from anyloss.problem.curvature import Curvature, Factored
from anyloss.problem.dependencies import Dependencies, Substituted, factor_of
from anyloss.problem.deviations import OFFSET_ROWS, check_range, check_underflow
from anyloss.problem.geometry import Geometry, is_small
from anyloss.problem.leverage import Bulk, without_leverage
from anyloss.problem.moments import Moments
from anyloss.problem.penalty import Penalty
from anyloss.problem.problem import Problem
from anyloss.problem.scaling import Scaling
from anyloss.problem.typical import Typical
from anyloss.rows import Block, materialised

MAX_FACTORED = 5000  # columns, apart from the levels of the largest category
MAX_BORDER = 2**25  # those levels times those columns
MAX_GRAM_COLUMNS = 200  # past this, a few passes over a long table cost less than its X'X
_MAX_FACTORED_SPARSE = 1000  # beyond this, products through sparse rows are cheaper than a factor
_SPARSE = 1 / 20  # of the cells
_SWEPT_FROM = 2**18  # sparse cells from which coordinate descent repays loading Numba
_MAX_INFLATION = 1e8  # X'X keeps half its digits
_MAX_TO_STEER = 1e12  # it still steers Newton's method, which spares a long table a pass
_MAX_TO_ITERATE = 1e4
_SAMPLE_BLOCK_CELLS = 2**15


def survey(
    problem: Problem,
    *,
    all_rows: bool = False,
    must_factor: bool = False,
    max_inflation: float | None = None,
) -> Geometry:
    """`all_rows` asks for the moments of every row. `must_factor` asks for a factor wherever one is
    possible, and for one that keeps its digits. Dependencies are looked for if a coefficient's
    variance inflation factor reaches `max_inflation`."""
    rows, small, loss = problem.rows, is_small(problem.rows), problem.loss
    count = None if small or all_rows else sampling.sample_size(rows)
    fewest = OFFSET_ROWS if all_rows else _SAMPLE_BLOCK_CELLS * rows.n // (rows.size + rows.n)
    sample_block = rows.sample(rows.n if small else count or max(fewest, OFFSET_ROWS))
    most = max_inflation or (_MAX_INFLATION if must_factor or small else _MAX_TO_STEER)
    shift = _shift(problem, sample_block, small)
    found = _surveyed(problem, sample_block, shift, count is not None, must_factor, most)
    if (
        all_rows
        or must_factor
        or found.gram is None
        or (loss.is_residual_only and loss.is_convex())
    ):
        return found
    # Such a loss may come to ignore a wild row, which must then not set the columns' scale.
    if not (bulk := Bulk.of(sample_block, problem.penalty)).is_dwarfed_by(found.scale):
        return found
    if shift is not None:
        shift[bulk.columns] = bulk.centre
    scaling = Scaling.shifted(rows.p, problem.intercept, shift)
    sample, sample_block = (
        scaling.applied(without_leverage(rows, sample_block, problem.penalty)),
        scaling.applied_to(sample_block),
    )
    bare = Geometry(
        scaling.applied(rows),
        sample,
        sample_block,
        scaling,
        found.typical,
        Dependencies.none(len(found.scale)),
    )
    return _measured(bare, problem, most)


def _surveyed(
    problem: Problem,
    sample_block: Block,
    shift: np.ndarray | None,
    is_sample: bool,
    must_factor: bool,
    most: float,
) -> Geometry:
    """If the sample block `is_sample`, it stands for the rows unless it would mislead."""
    rows = problem.rows
    scaling = Scaling.shifted(rows.p, problem.intercept, shift)
    sample_block, working = scaling.applied_to(sample_block), scaling.applied(rows)
    if is_small(rows):
        working = materialised(working, sample_block)
        sample_block = working.sample(rows.n)
    typical = Typical.of(problem.loss, sample_block)
    bare = Geometry(
        working, working, sample_block, scaling, typical, Dependencies.none(len(scaling.mean))
    )
    if not _is_factored(problem, sample_block, must_factor):
        return replace(bare, ill_conditioned=_ill_conditioned_columns(bare, problem))
    if not is_sample:
        return _measured(bare, problem, most)
    found = _measured(_with_sample(bare, sample_block), problem, most)
    if not sampling.may_mislead(found):
        return found
    if (enriched := sampling.enriched(found, sample_block)) is None:
        return _measured(bare, problem, most)
    return _measured(
        replace(_with_sample(bare, enriched[0]), high_leverage=enriched[1]), problem, most
    )


def _shift(problem: Problem, sample_block: Block, small: bool) -> np.ndarray | None:
    """A long table pays for a shift in every pass, so it is shifted only where it must be."""
    if not problem.intercept:
        return None
    return (
        sample_block.matrix.centres()
        if small
        else sample_block.thinned(OFFSET_ROWS).matrix.offsets()
    )


def _is_factored(problem: Problem, sample_block: Block, must_factor: bool) -> bool:
    rows, levels = problem.rows, sample_block.matrix.levels
    others = rows.p - levels
    if others > MAX_FACTORED or levels * others > MAX_BORDER:
        return False
    if must_factor or rows.density > _SPARSE or problem.penalty.fusion is not None:
        return True
    is_swept = problem.penalty.l1.any() and rows.size > _SWEPT_FROM
    return others <= _MAX_FACTORED_SPARSE and not is_swept


def _with_sample(geometry: Geometry, block: Block) -> Geometry:
    sample = materialised(geometry.rows, block)
    return replace(geometry, sample=sample, sample_block=sample.in_memory() or block)


def _measured(geometry: Geometry, problem: Problem, most: float) -> Geometry:
    """With the sample's X'X, and its dependencies if it inflates variances by `most` or more."""
    sample, penalty = geometry.sample, problem.penalty
    moments = Moments.of(sample, geometry.flat)
    gram, dependencies = moments.gram, geometry.dependencies
    check_range(geometry.rows, gram.diagonal, moments.square)
    check_underflow(geometry.rows, gram.diagonal, geometry.sample_block)
    ridge = lasso = np.zeros(len(gram))
    if not penalty.is_free_of_charge:
        # A penalty tells columns apart too. Under l1, a direction counts only if the loss's slope
        # along it can outweigh the l1, and that slope is at most the root of its curvature.
        slope, level = geometry.typical.slope_and_curvature(problem.loss, geometry.sample_block)
        ridge, lasso = 2 * penalty.diagonal / level, np.minimum((penalty.l1 / slope) ** 2, 1e300)
    curvature: Factored | Substituted = Factored(gram.plus_diagonal(ridge))
    if not (most * (ridge + lasso) > gram.diagonal)[: sample.p].all():
        stiffened = Factored(gram.plus_diagonal(ridge + lasso)) if lasso.any() else curvature
        factor = factor_of(stiffened)
        # Inflation overlooks an eliminated level that has no rows.
        if not (factor.inflation < most and factor.gram.levels.all()):
            dependencies, gram = Dependencies.of(
                sample, gram, ridge, geometry.scaling.shift, least=10 / min(most, _MAX_INFLATION)
            )
            curvature = dependencies.curvature(gram, ridge)
    return replace(
        geometry, dependencies=dependencies, moments=moments, gram=gram, curvature=curvature
    )


def _ill_conditioned_columns(
    geometry: Geometry, problem: Problem
) -> tuple[np.ndarray, Curvature] | None:
    """The numbers that stand beside a great many sparse columns, if they nearly repeat each other.
    Conjugate gradients would never find the directions in which they differ."""
    rows, sample_block, shift = geometry.rows, geometry.sample_block, geometry.scaling.shift
    full = sample_block.thinned(OFFSET_ROWS).matrix.full_columns()
    if not 1 < len(full) <= MAX_GRAM_COLUMNS:
        return None
    sample_block = sample_block.with_matrix(sample_block.matrix.with_columns(full))
    if Factored(sample_block.gram()).inflation < _MAX_TO_ITERATE:
        return None
    rows, places = rows.with_columns(full), np.r_[full, rows.p : len(geometry.scaling.mean)]
    scaling = Scaling.shifted(len(full), problem.intercept, None if shift is None else shift[full])
    narrow = Geometry(
        rows, rows, sample_block, scaling, geometry.typical, Dependencies.none(len(places))
    )
    problem = replace(problem, penalty=Penalty.ridge(problem.penalty.l2[places]))
    curvature = _measured(narrow, problem, _MAX_INFLATION).curvature
    assert curvature is not None
    return places, curvature
