"""Stochastic and mini-batch descent: every row once an epoch, in an order that a seed decides."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from anyloss.problem.losses import Loss
from anyloss.problem.penalty import Penalty
from anyloss.problem.scaling import Scaling
from anyloss.problem.typical import secant_curvature
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined
from anyloss.solvers.loop import Iterate
from anyloss.solvers.textbook import kernel
from anyloss.solvers.textbook.rates import Schedule
from anyloss.solvers.textbook.rules import Rule
from anyloss.solvers.textbook.stepping import Evaluate, Gap, Stepper

Rates = Callable[[int, int], np.ndarray]  # from this step of the epoch on, this many

LOOK = 2000  # rows, from which a rate is judged
COMPILED_FROM = 50_000  # steps, which take NumPy about as long as Numba takes to compile
_LARGEST_COMPILED = 256  # rows in a batch; past this NumPy is as quick
_STRETCH = 2**19  # cells
_HAND = 2**20  # cells that are shuffled together in memory
_LARGEST_HAND = 2**25


def stepper_for(rule: Rule, penalty: Penalty) -> Stepper:
    return Stepper(rule, penalty.prox if penalty.has_corners else None)


@dataclass(frozen=True)
class Noise:
    """The mean squared length of a batch's gradient, and the curvature that one step meets."""

    square: float
    curvature: float
    level: float  # the loss's own curvature


