"""Columns that repeat others, or nearly do.

X'X loses the digits by which such a column differs from the rest. So the column is replaced by its
residual on them, which the rows do give accurately, and X'X is measured again. That is block
Gram-Schmidt with reorthogonalisation, and it needs only the three products of any storage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from anyloss.problem.curvature import Curvature, Factored, conjugate_gradients
from anyloss.problem.substitution import Substitution
from anyloss.rows import Block, Gram, Matrix, Rows
from anyloss.rows.table import scrambled

EPSILON = float(np.finfo(float).eps)
_LEAST_PIVOT = 1e-7  # of a column's mean square; with less left over, it has lost half its digits
_GRAM_ROUNDING = 1e-12  # a smaller share of a mean square cannot be read from X'X
_MAX_ROUNDS = 8  # each uncovers three or four digits
_INVOLVED = 1e-10  # a column with a smaller share of the null space has it from rounding
_MAX_NAMED = 8


@dataclass(frozen=True, eq=False)
class Dependencies:
    """Hessians are formed in coordinates z, where a model is `forward.times(z)`.

    Nothing but rounding is left of an `aliased` column, and a `constant` one was never more than
    the intercept. `deviations` are the columns' standard deviations, and zero for the intercept.
    """

    forward: Substitution
    backward: Substitution
    aliased: np.ndarray
    constant: np.ndarray
    deviations: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Dependencies":
        identity, nowhere = Substitution.identity(size), np.zeros(size, bool)
        return cls(identity, identity, nowhere, nowhere, np.ones(size))

    @classmethod
    def of(
        cls,
        rows: Rows,
        gram: Gram,
        ridge: np.ndarray,
        shift: np.ndarray | None,
        scale: np.ndarray | None = None,
        least: float = _LEAST_PIVOT,
    ) -> tuple["Dependencies", Gram]:
        """From the mean of x x', which is returned in z. A `ridge` on its diagonal tells columns
        apart as rows do. `shift` has been taken off the columns, but its rounding remains.
        A column is replaced if the others leave under the `least` share of it.

        A `scale` for the columns says that these are only some of their rows. A column that is
        constant on those is then just another that the intercept repeats.
        """
        squares, offsets = gram.diagonal, np.zeros(len(gram))
        if shift is not None:
            offsets[:-1] = abs(shift)
        is_ones = np.arange(len(gram)) >= rows.p
        variances = np.maximum(squares - gram.times(1.0 * is_ones) ** 2, 0)
        constant = variances + ridge <= _GRAM_ROUNDING / 10 * squares + (2 * EPSILON * offsets) ** 2
        constant = constant & ~is_ones if scale is None else squares + ridge == 0
        deviations = (
            np.sqrt(variances) * ~is_ones if scale is None else scale * np.where(is_ones, 1e-3, 1)
        )
        found = replace(cls.none(len(gram)), constant=constant, deviations=deviations)
        blur = EPSILON * (16 * np.sqrt(squares) + 2 * offsets)
        sizes, doubtful = (
            np.sqrt(squares + ridge),
            gram.merged(np.ones(len(gram.inner), bool), gram.levels < 0),
        )
        for _ in range(_MAX_ROUNDS):
            found, doubtful = found._refined(
                rows, gram, ridge, doubtful & ~found.idle, sizes, blur, least
            )
            if not doubtful.any():
                break
            (gram,) = rows.mean(found._terms, tall=True)
        return found, found.masked(gram)

    @cached_property
    def idle(self) -> np.ndarray:
        """The coordinates of z that move no prediction."""
        return self.aliased | self.constant

    @cached_property
    def is_full_rank(self) -> bool:
        return not self.idle.any()

    @cached_property
    def weak(self) -> Substitution:
        """The columns that are replaced by a residual which is more than rounding."""
        kept = ~self.aliased[self.forward.columns]
        return Substitution(self.forward.columns[kept], self.forward.vectors[:, kept])

    @cached_property
    def null(self) -> np.ndarray:
        """A direction for each aliased column, along which no prediction changes."""
        return self.forward.vectors[:, self.aliased[self.forward.columns]]

    @cached_property
    def involved(self) -> np.ndarray:
        """The columns whose coefficients change along the null directions."""
        return np.vecdot(self._projection[0], self._projection[0]) > _INVOLVED

    def undetermined(self, intercept: bool, shift: np.ndarray | None) -> np.ndarray:
        """Which entries of the user's model other values would fit as well as."""
        marks = self.involved | self.constant
        if intercept:
            # The intercept moves with the aliased columns, unless their shifts cancel as they do.
            null = self.null * (self.involved | (np.arange(len(marks)) == len(marks) - 1))[:, None]
            moves = null[-1] - (0 if shift is None else shift @ null[:-1])
            sizes = self.deviations @ abs(null) + (
                0 if shift is None else abs(shift) @ abs(null[:-1])
            )
            marks[-1] = self.constant[-1] or (abs(moves) > _INVOLVED**0.7 * sizes).any()
        return marks

    def applied(self, matrix: Matrix) -> Matrix:
        """The columns of z, though the idle ones are left as they were."""
        columns, vectors = self.weak
        return matrix.replacing(columns, matrix.times(vectors)) if len(columns) else matrix

    def gram(self, matrix: Matrix, v: np.ndarray | None) -> Gram:
        """X' diag(v) X in z."""
        return self.masked(self.applied(matrix).gram(v))

    def masked(self, gram: Gram) -> Gram:
        return gram if self.is_full_rank else gram.scaled(1.0 * ~self.idle)

    def plus_diagonal(self, gram: Gram, extra: np.ndarray) -> Gram:
        """A matrix in z, plus one that is diagonal in the model's own coordinates."""
        if not (len(self.forward.columns) and extra.any()):
            return gram.plus_diagonal(extra)
        return gram + self.forward.congruent((gram * 0.0).plus_diagonal(extra))

    def plus_fusion(self, gram: Gram, fusion: np.ndarray | None) -> Gram:
        """A matrix in z, plus the Hessian of a penalty's fusion."""
        if fusion is None:
            return gram
        return gram + self.forward.congruent((gram * 0.0).plus_differences(2 * fusion))

    def curvature(self, gram: Gram, ridge: np.ndarray) -> "Factored | Substituted":
        """Of a matrix in z, with a ridge on the model's own coordinates."""
        gram = self.plus_diagonal(gram, ridge)
        is_as_given = self.is_full_rank and not len(self.forward.columns)
        return Factored(gram) if is_as_given else Substituted(self, gram)

    def smallest(self, theta: np.ndarray) -> np.ndarray:
        """The model with the same predictions whose coefficients on scaled columns are least."""
        if self.is_full_rank:
            return theta
        (orthonormal, directions), theta = self._projection, theta * ~self.constant
        return theta - directions @ (theta * self.deviations @ orthonormal)

    def notices(self, rows: Rows, intercept: bool, is_smallest: bool) -> list[str]:
        if self.is_full_rank:
            return []
        return rank_notices(rows, self.constant, self.involved, intercept, is_smallest)

    @cached_property
    def _projection(self) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal basis of the null space on scaled columns, and the same as models."""
        orthonormal, triangle = np.linalg.qr(self.null * self.deviations[:, None])
        return orthonormal, self.null @ np.linalg.inv(triangle)

    def _terms(self, block: Block) -> tuple[Gram]:
        return (self.gram(block.matrix, block.weights),)

    def _refined(
        self,
        rows: Rows,
        gram: Gram,
        ridge: np.ndarray,
        doubtful: np.ndarray,
        sizes: np.ndarray,
        blur: np.ndarray,
        least: float,
    ) -> tuple["Dependencies", np.ndarray]:
        """One round, and the columns that it leaves to be measured again."""
        if not doubtful.any():
            return self, doubtful
        total = self.plus_diagonal(self.masked(gram), ridge).plus_diagonal(1.0 * self.idle)
        sizes, rounding = (self.forward.absolute().transposed(v) for v in (sizes, blur))
        floor, doubtful_next = rounding**2, np.zeros_like(doubtful)
        step, pivots = _residuals(total, doubtful, sizes, floor, least)
        if not len(columns := step.columns):
            return self, doubtful_next
        forward = self.forward.then(step)
        is_spent = np.maximum(pivots, _GRAM_ROUNDING * total.diagonal[columns]) <= floor[columns]
        if not is_spent.all():
            # If a random mixture of the residuals vanishes they all do, and need not be measured.
            shares = (0.5 + scrambled(columns)) / sizes[columns]
            mixture = self.forward.times(step.vectors @ shares)
            (square,) = rows.mean(lambda block: (block.total(block.times(mixture) ** 2),))
            is_spent |= square + ridge @ mixture**2 <= (blur @ abs(mixture)) ** 2
        aliased = self.aliased.copy()
        aliased[columns[is_spent]], doubtful_next[columns[~is_spent]] = True, True
        backward = step.negated().then(self.backward)
        return replace(self, forward=forward, backward=backward, aliased=aliased), doubtful_next


class Substituted:
    """A Hessian that is known in z, as a curvature in the model's own coordinates."""

    def __init__(self, dependencies: Dependencies, gram: Gram) -> None:
        self._dependencies, self._gram = dependencies, gram
        self.has_weak_directions = bool(len(dependencies.weak.columns))
        self.in_z = Factored(gram.plus_diagonal(1.0 * dependencies.idle))

    @cached_property
    def _rounded(self) -> Curvature:
        """The matrix itself, which has lost the weak directions."""
        return Factored(self._dependencies.backward.congruent(self._gram))

    @property
    def diagonal(self) -> np.ndarray:
        return self._rounded.diagonal

    def times(self, v: np.ndarray) -> np.ndarray:
        backward = self._dependencies.backward
        return backward.transposed(self._gram.times(backward.times(v)))

    def solve(
        self, v: np.ndarray, free: np.ndarray | None = None, slack: float = 0.0
    ) -> np.ndarray:
        found = self._dependencies
        if free is None:
            z = self.in_z.solve(found.forward.transposed(v) * ~found.idle)
            return found.smallest(found.forward.times(z))
        if not (count := len(found.weak.columns)):
            return self._rounded.solve(v, free)
        # The rounded matrix is wrong in only so many directions, and each takes a step or two.
        ridge = _GRAM_ROUNDING / 10 * self.diagonal * found.aliased
        return conjugate_gradients(
            lambda u: self.times(u) + ridge * u,
            lambda u: self._rounded.solve(u, free),
            v,
            share=EPSILON**2,
            slack=0.0,
            most=2 * count + 4,
        )


