"""Rows set aside for testing: at random, or the later ones."""

from dataclasses import dataclass, replace

import numpy as np

from anyloss.errors import InputError
from anyloss.fitting import Settings
from anyloss.fitting.folds import Fold, folds
from anyloss.fitting.settings import is_integer
from anyloss.rows import Rows


@dataclass(frozen=True, eq=False)
class Splitter:
    """`order` has a number for each row. With it, every test is on rows later than those fitted,
    and rows that tie stay together."""

    order: np.ndarray | None = None

    @classmethod
    def by_column(cls, rows: Rows, name: str) -> "Splitter":
        """In the order of this column of the rows' data, if they have it."""
        return cls(rows.vector(lambda block: block.data[name]) if name in rows.columns else None)

    def holdout(self, rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
        """The rows to fit on, and about this share of all to test on."""
        count = round(share * rows.n)
        if not 0 < count < rows.n:
            left = "fit" if count else "test"
            raise InputError(f"A holdout of {share:g} of {rows.n:,} rows leaves none to {left} on.")
        if self.order is None:
            chosen = np.zeros(rows.span, bool)
            chosen[np.random.default_rng(seed).choice(_present(rows), count, replace=False)] = True
        else:
            chosen = _stages(self.order, rows, np.array([rows.n - count])) > 0
        fold = Fold(chosen.__getitem__)
        return fold.training(rows), fold.testing(rows)

    def folds(self, rows: Rows, settings: Settings) -> list[Fold]:
        """In order, the rows fall into cv + 1 stages, and each but the first is a fold's test."""
        cv = settings.cv
        if self.order is None:
            return folds(cv, rows, settings.seed)
        if not is_integer(cv) or not 2 <= cv < rows.n:
            raise InputError(
                f"To test on later rows, cv must be a number of folds from 2 to {rows.n - 1:,}."
            )
        stages = _stages(self.order, rows, np.arange(1, cv + 1) * rows.n / (cv + 1))
        return [_later(stages, stage) for stage in range(1, cv + 1)]

    def settings(self, rows: Rows, settings: Settings) -> Settings:
        """The settings, such that a penalty left to "cv" is chosen in order too."""
        if self.order is None or not settings.searched:
            return settings
        return replace(settings, cv=self.folds(rows, settings))

    def nested(self, training: Rows, settings: Settings) -> Settings:
        """The settings for the training rows of a fold, which need folds of their own."""
        cv = settings.cv
        if self.order is not None or not settings.searched:
            return self.settings(training, settings)
        if hasattr(cv, "get_n_splits"):
            numbers = _present(training)
            y = training.vector(lambda block: block.y)[numbers]
            pairs = cv.split(np.empty((len(y), 0)), y)
            return replace(settings, cv=[(numbers[train], numbers[test]) for train, test in pairs])
        count = min(cv if is_integer(cv) else Settings.cv, training.n)
        dealt = np.zeros(training.span, np.min_scalar_type(count))
        shuffled = np.random.default_rng(settings.seed).permutation(_present(training))
        dealt[shuffled] = np.arange(training.n) % count
        return replace(settings, cv=[_only(dealt, index) for index in range(count)])


def _present(rows: Rows) -> np.ndarray:
    return np.flatnonzero(rows.vector(lambda block: block.weighted(np.ones(len(block)))))


def _stages(order: np.ndarray, rows: Rows, cuts: np.ndarray) -> np.ndarray:
    """Each row's stage, where a stage ends as near to each count of rows as ties allow."""
    values, counts = np.unique(order[_present(rows)], return_counts=True)
    if len(values) <= len(cuts):
        raise InputError(
            f"Testing on later rows needs {len(cuts) + 1} different values to order by, and the "
            f"rows to split have {len(values)}." + " Use fewer folds." * (len(values) > 2)
        )
    before = np.cumsum(counts) - counts / 2
    steps = np.arange(len(cuts))
    # Every stage keeps at least one value, however many rows tie.
    firsts = np.maximum.accumulate(np.searchsorted(before, cuts) - steps)
    firsts = np.clip(firsts, 1, len(values) - len(cuts)) + steps
    return np.searchsorted(values[firsts], order, "right").astype(np.min_scalar_type(len(cuts)))


def _only(stages: np.ndarray, stage: int) -> Fold:
    return Fold(lambda numbers: stages[numbers] == stage)


def _later(stages: np.ndarray, stage: int) -> Fold:
    return _only(stages, stage)._replace(train=lambda numbers: stages[numbers] < stage)
