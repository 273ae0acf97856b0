"""Learning the shape of the columns, from every row or from a sample."""

from dataclasses import replace

import numpy as np

from anyloss.problem import sampling
from anyloss.problem.curvature import Curvature, Factored
from anyloss.problem.dependencies import Dependencies, Substituted, factor_of
from anyloss.problem.deviations import OFFSET_ROWS, check_range, check_underflow
from anyloss.problem.geometry import Geometry, is_small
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
_GLANCE_CELLS = 2**15


def survey(
    problem: Problem, *, whole: bool = False, exact: bool = False, most: float | None = None
) -> Geometry:
    """`whole` asks for the moments of every row. `exact` asks for a factor wherever one is
    possible, and for one that keeps its digits. Dependencies are looked for if X'X inflates
    variances by `most` or more."""
    rows, small = problem.rows, is_small(problem.rows)
    count = None if small or whole else sampling.sample_size(rows)
    few = OFFSET_ROWS if whole else max(_GLANCE_CELLS * rows.n // (rows.size + rows.n), OFFSET_ROWS)
    glance = rows.sample(rows.n if small else count or few)
    scaling = Scaling.shifted(rows.p, problem.intercept, _shift(problem, glance, small))
    glance, working = scaling.applied_to(glance), scaling.applied(rows)
    if small:
        working = materialised(working, glance)
        glance = working.sample(rows.n)
    typical = Typical.of(problem.loss, glance)
    bare = Geometry(
        working, working, glance, scaling, typical, Dependencies.none(len(scaling.mean))
    )
    if not _is_factored(problem, glance, exact):
        return replace(bare, core=_ill_conditioned_core(bare, problem))
    most = most or (_MAX_INFLATION if exact or small else _MAX_TO_STEER)
    if count is None:
        return _measured(bare, problem, most)
    found = _measured(_with_sample(bare, glance), problem, most)
    if not sampling.may_mislead(found):
        return found
    if (enriched := sampling.enriched(found, glance)) is None:
        return _measured(bare, problem, most)
    return _measured(replace(_with_sample(bare, enriched[0]), heavy=enriched[1]), problem, most)


def _shift(problem: Problem, glance: Block, small: bool) -> np.ndarray | None:
    """A long table pays for a shift in every pass, so it is shifted only where it must be."""
    if not problem.intercept:
        return None
    return glance.matrix.centres() if small else glance.thinned(OFFSET_ROWS).matrix.offsets()


def _is_factored(problem: Problem, glance: Block, exact: bool) -> bool:
    rows, levels = problem.rows, glance.matrix.levels
    others = rows.p - levels
    if others > MAX_FACTORED or levels * others > MAX_BORDER:
        return False
    if exact or rows.density > _SPARSE:
        return True
    is_swept = problem.penalty.l1.any() and rows.size > _SWEPT_FROM
    return others <= _MAX_FACTORED_SPARSE and not is_swept


def _with_sample(geometry: Geometry, block: Block) -> Geometry:
    sample = materialised(geometry.rows, block)
    return replace(geometry, sample=sample, glance=sample.in_memory() or block)


def _measured(geometry: Geometry, problem: Problem, most: float) -> Geometry:
    """With the sample's X'X, and its dependencies if it inflates variances by `most` or more."""
    sample, penalty = geometry.sample, problem.penalty
    moments = Moments.of(sample, geometry.flat)
    gram, dependencies = moments.gram, geometry.dependencies
    check_range(geometry.rows, gram.diagonal, moments.square)
    check_underflow(geometry.rows, gram.diagonal, geometry.glance)
    ridge = lasso = np.zeros(len(gram))
    if not penalty.is_free_of_charge:
        # A penalty tells columns apart too. Under l1, a direction counts only if the loss's slope
        # along it can outweigh the l1, and that slope is at most the root of its curvature.
        slope, level = geometry.typical.slope_and_curvature(problem.loss, geometry.glance)
        ridge, lasso = 2 * penalty.l2 / level, np.minimum((penalty.l1 / slope) ** 2, 1e300)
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


def _ill_conditioned_core(
    geometry: Geometry, problem: Problem
) -> tuple[np.ndarray, Curvature] | None:
    """The numbers that stand beside a great many sparse columns, if they nearly repeat each other.
    Conjugate gradients would never find the directions in which they differ."""
    rows, glance, shift = geometry.rows, geometry.glance, geometry.scaling.shift
    full = glance.thinned(OFFSET_ROWS).matrix.full_columns()
    if not 1 < len(full) <= MAX_GRAM_COLUMNS:
        return None
    glance = glance.with_matrix(glance.matrix.with_columns(full))
    if Factored(glance.gram()).inflation < _MAX_TO_ITERATE:
        return None
    rows, places = rows.with_columns(full), np.r_[full, rows.p : len(geometry.scaling.mean)]
    scaling = Scaling.shifted(len(full), problem.intercept, None if shift is None else shift[full])
    narrow = Geometry(rows, rows, glance, scaling, geometry.typical, Dependencies.none(len(places)))
    problem = replace(problem, penalty=Penalty.ridge(problem.penalty.l2[places]))
    curvature = _measured(narrow, problem, _MAX_INFLATION).curvature
    assert curvature is not None
    return places, curvature