def factor_of(curvature: Factored | Substituted) -> Factored:
    return curvature if isinstance(curvature, Factored) else curvature.in_z


def _residuals(
    gram: Gram, doubtful: np.ndarray, sizes: np.ndarray, floor: np.ndarray, least: float
) -> tuple[Substitution, np.ndarray]:
    """The `doubtful` columns of which the others leave too little, as combinations that give their
    residuals; and the mean squares of those.

    A pivoted Cholesky factor takes them largest first against their `sizes`, down to the `least`
    share of the largest or to their `floor`.
    """
    from scipy.linalg import solve_triangular
    from scipy.linalg.lapack import dpstrf

    factored, places = Factored(gram), gram.split(np.arange(len(gram)))[0]
    matrix, sure, open_ = factored.complement, ~doubtful[places], np.flatnonzero(doubtful[places])
    on_sure = np.linalg.solve(matrix[np.ix_(sure, sure)], matrix[np.ix_(sure, open_)])
    columns = places[open_]
    squares = gram.diagonal[columns]
    tolerance = least * np.max(squares / sizes[columns] ** 2)
    units = np.sqrt(squares / np.maximum(tolerance * sizes[columns] ** 2, floor[columns]))
    left = (
        (matrix[np.ix_(open_, open_)] - matrix[np.ix_(open_, sure)] @ on_sure)
        * units
        * units[:, None]
    )
    upper, order, rank, _ = dpstrf(left, tol=1.0)
    rank = rank if left.diagonal().max() > 1 else 0  # LAPACK never tests the first pivot
    strong, weak = order[:rank] - 1, order[rank:] - 1
    shares = np.zeros((len(open_), len(weak)))
    if rank:
        shares[strong] = -solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
        shares *= units[:, None] / np.where(units[weak] > 0, units[weak], 1.0)
    shares[weak] = np.eye(len(weak))
    inner = np.zeros((len(places), len(weak)))
    inner[open_], inner[sure] = shares, -on_sure @ shares
    vectors = factored.extended(inner) * factored.scale[columns[weak]]
    vectors[columns[weak]] = np.eye(len(weak))
    pivots = np.sum(inner * (matrix @ inner), axis=0) * squares[weak]
    return Substitution(columns[weak], vectors), pivots


