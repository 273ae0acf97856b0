"""The columns of piecewise cubics, kept as one code and one number a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anyloss.compiling import compiled
from anyloss.rows.coded import CODES, VECTOR, Coded


@dataclass(slots=True, eq=False)
class Powers:
    """Row i lies `t[i]` of the way along the piece `codes[i]`, and has 1, t, t^2 and t^3 in that
    piece's columns. A surface has each of those times 1, u, u^2 and u^3, and so four strips of
    four. All of them are multiplied by any `values`.

    A short table's are written out before a fit, so only predictions need a route through NumPy.
    """

    codes: np.ndarray
    pieces: int
    t: np.ndarray
    u: np.ndarray | None = None
    values: np.ndarray | None = None
    compiled: bool = False

    @property
    def strips(self) -> int:
        return 1 if self.u is None else 4

    @property
    def width(self) -> int:
        return 4 * self.strips * self.pieces

    @property
    def size(self) -> int:
        return 4 * self.strips * len(self.codes)

    def add_times(self, coef: np.ndarray, total: np.ndarray) -> None:
        if coef.ndim > 1:
            total += self.to_scipy() @ coef
            return
        tables = np.ascontiguousarray(coef.reshape(-1, self.strips, 4).swapaxes(0, 1))
        if self.u is None and self.values is None:
            self._add_cubic(tables[0], total)
            return
        for table, factor in zip(tables, self._by_strip(np.ones(len(total))), strict=True):
            self._add_cubic(table, cubic := np.zeros(len(total)))
            total += cubic * factor

    def transposed(self, v: np.ndarray) -> np.ndarray:
        return self._sums(self.codes, self.pieces, v).ravel()

    def moments(self, v: np.ndarray) -> np.ndarray:
        """The sums that X' diag(v) X is made of: by piece, power of u and power of t, up to 6."""
        v = v if self.values is None else v * self.values  # the strips bring the other factor
        moments = np.zeros((2 * self.strips - 1, self.pieces, 7))
        for sums, each in zip(moments, self._by_strip(v, len(moments)), strict=True):
            _loop(_add_moments)(sums, self.codes, self.t, each)
        return moments.swapaxes(0, 1)

    def sparse_gram(self, v: np.ndarray) -> Any:
        from scipy.sparse import bsr_array

        of_u, of_t = np.divmod(np.arange(4 * self.strips), 4)
        blocks = self.moments(v)[:, np.add.outer(of_u, of_u), np.add.outer(of_t, of_t)]
        return bsr_array((blocks, np.arange(self.pieces), np.arange(self.pieces + 1)))

    def cross(self, other: "Powers | Coded", v: np.ndarray) -> np.ndarray:
        """These columns' products with the other's, each row multiplied by v."""
        if isinstance(other, Coded):
            pairs = other.codes * np.int32(self.pieces) + self.codes
            v = v if other.values is None else v * other.values
            sums = self._sums(pairs, (other.width + 1) * self.pieces, v)
            return sums.reshape(-1, self.width)[1:].T
        sums = np.zeros((self.pieces, self.strips, 4, other.pieces, other.strips, 4))
        for strip, partly in enumerate(self._by_strip(v)):
            for theirs, each in enumerate(other._by_strip(partly)):
                _loop(_add_pairs)(
                    sums, strip, self.codes, self.t, theirs, other.codes, other.t, each
                )
        return sums.reshape(self.width, other.width)

    def take(self, index: slice | np.ndarray) -> "Powers":
        codes, t = (np.ascontiguousarray(each[index]) for each in (self.codes, self.t))
        u, values = (None if each is None else each[index] for each in (self.u, self.values))
        return Powers(codes, self.pieces, t, u, values, self.compiled)

    def scaled(self, factors: np.ndarray) -> "Powers":
        return replace(self, values=factors if self.values is None else self.values * factors)

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        t, n, count = self.t, len(self.t), 4 * self.strips
        cells = np.empty((n, self.strips, 4))
        for strip, factor in enumerate(self._by_strip(np.ones(n))):
            cells[:, strip] = np.transpose([factor, factor * t, factor * t * t, factor * t * t * t])
        columns = self.codes[:, None] * np.intp(count) + np.arange(count)
        starts = np.arange(n + 1) * count
        return csr_array((cells.ravel(), columns.ravel(), starts), (n, self.width))

    def undefined(self) -> list[tuple[int, int, float]]:
        """The row, column and value of the first cell that is not finite, if there is one."""
        total = sum(each for each in (self.u, self.values) if each is not None) + self.t
        return [(i, 0, total[i]) for i in np.flatnonzero(~np.isfinite(total))[:1].tolist()]

    def joined(self, parts: Sequence[Any]) -> "Powers":
        codes, t, u, values = (
            None if vectors[0] is None else np.concatenate(vectors)
            for vectors in zip(*((p.codes, p.t, p.u, p.values) for p in parts), strict=True)
        )
        assert codes is not None
        assert t is not None
        return Powers(codes, self.pieces, t, u, values, self.compiled)

    def _by_strip(self, v: np.ndarray, count: int | None = None) -> list[np.ndarray]:
        """v times the values, times each power of u."""
        found = [np.ascontiguousarray(v) if self.values is None else v * self.values]
        while len(found) < (count or self.strips):
            found.append(found[-1] * self.u)
        return found

    def _sums(self, codes: np.ndarray, count: int, v: np.ndarray) -> np.ndarray:
        """Of v times each cell, by strip, for each of `count` codes."""
        sums = np.zeros((self.strips, count, 4))
        for strip, each in zip(sums, self._by_strip(v), strict=True):
            _loop(_add_powers)(strip, codes, self.t, each)
        return sums.swapaxes(0, 1)

    def _add_cubic(self, table: np.ndarray, total: np.ndarray) -> None:
        if self.compiled:
            _loop(_add_cubics)(total, table, self.codes, self.t)
            return
        cubic = table[:, 3].take(self.codes)
        for power in 2, 1, 0:
            cubic *= self.t
            cubic += table[:, power].take(self.codes)
        total += cubic


