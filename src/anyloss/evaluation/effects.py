"""What each term does: the model's predictions as its columns vary, in an otherwise typical row."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from anyloss.columns import Names, unshielded
from anyloss.errors import InputError
from anyloss.evaluation.case import Case
from anyloss.evaluation.summary import Summary
from anyloss.evaluation.variables import Values, Variable, variables_of
from anyloss.problem.links import LINKS
from anyloss.rows import Matrix
from anyloss.terms.term import Term

MAX_TERMS = 1000
_POINTS = 60
_NEAR = 1.5  # times the spacing that the rows would have, if they were spread evenly
_LEVELS, _CURVES = 12, 5  # of a category, the commonest that are shown alone and beside another


@dataclass(frozen=True, eq=False)
class Axis:
    """A variable at the points `at`, and `seen` as the sample has it. A category has the `labels`
    of those levels, out of `count`."""

    name: str
    at: np.ndarray
    seen: np.ndarray
    is_date: bool = False
    labels: Sequence[str] = ()
    count: int = 0


@dataclass(frozen=True, eq=False)
class Effect:
    """`predictions` has a dimension for each of the one or two `axes`. `band` stacks their lower
    and upper limits, where there are standard errors. A surface is NaN far from the rows."""

    name: str
    freedom: float | None
    axes: Sequence[Axis]
    predictions: np.ndarray
    band: np.ndarray | None


def shown_terms(case: Case, names: Sequence[str], most: int) -> tuple[list[Term], int]:
    """Those named, or else the `most` that move the predictions most; and how many there are.
    Terms of the same columns, as x and x^2 are, have one effect between them."""
    encoding = case.model.encoding
    if not 0 < len(encoding.features) - len(encoding.offsets) <= MAX_TERMS:
        raise InputError(f"Effects are drawn for a model of 1 to {MAX_TERMS:,} terms.")
    by_variables: dict[frozenset[Variable], Term] = {}
    for term in sorted(encoding.terms, key=lambda term: not term.smooth):
        by_variables.setdefault(frozenset(variables_of(term)), term)
    terms = sorted(by_variables.values(), key=lambda term: term.start)
    if names:
        alone = {unshielded(key.name): t for (key, *more), t in by_variables.items() if not more}
        known = alone | {term.name: term for term in encoding.terms}
        return [known[Names(known).find(name)] for name in names], len(names)
    if len(terms) <= most:
        return terms, len(terms)
    return sorted(terms, key=lambda term: -case.influence(variables_of(term)))[:most], len(terms)


def effect_of(case: Case, term: Term, summary: Summary | None) -> Effect:
    """The band is that of the term's shape and of the average row together (Marra and Wood, 2012),
    so that it does not hang on how well the other terms are known in the typical row."""
    chosen = variables_of(term)[:2]
    is_surface = len(chosen) == 2 and not chosen[1].is_category
    axes = [_axis(case, each, _CURVES if at else _LEVELS) for at, each in enumerate(chosen)]
    grids = np.meshgrid(*(axis.at for axis in axes), indexing="ij")
    varied = {each: grid.ravel() for each, grid in zip(chosen, grids, strict=True)}
    offset = 0.0 if case.sample.offset is None else np.median(case.sample.offset)
    inverse, band = LINKS[case.model.link].inverse, None
    with np.errstate(all="ignore"):
        rows = case.variables.rows(varied)
        eta = rows.with_ones(case.has_intercept).times(case.theta) + offset
        if not (summary is None or summary.stderr is None or is_surface):
            reach = _reach(case, varied, rows, term, summary)
            band = inverse(np.array([eta - reach, eta + reach])).reshape(2, *grids[0].shape)
        predictions = inverse(eta).reshape(grids[0].shape)
    if is_surface:
        predictions[~_is_near_rows(*axes)] = np.nan
    return Effect(term.name, case.model.freedom.get(term.name), axes, predictions, band)


def _is_near_rows(along: Axis, across: Axis) -> np.ndarray:
    """Which points of a surface have a row close by. Elsewhere it is only a guess."""
    reach = _NEAR / np.sqrt(len(along.seen))
    first, second = (
        abs(axis.at[:, None] - axis.seen) <= reach * np.ptp(axis.at) for axis in (along, across)
    )
    return 1.0 * first @ second.T > 0


def _reach(case: Case, varied: Values, rows: Matrix, term: Term, summary: Summary) -> np.ndarray:
    """Half the band's width. There is none where it would rest on an error that is not trusted."""
    untrusted = np.isin(case.model.encoding.names[term.span], list(summary.untrusted))
    cells = rows.to_array()[:, term.span]
    errors = summary.stderr_of(case.variables.averaged(varied))
    errors[cells[:, untrusted].any(axis=1)] = np.nan
    return NormalDist().inv_cdf(1 - summary.alpha / 2) * errors


def _axis(case: Case, variable: Variable, most: int) -> Axis:
    encoding, seen = case.model.encoding, case.variables.values[variable]
    name = unshielded(variable.name)
    if variable.is_category:
        levels = encoding.levels[variable.name]
        counts = np.bincount(seen.astype(int), minlength=len(levels))[: len(levels)]
        at = np.sort(np.argsort(-counts, kind="stable")[:most])
        return Axis(name, at, seen, labels=[levels[j] for j in at], count=len(levels))
    is_date = encoding.meanings[variable.name].kind == "date"
    return Axis(name, case.variables.spanning(variable, _POINTS), seen, is_date)
