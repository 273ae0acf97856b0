"""Which rows each fold of a cross-validation fits on, and which it tests on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.keys import GROUPS
from anyloss.problem.settings import is_integer
from anyloss.rows import Rows
from anyloss.rows.table import Selection, scrambled


class Fold(NamedTuple):
    """`train` is None if it is every row that is not tested on."""

    test: Selection
    train: Selection | None = None

    def training(self, rows: Rows) -> Rows:
        test = self.test
        return _nonempty(rows.keeping(self.train or (lambda numbers: ~test(numbers))))

    def testing(self, rows: Rows) -> Rows:
        return _nonempty(rows.keeping(self.test))


def folds(cv: Any, rows: Rows, seed: int) -> list[Fold]:
    """From a count, a scikit-learn splitter, pairs of row numbers, or folds.

    If the rows have groups, a count keeps each within one fold, and a splitter is passed them.
    """
    groups = groups_of(rows)
    if is_integer(cv):
        if not 2 <= cv <= rows.n:
            raise InputError(
                f"cv must be from 2 to the number of rows (n_samples={rows.n}), not {cv}."
            )
        if groups is not None:
            stages = group_stages(groups, rows, np.arange(1, cv) * rows.n / cv, seed)
            return [only(stages, index) for index in range(cv)]
        return [Fold(_dealt(int(cv), index, seed)) for index in range(cv)]
    try:
        if hasattr(cv, "get_n_splits"):
            cv = split(cv, rows.vector(lambda block: block.y), groups)
        found = [pair if isinstance(pair, Fold) else _listed(rows.span, *pair) for pair in cv]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv must be a number of folds or a splitter ({error}).") from None
    if not found:
        raise InputError("cv gives no folds.")
    return found


def split(splitter: Any, y: np.ndarray, groups: np.ndarray | None) -> Iterable[Any]:
    """A scikit-learn splitter's pairs of row numbers."""
    X = np.empty((len(y), 0))
    if groups is None:
        return splitter.split(X, y)
    return splitter.split(X, y, np.unique(groups, return_inverse=True)[1])


def groups_of(rows: Rows) -> np.ndarray | None:
    return rows.vector(lambda block: block.data[GROUPS]) if GROUPS in rows.columns else None


def present(rows: Rows) -> np.ndarray:
    """The numbers of the rows that have weight."""
    return np.flatnonzero(rows.vector(lambda block: block.each_weight()))


def group_stages(groups: np.ndarray, rows: Rows, cuts: np.ndarray, seed: int) -> np.ndarray:
    """As `ordered_stages`, with the groups in a random order."""
    if (count := len(np.unique(groups[present(rows)]))) <= len(cuts):
        raise InputError(
            f"Keeping groups whole takes {len(cuts) + 1} of them, and the rows to split have "
            f"{count}." + (" Use fewer folds." if count > 1 else "")
        )
    labels, codes = np.unique(groups, return_inverse=True)
    return ordered_stages(np.random.default_rng(seed).permutation(len(labels))[codes], rows, cuts)


def ordered_stages(order: np.ndarray, rows: Rows, cuts: np.ndarray) -> np.ndarray:
    """Each row's stage, where a stage ends as near to each count of rows as ties allow."""
    values, counts = np.unique(order[present(rows)], return_counts=True)
    if len(values) <= len(cuts):
        raise InputError(
            f"Testing on later rows needs {len(cuts) + 1} different values to order by, and the "
            f"rows to split have {len(values)}." + (" Use fewer folds." if len(values) > 2 else "")
        )
    before = np.cumsum(counts) - counts / 2
    steps = np.arange(len(cuts))
    # Every stage keeps at least one value, however many rows tie.
    firsts = np.maximum.accumulate(np.searchsorted(before, cuts) - steps)
    firsts = np.clip(firsts, 1, len(values) - len(cuts)) + steps
    return np.searchsorted(values[firsts], order, "right").astype(np.min_scalar_type(len(cuts)))


def only(stages: np.ndarray, stage: int) -> Fold:
    return Fold(lambda numbers: stages[numbers] == stage)


def _dealt(count: int, index: int, seed: int) -> Selection:
    """Each run of `count` rows is dealt round the folds from a random one. The folds are even
    however the table is sorted, and no list of them is needed."""

    def selection(numbers: np.ndarray) -> np.ndarray:
        first = (scrambled(numbers // count, seed) * count).astype(int)
        return (numbers + first) % count == index

    return selection


def _listed(span: int, train: Any, test: Any) -> Fold:
    training, testing = np.zeros((2, span), bool)
    training[train], testing[test] = True, True
    return Fold(testing.__getitem__, None if (training ^ testing).all() else training.__getitem__)


def _nonempty(rows: Rows) -> Rows:
    if not rows.n:
        raise InputError("A fold of the cross-validation has no rows with weight. Use fewer folds.")
    return rows
