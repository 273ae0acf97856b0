"""Formulas with links, poles and limited domains, and targets that are mostly zero."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize, nnls
from sklearn.exceptions import ConvergenceWarning

from anyloss import Notice, Regressor


def amounts(n=300, seed=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, np.exp(1 + 0.5 * X[:, 0]) * rng.gamma(3, 1 / 3, n)


def assert_no_lower_nearby(model, loss, X, y):
    def mean(theta):
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.mean(loss(y, X @ theta[:-1] + theta[-1])), nan=np.inf)

    theta = np.append(model.coef_, model.intercept_)
    other = minimize(mean, theta, method="Nelder-Mead", options={"maxfev": 300})
    assert model.converged_
    assert mean(theta) <= other.fun + 1e-9 * abs(other.fun)


@pytest.mark.parametrize(
    "loss",
    ["exp(p) - y*p", "y*exp(-p) + p", "(y - exp(p))^2", "abs(log(y) - p)", "abs(y - exp(p))"],
)
@pytest.mark.parametrize("unit", [1e-9, 100, 1e12])
def test_under_a_log_link_the_unit_of_y_moves_only_the_intercept(loss, unit):
    X, y = amounts()
    plain, scaled = Regressor(loss).fit(X, y), Regressor(loss).fit(X, y * unit)
    assert scaled.converged_
    assert scaled.coef_ == pytest.approx(plain.coef_, abs=1e-6)
    assert scaled.score(X, y * unit) == pytest.approx(plain.score(X, y), 1e-6)


def test_the_score_of_poisson_regression_is_the_share_of_the_deviance():
    X, y = amounts()
    other = sm.GLM(y.round(), np.c_[X, np.ones(len(y))], sm.families.Poisson()).fit()
    score = Regressor("exp(p) - y*p").fit(X, y.round()).score(X, y.round())
    assert score == pytest.approx(1 - other.deviance / other.null_deviance, 1e-7)


def test_a_ridge_chosen_under_a_link_ignores_the_unit_of_y():
    X, y = amounts(40)
    linked = Regressor("(log(y) - p)^2", l2="cv").fit(X, y * 1e5)
    assert linked.coef_ == pytest.approx(Regressor(l2="cv").fit(X, np.log(y)).coef_, 1e-7)


@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        ("abs(y - exp(p))", lambda y, p: abs(y - np.exp(p))),
        ("max(p/y, y/p)", lambda y, p: np.where(p > 0, np.maximum(p / y, y / p), np.inf)),
        ("r^2/p", lambda y, p: np.where(p > 0, (y - p) ** 2 / p, np.inf)),
        ("abs(r)/(y + p)", lambda y, p: np.where(y + p > 0, abs(y - p) / (y + p), np.inf)),
    ],
)
def test_a_descent_stays_on_its_side_of_a_pole_and_never_climbs(formula, loss):
    X, y = amounts(1000)
    assert_no_lower_nearby(Regressor(formula).fit(X, y), loss, X, y)


def test_a_kinked_loss_that_the_samples_fit_leaves_undefined_for_other_rows():
    X, y = amounts(200_000)
    X = np.clip(X, -2.5, 2.5)
    model = Regressor("abs(log(p/y))").fit(X, y)
    assert_no_lower_nearby(model, lambda y, p: abs(np.log(p / y)), X, y)


def test_cross_validation_can_start_from_no_columns_at_all():
    X, y = amounts(60)
    assert Regressor("abs(r/y)", l1="cv", fit_intercept=False).fit(X, y).converged_


@pytest.mark.parametrize("loss", ["huber", "tukey", "cauchy", "absolute"])
@pytest.mark.parametrize("n", [50, 150_000])
def test_a_target_that_is_mostly_zero_gets_the_zero_line(loss, n):
    X, y = amounts(n)
    model = Regressor(loss).fit(X, y * (np.arange(n) % 5 == 0))
    assert model.converged_
    assert model.predict(X) == pytest.approx(np.zeros(n), abs=1e-10)


@pytest.mark.parametrize("loss", ["squared", "huber", "huber(1)"])
def test_bounds_on_more_columns_than_rows(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 300))
    y = X[:, :5].sum(axis=1) + rng.normal(size=40)
    with pytest.warns(Notice, match="other coefficients may give them too"):
        model = Regressor(loss, bounds=(0, None)).fit(X, y)
    assert nnls(X, y)[1] < 1e-9
    assert model.converged_
    assert model.predict(X) == pytest.approx(y, abs=1e-8)


def test_a_descent_that_is_stuck_on_the_edge_of_the_loss_says_so_and_stops():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    with pytest.warns(ConvergenceWarning, match="edge of where it is defined"):
        model = Regressor("p - y*log(p)").fit(x, rng.poisson(np.exp(x[:, 0])))
    assert model.n_iter_ < 50
