"""All the rows of a fit, wherever they are kept."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from anyloss.errors import InputError
from anyloss.rows.block import Block, joined

Terms = tuple[Any, ...]  # numbers and arrays, which add up, and lists, which are joined
Summand = Callable[[Block], Terms]
Selection = Callable[[np.ndarray], np.ndarray]  # row numbers -> which of them are in


class Storage(Protocol):
    def sum(self, summand: Summand, threads: int | None, tall: bool) -> Terms:
        """Add up `summand` over the blocks, in the order of the rows and always in the same way.

        `tall` says that the terms are as large as X'X, so that few, tall blocks are best.
        """
        ...


def plus(first: Terms, second: Terms) -> Terms:
    return tuple(map(operator.add, first, second))


def add(terms: Iterable[Terms]) -> Terms:
    return reduce(plus, terms)


@dataclass(frozen=True)
class Rows:
    """`n` counts the rows of positive weight, and `span` all of them. `size` is the number of
    cells that a pass reads, and `views` are applied to each block on its way to a sum. `whole` is
    the block that the storage was cut from, if there is one."""

    storage: Storage
    names: Sequence[str]
    n: int
    span: int
    weight: float
    size: int
    columns: tuple[str, ...] = ()
    threads: int | None = None
    views: tuple[Callable[[Block], Block], ...] = ()
    whole: Block | None = None

    @property
    def p(self) -> int:
        return len(self.names)

    @property
    def density(self) -> float:
        """The share of the cells that are stored."""
        return min(self.size / (self.n * self.p), 1.0) if self.size else 1.0

    def sum(self, summand: Summand, tall: bool = False) -> Terms:
        """One pass over the rows."""
        if not (views := self.views):
            return self.storage.sum(summand, self.threads, tall)

        def of_view(block: Block) -> Terms:
            for view in views:
                block = view(block)
            return summand(block)

        return self.storage.sum(of_view, self.threads, tall)

    def mean(self, summand: Summand, tall: bool = False) -> Terms:
        return tuple([term / self.weight for term in self.sum(summand, tall)])

    def gather(self, choose: Callable[[Block], Block]) -> Block:
        """The rows that `choose` takes from each block, brought together in memory."""
        return joined(self.sum(lambda block: ([choose(block)],))[0])

    def in_memory(self) -> Block | None:
        """All the rows as one block, those of weight zero included, if that takes no joining."""
        if self.whole is None:
            return None
        return reduce(lambda block, view: view(block), self.views, self.whole)

    def vector(self, entries: Callable[[Block], np.ndarray]) -> np.ndarray:
        """One number for every row, by row number."""
        return self.scattered(self.sum(lambda block: ([(block.places, entries(block))],))[0])

    def scattered(self, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """One vector, from values that each come after their row numbers."""
        vector = np.zeros(self.span)
        for numbers, values in parts:
            vector[numbers] = values
        return vector

    def view(self, change: Callable[[Block], Block], **facts: Any) -> "Rows":
        return replace(self, views=(*self.views, change), **facts)

    def with_ones(self, ones: bool, shift: np.ndarray | None = None) -> "Rows":
        return self.view(lambda block: block.with_ones(ones, shift))

    def with_columns(self, columns: np.ndarray) -> "Rows":
        return self.view(
            lambda block: block.with_matrix(block.matrix.with_columns(columns)),
            names=[self.names[j] for j in columns.tolist()],
            size=self.size * len(columns) // max(self.p, 1),
        )

    def keeping(self, selection: Selection) -> "Rows":
        """The same table, in which the rows outside `selection` have no weight."""
        # In memory, a byte a row saves working the selection out again in every pass.
        marks = None if self.whole is None else selection(np.arange(self.span))

        def selected(block: Block) -> Block:
            inside = selection(block.places) if marks is None else block.part_of(marks)
            return block.with_weights(block.weighted(1.0 * inside))

        kept = self.view(selected)
        n, weight = kept.sum(lambda block: block.census())
        return replace(kept, n=n, weight=weight)

    def sample(self, count: int) -> Block:
        """About `count` rows of positive weight, spread over the table, or all if it has no more.

        One row is drawn from each of many equal stretches, so that neither a sorted table nor a
        periodic one misleads. The draw is the same every time.
        """
        if count >= self.n:
            if self.n < self.span:
                return self.gather(lambda block: block.present())
            return self.in_memory() or self.gather(lambda block: block)
        stretch = self.n / count

        def draw(block: Block) -> Block:
            if isinstance(block.numbers, range) and self.n == self.span:
                return block.take(_spread(block.numbers.start, block.numbers.stop, stretch))
            present = np.flatnonzero(block.each_weight())
            # Were every block counted from zero, all would miss alike when a stretch is long.
            start = int(block.numbers[0]) if len(block) else 0
            return block.take(present[_spread(start, start + len(present), stretch)])

        drawn = self.gather(draw) if self.whole is None or self.views else draw(self.whole)
        return drawn if len(drawn) else self.sample(2 * count + 1)

    def check_finite(self) -> None:
        """Name the first cell that is not finite. A pass that went wrong calls this: one NaN
        spoils every sum, so looking beforehand would be a pass spent for nothing."""
        if found := self.sum(lambda block: (_first_undefined(block),))[0]:
            row, column, value = found[0]
            advice = (
                ' If it is a gap, drop the row or fit with missing="fill".'
                if np.isnan(value)
                else ""
            )
            raise InputError(
                f'X has {spelled(value)} in column "{self.names[column]}", row {row}.{advice}'
            )


def counted(row: int) -> str:
    return f"row {row} (counting from 0)"


def spelled(value: float) -> str:
    return "NaN (a missing value)" if np.isnan(value) else "infinity"


def scrambled(numbers: np.ndarray, seed: int = 0) -> np.ndarray:
    """A number in [0, 1) for each integer, as if at random, but the same in every process."""
    mixed = (numbers.astype(np.uint64) + np.uint64(seed % 2**32 * 2**32 + 1)) * np.uint64(_ODD)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(_ODD)
    return ((mixed ^ (mixed >> np.uint64(32))) >> np.uint64(11)) * 2.0**-53


_ODD = 0x9E3779B97F4A7C15


def _spread(start: int, stop: int, stretch: float) -> np.ndarray:
    """The positions, from `start`, of the drawn rows that fall between two row numbers."""
    stretches = np.arange(int(start / stretch), int(stop / stretch) + 2)
    edges = (stretches * stretch).astype(int)
    drawn = edges[:-1] + (scrambled(stretches[:-1]) * np.diff(edges)).astype(int)
    return drawn[(drawn >= start) & (drawn < stop)] - start


def _first_undefined(block: Block) -> list[tuple[int, int, float]]:
    return [(block.numbers[i], j, value) for i, j, value in block.matrix.undefined()]