@dataclass
class Epochs:
    """`rows` have `scaling` applied and `penalty` is on its coefficients, as is the stepper's.

    With `even`, a short last batch takes a step that is short in proportion. `expected` is how
    many steps are likely to come, and `taken` how many have been. `weight` is a row's mean weight.
    """

    rows: Rows
    loss: Loss
    scaling: Scaling
    penalty: Penalty
    stepper: Stepper
    size: int
    random: np.random.Generator
    weight: float
    even: bool = False
    expected: int = 0
    taken: int = 0
    _done: int = field(default=0, init=False)

    @property
    def steps(self) -> int:
        return -(-self.rows.n // self.size)

    def run(self, z: np.ndarray, rates: Rates) -> np.ndarray:
        """The coefficients after one epoch."""
        self._done, spare = 0, []
        for hand in _hands(self.rows, int(self.random.integers(2**32))):
            order = np.arange(len(hand)) if hand.weights is None else np.flatnonzero(hand.weights)
            self.random.shuffle(order)
            whole = len(order) - len(order) % self.size
            z = self._through(hand, order[:whole], z, rates)
            if whole < len(order):
                spare.append(hand.take(order[whole:]))
        if spare:
            rest = joined(spare)
            z = self._through(rest, np.arange(len(rest)), z, rates)
        return z

    def run_on(self, schedule: Schedule, z: np.ndarray) -> np.ndarray:
        """One epoch at the user's rates, which count every step since the start."""
        return self.run(z, lambda _, count: schedule.rates(self.stepper.t, count))

    def _through(self, block: Block, order: np.ndarray, z: np.ndarray, at: Rates) -> np.ndarray:
        # Short stretches keep Ctrl-C prompt, and any copy of their rows small.
        stretch = max(_STRETCH // (self.size * len(z)), 1) * self.size
        for first in range(0, len(order), stretch):
            rows = order[first : first + stretch]
            count, short = -(-len(rows) // self.size), len(rows) % self.size
            rates = at(self._done, count)
            if self.even and short:
                rates[-1] *= short / self.size
            self._done, self.taken = self._done + count, self.taken + count
            long = max(self.expected, self.steps, self.taken) >= COMPILED_FROM
            if self.size <= _LARGEST_COMPILED and (long or kernel.is_compiled(self._kind)):
                z = self._compiled(block, rows, z, rates)
            else:
                z = self._interpreted(block.take(rows), z, rates)
        return z

    def _interpreted(self, shuffled: Block, z: np.ndarray, rates: np.ndarray) -> np.ndarray:
        scaling = self.scaling
        for step, rate in enumerate(rates):
            batch = shuffled.take(slice(step * self.size, (step + 1) * self.size))
            slope = self.loss.at(batch, scaling.theta(z)).slope()
            pull = batch.transposed(batch.weighted(slope))
            gradient = scaling.gradient(pull / (-len(batch) * self.weight))
            z = self.stepper.step(z, gradient + 2 * self.penalty.l2 * z, rate)
        return z

    @property
    def _kind(self) -> kernel.Kind:
        columns = self.rows.p if self.rows.p <= kernel.MAX_UNROLLED else 0
        return kernel.Kind(self.loss.cost, self.stepper.rule, columns, self.penalty.has_corners)

    def _compiled(
        self, block: Block, order: np.ndarray, z: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        loss, stepper, penalty, scaling = self.loss, self.stepper, self.penalty, self.scaling
        X = None if loss.columns else block.matrix.in_row_order()
        if X is None:
            block, order = block.take(order), np.arange(len(order))
            X = np.ascontiguousarray(block.with_ones(False, block.matrix.shift).matrix.to_array())
        weights = np.broadcast_to(1.0, len(block)) if block.weights is None else block.weights
        values = np.broadcast_to(loss.setting or 0.0, (len(block), 1))
        if loss.columns:
            values = np.column_stack([block.data[name] for name in loss.columns])
        fixed = [scaling.mean, scaling.factor, penalty.l1, penalty.l2, penalty.lower, penalty.upper]
        state = np.zeros((3, X.shape[1] + 1))
        state[0, : len(z)], state[1, : len(z)], state[2, : len(z)] = z, stepper.m, stepper.v
        kernel.compiled(self._kind)(
            X, block.y, weights, values, order, self.size, rates,
            np.array(fixed), state, stepper.t, stepper.unit, self.weight, scaling.intercept,
        )  # fmt: skip
        z, stepper.m, stepper.v = state[:, : len(z)]
        stepper.t += len(rates)
        return z

    def noise(self, look: Block, z: np.ndarray) -> Noise:
        """What the rows of `look` show of the batches' gradients at z."""
        scaling, r = self.scaling, self.loss.argument(look, self.scaling.theta(z))
        slope, lengths = self.loss.on(look).value_and_slope(r)[1], scaling.squared_lengths(look)
        shares = look.weighted(np.full(len(look), 1 / self.weight))
        mean = scaling.gradient(look.transposed(shares * slope)) / len(look)
        scatter = float(np.mean((shares * slope) ** 2 * lengths))
        square = float(mean @ mean) * (1 - 1 / self.size) + scatter / self.size
        level = secant_curvature(self.loss, look, r)
        # One row meets its own length squared; a large batch, the columns' spread along its way.
        heaviest = float(np.sum((shares * lengths) ** 2) / (np.sum(shares * lengths) or 1.0))
        along = look.times(scaling.theta(mean)) ** 2
        widest = float(np.mean(shares * along) / (mean @ mean or 1.0))
        curvature = level * (max(widest, 1.0) * (1 - 1 / self.size) + heaviest / self.size)
        return Noise(square, curvature + 2 * float(self.penalty.l2.max()), level)

    def rate_for(self, plain_rate: float, noise: Noise) -> float:
        """The rule's rate that moves as far, for a steady gradient, as gd at `plain_rate` does."""
        width = len(self.scaling.factor)
        typical = np.full(width, math.sqrt(noise.square / width))
        return float(plain_rate / np.median(self.stepper.steady_gain(typical)))


def self_tuned(
    evaluate: Evaluate, gap: Gap, z: np.ndarray, epochs: Epochs, look: Block
) -> Iterator[Iterate]:
    """Each epoch starts at Polyak's rate, the objective's excess over the squared length of a
    gradient, and slows to a stop, which lets the noise die down. One that goes wrong is undone.

    `trust` scales the rate up after an epoch that went downhill, and down after one that did not.
    """
    objective, gradient = evaluate(z)
    stepper, steps, trust, ceiling = epochs.stepper, epochs.steps, 1.0, objective
    stepper.unit = math.sqrt(epochs.noise(look, z).square) or 1.0
    yield (last := Iterate(z, objective, gap(z, objective, gradient)))
    while trust > 1e-30:
        noise = epochs.noise(look, last.x)
        if not (noise.square > 0 and noise.curvature > 0):
            return
        excess = abs(last.objective) * (last.gap if last.gap < math.inf else 0.01)
        stable = 0.5 / noise.curvature
        excess = excess or stable * noise.square  # a share of zero says nothing
        polyak = 4 * excess / noise.square
        trust = min(trust, max(stable / polyak, 1.0))
        plain = min(trust * polyak, min(trust, 1.0) * stable)
        # In an epoch that moves little, equal rates let the rows' noise cancel instead.
        brake = min((plain * noise.level * steps / 4) ** 2, 1.0) / steps
        peak, sums = epochs.rate_for(plain, noise), (stepper.v, stepper.t)
        z = epochs.run(last.x, partial(_slowing, peak, brake))
        objective, gradient = evaluate(z)
        ceiling = min(ceiling, last.objective + 2 * excess)
        if objective <= ceiling:
            trust = 1.5 * trust if objective < last.objective else trust / 1.8
            yield (last := Iterate(z, objective, gap(z, objective, gradient)))
        else:
            trust, (stepper.v, stepper.t) = trust / 4, sums
            stepper.halt()


def _slowing(peak: float, brake: float, done: int, count: int) -> np.ndarray:
    return peak * (1 - brake * np.arange(done, done + count, dtype=float)) ** 2


def _hands(rows: Rows, seed: int) -> Iterator[Block]:
    """The rows dealt at random into hands that fit in memory. Every block gives to every hand, so
    a sorted table is mixed as well as any. Each hand is one pass, which reads only its own rows."""
    if (whole := rows.in_memory()) is not None:
        yield whole
        return
    cells = rows.size + 4 * rows.span
    count = max(min(cells // _HAND, 32), cells // _LARGEST_HAND, 1)
    for hand in range(count):

        def deal(block: Block, hand: int = hand) -> Block:
            turn = (hand + int(block.numbers[0])) % count if len(block) else 0
            return block.take(_dealt(len(block), count, seed)[turn])

        yield rows.gather(deal)


@lru_cache(maxsize=16)
def _dealt(length: int, count: int, seed: int) -> list[np.ndarray]:
    order = np.random.default_rng(seed).permutation(length)
    return [np.sort(order[hand::count]) for hand in range(count)]
