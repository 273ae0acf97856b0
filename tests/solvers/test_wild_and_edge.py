"""Wild values in X, and predictions that run to the edge of a link's range."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

from anyloss import FitError, Notice, Regressor
from oracles import outcomes

WILD = [9_999_999_999, 1e14, 9.96921e36]


def table(loss, n):
    X = np.random.default_rng(0).normal(size=(n, 2))
    return X, outcomes(loss, X @ [0.7, 0.5], 1)


@pytest.mark.parametrize("n", [1000, 20_000, 200_000])
@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize(("loss", "side", "outcome"), [("logistic", 1, 1), ("poisson", -1, 0)])
def test_a_wild_row_that_agrees_with_the_others_changes_nothing(loss, side, outcome, wild, n):
    X, y = table(loss, n)
    X[7, 0], y[7] = side * wild, outcome
    known = Regressor(loss).fit(np.delete(X, 7, 0), np.delete(y, 7))
    assert Regressor(loss).fit(X, y).coef_ == pytest.approx(known.coef_, 1e-5)


@pytest.mark.parametrize("wild", WILD)
def test_a_wild_row_that_disagrees_holds_its_coefficient_at_zero(wild):
    X, y = table("logistic", 1000)
    X[7, 0], y[7] = wild, 0
    known = Regressor("logistic").fit(np.delete(X, 7, 0)[:, 1:], np.delete(y, 7))
    assert Regressor("logistic").fit(X, y).coef_ == pytest.approx([0, *known.coef_], abs=1e-5)


@pytest.mark.parametrize("wild", WILD)
@pytest.mark.parametrize("loss", ["tukey", "tukey(4.685)", "cauchy"])
def test_a_loss_that_levels_off_ignores_a_fill_value_in_x(loss, wild):
    X = table("poisson", 1000)[0]
    y = X @ [1, 2] + np.random.default_rng(1).normal(size=1000)
    known = Regressor(loss).fit(X, y)
    X[7, 0] = wild
    assert Regressor(loss).fit(X, y).coef_ == pytest.approx(known.coef_, abs=0.01)


def test_a_level_whose_counts_are_far_below_the_others_is_within_the_gap():
    rng = np.random.default_rng(1)
    level = rng.integers(0, 300, 200_000)
    y = np.exp(5 + 3 * rng.normal(size=301)[level] + 0.5 * rng.normal(size=200_000))
    model = Regressor("poisson").fit(frame := pd.DataFrame({"c": pd.Categorical(level)}), y)
    p, mean = model.predict(frame), pd.Series(y).groupby(level).transform("mean")
    excess = np.mean(p - mean - mean * np.log(p / mean))
    assert excess <= 1e-10 * model.history_.objective[-1]


@pytest.mark.parametrize(
    ("link", "target"),
    [("log", lambda y: y > 2), ("log", lambda y: -1 - y), ("logit", lambda y: 10 + y)],
    ids=["mostly zeros", "negative", "percentages"],
)
def test_a_median_at_or_past_the_edge_of_the_link_has_no_minimum(link, target):
    X, y = table("poisson", 500)
    with pytest.raises(FitError, match="edge of the link's range"):
        Regressor("absolute", link=link).fit(X[::-1], target(y))


def test_a_level_whose_median_is_zero_has_no_finite_coefficient():
    frame = pd.DataFrame({"c": ["a"] * 151 + ["b"] * 121 + ["z"] * 31})
    y = np.random.default_rng(0).poisson(np.where(frame.c == "z", 0.2, 5))
    with pytest.warns(Notice, match='no finite coefficient for "c=z"'):
        Regressor("absolute", link="log").fit(frame, y)


@pytest.mark.parametrize(
    ("named", "typed", "link"),
    [("poisson", "p - y*log(p)", "log"), ("logistic", "-y*log(p) - (1 - y)*log(1 - p)", "logit")],
)
def test_a_typed_likelihood_scores_as_the_named_one_though_y_has_zeros(named, typed, link):
    X, y = table(named, 500)
    score = Regressor(typed, link=link).fit(X, y).score(X, y)
    assert score == pytest.approx(Regressor(named).fit(X, y).score(X, y), 1e-8)


def test_a_power_below_two_does_not_bounce_across_a_level_of_one_row():
    y, levels = np.r_[np.random.default_rng(0).normal(size=50), 9.0], np.r_[np.zeros(50), 1.0]
    model = Regressor("abs(r)^1.5", start=[0, 0]).fit(levels[:, None], y)
    best = minimize_scalar(lambda p: (abs(y[:50] - p) ** 1.5).sum() / 51, tol=1e-12)
    assert model.history_.objective[-1] == pytest.approx(best.fun, 1e-9)
    assert model.n_iter_ < 30


def test_a_kink_under_a_link_converges_on_a_wide_table():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 300))
    y = np.exp(X[:, 0] + 0.2 * rng.normal(size=100))
    model = Regressor("absolute", link="log", l1=0.1).fit(X, y)
    assert model.converged_
    assert model.coef_[0] == pytest.approx(1, abs=0.05)
