"""Stochastic and mini-batch descent: every row once an epoch, in an order that a seed decides."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from anyloss.problem.penalty import Penalty
from anyloss.problem.typical import secant_curvature
from anyloss.rows import Block, Rows
from anyloss.rows.block import joined
from anyloss.solvers.loop import Iterate
from anyloss.solvers.textbook import kernel
from anyloss.solvers.textbook.rates import Schedule
from anyloss.solvers.textbook.rules import Rule
from anyloss.solvers.textbook.scaled import Scaled
from anyloss.solvers.textbook.stepping import Controller, Gap, Stepper, Stretch

Rates = Callable[[int, int], np.ndarray]  # from this step of the epoch on, this many

COMPILED_FROM = 50_000  # steps, which take NumPy about as long as Numba takes to compile
_LARGEST_COMPILED = 256  # rows in a batch; past this NumPy is as quick
_CHUNK_CELLS = 2**19  # taken at a time, which keeps Ctrl-C prompt and any copy of the rows small
_PART_CELLS, _MAX_PART_CELLS = 2**20, 2**25  # shuffled together in memory
_MAX_PARTS = 32  # each costs a pass, so parts grow before there are more
_POLYAK = 4  # times Polyak's rate at the start of an epoch, which then slows down
_SETTLED = 4  # an epoch that would shrink an error by e to this power must slow to a stop


def stepper_for(rule: Rule, penalty: Penalty) -> Stepper:
    return Stepper(rule, penalty.prox if penalty.is_nonsmooth else None)


@dataclass(frozen=True)
class Noise:
    """The mean squared length of a batch's gradient, and the curvature that one step meets."""

    mean_square: float
    curvature: float
    loss_curvature: float

    @property
    def safe_rate(self) -> float:
        """A quarter of the largest at which gd is stable, since some batches are steeper."""
        return 0.5 / self.curvature

    def __bool__(self) -> bool:
        return self.mean_square > 0 and self.curvature > 0


