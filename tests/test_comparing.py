import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit, cross_val_predict

from anyloss import InputError, Regressor, compare, metrics

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
Y = 1 + X @ [2, -1, 0] + RNG.standard_t(3, size=120)
LINE = np.arange(1.0, 6)[:, None], 2 * np.arange(1.0, 6) + 3


def test_metrics_are_those_of_predictions_for_unseen_rows_under_one_threshold():
    found = compare(X, Y, ["squared", "huber"], cv=KFold(4), score="max(3*r, -r)")
    for each in found:
        whole = Regressor(each.label).fit(X, Y)
        assert_allclose(each.coef, whole.coef_)
        p = cross_val_predict(Regressor(whole.loss_), X, Y, cv=KFold(4))
        assert each.cost == pytest.approx(np.maximum(3 * (Y - p), p - Y).mean())
        assert each.cv_metrics["r2"] == pytest.approx(metrics.r2(Y, p))
        assert each.cv_metrics["mae"] == pytest.approx(metrics.mae(Y, p))


def test_a_row_counts_as_often_as_it_is_tested_times_its_weight():
    weights, splitter = RNG.integers(1, 4, 120), ShuffleSplit(4, test_size=0.5, random_state=0)
    y, p, w = np.hstack(
        [
            [Y[test], Regressor().fit(X[fit], Y[fit], weights[fit]).predict(X[test]), weights[test]]
            for fit, test in splitter.split(X)
        ]
    )
    found = compare(X, Y, "squared", cv=splitter, sample_weight=weights)[0]
    assert found.cost == pytest.approx(metrics.mse(y, p, w))
    assert found.cv_metrics["r2"] == pytest.approx(metrics.r2(y, p, w))


def test_the_loss_that_matches_the_cost_ranks_first():
    costs = {"margin": np.full(120, 9.0)}
    losses = ["squared", "absolute", "quantile(0.9)"]
    found = compare(X, Y, losses, score="max(margin*r, -r)", loss_data=costs)
    assert found.best is found["quantile(0.9)"]
    assert [each.rank for each in found] == [1, 2, 3]
    assert found[0].cost == pytest.approx(10 * found[0].cv_metrics["loss"])
    assert found[0].cost < found[1].cost < found[2].cost


def test_different_losses_are_not_ranked_without_a_score():
    found = compare(X, Y)
    assert [(each.label, each.rank) for each in found] == [
        ("squared", None),
        ("absolute", None),
        ("huber", None),
    ]
    assert "no ranking" in str(found)
    assert "<table>" in found._repr_html_()


def test_penalties_are_scored_under_one_threshold():
    found = compare(X, Y, "huber", l2=[100, 0])
    assert found.score.startswith("huber(delta=")
    p = cross_val_predict(Regressor(str(found["l2=100"].fit.loss), l2=100), X, Y, cv=KFold(3))
    again = compare(X, Y, "huber", l2=[100, 0], cv=KFold(3))
    delta, size = float(found.score[12:-1]), abs(Y - p)
    cost = np.where(size < delta, size**2 / 2, delta * (size - delta / 2)).mean()
    assert again["l2=100"].cost == pytest.approx(cost)
    assert found.best.label == "l2=0"


@pytest.mark.parametrize("splitter", [KFold(3), TimeSeriesSplit(3)])
def test_a_penalty_is_chosen_afresh_within_each_fold(splitter):
    errors = [
        Y[test] - Regressor(l1="cv", cv=splitter).fit(X[fit], Y[fit]).predict(X[test])
        for fit, test in splitter.split(X)
    ]
    found = compare(X, Y, "squared", l1="cv", cv=splitter)
    assert found[0].cost == pytest.approx(np.mean(np.concatenate(errors) ** 2))


def test_ordered_folds_match_a_time_series_split_of_the_sorted_rows():
    order = RNG.permutation(120)
    dates = np.datetime64("2024-01-01") + order
    found = compare(X[order], Y[order], "squared", order_by=dates, cv=3)
    assert found[0].cost == pytest.approx(compare(X, Y, "squared", cv=TimeSeriesSplit(3))[0].cost)


def test_a_run_that_diverges_is_a_row_with_its_history():
    found = compare(*LINE, optimizer=["gd", "auto"], learning_rate=[0.01, 0.1], max_iter=1000)
    assert {each.label: each.fit.outcome for each in found} == {
        "gd, rate 0.01": "out of iterations",
        "gd, rate 0.1": "diverged",
        "auto": "converged",
    }
    assert found[0].coef[0] == pytest.approx(2.021281045682893)
    assert found[1].history.objective[-1] > found[1].history.objective[0]
    assert found.folds == 0
    assert "0.0845" in str(found)


def test_a_loss_with_no_minimum_ranks_nowhere():
    found = compare(X, Y, ["r", "squared"], score="squared")
    assert [(each.label, each.rank) for each in found] == [("squared", 1), ("r", None)]
    assert "no minimum" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": []}, "empty list"),
        ({"max_itr": 3}, 'Did you mean "max_iter"'),
        ({"score": "cost*r^2"}, 'Unknown name "cost"'),
        ({"order_by": [1, 2]}, "each of the 120 rows"),
        ({"order_by": np.arange(120), "cv": KFold()}, "number of folds"),
        ({"l1": [0, -1]}, "zero or more"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        compare(X, Y, **options)