def rank_notices(
    rows: Rows, constant: np.ndarray, aliased: np.ndarray, intercept: bool, is_smallest: bool
) -> list[str]:
    """`is_smallest` says that the coefficients are the smallest that fit as well."""
    notices = []
    if constant.any():
        what = "constant" if intercept else "all zero"
        given = "given a coefficient of 0" if is_smallest else "of no use"
        notices.append(f"{_subject(rows.names, constant)} {what}, and so {given}.")
    if aliased.any():
        cause = "one is a combination of the others" + (" and the intercept" if intercept else "")
        cause = "there are more columns than rows" if rows.p >= rows.n else cause
        chosen = "the coefficients are the smallest that give them"
        chosen = chosen if is_smallest else "other coefficients may give them too"
        notices.append(
            f"{_subject(rows.names, aliased)} aliased: {cause}. The predictions are right, and "
            f"{chosen}."
        )
    return notices


def _subject(names: Sequence[str], marks: np.ndarray) -> str:
    columns = np.flatnonzero(marks).tolist()
    listed = ", ".join(f'"{names[j]}"' for j in columns[:_MAX_NAMED])
    more = f" and {len(columns) - _MAX_NAMED:,} more" if len(columns) > _MAX_NAMED else ""
    return f"Column {listed} is" if len(columns) == 1 else f"Columns {listed}{more} are"
