"""Online Newton. Rows wait as they are until the model is sound enough to sum them up about it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from anyloss.errors import InputError
from anyloss.problem.problem import Problem
from anyloss.problem.settings import Settings
from anyloss.rows import Block
from anyloss.rows.arrays import of_block
from anyloss.rows.block import joined
from anyloss.solvers.default import solve
from anyloss.solvers.loop import Iterate, Outcome, descend
from anyloss.solvers.newton import State, newton
from anyloss.solvers.online.blend import Blend, Past
from anyloss.solvers.result import Fit
from anyloss.spelling import option

MAX_COLUMNS = 2000
_MAX_STEPS = 50
_MIN_WAITING, _ROWS_A_COLUMN = 500, 10  # rows that it takes to trust a model at all
_MAX_WAITING, _MAX_WAITING_CELLS = 50_000, 2**22  # which bounds the memory and time of a call
_SETTLED = 1e-6  # the gap within which a model is near enough its minimum to sum rows up about
_MAX_INFLUENCE = 0.05  # about ten events' worth, which places eta to within a third
_MAX_FORCED = 0.1  # the share of the past that may have been summed up too soon


@dataclass(frozen=True, eq=False)
class Remembered:
    """`forced` is the weight of the rows that were summed up only for want of room."""

    past: Past | None = None
    waiting: Block | None = None
    model: np.ndarray | None = None
    forced: float = 0.0

    @classmethod
    def after(cls, model: np.ndarray, weight: float) -> "Remembered":
        return cls(Past(model, weight), model=model)

    def learn(self, problem: Problem, settings: Settings) -> tuple[Fit, "Remembered"]:
        rows = problem.rows
        if rows.p > MAX_COLUMNS:
            raise InputError(
                f"The default partial_fit takes up to {MAX_COLUMNS:,} columns, not {rows.p:,}. "
                f"Name an optimizer, such as {option('optimizer', 'adagrad')} with a "
                f"{option('batch_size')}."
            )
        block = self._with_waiting(rows.sample(rows.n))
        problem = replace(problem, rows=of_block(block, rows.names, rows.threads))
        least = max(_MIN_WAITING, _ROWS_A_COLUMN * rows.p)
        room = max(min(_MAX_WAITING, _MAX_WAITING_CELLS // (rows.p + 1)), least)
        if self.past is None:
            result = _first_fit(problem, settings, may_wait=len(block) <= room)
        else:
            result = self._next_fit(problem, settings, block, self.past)
        if len(block) < least or result.outcome.failed:
            # A copy, since the caller may fill the same array with the next batch.
            return result, replace(self, waiting=block.take(np.arange(len(block))), model=result.x)
        following = self._after(result, problem, block, room, settings.tol)
        if self.past and self.forced > _MAX_FORCED * self.past.weight:
            message = (
                "Not converged: earlier rows were summed up before they could settle the model, as "
                f"when events are very rare. Use fit on all the rows, or add {option('l2')}."
            )
            result = replace(result, gap=math.nan, outcome=Outcome.STALLED, message=message)
        return result, following

    def _with_waiting(self, block: Block) -> Block:
        blocks = [block] if self.waiting is None else [self.waiting, block]
        return replace(joined(blocks), numbers=range(sum(map(len, blocks))))

    def _next_fit(self, problem: Problem, settings: Settings, block: Block, past: Past) -> Fit:
        assert self.model is not None
        blend, tol = Blend(problem, block, past, self.model), settings.tol
        steps = (
            Iterate(blend.scaling.to_user(state.x), state.objective, state.gap)
            for state in newton(blend, State(blend.start), tol)
        )
        run = descend(steps, tol=tol, max_iter=settings.max_iter or _MAX_STEPS)
        return Fit.of(problem, run, blend.loss, [])

    def _after(
        self, result: Fit, problem: Problem, block: Block, room: int, tol: float
    ) -> "Remembered":
        """Under a link a row's curvature changes severalfold with each unit of eta. So a row waits
        for as long as its eta is in doubt, or the quadratic would misstate it for ever after."""
        model = result.x
        blend = Blend(problem, block, self.past or Past(model, 0.0), model)
        if problem.loss.is_in_residual:
            doubt = np.zeros(len(block))
        elif not result.gap <= max(tol, _SETTLED):
            doubt = np.full(len(block), np.inf)
        else:
            doubt = blend.influence(model)
        doubtful = np.flatnonzero(~(doubt <= _MAX_INFLUENCE))
        forced, kept = np.split(doubtful[doubt[doubtful].argsort()], [max(len(doubtful) - room, 0)])
        chosen = np.ones(len(block), bool)
        chosen[kept] = False
        return Remembered(
            blend.summed_up(model, chosen) if chosen.any() else self.past,
            block.take(np.sort(kept)) if len(kept) else None,
            model,
            self.forced + float(block.each_weight()[forced].sum()),
        )


def _first_fit(problem: Problem, settings: Settings, may_wait: bool) -> Fit:
    """The first rows may not tell columns apart, or have no minimum, as counts of zero have not.
    That is no news, since the rows to come may mend both."""
    result = solve(problem, settings.tol, settings.max_iter)
    if may_wait and result.outcome is Outcome.NO_MINIMUM and not problem.loss.falls_forever():
        start = Iterate(result.history.coefficients[0], result.history.objective[0], math.nan)
        run = descend([start], tol=0, max_iter=0)
        run = replace(run, message="These rows have no minimum so far.")
        return Fit.of(problem, run, result.loss, [])
    return replace(result, notices=[])
