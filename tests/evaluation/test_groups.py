"""A group is never split between the rows that are fitted and those that test the fit."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold

from anyloss import InputError, Regressor, compare
from anyloss.keys import GROUPS, ORDER
from anyloss.problem.settings import Settings
from anyloss.rows import from_arrays
from anyloss.selection.folds import present
from anyloss.selection.splitting import Splitter
from cli.running import fitted, run

# Each subject's rows are near copies, and the columns say nothing of a new subject.
RNG = np.random.default_rng(0)
SUBJECT = RNG.permutation(np.arange(400) % 40)
X = RNG.normal(size=(40, 30))[SUBJECT] + 0.01 * RNG.normal(size=(400, 30))
Y = RNG.normal(size=40)[SUBJECT]


def blank(groups, **data):
    return from_arrays(np.zeros((len(groups), 1)), groups, data={GROUPS: groups, **data})


@given(st.lists(st.integers(1, 40), min_size=5, max_size=30), st.integers(0, 9))
def test_folds_and_holdouts_keep_groups_whole(sizes, seed):
    groups = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows, settings = blank(groups), Settings(l2="cv", random_state=seed)
    folds = Splitter.of(rows).folds(rows, settings)
    splits = [(fold.training(rows), fold.testing(rows)) for fold in folds]
    assert sum(testing.n for _, testing in splits) == rows.n
    for training, testing in [*splits, Splitter.of(rows).holdout(rows, 0.3, seed)]:
        assert not set(groups[present(training)]) & set(groups[present(testing)])
        assert training.n + testing.n == rows.n


def test_an_order_decides_the_split():
    rows = blank(np.arange(100) % 10, **{ORDER: np.arange(100)})
    assert present(Splitter.of(rows).holdout(rows, 0.2, 0)[1]).tolist() == list(range(80, 100))


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_a_penalty_is_chosen_for_new_groups(cv):
    leaky = Regressor(l2="cv").fit(X, Y).path_
    honest = Regressor(l2="cv", cv=cv).fit(X, Y, groups=SUBJECT.astype(str)).path_
    assert leaky.mean_scores.min() < 0.5 * Y.var() < honest.mean_scores.min()
    assert honest.values[honest.best] > 100 * leaky.values[leaky.best]


@pytest.mark.parametrize("cv", [5, GroupKFold(4)])
def test_a_comparison_tests_on_new_groups(cv):
    result = compare(X, Y, l2=[0, "cv"], groups=SUBJECT, cv=cv)
    assert result.best.label == "l2=cv"
    assert result["l2=0"].cv_metrics["r2"] < 0


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="takes 5 of them, and the rows to split have 3"):
        Regressor(l2="cv").fit(X, Y, groups=SUBJECT % 3)
    for cv in 2, GroupKFold(2):
        with pytest.raises(InputError, match="within a fold"):
            compare(X, Y, l2=[0, "cv"], cv=cv, groups=SUBJECT % 2)


def test_the_command_line_keeps_groups_whole(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(y=Y, subject=[f"s{each}" for each in SUBJECT])
    table.to_csv(path := tmp_path / "table.csv", index=False)
    options = path, "--target", "y", "--ignore", "subject"
    assert fitted(*options, "--holdout", 0.2)["holdout"]["metrics"]["r2"] > 0.5
    held_out = fitted(*options, "--holdout", 0.2, "--groups", "subject")["holdout"]
    assert held_out["rows"] == 80
    assert held_out["metrics"]["r2"] < 0
    assert fitted(*options, "--l2", "cv", "--groups", "subject")["metrics"]["r2"] < 0.5
    compared = run("compare", *options, "--l2", 0, "--l2", 9, "--groups", "subject", "--json")
    assert {c["label"]: c["rank"] for c in json.loads(compared.out)["contenders"]}["l2=9"] == 1
