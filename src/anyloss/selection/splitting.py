"""Rows set aside for testing: at random, by whole groups, or the later ones."""

from dataclasses import dataclass, replace

import numpy as np

from anyloss.errors import InputError
from anyloss.keys import ORDER
from anyloss.problem.settings import Settings, is_integer
from anyloss.rows import Rows
from anyloss.selection.folds import (
    Fold,
    folds,
    group_stages,
    groups_of,
    only,
    ordered_stages,
    present,
    split,
)

_NESTED = "Choosing a penalty within a fold means splitting its training rows again"


@dataclass(frozen=True, eq=False)
class Splitter:
    """`order` has a number for each row. With it, every test is on rows later than those fitted,
    and rows that tie stay together. Without it, any groups that the rows have stay together."""

    order: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows) -> "Splitter":
        return cls(rows.vector(lambda block: block.data[ORDER]) if ORDER in rows.columns else None)

    def holdout(self, rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
        """The rows to fit on, and about this share of all to test on."""
        count = round(share * rows.n)
        if not 0 < count < rows.n:
            left = "fit" if count else "test"
            raise InputError(f"A holdout of {share:g} of {rows.n:,} rows leaves none to {left} on.")
        cut = np.array([rows.n - count])
        if self.order is not None:
            chosen = ordered_stages(self.order, rows, cut) > 0
        elif (groups := groups_of(rows)) is not None:
            chosen = group_stages(groups, rows, cut, seed) > 0
        else:
            chosen = np.zeros(rows.span, bool)
            chosen[np.random.default_rng(seed).choice(present(rows), count, replace=False)] = True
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
        stages = ordered_stages(self.order, rows, np.arange(1, cv + 1) * rows.n / (cv + 1))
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
        groups = groups_of(training)
        if hasattr(cv, "get_n_splits"):
            numbers = present(training)
            y = training.vector(lambda block: block.y)[numbers]
            try:
                pairs = list(split(cv, y, None if groups is None else groups[numbers]))
            except ValueError as error:
                raise InputError(f"{_NESTED}, and the splitter cannot ({error}).") from None
            return replace(settings, cv=[(numbers[train], numbers[test]) for train, test in pairs])
        count = min(cv if is_integer(cv) else Settings.cv, training.n)
        if groups is not None:
            if (left := len(np.unique(groups[present(training)]))) < 2:
                raise InputError(f"{_NESTED}, and they are all in one group. Use more groups.")
            return replace(settings, cv=min(count, left))
        dealt = np.zeros(training.span, np.min_scalar_type(count))
        shuffled = np.random.default_rng(settings.seed).permutation(present(training))
        dealt[shuffled] = np.arange(training.n) % count
        return replace(settings, cv=[only(dealt, index) for index in range(count)])


def _later(stages: np.ndarray, stage: int) -> Fold:
    return only(stages, stage)._replace(train=lambda numbers: stages[numbers] < stage)
