"""The summaries of generalised linear models, against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from anyloss import InputError, Regressor, plots
from anyloss.plots import style
from cli.running import fitted, run
from oracles import DEVIANCES, outcomes

LOG = sm.families.links.Log()
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "logistic": sm.families.Binomial(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie(1.5)": sm.families.Tweedie(LOG, 1.5),
    "tweedie(3)": sm.families.Tweedie(LOG, 3),
    "negative_binomial(2)": sm.families.NegativeBinomial(LOG, 0.5),
}
RNG = np.random.default_rng(5)
X = RNG.normal(size=(400, 3))
ETA, WEIGHTS = X @ [0.5, -0.3, 0.1], RNG.integers(1, 4, 400)
FLAGS = outcomes("logistic", ETA)


def assert_agrees(found, known):
    assert_allclose(found.coef, known.params, rtol=1e-6, atol=1e-8)
    assert_allclose(found.stderr, known.bse, rtol=1e-6)
    assert_allclose(found.p_values, known.pvalues, rtol=1e-4, atol=1e-200)
    assert_allclose(found.ratio_conf_int, np.exp(known.conf_int()), rtol=1e-6)
    assert found.metrics["deviance"] == pytest.approx(known.deviance, 1e-9)
    assert found.metrics["score"] == pytest.approx(1 - known.deviance / known.null_deviance, 1e-6)


@pytest.mark.parametrize("loss", DEVIANCES)
@pytest.mark.parametrize("weights_are", ["relative", "counts"])
def test_classical_errors_are_those_of_a_glm(loss, weights_are):
    y, is_fixed = outcomes(loss, ETA), loss in ("poisson", "logistic")
    weights = {"var_weights" if weights_are == "relative" else "freq_weights": WEIGHTS}
    known = sm.GLM(y, sm.add_constant(X), FAMILIES[loss], **weights)
    known = known.fit(tol=1e-14, scale=1.0 if is_fixed else "X2", use_t=not is_fixed)
    model = Regressor(loss).fit(X, y, WEIGHTS)
    assert_agrees(model.summary(X, y, WEIGHTS, cov="classical", weights_are=weights_are), known)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_the_default_errors_are_the_sandwich(loss):
    y = outcomes(loss, ETA)
    known = sm.GLM(y, sm.add_constant(X), FAMILIES[loss])
    known = known.fit(known.fit().params, method="newton", cov_type="HC0")
    found = Regressor(loss).fit(X, y).summary(X, y)
    assert_allclose(found.stderr, known.bse * np.sqrt(400 / 396), rtol=1e-6)


def test_insurance_claims_with_their_exposure(reference):
    table = pd.read_csv(reference / "tables" / "insurance.csv").astype({"District": str})
    A = sm.add_constant(
        pd.get_dummies(table[["District", "Group", "Age"]], drop_first=True, dtype=float)
    )
    holders = table.Holders.to_numpy()  # given a Series, statsmodels 0.14.4 mislabels its answer
    known = sm.GLM(table.Claims, A, FAMILIES["poisson"], exposure=holders).fit(tol=1e-14)
    model = Regressor("poisson", features=[".", "offset(log(Holders))"]).fit(table, "Claims")
    found = model.summary(table, "Claims", cov="classical")
    assert_agrees(found, known)
    assert found.metrics["deviance"] == pytest.approx(51.42, abs=0.005)  # Venables and Ripley
    assert_allclose(model.predict(table), known.fittedvalues, rtol=1e-8)
    test = known.wald_test(np.eye(10)[1:4], scalar=True)
    assert found.category_tests["District"] == pytest.approx((3, test.statistic, test.pvalue))
    distances = known.get_influence(observed=False).cooks_distance[0]
    assert [row.row for row in found.influential] == np.argsort(-distances)[:5].tolist()
    assert_allclose([row.distance for row in found.influential], np.sort(distances)[:-6:-1], 1e-6)


def test_credit_defaults(reference):
    path = reference / "tables" / "default.csv"
    table = pd.read_csv(path)
    y, A = table.default == "Yes", np.c_[table.student == "Yes", table.balance, table.income]
    known = sm.GLM(1.0 * y, sm.add_constant(A), FAMILIES["logistic"]).fit(tol=1e-14)
    model = Regressor("logistic").fit(table, "default")
    assert_agrees(model.summary(table, "default", cov="classical"), known)
    printed = fitted(path, "-t", "default", "--loss", "logistic", "--cov", "classical")
    assert_allclose(list(printed["stderr"].values()), known.bse, rtol=1e-6)
    assert_allclose(list(printed["ratios"].values()), np.exp(known.params), rtol=1e-6)
    assert printed["metrics"]["auc"] == pytest.approx(roc_auc_score(y, known.fittedvalues), 1e-9)


def test_a_table_of_two_by_two_has_woolfs_error():
    events, trials = np.array([10, 30]), np.array([100, 120])
    model = Regressor("logistic").fit([[0], [1]], events / trials, trials)
    found = model.summary([[0], [1]], events / trials, trials, cov="classical")
    assert found.ratios[1] == pytest.approx(3)
    assert found.stderr[1] == pytest.approx(np.sqrt(1 / 10 + 1 / 90 + 1 / 30 + 1 / 90))


def test_logistic_loss_has_its_own_metrics():
    ties = X.round()
    model = Regressor("logistic").fit(ties, FLAGS, WEIGHTS)
    found, p = model.summary(ties, FLAGS, WEIGHTS), model.predict(ties)
    assert list(found.metrics) == ["loss", "score", "deviance", "log_loss", "auc", "brier"]
    for key, known in ("log_loss", log_loss), ("auc", roc_auc_score), ("brier", brier_score_loss):
        assert found.metrics[key] == pytest.approx(known(FLAGS, p, sample_weight=WEIGHTS), 1e-12)
    assert "R²" not in str(found)
    assert model.summary(ties, 0 * FLAGS).undefined["auc"] == "y has only one outcome"


def test_shares_with_their_trials_are_judged_as_the_rows_that_they_stand_for():
    rows = pd.DataFrame(X.round()).add_prefix("x").assign(y=FLAGS)
    cells = rows.groupby(["x0", "x1", "x2"], as_index=False).y.agg(y="mean", trials="size")
    each, pooled = (
        Regressor("logistic").fit(*given).summary(*given, cov="classical")
        for given in [(rows, "y"), (cells, "y", "trials")]
    )
    assert_allclose(pooled.stderr, each.stderr, rtol=1e-7)
    for key in "log_loss", "auc":
        assert pooled.metrics[key] == pytest.approx(each.metrics[key])


def test_the_auc_of_a_long_table_is_found_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("anyloss.evaluation.ranking._MAX_SCORES", 1000)
    x = np.random.default_rng(0).normal(size=(200_000, 1))
    y = outcomes("logistic", x[:, 0], 1)
    found = Regressor("logistic").fit(x, y).summary(x, y)
    assert found.metrics["auc"] == pytest.approx(roc_auc_score(y, x[:, 0]), abs=1e-7)


def test_the_calibration_curve_pools_every_row():
    model = Regressor("logistic").fit(X, FLAGS, WEIGHTS)
    ax = plots.calibration(model, X, FLAGS, style.offscreen(), sample_weight=WEIGHTS)
    predicted, observed = ax.lines[1].get_data()
    order = np.argsort(p := model.predict(X))
    means = np.cumsum((WEIGHTS * p)[order]) / np.cumsum(WEIGHTS[order])
    first = order[: np.argmin(abs(means - predicted[0])) + 1]
    assert predicted[0] == pytest.approx(np.average(p[first], weights=WEIGHTS[first]))
    assert observed[0] == pytest.approx(np.average(FLAGS[first], weights=WEIGHTS[first]))
    assert len(predicted) == 10
    with pytest.raises(InputError, match="from 0 to 1"):
        plots.calibration(Regressor().fit(X, ETA), X, ETA, style.offscreen())


@pytest.mark.parametrize("loss", ["logistic", "poisson", "gamma"])
def test_the_report_and_every_picture_can_be_drawn(loss, tmp_path):
    table = pd.DataFrame(
        {"x": X[:, 0], "z": X[:, 1], "c": np.arange(400) % 3, "y": outcomes(loss, ETA)}
    )
    table.to_csv(path := tmp_path / "t.csv", index=False)
    kinds = "fit", "lines", "cost", "contours", "predictions", "residuals", "losses"
    words = [word for kind in kinds for word in ("--plot", f"{kind}={tmp_path / kind}.svg")]
    words += ["--feature", "x", "--feature", "category(c)", "--feature", "offset(z/3)"]
    ending = run("fit", path, "-t", "y", "--loss", loss, *words, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert ending.status == 0
    assert ("Calibration" in page) == ("Odds ratio" in page) == (loss == "logistic")
    assert "Rows that move the fit most" in page


def test_the_residuals_of_a_right_model_of_counts_run_level():
    y = outcomes("poisson", ETA - 1)
    ax = plots.residuals(Regressor("poisson").fit(X, y), X, y, style.offscreen())
    assert ax.lines[1].get_ydata().mean() == pytest.approx(0, abs=0.02)