@dataclass
class Epochs:
    """With `even`, a short last batch takes a step that is short in proportion. `expected` is how
    many steps are likely to come, and `taken` how many have been. `weight` is a row's mean weight.
    """

    scaled: Scaled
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
        return -(-self.scaled.rows.n // self.size)

    def run(self, z: np.ndarray, rates: Rates) -> np.ndarray:
        """The coefficients after one epoch."""
        self._done, spare = 0, []
        for part in _parts(self.scaled.rows, int(self.random.integers(2**32))):
            order = np.arange(len(part)) if part.weights is None else np.flatnonzero(part.weights)
            self.random.shuffle(order)
            whole = len(order) - len(order) % self.size
            z = self._through(part, order[:whole], z, rates)
            if whole < len(order):
                spare.append(part.take(order[whole:]))
        if spare:
            rest = joined(spare)
            z = self._through(rest, np.arange(len(rest)), z, rates)
        return z

    def run_on(self, schedule: Schedule, z: np.ndarray) -> np.ndarray:
        """One epoch at the user's rates, which count every step since the start."""
        return self.run(z, lambda _, count: schedule.rates(self.stepper.t, count))

    def _through(self, block: Block, order: np.ndarray, z: np.ndarray, at: Rates) -> np.ndarray:
        chunk = max(_CHUNK_CELLS // (self.size * len(z)), 1) * self.size
        for first in range(0, len(order), chunk):
            rows = order[first : first + chunk]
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
        loss, scaling, penalty = self.scaled.loss, self.scaled.scaling, self.scaled.penalty
        for step, rate in enumerate(rates):
            batch = shuffled.take(slice(step * self.size, (step + 1) * self.size))
            descent = batch.transposed(batch.weighted(loss.at(batch, scaling.theta(z)).slope()))
            gradient = scaling.gradient(descent / (-len(batch) * self.weight))
            z = self.stepper.step(z, gradient + penalty.gradient(z), rate)
        return z

    @property
    def _kind(self) -> kernel.Kind:
        scaled = self.scaled
        columns = scaled.rows.p if scaled.rows.p <= kernel.MAX_UNROLLED else 0
        return kernel.Kind(
            scaled.loss.cost, self.stepper.rule, columns, scaled.penalty.is_nonsmooth
        )

    def _compiled(
        self, block: Block, order: np.ndarray, z: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        loss, scaling, penalty = self.scaled.loss, self.scaled.scaling, self.scaled.penalty
        stepper = self.stepper
        X = None if loss.columns else block.matrix.in_row_order()
        if X is None:
            block, order = block.take(order), np.arange(len(order))
            X = np.ascontiguousarray(block.with_ones(False, block.matrix.shift).matrix.to_array())
        weights = np.broadcast_to(1.0, len(block)) if block.weights is None else block.weights
        offsets = np.broadcast_to(0.0, len(block)) if block.offset is None else block.offset
        values = np.broadcast_to(loss.setting or 0.0, (len(block), 1))
        if loss.columns:
            values = np.column_stack([block.data[name] for name in loss.columns])
        fixed = [scaling.mean, scaling.factor, penalty.l1, penalty.l2, penalty.lower, penalty.upper]
        state = np.zeros((3, X.shape[1] + 1))
        state[0, : len(z)], state[1, : len(z)], state[2, : len(z)] = z, stepper.m, stepper.v
        kernel.compiled(self._kind)(
            X, block.y, offsets, weights, values, order, self.size, rates,
            np.array(fixed), state, stepper.t, stepper.unit, self.weight, scaling.intercept,
        )  # fmt: skip
        z, stepper.m, stepper.v = state[:, : len(z)]
        stepper.t += len(rates)
        return z

    def noise(self, z: np.ndarray) -> Noise:
        """What the sample shows of the batches' gradients at z."""
        scaled, size = self.scaled, self.size
        sample, scaling, r = scaled.sample, scaled.scaling, scaled.arguments(z)
        shares = sample.weighted(np.full(len(sample), 1 / self.weight))
        slopes = shares * scaled.loss.on(sample).value_and_slope(r)[1]
        lengths = scaling.squared_lengths(sample)
        mean = scaling.gradient(sample.transposed(slopes)) / len(sample)
        mean_square = mean @ mean * (1 - 1 / size) + np.mean(slopes**2 * lengths) / size
        # One row meets its own squared length; a large batch, the columns' variance along its way.
        of_row = np.sum((shares * lengths) ** 2) / (np.sum(shares * lengths) or 1.0)
        of_batch = np.mean(shares * sample.times(scaling.theta(mean)) ** 2) / (mean @ mean or 1.0)
        of_loss = secant_curvature(scaled.loss, sample, r)
        curvature = of_loss * (max(of_batch, 1.0) * (1 - 1 / size) + of_row / size)
        return Noise(float(mean_square), float(curvature + 2 * scaled.penalty.l2.max()), of_loss)

    def rate_for(self, gd_rate: float, noise: Noise) -> float:
        """The rule's rate that moves as far, for a steady gradient, as gd at `gd_rate` does."""
        width = len(self.scaled.scaling.factor)
        typical = np.full(width, math.sqrt(noise.mean_square / width))
        return float(gd_rate / np.median(self.stepper.steady_gain(typical)))

    def slowing(self, z: np.ndarray, noise: Noise, gd_rate: float) -> np.ndarray:
        """One epoch that slows to a stop, which lets the noise die down. In one that moves little
        the rates stay level, so that the rows' noise cancels instead."""
        reach = gd_rate * noise.loss_curvature * self.steps / _SETTLED
        brake, peak = min(reach, 1.0) ** 2 / self.steps, self.rate_for(gd_rate, noise)
        return self.run(
            z, lambda done, count: peak * (1 - brake * np.arange(done, done + count, 1.0)) ** 2
        )


def tuned_epochs(epochs: Epochs, gap: Gap, z: np.ndarray) -> Iterator[Iterate]:
    """Epochs at the automatic rate. The suggested one is Polyak's: what is left to gain, over the
    squared length of a batch's gradient.

    What is left is estimated from the whole gradient, and from the curvature that the last epoch
    met along its way (Barzilai and Borwein's).
    """
    control, penalty = Controller(epochs.scaled.evaluate, epochs.stepper, z), epochs.scaled.penalty
    yield control.iterate(gap)
    noise = epochs.noise(z)
    epochs.stepper.unit, curvature = math.sqrt(noise.mean_square), noise.loss_curvature
    while noise:
        z, gradient = control.x, control.gradient
        excess = _excess(penalty, z, gradient, curvature or noise.curvature)
        rate = min(_POLYAK * excess / noise.mean_square, noise.safe_rate)
        if not control.advance(Stretch(partial(epochs.slowing, z, noise), rate, noise.safe_rate)):
            return
        yield control.iterate(gap)
        noise, move = epochs.noise(control.x), control.x - z
        met = float(move @ (control.gradient - gradient))
        curvature = met / float(move @ move) if met > 0 else noise.loss_curvature


def _excess(penalty: Penalty, z: np.ndarray, gradient: np.ndarray, curvature: float) -> float:
    """How far the objective would fall if it had this curvature in every direction."""
    target = penalty.prox(z - gradient / curvature, 1 / curvature)
    move = target - z
    return -float(move @ (gradient + curvature / 2 * move)) - penalty.rise(z, target)


def _parts(rows: Rows, seed: int) -> Iterator[Block]:
    """The rows dealt at random into parts that fit in memory. Every block gives to every part, so
    a sorted table is mixed as well as any. Each part is one pass, which reads only its own rows."""
    if (whole := rows.in_memory()) is not None:
        yield whole
        return
    cells = rows.size + 4 * rows.span
    count = max(min(cells // _PART_CELLS, _MAX_PARTS), cells // _MAX_PART_CELLS, 1)
    for part in range(count):

        def deal(block: Block, part: int = part) -> Block:
            turn = (part + int(block.numbers[0])) % count if len(block) else 0
            return block.take(_dealt(len(block), count, seed)[turn])

        yield rows.gather(deal)


@lru_cache(maxsize=16)
def _dealt(length: int, count: int, seed: int) -> list[np.ndarray]:
    order = np.random.default_rng(seed).permutation(length)
    return [np.sort(order[part::count]) for part in range(count)]
