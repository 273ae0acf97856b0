"""Inputs whose answers are published, or can be worked out by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

from anyloss import FitError, InputError, Notice, Regressor
from oracles import FIVE_X, FIVE_Y, table

NIST_DIGITS = {"Norris": 12, "Pontius": 12, "NoInt1": 14, "NoInt2": 14, "Filip": 7, "Longley": 12}
NIST_DIGITS |= {f"Wampler{i + 1}": digits for i, digits in enumerate([9, 12, 9, 7, 5.5])}


@pytest.mark.parametrize(
    ("options", "weights", "line"),
    [
        ({}, None, (0.6, 2.2)),
        ({}, [1, 2, 3, 0, 1], (23 / 33, 79 / 33)),
        ({"l1": 0.4}, None, (0.5, 2.5)),
        ({"l2": 1}, None, (0.4, 2.8)),
    ],
)
def test_the_five_points(options, weights, line):
    model = Regressor(**options).fit(FIVE_X, FIVE_Y, sample_weight=weights)
    assert (model.coef_[0], model.intercept_) == pytest.approx(line, 1e-14)


@pytest.mark.parametrize(("name", "digits"), NIST_DIGITS.items())
def test_nist_certified_coefficients(reference, name, digits):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    data = np.loadtxt(reference / f"nist/{name}.csv", delimiter=",", skiprows=1)
    X = data[:, 1:] ** np.arange(1, certified["degree"] + 1) if name != "Longley" else data[:, 1:]
    model = Regressor(fit_intercept=certified["intercept"]).fit(X, data[:, 0])
    found = [model.intercept_] * certified["intercept"] + list(model.coef_)
    assert model.converged_
    assert found == pytest.approx(list(map(float, certified["coef"])), rel=10**-digits, abs=0)


@pytest.fixture
def housing(reference):
    frame = pd.read_csv(reference / "housing/housing.csv").dropna()
    return frame.drop(columns="median_house_value"), frame["median_house_value"]


def test_housing_coefficients(housing):
    squared, huber = Regressor().fit(*housing), Regressor("huber").fit(*housing)
    income = squared.coef_names_.index("median_income")
    assert squared.coef_[income] == pytest.approx(39259.573, abs=5e-4)
    assert squared.score(*housing) == pytest.approx(0.64646383, abs=5e-9)
    assert huber.coef_[income] == pytest.approx(40870, abs=0.5)
    assert huber.loss_.startswith("huber(delta=70133.")


@pytest.mark.parametrize(
    ("loss", "least"),
    [("absolute", 48478.45347), ("quantile(0.9)", 14097.42454), ("logcosh", 48477.76064)],
)
def test_housing_least_mean_loss(housing, loss, least):
    model = Regressor(loss).fit(*housing)
    assert model.converged_
    assert model.history_.objective[-1] == pytest.approx(least, abs=5e-6)


def test_a_piecewise_formula_without_an_intercept():
    model = Regressor("where(r > 0, 3*r^2, r^2)", fit_intercept=False)
    assert model.fit(np.ones((4, 1)), [1, 2, 3, 10]).coef_ == pytest.approx([6])
    assert model.intercept_ == 0


@pytest.mark.parametrize("loss", ["huber", "absolute", "tukey"])
@pytest.mark.parametrize("wild", [1e3, 1e12])
def test_timestamps_with_one_wild_value(loss, wild):
    steps = np.arange(20.0)
    X, y = (1.7e9 + 3600 * steps)[:, None], 5 + 2 * steps
    y[10] = wild
    model = Regressor(loss).fit(X, y)
    assert model.converged_
    assert model.predict(X) == pytest.approx(5 + 2 * steps, abs=1e-8)


@pytest.mark.parametrize("loss", ["huber", "absolute", "pseudo_huber", "cauchy"])
def test_ninety_points_of_a_hundred_on_a_line(loss):
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 10, 100)
    model = Regressor(loss).fit(
        x[:, None], 2 * x + 3 + (x > np.sort(x)[89]) * rng.normal(0, 9, 100)
    )
    assert model.converged_
    assert (model.coef_[0], model.intercept_) == pytest.approx((2, 3), 1e-10)


@pytest.mark.parametrize("loss", ["squared", "huber(1)", "absolute"])
@pytest.mark.parametrize("n", [41, 200_001])
def test_repeated_and_constant_columns_get_the_smallest_coefficients(loss, n):
    X, y = table(n, 2)
    plain = Regressor(loss).fit(X, y)
    wider = np.c_[X, 10 * X[:, 0], np.full(n, 0.1), np.ones(n)]
    with pytest.warns(Notice) as caught:
        model = Regressor(loss).fit(wider, y)
    a, b = plain.coef_
    assert model.coef_ == pytest.approx([a / 2, b, a / 20, 0, 0], rel=1e-5, abs=1e-12)
    assert model.intercept_ == pytest.approx(plain.intercept_, 1e-5)
    assert str(caught[0].message).startswith('Columns "x3", "x4" are constant')
    assert str(caught[1].message).startswith('Columns "x0", "x2" are aliased')


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_more_columns_than_rows(loss):
    X, y = table(10, 25)
    with pytest.warns(Notice, match="more columns than rows"):
        model = Regressor(loss).fit(X * np.arange(1, 26), y)
    smallest = np.linalg.pinv((X - X.mean(0)) / X.std(0), 1e-10) @ y / X.std(0)
    assert model.coef_ * np.arange(1, 26) == pytest.approx(smallest, 1e-8)


@pytest.mark.parametrize(
    "loss", ["r", "-r^2", "exp(r)", "-abs(y)*r", "max(r, 2*r)", "log(1+exp(-y*p))"]
)
def test_a_loss_with_no_minimum_is_an_error_that_carries_its_history(loss):
    with pytest.raises(FitError, match="no minimum") as caught:
        Regressor(loss).fit(FIVE_X, [-1, -1, 1, 1, 1])
    assert len(caught.value.history) >= 1


@pytest.mark.parametrize("intercept", [True, False])
def test_a_loss_that_is_undefined_at_zero(intercept):
    rng = np.random.default_rng(4)
    X = rng.uniform(0.1, 10, (200, 2))
    y = (X[:, 0] ** 2 + 0.1 * X[:, 1]) * rng.lognormal(0, 0.3, 200)
    model = Regressor("(log(p) - log(y))^2", fit_intercept=intercept).fit(X, y)
    A = np.c_[X, np.ones(200)] if intercept else X
    with np.errstate(invalid="ignore"):
        best = least_squares(lambda b: np.log(A @ b / y), np.ones(A.shape[1]), ftol=1e-14)
    assert np.sum(np.log(model.predict(X) / y) ** 2) == pytest.approx(2 * best.cost, 1e-9)


def test_a_loss_that_is_undefined_for_a_row_names_it_unless_it_has_no_weight():
    y = np.array([2.0, 4, 0, 4, 5])
    with pytest.raises(InputError, match="undefined or overflows in row 2"):
        Regressor("(log(p) - log(y))^2").fit(FIVE_X, y)
    assert Regressor("(log(p) - log(y))^2").fit(FIVE_X, y, sample_weight=y).converged_


def test_a_loss_with_its_own_link_matches_poisson_regression():
    import statsmodels.api as sm

    X = table(300, 3)[0]
    y = np.random.default_rng(5).poisson(np.exp(5 + 0.3 * X[:, 0]))
    model = Regressor("exp(p) - y*p").fit(X, y)
    other = sm.GLM(y, np.c_[X, np.ones(300)], sm.families.Poisson()).fit(tol=1e-12)
    assert [*model.coef_, model.intercept_] == pytest.approx(other.params, 1e-8)


def test_automatic_huber_matches_statsmodels():
    import statsmodels.api as sm

    X, y = table(500, 3)
    other = sm.RLM(y, np.c_[X, np.ones(500)]).fit(conv="coefs", tol=1e-12, maxiter=500)
    model = Regressor("huber").fit(X, y)
    assert [*model.coef_, model.intercept_] == pytest.approx(other.params, 1e-5)


def test_a_loss_that_is_not_convex_starts_from_a_robust_fit():
    x = np.linspace(0, 10, 100)
    y = 2 * x + np.random.default_rng(6).normal(0, 0.1, 100) + 1000 * (np.arange(100) % 5 == 0)
    model = Regressor("tukey(1)").fit(x[:, None], y)
    assert (model.coef_[0], model.intercept_) == pytest.approx((2, 0), abs=0.05)


def test_a_fit_does_not_rest_on_a_maximum_between_two_groups():
    model = Regressor("log(1 + r^2)", fit_intercept=False).fit(np.ones((2, 1)), [-5, 5])
    assert abs(model.coef_[0]) == pytest.approx(np.sqrt(24))
