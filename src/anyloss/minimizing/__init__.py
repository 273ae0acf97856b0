"""Find a minimum of any formula or function."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from anyloss.errors import InputError
from anyloss.minimizing.automatic import automatic
from anyloss.minimizing.by_rule import ByRule
from anyloss.minimizing.function import Function, check_gradient, prepare
from anyloss.minimizing.objective import FunctionObjective
from anyloss.minimizing.stationary import peak_beside
from anyloss.problem.objective import Point
from anyloss.solvers.history import History
from anyloss.solvers.loop import Outcome, Run, Watch, descend
from anyloss.solvers.textbook.rates import is_auto, schedule
from anyloss.solvers.textbook.rules import rule_named
from anyloss.spelling import option

__all__ = ["Minimum", "minimize"]

MAX_ITER = 10_000


@dataclass(frozen=True, eq=False)
class Minimum:
    """Where a descent ended. `x`, `fun`, `jac`, `nit`, `success` and `message` are as in SciPy.

    `function` can be called on arrays of points, and holds the variables' `names` and its `text`.
    """

    x: np.ndarray
    fun: float
    jac: np.ndarray
    nit: int
    success: bool
    message: str
    outcome: Outcome
    history: History = field(repr=False)
    function: Function = field(repr=False)

    @property
    def path(self) -> np.ndarray:
        """One row for each point visited, the start included."""
        return self.history.coefficients

    @property
    def names(self) -> tuple[str, ...]:
        return self.function.names

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def minimize(
    f: str | Callable[..., Any],
    x0: Any,
    *,
    optimizer: str = "auto",
    learning_rate: float | str | Callable[[int], float] = "auto",
    xtol: float | None = None,
    tol: float = 1e-14,
    max_iter: int | None = None,
    grad: Callable[..., Any] | None = None,
    watch: Watch | None = None,
) -> Minimum:
    """Descend from `x0` to a local minimum of `f`.

    Parameters
    ----------
    f : a formula, or a function of one array or of one argument for each variable.
    x0 : a number, a list (a formula's variables go in alphabetical order), or a dict by name.
    optimizer : "auto", or gd, normalized, momentum, nesterov, adagrad, rmsprop or adam, with
        settings as in "momentum(0.8)". "auto" with a learning rate means gd.
    learning_rate : "auto", a number, a formula in the step count t, or a function of t.
    xtol : stop when a step is shorter than this.
    tol : the share of the objective that may be left to remove.
    max_iter : the most steps to take; 10,000 by default.
    grad : the gradient of a function, which is otherwise derived or found by differences.
        One that does not match the function raises InputError.
    watch : called with the iteration, the objective and the gap at every point.

    >>> minimize("(1 - x)^2 + 100(y - x^2)^2", [-1.2, 1]).x.round(12)
    array([1., 1.])
    >>> minimize("x^3 - 3x^2 + 7", 0.5, optimizer="gd", learning_rate=0.05, xtol=0.001).nit
    24
    """
    _check_limits(xtol, tol, max_iter)
    rule, rates = rule_named(optimizer), schedule(learning_rate)
    with np.errstate(all="ignore"):
        function, start = prepare(f, x0, grad)
        if grad is not None:
            check_gradient(function, start)
        objective = FunctionObjective(function, start, tol)
        named = not is_auto(optimizer) or rates is not None
        method = ByRule(objective, rule, rates, patient=max_iter is not None) if named else None
        run = descend(
            method.iterates() if method else automatic(objective),
            tol=tol,
            max_iter=MAX_ITER if max_iter is None else max_iter,
            xtol=xtol,
            watch=watch,
        )
        run = method.explain(run) if method else run
        end = objective.evaluate(run.x)
        if grad is not None and not run.outcome.failed:
            check_gradient(objective.function, run.x)
        if run.outcome is Outcome.SMALL_STEP:
            run = _after_small_step(run, objective, end)
    return Minimum(
        x=run.x,
        fun=run.objective,
        jac=end.gradient,
        nit=run.n_iter,
        success=run.outcome in (Outcome.CONVERGED, Outcome.SMALL_STEP),
        message=run.message,
        outcome=run.outcome,
        history=run.history,
        function=function,
    )


def _check_limits(xtol: Any, tol: Any, max_iter: Any) -> None:
    if not (isinstance(tol, numbers.Real) and 0 <= float(tol) < 1):
        raise InputError(f"{option('tol')} must be at least 0 and below 1, not {tol!r}.")
    if xtol is not None and not (isinstance(xtol, numbers.Real) and 0 < float(xtol) < math.inf):
        raise InputError(f"{option('xtol')} must be a number above 0, not {xtol!r}.")
    if max_iter is not None and not (isinstance(max_iter, numbers.Integral) and int(max_iter) >= 0):
        raise InputError(
            f"{option('max_iter')} must be a whole number, 0 or more, not {max_iter!r}."
        )


def _after_small_step(run: Run, objective: FunctionObjective, end: Point) -> Run:
    """A short step proves nothing, so say what is left, and fail it beside a peak or saddle."""
    if kind := peak_beside(objective, end):
        message = (
            f"The step fell below {option('xtol')} beside {kind}, not a minimum. Start further "
            "from it."
        )
        return replace(run, outcome=Outcome.NOT_A_MINIMUM, message=message)
    left = f"The gradient that is left has length {np.linalg.norm(end.gradient):.3g}."
    return replace(run, message=f"{run.message} {left}")
