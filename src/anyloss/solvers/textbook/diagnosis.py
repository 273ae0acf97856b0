"""Why a textbook descent did not converge, and which learning rate would do better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anyloss.solvers.loop import Outcome, Run
from anyloss.solvers.textbook.rules import Rule
from anyloss.spelling import option

_FLAT = 1e-15  # of the greatest curvature; less than this is its rounding
_AT_LIMIT = 0.999  # of the largest stable rate, which messages give to three digits
_CLEARLY = 0.01  # the least relative difference that advice may rest on
_BACK_AND_FORTH = 0.4  # steps that span less than this share of their length are going nowhere


def _auto() -> str:
    return option("learning_rate", "auto")


@dataclass(frozen=True)
class Basin:
    """The minimum that a descent was meant to reach.

    `curvatures` are the least and greatest that are not zero, or None at a kink. `enough` is how
    far above the minimum counts as converged. `at_start` is the greatest curvature where the
    descent began, if that is known.
    """

    x: np.ndarray
    objective: float
    enough: float
    curvatures: tuple[float, float] | None
    at_start: float = 0.0

    @property
    def is_steeper_at_start(self) -> bool:
        return self.curvatures is not None and self.at_start > (1 + _CLEARLY) * self.curvatures[1]


def extreme_curvatures(hessian: np.ndarray) -> tuple[float, float] | None:
    """The least and greatest eigenvalues, leaving out those of flat directions."""
    if not np.isfinite(hessian).all():
        return None
    values = np.linalg.eigvalsh(hessian)
    curved = values[values > _FLAT * abs(values).max(initial=0)]
    return (float(curved[0]), float(curved[-1])) if len(curved) else None


def stable_limit(rule: Rule, basin: Basin | None) -> float | None:
    """The rate above which the rule cannot rest at the minimum, if there is such a rate."""
    return rule.edge / basin.curvatures[1] if basin and basin.curvatures and rule.edge else None


def diagnose(
    run: Run,
    recent: Sequence[np.ndarray],
    rule: Rule,
    rate: float | None,
    basin: Basin | None,
    ceiling: float,
) -> Run:
    """The run with advice on the user's `rate`, which is None for a schedule.

    `recent` are its last points. A run that ends above `ceiling` has diverged, however slowly.
    """
    limit = stable_limit(rule, basin)
    after = "after 1 iteration" if run.n_iter == 1 else f"after {run.n_iter:,} iterations"
    if run.outcome is Outcome.OUT_OF_ITERATIONS and run.objective > ceiling:
        run = replace(run, outcome=Outcome.DIVERGED, message="the objective is above its start")
    if run.outcome is Outcome.DIVERGED:
        advice = _on_divergence(rule, rate, basin)
        return replace(run, message=f"Diverged {after}: {run.message}. {advice}")
    if run.outcome not in (Outcome.OUT_OF_ITERATIONS, Outcome.OSCILLATING) or not run.n_iter:
        return run
    state = f"Not converged {after}" + (f" (gap {run.gap:.2g})" if run.gap == run.gap else "")
    if rate is None:
        return replace(run, message=f"{state}. {_on_schedule(run, recent, basin)}")
    if bounces(recent) and not (limit and rate < limit * _AT_LIMIT and _settles(run)):
        cure = f'A shrinking rate such as "{rate:g} / (1 + t)" would settle.'
        if limit and rate >= limit * _AT_LIMIT:
            cure = f"A rate below {limit:.3g} would settle."
        message = f"{state}: oscillating {_where(recent)}. {cure}"
        return replace(run, outcome=Outcome.OSCILLATING, message=message)
    if limit and rate > limit:
        advice = f"This rate cannot settle at the minimum; a rate below {limit:.3g} would."
        return replace(run, message=f"{state}. {advice}")
    if basin is None or not run.objective > basin.objective:
        return run
    return replace(run, message=f"{state}. {_on_slowness(run, rule, rate, basin)}")


def bounces(recent: Sequence[np.ndarray]) -> bool:
    """Whether the last steps went back and forth, rather than somewhere."""
    points = np.array(recent)[len(recent) // 2 :]
    if len(points) < 4:
        return False
    travelled = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    return bool(np.linalg.norm(np.ptp(points, axis=0)) < _BACK_AND_FORTH * travelled)


def _settles(run: Run) -> bool:
    """Whether the steps of the run's last quarter are shorter than those of the one before."""
    *_, earlier, later = np.array_split(run.history.step, 4)
    return bool(later.max() < (1 - _CLEARLY) * earlier.max())