def _add_cubics(total: Any, table: Any, codes: Any, t: Any) -> None:
    for i in range(len(codes)):
        at, x = np.uint32(codes[i]), t[i]
        total[i] += table[at, 0] + x * (table[at, 1] + x * (table[at, 2] + x * table[at, 3]))


# These two differ in a constant, which must be one for the inner loop to be unrolled.
def _add_powers(sums: Any, codes: Any, t: Any, v: Any) -> None:
    for i in range(len(codes)):
        at, x, term = np.uint32(codes[i]), t[i], v[i]
        for power in range(4):
            sums[at, power] += term
            term *= x


def _add_moments(sums: Any, codes: Any, t: Any, v: Any) -> None:
    for i in range(len(codes)):
        at, x, term = np.uint32(codes[i]), t[i], v[i]
        for power in range(7):
            sums[at, power] += term
            term *= x


def _add_pairs(
    sums: Any, strip: int, codes: Any, t: Any, theirs: int, others: Any, u: Any, v: Any
) -> None:
    strips, their_strips, flat = sums.shape[1], sums.shape[4], sums.reshape(-1)
    width = np.uint64(4 * their_strips * sums.shape[3])
    for i in range(len(codes)):
        row, column = 4 * (codes[i] * strips + strip), 4 * (others[i] * their_strips + theirs)
        at, x, y, term = np.uint64(row) * width + np.uint64(column), t[i], u[i], v[i]
        powers = 1.0, y, y * y, y * y * y
        for _ in range(4):
            for power in range(4):
                flat[at + np.uint64(power)] += term * powers[power]
            at, term = at + width, term * x


_STRIP = f"intp, {CODES}, {VECTOR}"
_TABLE = "Array(float64, 2, 'C', readonly=True)"
_ARGUMENTS: dict[Callable[..., None], str] = {
    _add_cubics: f"float64[::1], {_TABLE}, {CODES}, {VECTOR}",
    _add_powers: f"float64[:, ::1], {CODES}, {VECTOR}, {VECTOR}",
    _add_moments: f"float64[:, ::1], {CODES}, {VECTOR}, {VECTOR}",
    _add_pairs: f"Array(float64, 6, 'C'), {_STRIP}, {_STRIP}, {VECTOR}",
}


def _loop(function: Callable[..., None]) -> Callable[..., None]:
    return compiled(function, f"void({_ARGUMENTS[function]})")
