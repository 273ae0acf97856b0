"""anyloss.compare"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from anyloss import inputs
from anyloss.errors import InputError, Notice, did_you_mean
from anyloss.evaluation import Comparison
from anyloss.evaluation.contest import Contest
from anyloss.problem.losses import LossLike
from anyloss.problem.settings import OPTIONS, Settings, with_names_kept


def compare(
    X: Any,
    y: Any,
    loss: LossLike | Sequence[LossLike] | None = None,
    *,
    l1: Any = None,
    l2: Any = None,
    optimizer: str | Sequence[str] | None = None,
    learning_rate: Any = None,
    score: LossLike | None = None,
    order_by: Any = None,
    groups: Any = None,
    features: Sequence[str] | None = None,
    missing: str | None = None,
    sample_weight: Any = None,
    loss_data: Any = None,
    **options: Any,
) -> Comparison:
    """Fit every combination of the losses, penalties, optimizers and learning rates given.

    Each of those is one value, as for `Regressor`, or a list of alternatives. Losses and penalties
    are cross-validated, and ranked by the mean of the loss `score`, or of the loss that they
    share. With `order_by`, a number or date for each row, the folds test on later rows. With
    `groups`, a label for each row, a group stays within one fold. These, y and `sample_weight` may
    each name a column of X. `options` are the other parameters of `Regressor`, such as `cv`.

    >>> X, y = [[x] for x in range(20)], [2 * x + 100 * (x == 7) for x in range(20)]
    >>> compare(X, y, ["squared", "absolute"], score="absolute").best.label
    'absolute'
    """
    known = OPTIONS
    for name in options:
        if name not in known:
            raise InputError(f'compare has no option "{name}".{did_you_mean(name, known)}')
    given = {
        "loss": loss,
        "l1": l1,
        "l2": l2,
        "optimizer": optimizer,
        "learning_rate": learning_rate,
    }
    contest = Contest.of({name: _alternatives(value) for name, value in given.items()}, score)
    intercept = bool(options.get("fit_intercept", True))
    beside = inputs.Beside(y, sample_weight, loss_data, groups, order_by)
    table = inputs.to_fit(X, beside, contest.losses, features, intercept, missing)
    comparison = contest.run(table.rows, table.target, table.encoding, partial(Settings, **options))
    for notice in table.notices + comparison.notices:
        warnings.warn(notice, Notice, stacklevel=2)
    return comparison.with_models(table.model)


def _alternatives(value: Any) -> list[Any] | None:
    if value is None:
        return None
    if isinstance(named := with_names_kept(value), dict):
        return [named]
    several = isinstance(value, list | tuple) or (hasattr(value, "ndim") and value.ndim)
    return list(value) if several else [value]