def _where(recent: Sequence[np.ndarray]) -> str:
    points = np.array(recent)[len(recent) // 2 :]
    if points.shape[1] > 1:
        return f"with steps of length {np.linalg.norm(points[-1] - points[-2]):.3g}"
    low, high = points.min(), points.max()
    digits = 3 + math.ceil(math.log10(max(abs(low), abs(high), high - low) / (high - low)))
    return f"between {low:.{digits}g} and {high:.{digits}g}"


def _on_divergence(rule: Rule, rate: float | None, basin: Basin | None) -> str:
    limit, lower = stable_limit(rule, basin), f"Lower the learning rate, or use {_auto()}."
    if not (limit and basin and rule.edge):
        return lower
    where = ""
    if basin.is_steeper_at_start:
        limit, where = rule.edge / basin.at_start, " at the start"
    if rate is not None and rate < limit:
        return f"This rate is stable near the minimum, but not on the way there. {lower}"
    return f"The learning rate is too high: the largest stable rate{where} is {limit:.3g}."


def _on_schedule(run: Run, recent: Sequence[np.ndarray], basin: Basin | None) -> str:
    if bounces(recent):
        return (
            f"It is moving {_where(recent)}. Raise {option('max_iter')}, or shrink the rate faster."
        )
    if basin and _steps_to_arrive(run, basin) > 10 * run.n_iter:
        return f"The steps have become too short to arrive. Raise the rate, or use {_auto()}."
    return f"Raise {option('max_iter')} to go on."


def _on_slowness(run: Run, rule: Rule, rate: float, basin: Basin) -> str:
    travel = _steps_to_arrive(run, basin)
    if travel == math.inf:
        return f"It has stopped moving short of the minimum. Try another start, or {_auto()}."
    if not (basin.curvatures and rule.edge):
        if travel < run.n_iter:
            return f"Raise {option('max_iter')} to go on."
        faster = float(f"{2 * rate * (run.n_iter + travel) / run.n_iter:.1g}")
        return (
            f"At this rate it would take at least {_about(run.n_iter + travel)} iterations to get "
            f"near the minimum. Try a rate of {faster:g}, or {_auto()}."
        )
    others = np.geomspace(0.01, 0.9, 40) * rule.edge / max(basin.curvatures[1], basin.at_start)
    rates = np.array([rate, *(float(f"{other:.2g}") for other in others)])
    worst = _contraction(rule, np.outer(rates, basin.curvatures)).max(axis=1)
    decay = np.where(worst < 1, -2 * np.log(np.maximum(worst, 1e-9)), 1e-300)
    now, at_first = (
        math.log(max((objective - basin.objective) / basin.enough, 1.0))
        for objective in (run.objective, run.history.objective[0])
    )
    needed = run.n_iter + max(now / decay[0], travel)
    fewest, best = max(at_first / decay.max(), 1.0), rates[decay.argmax()]
    pace = f"At this rate it would take about {_about(needed)} iterations"
    if needed >= 1e12:
        pace = "At this rate it would take over a trillion iterations"
    if fewest < needed / 2 and fewest < 1e6:
        return f"{pace}; a rate of {best:g} would take about {_about(fewest)}."
    if needed < 1e5:
        return f"{pace}. Raise {option('max_iter')} to go on."
    why = "no constant rate is quick on so narrow a valley"
    if basin.at_start > 10 * basin.curvatures[1]:
        why = "a rate that suits the steep start is slow near the minimum"
    return f"{pace}, and {why}. Use the default optimizer."


def _steps_to_arrive(run: Run, basin: Basin) -> float:
    step = float(run.history.step[-1])
    return float(np.linalg.norm(run.x - basin.x)) / step if step else math.inf


def _contraction(rule: Rule, steepness: np.ndarray) -> np.ndarray:
    """What a step leaves of the error on parabolas, where rate times curvature is `steepness`.

    It is the largest eigenvalue of the matrix that takes (x, m) to their next values.
    """
    x, m = np.eye(2)
    direction, _, after, _ = rule.update(steepness[..., None] * x, 0.0, m, 0.0, 1)
    if after is m:  # the rule has no momentum
        return abs(x - direction)[..., 0]
    return abs(np.linalg.eigvals(np.stack([x - direction, after], axis=-2))).max(axis=-1)


def _about(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}" if count < 1e12 else "a trillion"
