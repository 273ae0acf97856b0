"""Under a link, the figures are of the predictions in y's units."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from sklearn.model_selection import KFold, cross_val_predict

from anyloss import Regressor, compare
from anyloss.fitting import fit
from anyloss.problem.settings import Settings
from anyloss.rows import from_arrays
from cli.running import run
from evaluation.summaries import summary_of


def table(rng, n, noise="relative"):
    X = np.column_stack([rng.uniform(0, 2, n), rng.normal(size=(n, 2))])
    mean, draws = np.exp(1 + X @ [0.6, 0.2, -0.2]), rng.normal(size=n)
    return X, mean * np.exp(draws / 3) if noise == "relative" else mean + 2 * draws


X, Y = table(np.random.default_rng(0), 500)


@pytest.mark.filterwarnings("ignore:The .* link function")
@pytest.mark.parametrize(
    ("loss", "family"), [("squared", sm.families.Gaussian), ("p - y*log(p)", sm.families.Poisson)]
)
@pytest.mark.parametrize("groups", [None, np.arange(500) // 5])
def test_errors_agree_with_statsmodels(loss, family, groups):
    found = Regressor(loss, link="log").fit(X, Y).summary(X, Y, groups=groups)
    model = sm.GLM(Y, sm.add_constant(X), family(sm.families.links.Log()))
    options, allowance = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}, 1.0
    if groups is None:
        options, allowance = {"cov_type": "HC0"}, 500 / 496
    known = model.fit(method="newton", tol=1e-14, **options)
    assert_allclose(found.covariance, known.cov_params() * allowance, rtol=1e-5)
    assert found.metrics["score"] == pytest.approx(1 - known.deviance / known.null_deviance)


def test_classical_errors_are_those_of_nonlinear_least_squares():
    found = Regressor(link="log").fit(X, Y).summary(X, Y, cov="classical")
    known = curve_fit(lambda X, a, *b: np.exp(a + X @ b), X, Y, found.coef)[1]
    assert_allclose(found.covariance, known, rtol=1e-4)


@pytest.mark.parametrize("noise", ["relative", "additive"])
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)"])
def test_intervals_cover_the_coefficients_of_the_population(loss, noise):
    rng, settings, covered = np.random.default_rng(0), Settings(loss, link="log"), []
    truth = np.roll(fit(from_arrays(*table(rng, 100_000, noise)), settings).x, 1)
    for _ in range(120):
        rows = from_arrays(*table(rng, 1000, noise))
        lower, upper = summary_of(rows, settings).conf_int.T
        covered.append((lower < truth) & (truth < upper))
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_reading_knows_that_squared_error_was_minimised():
    model = Regressor(link="log").fit(X, Y)
    found = model.summary(X, Y)
    assert found.metrics["mse"] == pytest.approx(np.mean((Y - model.predict(X)) ** 2))
    assert "did not minimise" not in " ".join(found.reading)
    assert "multiplies the prediction by exp(coefficient)" in found.remarks[0]


def test_the_best_constant_may_be_beyond_the_links_reach():
    y = Y * (X[:, 0] > 1.2)  # its median is zero
    model = Regressor("absolute", link="log").fit(X, Y)
    assert model.score(X, y) == pytest.approx(1 - abs(y - model.predict(X)).mean() / y.mean())


@pytest.mark.parametrize(
    ("score", "cost"),
    [("abs(r)", lambda p: abs(Y - p)), ("p - y*log(p)", lambda p: p - Y * np.log(p))],
)
def test_a_comparison_scores_the_predictions(score, cost):
    result = compare(X, Y, ["squared", "quantile(0.9)"], score=score, link="log", cv=KFold(4))
    for each in result.contenders:
        predicted = cross_val_predict(Regressor(each.label, link="log"), X, Y, cv=KFold(4))
        assert each.cost == pytest.approx(cost(predicted).mean(), rel=1e-5)
        assert each.cv_metrics["mae"] == pytest.approx(abs(Y - predicted).mean(), rel=1e-5)


def test_the_command_line_compares_and_reports_under_a_link(tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(path := tmp_path / "t.csv", index=False)
    words = path, "--target", "y", "--link", "log", "--report", tmp_path / "page.html"
    found = json.loads(run("compare", *words, "--score", "absolute", "--json").out)
    known = compare(X, Y, score="absolute", link="log")
    assert_allclose([each["cost"] for each in found["contenders"]], [each.cost for each in known])
    assert run("fit", *words).status == 0
    assert "= exp(" in (tmp_path / "page.html").read_text()
