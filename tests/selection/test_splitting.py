import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyloss import InputError
from anyloss.problem.settings import Settings
from anyloss.rows import from_arrays
from anyloss.selection.splitting import Splitter


def blank(n, weights=None):
    return from_arrays(np.zeros((n, 1)), np.zeros(n), weights)


def members(rows):
    return rows.sample(rows.n).places


def test_a_holdout_parts_the_rows_that_have_weight():
    training, testing = Splitter().holdout(blank(200, np.arange(200) % 2), 0.2, seed=0)
    assert (training.n, testing.n) == (80, 20)
    assert sorted([*members(training), *members(testing)]) == list(range(1, 200, 2))


@given(st.lists(st.integers(0, 12), min_size=5).filter(lambda order: len(set(order)) > 3))
def test_ordered_folds_test_on_later_rows_and_keep_ties_together(order):
    order, rows = np.array(order), blank(len(order))
    splitter = Splitter(order)
    pairs = [(f.training(rows), f.testing(rows)) for f in splitter.folds(rows, Settings(cv=3))]
    assert pairs[0][0].n + sum(testing.n for _, testing in pairs) == len(order)
    for training, testing in [*pairs, splitter.holdout(rows, 0.3, seed=0)]:
        assert order[members(training)].max() < order[members(testing)].min()


def test_too_few_values_to_order_by_are_refused():
    with pytest.raises(InputError, match="needs 6 different values"):
        Splitter(np.arange(30) % 3).folds(blank(30), Settings())
