import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from anyloss import Regressor, compare, plots
from anyloss.plots import style
from cli.running import fitted, run

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3))
Y = np.exp(X @ [0.3, -0.2, 0.1]) * RNG.gamma(5, 0.2, 500)
POISSON = "exp(p) - y*p"


@pytest.mark.parametrize("unit", [1e-9, 1, 1e10, 1e20])
@pytest.mark.parametrize(
    ("loss", "family", "method"),
    [
        (POISSON, sm.families.Poisson(), "IRLS"),
        ("y*exp(-p) + p", sm.families.Gamma(sm.families.links.Log()), "newton"),
    ],
)
def test_a_log_link_agrees_with_statsmodels_in_any_unit(loss, family, method, unit):
    # Under a log link the unit of y moves only the intercept.
    known = sm.GLM(Y, sm.add_constant(X), family).fit(cov_type="HC0", method=method, tol=1e-14)
    found = Regressor(loss).fit(X, Y * unit).summary(X, Y * unit)
    assert_allclose(found.stderr, known.bse * np.sqrt(500 / 496), rtol=1e-9)
    assert found.metrics["score"] == pytest.approx(1 - known.deviance / known.null_deviance, 1e-9)


def test_clustered_errors_keep_their_digits_too():
    groups, model = np.arange(500) // 10, sm.GLM(Y, sm.add_constant(X), sm.families.Poisson())
    known = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, tol=1e-14)
    found = Regressor(POISSON).fit(X, Y * 1e18).summary(X, Y * 1e18, groups=groups)
    assert_allclose(found.stderr, known.bse, rtol=1e-9)


def test_a_kink_in_log_y_has_the_errors_of_a_fit_to_log_y():
    y = Y * 1e15
    found = Regressor("abs(log(y) - p)").fit(X, y).summary(X, y)
    known = Regressor("absolute").fit(X, np.log(y)).summary(X, np.log(y))
    assert_allclose(found.stderr, known.stderr, rtol=1e-6)


def test_other_columns_are_told_from_those_fitted():
    y = Y * 1e18
    assert "not the rows" in Regressor(POISSON).fit(X, y).summary(X[::-1], y).withheld


def test_a_comparison_ranks_by_the_true_cost_and_says_once_why_r2_is_undefined():
    small, large = (compare(X, Y * unit, "y*exp(-p) + p", l2=[0, 1]) for unit in (1, 1e20))
    assert_allclose([c.cost for c in large], [c.cost + np.log(1e20) for c in small], rtol=1e-10)
    said = " ".join(str(large).split())
    assert "Under, R², RMSE and MAE are undefined: the loss predicts on another" in said
    assert said.count("another scale") == 1


@pytest.mark.parametrize("options", [[], ["--holdout", 0.2], ["--summary", "--holdout", 0.2]])
def test_the_command_line_and_the_report_say_so_once(options, tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(path := tmp_path / "t.csv", index=False)
    words = path, "--target", "y", "--loss", POISSON, *options
    out = run("fit", *words, "--report", tmp_path / "fit.html").out
    assert " ".join(out.split()).count("another scale") == 1
    assert (tmp_path / "fit.html").read_text().count("another scale") == 1
    found = fitted(*words)
    assert {key for key, value in found["metrics"].items() if value is None} == {
        *found["undefined"]
    }


def test_the_reading_does_not_call_a_logarithm_too_low():
    summary = Regressor(POISSON).fit(X, Y * 100).summary(X, Y * 100)
    assert "another scale" in " ".join(summary.reading)
    assert "too low" not in " ".join(summary.reading)
    compared = ["share_under", "r2", "adjusted_r2", "mse", "rmse", "mae"]
    assert summary.undefined == dict.fromkeys(compared, "the loss predicts on another scale than y")


def test_a_comparison_does_not_rank_logarithms_against_counts():
    result = compare(X, Y, [POISSON, "squared", "huber"], score="abs(r)")
    assert [each.rank for each in result.contenders] == [1, 2, None]
    assert result[POISSON].cost is None
    assert "not on the scale that the score takes" in " ".join(str(result).split())


@pytest.mark.parametrize("rate", [20, 0.005])
def test_the_score_is_the_share_of_the_deviance_however_rare_the_events(rate):
    columns = np.random.default_rng(2).normal(size=(20_000, 2))
    counts = np.random.default_rng(3).poisson(rate * np.exp(0.5 * columns[:, 0]))
    known = sm.GLM(counts, sm.add_constant(columns), sm.families.Poisson()).fit()
    score = Regressor(POISSON).fit(columns, counts).score(columns, counts)
    assert score == pytest.approx(1 - known.deviance / known.null_deviance, 1e-7)


def test_rows_are_drawn_on_the_predictions_scale_with_zeros_at_the_edge():
    counts = np.random.default_rng(1).poisson(3 * Y)
    ax = plots.predictions(Regressor(POISSON).fit(X, counts), X, counts, style.offscreen())
    predicted, drawn = np.asarray(ax.collections[0].get_offsets()).T
    assert_allclose(drawn[counts > 0], np.log(counts[counts > 0]), atol=1e-9)
    assert ax.get_ylim()[0] < drawn[counts == 0].max() < min(predicted.min(), 0)


def test_the_cost_curve_is_the_true_cost_for_a_large_y():
    y = Y * 1e20
    model = Regressor(POISSON).fit(X[:, :1], y)
    slopes, drawn = plots.cost(model, X[:, :1], y, style.offscreen()).lines[0].get_data()
    p = np.outer(slopes, X[:, 0]) + model.intercept_
    assert_allclose(drawn, (np.exp(p) - y * p).mean(axis=1), rtol=1e-10)


def test_a_loss_is_drawn_about_its_own_best_prediction():
    p, drawn = plots.losses(POISSON, actual=1e20, ax=style.offscreen()).lines[0].get_data()
    assert_allclose(drawn, np.exp(p) - 1e20 * p, rtol=1e-9)
    assert p[drawn.argmin()] == pytest.approx(np.log(1e20), abs=0.1)
