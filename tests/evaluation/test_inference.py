import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose

from anyloss import Regressor

FIVE = np.arange(1.0, 6)[:, None], np.array([2.0, 4, 5, 4, 5])
LOSSES = ["squared", "huber", "logcosh", "expectile(0.8)", "quantile(0.9)", "abs(r) + r^2"]


def noisy(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) * [1, 10, 0.1] + [0, 50, 0]
    return X, 4 + X @ [1, -0.2, 3] + rng.normal(size=n) * np.exp(X[:, 0] / 3)


def summary(X, y, loss="squared", weights=None, **options):
    return Regressor(loss).fit(X, y, weights).summary(X, y, weights, **options)


def test_the_five_points_have_their_textbook_errors():
    found = summary(*FIVE)
    assert found.names.tolist() == ["intercept", "x0"]
    assert_allclose(found.coef, [2.2, 0.6])
    assert_allclose(found.stderr, [0.93808315, 0.28284271], rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "digits"),
    [("Norris", 12), ("Pontius", 11), ("NoInt1", 13), ("NoInt2", 13), ("Filip", 7), ("Longley", 12)]
    + [(f"Wampler{number}", 12) for number in (3, 4, 5)],
)
def test_classical_errors_match_nist(reference, name, digits):
    known = json.loads((reference / "nist/certified.json").read_text())[name]
    table = pd.read_csv(reference / f"nist/{name}.csv")
    y, X = table.pop("y").to_numpy(float), table.to_numpy(float)
    X = X ** np.arange(1, known["degree"] + 1) if known["degree"] else X
    found = Regressor(fit_intercept=known["intercept"]).fit(X, y).summary(X, y)
    assert_allclose(found.stderr, np.array(known["stderr"], float), rtol=10.0**-digits)
    r2 = found.metrics["r2" if known["intercept"] else "uncentred_r2"]
    assert r2 == pytest.approx(float(known["r2"]), abs=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("n", [60, 200_000])
def test_least_squares_agrees_with_statsmodels(kind, intercept, n):
    X, y = noisy(n)
    groups = np.random.default_rng(1).integers(0, 25, n)
    ours = {"HC1": {"cov": "robust"}, "cluster": {"groups": groups.astype(str)}}.get(kind, {})
    found = Regressor(fit_intercept=intercept).fit(X, y).summary(X, y, alpha=0.1, **ours)
    known = sm.OLS(y, sm.add_constant(X) if intercept else X).fit(
        cov_type=kind, cov_kwds={"groups": groups} if kind == "cluster" else None, use_t=True
    )
    assert_allclose(found.stderr, known.bse, rtol=1e-8)
    assert_allclose(found.p_values, known.pvalues, rtol=1e-5, atol=1e-200)
    assert_allclose(found.conf_int, known.conf_int(0.1), rtol=1e-7)
    assert_allclose(found.covariance, known.cov_params(), rtol=1e-7)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "cluster"])
def test_weighted_least_squares_agrees_with_statsmodels(kind):
    X, y = noisy(600)
    weights, groups = np.random.default_rng(1).uniform(2e5, 6e5, 600), np.arange(600) % 60
    weights[:7] = 0
    ours = {"HC1": {"cov": "robust"}, "cluster": {"groups": groups}}.get(kind, {})
    found = summary(X, y, weights=weights, **ours)
    known = sm.WLS(y[7:], sm.add_constant(X[7:]), weights[7:]).fit(
        cov_type=kind, cov_kwds={"groups": groups[7:]} if kind == "cluster" else None, use_t=True
    )
    assert_allclose(found.covariance, known.cov_params(), rtol=1e-7)
    assert_allclose(found.conf_int, known.conf_int(), rtol=1e-7)
    assert found.metrics["adjusted_r2"] == pytest.approx(known.rsquared_adj)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_scale_of_relative_weights_changes_nothing(loss, grouped):
    X, y = noisy(800)
    weights = np.random.default_rng(2).lognormal(0, 0.5, 800)
    groups = np.arange(800) // 4 if grouped else None
    small, large = (summary(X, y, loss, weights * unit, groups=groups) for unit in (1e-6, 4e5))
    assert np.isfinite(small.conf_int).all()
    assert_allclose(small.conf_int, large.conf_int, rtol=1e-5)
    assert small.metrics == pytest.approx(large.metrics, rel=1e-6)


def test_a_smooth_loss_gets_the_sandwich_of_its_own_derivatives():
    X, y = noisy()
    found, A = summary(X, y, "logcosh"), sm.add_constant(X)
    slope = np.tanh(y - A @ found.coef)
    bread = np.linalg.inv(A.T * (1 - slope**2) @ A)
    assert_allclose(found.stderr**2, np.diag(bread @ (A.T * slope**2 @ A) @ bread) * 400 / 396)


@pytest.mark.parametrize(
    ("loss", "q", "unit"), [("absolute", 0.5, 1), ("quantile(0.9)", 0.9, 1), ("logcosh", 0.5, 1e6)]
)
def test_errors_at_a_kink_approach_the_asymptotic_formula(loss, q, unit):
    from scipy.stats import norm

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200_000, 2)), unit * rng.normal(size=200_000)
    expected = unit * np.sqrt(q * (1 - q) / len(y)) / norm.pdf(norm.ppf(q))
    assert_allclose(summary(X, y, loss).stderr, expected, rtol=0.08)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_count_is_that_many_rows(loss, grouped):
    X, y = noisy()
    weights, groups = np.random.default_rng(2).integers(0, 4, 400), np.arange(400) // 10
    index = np.repeat(np.arange(400), weights)
    weighted = summary(
        X, y, loss, weights, groups=groups if grouped else None, weights_are="counts"
    )
    repeated = summary(X[index], y[index], loss, groups=groups[index] if grouped else None)
    assert_allclose(weighted.conf_int, repeated.conf_int, rtol=1e-5)
    assert weighted.metrics == pytest.approx(repeated.metrics, rel=1e-6)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_rows_get_the_errors_of_dense_ones(loss, grouped):
    X, y = noisy()
    X[abs(X) < 0.05] = 0
    groups = np.arange(400) // 10 if grouped else None
    sparse = summary(scipy.sparse.csr_array(X), y, loss, groups=groups)
    assert_allclose(sparse.stderr, summary(X, y, loss, groups=groups).stderr, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)"])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_errors_follow_the_units(loss, unit):
    X, y = noisy()
    rescaled = summary(X * [1e7, 1, 1] + [0, 1e9, 0], y * unit, loss).stderr[1:]
    assert_allclose(rescaled * [1e7, 1, 1] / unit, summary(X, y, loss).stderr[1:], rtol=1e-4)


def test_groups_of_one_row_are_robust_errors():
    X, y = noisy()
    alone = summary(X, y, "huber", groups=np.arange(400))
    assert_allclose(alone.stderr, summary(X, y, "huber").stderr)
