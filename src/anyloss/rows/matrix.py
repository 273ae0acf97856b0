"""The columns of some rows, dense and sparse, behind three products."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import anyloss.rows.dense as dense_products
from anyloss.rows.coded import Coded
from anyloss.rows.combined import Combined, cross, with_loops_compiled
from anyloss.rows.compressed import Compressed
from anyloss.rows.gram import Gram

Part = Coded | Combined | Compressed

_MIN_ELIMINATED = 32  # levels; fewer are factored along with the rest at no cost
_MAX_WRITTEN_OUT = 16  # levels that BLAS multiplies faster than their codes are counted
_COMPILED_FROM = 2**24  # products in X'X, which take NumPy about as long as Numba takes to load
SHORT_CELLS = 2**22  # up to this, splines written out cost less than loading Numba
_OFFSET_SHARE = 0.9999  # of a column's mean square; with more, its spread has lost two digits


def _is_narrow(part: Part) -> bool:
    return isinstance(part, Coded) and part.width <= _MAX_WRITTEN_OUT


def _is_never_eliminated(part: Part) -> bool:
    return isinstance(part, Combined) or part.width < _MIN_ELIMINATED


@dataclass(slots=True, eq=False)
class Matrix:
    """The columns are stored as those of `dense`, which may be of any type, and then those of each
    `sparse` part. The j-th stored column is the matrix's column `order[j]`.

    Products see the columns less any `shift`, and then a column of `ones` if there is one.
    """

    dense: np.ndarray
    sparse: tuple[Part, ...] = ()
    order: np.ndarray | None = None
    ones: bool = False
    shift: np.ndarray | None = None
    _worked_out: "Matrix | None" = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, X: Any) -> "Matrix":
        """From an array, which is not copied, or a SciPy sparse matrix."""
        if isinstance(X, Matrix):
            return X
        if isinstance(X, np.ndarray):
            return cls(X)
        return cls(np.empty((X.shape[0], 0)), (Compressed.of(X),))

    @classmethod
    def assembled(
        cls, dense: np.ndarray, places: np.ndarray, parts: Sequence[tuple[np.ndarray, Part]]
    ) -> "Matrix":
        """From parts, each after the places of its columns. The widest category is stored last."""
        parts = [pair for pair in parts if len(pair[0])]
        parts.sort(key=lambda pair: (isinstance(pair[1], Coded), len(pair[0])))
        order = np.concatenate([places, *(places for places, _ in parts)])
        is_sorted = bool((order[1:] > order[:-1]).all())
        return cls(dense, tuple(part for _, part in parts), None if is_sorted else order)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        """How many columns there are, apart from the ones."""
        return self.dense.shape[1] + sum(part.width for part in self.sparse)

    @property
    def size(self) -> int:
        """How many cells are stored."""
        return self.dense.size + sum(part.size for part in self.sparse)

    @property
    def levels(self) -> int:
        """How many columns make the diagonal block of `gram`."""
        last = self.sparse[-1] if self.sparse else None
        return last.width if isinstance(last, Coded) and last.width >= _MIN_ELIMINATED else 0

    def times(self, theta: np.ndarray) -> np.ndarray:
        """X @ theta. `theta` may have a column for each of several models."""
        if not self.ones:
            return self._times(theta)
        product = self._times(theta[:-1])
        product += theta[-1]
        return product

    def taken_from(self, y: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """y - X @ theta."""
        if not self.ones:
            return y - self._times(theta)
        # The intercept goes first: a large offset in y then cancels before anything is rounded.
        difference = y - theta[-1]
        difference -= self._times(theta[:-1])
        return difference

    def furthest(self, theta: np.ndarray) -> float:
        """The largest size in X @ theta, or in the entries of theta for any category's levels, of
        which these rows may lack the rare ones."""
        stored = self._as_stored(theta[: self.width])
        spans = (
            span for span, part in self._spans() if isinstance(part, Coded) and part.values is None
        )
        return float(
            max(
                abs(each).max(initial=0)
                for each in (self.times(theta), *(stored[s] for s in spans))
            )
        )

    def transposed(self, v: np.ndarray) -> np.ndarray:
        """X'v."""
        X = self.worked_out()
        product = dense_products.summed(v, X.dense)
        if not (X.sparse or X.ones) and X.order is None:
            return product
        return self._in_order([product, *(part.transposed(v) for part in X.sparse)], v)

    def gram(self, v: np.ndarray | None = None) -> Gram:
        """X' diag(v) X."""
        if v is not None and 3 * np.count_nonzero(counted := v != 0) < len(v):
            kept = counted.nonzero()[0]
            return self.take(kept).gram(v[kept])
        X = self.worked_out()
        if X.sparse or X.order is not None:
            return X.with_ones_stored()._mixed_gram(np.ones(len(X)) if v is None else v)
        products = dense_products.gram(X.dense, v)
        if not self.ones:
            return Gram.of(products)
        gram = np.empty((len(products) + 1,) * 2)
        gram[:-1, :-1] = products
        gram[-1] = gram[:, -1] = X.transposed(np.ones(len(X)) if v is None else v)
        return Gram.of(gram)

    def gram_diagonal(self, v: np.ndarray | None = None) -> np.ndarray:
        X = self.worked_out()
        if v is None:
            squares, v = np.einsum("ij,ij->j", X.dense, X.dense), np.ones(len(self))
        else:
            squares = np.einsum("i,ij,ij->j", v, X.dense, X.dense)
        return self._in_order([squares, *(part.gram_diagonal(v) for part in X.sparse)], v)

    def level_cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, column and value of each cell in the `levels`. A row has at most one."""
        if not self.levels:
            return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        cells = self.sparse[-1].to_scipy().tocoo()
        return cells.row, self._places()[-self.levels :][cells.col], cells.data

    def take(self, index: slice | np.ndarray) -> "Matrix":
        """These rows."""
        sparse = tuple(part.take(index) for part in self.sparse)
        dense = dense_products.rows_of(self.dense, index)
        return Matrix(dense, sparse, self.order, self.ones, self.shift)

    def with_ones(self, ones: bool, shift: np.ndarray | None = None) -> "Matrix":
        return Matrix(self.dense, self.sparse, self.order, ones, shift)

    def with_columns(self, columns: np.ndarray) -> "Matrix":
        """These columns, which must be sorted, and any ones."""
        places = np.full(self.width, -1)
        places[columns] = np.arange(len(columns))
        narrow = self._placed(places)
        return narrow.with_ones(self.ones, None if self.shift is None else self.shift[columns])

    def replacing(self, columns: np.ndarray, values: np.ndarray) -> "Matrix":
        """With `values` in place of these columns. Any ones become a column like the others."""
        X = self.with_ones_stored()
        places = np.arange(X.width)
        places[columns] = -1
        return X._placed(places, (columns, values))

    def scaled(self, factors: np.ndarray) -> "Matrix":
        """Each row times its factor. Any ones become a column like the others."""
        X = self.with_ones_stored()
        sparse = tuple(part.scaled(factors) for part in X.sparse)
        return Matrix(X.dense * factors[:, None], sparse, X.order)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Matrix":
        """A function of each cell. It must leave 0 and 1 as they are."""
        X = self.worked_out()
        sparse = tuple(part.mapped(function) for part in X.sparse)
        return Matrix(function(X.dense), sparse, self.order, self.ones)

    def worked_out(self) -> "Matrix":
        """The same matrix, stored as its products see it."""
        if self.shift is None and self.dense.dtype == np.float64:
            return self
        if self._worked_out is None:
            dense, sparse = self.dense, self.sparse
            if self.shift is None:
                dense = dense.astype(np.float64)
            else:
                shift = self._as_stored(self.shift)
                dense = dense - shift[: dense.shape[1]]
                sparse = tuple(
                    part.less(shift[span]) if isinstance(part, Compressed) else part
                    for span, part in self._spans()
                )
            self._worked_out = Matrix(dense, sparse, self.order, self.ones)
        return self._worked_out

    def compacted(self, is_written: Callable[[Part], bool] = _is_narrow) -> "Matrix":
        """A copy that suits many products of few rows: in column order, and with some parts written
        out. By default those are the small categories."""
        X, places = self if self.dense.size else self.worked_out(), self._places()
        narrow, wide = [(places[: X.dense.shape[1]], X.dense)], []
        for span, part in X._spans():
            if is_written(part):
                narrow.append((places[span], part.to_array()))
            else:
                wide.append((places[span], part))
        columns = np.sort(np.concatenate([where for where, _ in narrow]))
        dense = np.empty((len(columns), len(self)))
        for where, values in narrow:
            dense[columns.searchsorted(where)] = values.T
        if X.shift is not None:
            dense -= X.shift[columns, None]
        return Matrix.assembled(dense.T, columns, wide).with_ones(self.ones)

    def in_table_of(self, n: int) -> "Matrix":
        """As part of a table of n rows. Only the table's size decides whether loops are compiled,
        so that a fit does not depend on what was run before it."""
        count = sum(isinstance(part, Coded) for part in self.sparse)
        if any(isinstance(part, Combined) for part in self.sparse):
            if n * sum(p.width for p in self.sparse if _is_never_eliminated(p)) <= SHORT_CELLS:
                return self.compacted(_is_never_eliminated).in_table_of(n)
        elif n * count * (count / 2 + self.dense.shape[1] + 1) < _COMPILED_FROM:
            return self
        sparse = tuple(map(with_loops_compiled, self.sparse))
        return Matrix(self.dense, sparse, self.order, self.ones, self.shift)

    def offsets(self) -> np.ndarray | None:
        """What to subtract from the columns that are mostly offset, or None if none is."""
        X = self.with_ones(False)
        if not all(isinstance(p, Compressed) for p in X.sparse):  # a shift would fill cells in
            found = Matrix(X.dense).offsets()
            return None if found is None else self._of_dense(found)
        far = X.transposed(np.ones(len(X))) ** 2 > _OFFSET_SHARE * len(X) * X.gram_diagonal()
        # Unlike the mean, the first value leaves a constant exactly zero.
        return np.where(far, X.take(slice(1)).to_array()[0], 0.0) if far.any() else None

    def centres(self) -> np.ndarray | None:
        """The dense columns' means, or a SciPy matrix's offsets: neither fills a cell in."""
        if not self.dense.size:
            return self.offsets()
        means = np.ones(len(self)) @ self.dense / len(self)
        return self._of_dense(
            np.where(np.isfinite(means), means, 0.0)
        )  # a bad cell must not spread

    def full_columns(self) -> np.ndarray:
        """Those in which most rows have a value."""
        X = self.with_ones(False).mapped(lambda cells: 1.0 * (cells != 0))
        return np.flatnonzero(X.transposed(np.ones(len(X))) > len(X) / 2)

    def to_array(self) -> np.ndarray:
        """Every cell, with any ones written out. It may be the stored array itself."""
        X = self.with_ones_stored()
        stored = np.hstack([X.dense, *(p.to_array() for p in X.sparse)]) if X.sparse else X.dense
        return stored if X.order is None else stored[:, np.argsort(X.order)]

    def in_row_order(self) -> np.ndarray | None:
        """The cells without the ones, if they are stored just so, one row after another."""
        is_as_given = (
            not self.sparse
            and self.order is None
            and self.shift is None
            and self.dense.dtype == float
        )
        return self.dense if is_as_given and self.dense.flags.c_contiguous else None

    def by_column(self) -> Any:
        """A SciPy array compressed by column, without the ones; or None if nothing is sparse."""
        if not self.sparse:
            return None
        from scipy.sparse import csc_array, hstack

        X = self.worked_out()
        parts = [part.to_scipy().tocsc() for part in X.sparse]
        if X.dense.size or len(parts) > 1:
            parts = [hstack([csc_array(X.dense), *parts], format="csc")]
        return parts[0] if X.order is None else parts[0][:, np.argsort(X.order)]

    def undefined(self) -> list[tuple[int, int, float]]:
        """The row, column and value of the first cell that is not finite, if there is one."""
        places, dense = self._places(), self.dense
        found = [(i, places[j], dense[i, j]) for i, j in np.argwhere(~np.isfinite(dense))[:1]]
        for span, part in self._spans():
            found += [(i, places[span][j], value) for i, j, value in part.undefined()]
        return sorted(found)[:1]

    def joined(self, matrices: Sequence["Matrix"]) -> "Matrix":
        """The rows of several matrices like this one."""
        if any([*map(type, other.sparse)] != [*map(type, self.sparse)] for other in matrices):
            arrays = [other.with_ones(False).to_array() for other in matrices]
            return Matrix(np.concatenate(arrays), ones=self.ones, shift=self.shift)
        sparse = (p.joined([m.sparse[i] for m in matrices]) for i, p in enumerate(self.sparse))
        dense = np.concatenate([other.dense for other in matrices])
        return Matrix(dense, tuple(sparse), self.order, self.ones, self.shift)

    def _mixed_gram(self, v: np.ndarray) -> Gram:
        """Filled in as the columns are stored, with the levels last. Any ones must be stored."""
        dense, count, spans = self.dense.shape[1], self.levels, list(self._spans())
        m, scaled = self.width - count, np.multiply(self.dense.T, v, order="C")
        stacked = np.empty((m + count, m))
        stacked[:dense, :dense] = dense_products.gram(self.dense, v)
        for i, (span, part) in enumerate(spans):
            for j, column in enumerate(scaled):
                stacked[span, j] = part.transposed(column)
            for before, other in spans[:i]:
                stacked[span, before] = cross(part, other, v)
            if span.start < m:
                stacked[span, span] = part.gram(v)
                stacked[: span.start, span] = stacked[span, : span.start].T
        if self.order is None:
            inner, border, start = stacked[:m], stacked[m:], m if count else 0
        else:
            places = np.argsort(self.order[:m])
            inner, border = stacked[np.ix_(places, places)], stacked[m:, places]
            start = int(self.order[m]) if count else 0
        levels = self.sparse[-1].gram_diagonal(v) if count else np.zeros(0)
        return Gram(inner, border, levels, start)

    def _times(self, coef: np.ndarray) -> np.ndarray:
        X, coef = self.worked_out(), self._as_stored(coef)
        if not X.sparse:
            return dense_products.times(X.dense, coef)
        product = dense_products.times(X.dense, coef[: X.dense.shape[1]])
        for span, part in X._spans():
            part.add_times(coef[span], product)
        return product

    def _spans(self) -> Iterator[tuple[slice, Part]]:
        """Each sparse part, after its stretch of the stored columns."""
        stop = self.dense.shape[1]
        for part in self.sparse:
            yield slice(stop, stop := stop + part.width), part

    def _places(self) -> np.ndarray:
        return np.arange(self.width) if self.order is None else self.order

    def _of_dense(self, values: np.ndarray) -> np.ndarray:
        """A vector with these entries for the dense columns, and zero for the others."""
        vector = np.zeros(self.width)
        vector[self._places()[: len(values)]] = values
        return vector

    def _as_stored(self, v: np.ndarray) -> np.ndarray:
        return v if self.order is None else v[self.order]

    def _in_order(self, parts: list[Any], v: np.ndarray) -> np.ndarray:
        """One vector from each part's entries. That of any ones is the sum of `v`."""
        if self.ones:
            parts.append([np.add.reduce(v)])
        entries = np.concatenate(parts)
        if self.order is not None:
            entries[self.order] = entries[: len(self.order)].copy()
        return entries

    def _placed(self, places: np.ndarray, *more: tuple[np.ndarray, np.ndarray]) -> "Matrix":
        """Each column moved to its entry of `places`, or left out if that is -1. `more` are further
        dense columns, each after their places."""
        places, parts = self._as_stored(places), []
        for span, part in self._spans():
            kept = np.flatnonzero(places[span] >= 0)
            parts.append(
                (places[span][kept], part if len(kept) == part.width else part.with_columns(kept))
            )
        kept = np.flatnonzero(places[: self.dense.shape[1]] >= 0)
        dense, places = self.dense[:, kept], places[kept]
        for columns, values in more:
            dense, places = np.hstack([dense, values]), np.append(places, columns)
        return Matrix.assembled(dense, places, parts)

    def with_ones_stored(self) -> "Matrix":
        """With any ones as a column like the others."""
        X = self.worked_out()
        if not self.ones:
            return X
        dense = np.empty_like(X.dense, shape=(len(X), X.dense.shape[1] + 1))
        dense[:, :-1], dense[:, -1] = X.dense, 1.0
        if not X.sparse and X.order is None:
            return Matrix(dense)
        return Matrix(dense, X.sparse, np.insert(X._places(), X.dense.shape[1], X.width))
