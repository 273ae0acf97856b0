"""Stochastic and mini-batch descent: every row once an epoch, in an order that a seed decides."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from anyloss.descent import Iterate
from anyloss.descent.textbook import Evaluate, Gap, Stepper
from anyloss.fitting import kernel
from anyloss.fitting.penalty import Penalty
from anyloss.fitting.scaling import Scaling
from anyloss.losses import Loss
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined

Rates = Callable[[int, int], np.ndarray]  # from this step of the epoch on, this many

COMPILED_FROM = 50_000  # steps, which take NumPy about as long as Numba takes to compile
_LARGEST_COMPILED = 256  # rows in a batch; past this NumPy is as quick
_HAND = 2**20  # cells that are shuffled together in memory
_LARGEST_HAND = 2**25


@dataclass
class Epochs:
    """`rows` have `scaling` applied and `penalty` is on its coefficients, as is the stepper's.

    With `even`, a short last batch takes a step that is short in proportion. `expected` is how
    many steps are sure to come, and `weight` is the mean weight of a row.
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
    _done: int = field(default=0, init=False)

    @property
    def steps(self) -> int:
        return -(-self.rows.n // self.size)

    def run(self, z: np.ndarray, rates: Rates) -> np.ndarray:
        """The coefficients after one epoch."""
        self._done, spare = 0, []
        for hand in _hands(self.rows, int(self.random.integers(2**32))):
            order = self.random.permutation(len(hand))
            whole = len(hand) - len(hand) % self.size
            z = self._through(hand, order[:whole], z, rates)
            spare += [hand.take(order[whole:])] * (whole < len(hand))
        if spare:
            rest = joined(spare)
            z = self._through(rest, np.arange(len(rest)), z, rates)
        return z

    def _through(self, block: Block, order: np.ndarray, z: np.ndarray, at: Rates) -> np.ndarray:
        count, short = -(-len(order) // self.size), len(order) % self.size
        rates = at(self._done, count)
        self._done += count
        if self.even and short:
            rates[-1] *= short / self.size
        long = max(self.expected, self.steps, self.stepper.t) >= COMPILED_FROM
        ready = long or kernel.is_compiled(self.loss.cost, self.stepper.rule)
        take = self._compiled if ready and self.size <= _LARGEST_COMPILED else self._interpreted
        # Short stretches keep Ctrl-C prompt, and a sparse block small when it is made dense.
        stretch = max(2 * _HAND // (self.size * len(z)), 1)
        for first in range(0, count, stretch):
            rows = order[first * self.size : (first + stretch) * self.size]
            z = take(block, rows, z, rates[first : first + stretch])
        return z

    def _interpreted(
        self, block: Block, order: np.ndarray, z: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        scaling, shuffled = self.scaling, block.take(order)
        for step, rate in enumerate(rates):
            batch = shuffled.take(slice(step * self.size, (step + 1) * self.size))
            pull = batch.transposed(batch.weighted(slopes(self.loss, batch, scaling.theta(z))))
            gradient = scaling.gradient(pull / (-len(batch) * self.weight))
            z = self.stepper.step(z, gradient + 2 * self.penalty.l2 * z, rate)
        return z

    def _compiled(
        self, block: Block, order: np.ndarray, z: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        loss, stepper, penalty = self.loss, self.stepper, self.penalty
        if block.is_sparse:
            block, order = block.take(order), np.arange(len(order))
        values = [block.data[name] for name in loss.columns]
        values = values or [np.full(len(block), loss.setting or 0.0)]
        weights = block.weighted(np.full(len(block), 1 / self.weight))
        X = block.X.toarray() if block.is_sparse else block.X
        # One type for every input, or Numba would compile again for each.
        rows = (X, block.y, weights, np.column_stack(values))
        rows = tuple(np.require(array, float, "CW") for array in rows)
        z, m, v = (np.zeros(len(z)) + array for array in (z, stepper.m, stepper.v))
        limits = (
            np.array(array, float)
            for array in (penalty.l1, penalty.l2, penalty.lower, penalty.upper)
        )
        state = (z, m, v, stepper.t, penalty.has_corners, *limits)
        scaling = (self.scaling.mean, self.scaling.factor, float(stepper.unit))
        kernel.compiled(loss.cost, stepper.rule)(rows, order, self.size, rates, scaling, state)
        stepper.m, stepper.v, stepper.t = m, v, stepper.t + len(rates)
        return z

    def noise(self, look: Block, z: np.ndarray) -> "Noise":
        """What the rows of `look` show of the batches' gradients at z."""
        theta, scaling = self.scaling.theta(z), self.scaling
        slope, lengths = slopes(self.loss, look, theta), scaling.squared_lengths(look)
        shares = look.weighted(np.full(len(look), 1 / self.weight))
        mean = scaling.gradient(look.transposed(shares * slope)) / len(look)
        scatter = float(np.mean((shares * slope) ** 2 * lengths))
        square = float(mean @ mean) * (1 - 1 / self.size) + scatter / self.size
        # The parabola that has each row's slope at its residual: 2 for squared loss.
        r = look.residual(theta)
        level = float(np.sum(shares * abs(slope * r)) / (np.sum(shares * r * r) or math.inf))
        heaviest = float(np.sum((shares * lengths) ** 2) / (np.sum(shares * lengths) or 1.0))
        along = look.times(scaling.theta(mean)) ** 2
        widest = float(np.mean(shares * along) / (mean @ mean or 1.0))
        curvature = level * (max(widest, 1.0) * (1 - 1 / self.size) + heaviest / self.size)
        return Noise(square, curvature + 2 * float(self.penalty.l2.max()))

    def rate_for(self, plain_rate: float, noise: "Noise") -> float:
        """The rule's rate that moves as far, for a steady gradient, as gd at `plain_rate` does."""
        stepper, width = self.stepper, len(self.scaling.factor)
        length = math.sqrt(noise.square) / stepper.unit
        typical = np.full(width, length / math.sqrt(width))
        gain = stepper.rule.update(typical, length, 0.0, stepper.v, stepper.t + 1)[1]
        return plain_rate * stepper.unit / float(np.median(gain))


@dataclass(frozen=True)
class Noise:
    """The mean squared length of a batch's gradient, and the curvature that one step meets."""

    square: float
    curvature: float


def slopes(loss: Loss, block: Block, theta: np.ndarray) -> np.ndarray:
    return loss.on(block.y, block.data).value_and_slope(block.residual(theta))[1]


def at_rates(
    evaluate: Evaluate, gap: Gap, z: np.ndarray, epochs: Epochs, at: Rates
) -> Iterator[Iterate]:
    """Epochs at the user's rates, which count every step since the start."""
    while True:
        objective, gradient = evaluate(z)
        yield Iterate(z, objective, gap(z, objective, gradient))
        z = epochs.run(z, lambda _, count: at(epochs.stepper.t, count))


def self_tuned(
    evaluate: Evaluate,
    gap: Gap,
    z: np.ndarray,
    epochs: Epochs,
    look: Block,
    excess: Callable[[float], float],
) -> Iterator[Iterate]:
    """Each epoch starts at Polyak's rate, the `excess` of the objective over the squared length of
    a gradient, and slows to a stop, which lets the noise die down."""
    objective, gradient = evaluate(z)
    stepper, steps, trust, first = epochs.stepper, epochs.steps, 1.0, objective
    stepper.unit = math.sqrt(epochs.noise(look, z).square) or 1.0
    yield Iterate(z, objective, gap(z, objective, gradient))
    while trust > 1e-30:
        noise = epochs.noise(look, z)
        if not (noise.square > 0 and noise.curvature > 0):
            return
        plain = min(4 * excess(objective) / noise.square, 0.5 / noise.curvature)
        peak, sums = trust * epochs.rate_for(plain, noise), (stepper.v, stepper.t)
        ahead = epochs.run(
            z,
            lambda done, count, peak=peak: peak * (1 - np.arange(done, done + count) / steps) ** 2,
        )
        value, gradient = evaluate(ahead)
        stepper.m = 0.0
        if value <= min(first, objective + 3 * excess(objective)):
            trust = min(1.5 * trust, 1.0) if value < objective else trust / 2
            z, objective = ahead, value
            yield Iterate(z, objective, gap(z, objective, gradient))
        else:
            trust, (stepper.v, stepper.t) = trust / 4, sums


def _hands(rows: Rows, seed: int) -> Iterator[Block]:
    """The rows dealt at random into hands that fit in memory. Every block gives to every hand, so
    a sorted table is mixed as well as any. Each hand is one pass, which reads only its own rows."""
    cells = rows.size + 4 * rows.span
    count = max(min(cells // _HAND, 32), cells // _LARGEST_HAND, 1)
    for hand in range(count):

        def deal(block: Block, hand: int = hand) -> Block:
            if count > 1:
                turn = (hand + int(block.numbers[0])) % count if len(block) else 0
                block = block.take(_dealt(len(block), count, seed)[turn])
            return block if rows.n == rows.span else block.where(np.ones(len(block), bool))

        yield rows.gather(deal)


@lru_cache(maxsize=16)
def _dealt(length: int, count: int, seed: int) -> list[np.ndarray]:
    order = np.random.default_rng(seed).permutation(length)
    return [np.sort(order[hand::count]) for hand in range(count)]
