"""Which rows each fold of a cross-validation fits on, and which it tests on."""

from typing import Any, NamedTuple

import numpy as np

from anyloss.errors import InputError
from anyloss.fitting.settings import is_integer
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
    """From a count, a scikit-learn splitter, pairs of row numbers, or folds."""
    if is_integer(cv):
        if not 2 <= cv <= rows.n:
            raise InputError(
                f"cv must be from 2 to the number of rows (n_samples={rows.n}), not {cv}."
            )
        return [Fold(_dealt(int(cv), index, seed)) for index in range(cv)]
    try:
        if hasattr(cv, "get_n_splits"):
            cv = cv.split(np.empty((rows.span, 0)), rows.vector(lambda block: block.y))
        found = [pair if isinstance(pair, Fold) else _listed(rows.span, *pair) for pair in cv]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv must be a number of folds or a splitter ({error}).") from None
    if not found:
        raise InputError("cv gives no folds.")
    return found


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
