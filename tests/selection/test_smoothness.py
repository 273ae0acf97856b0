"""The penalties that are chosen, and the fit that they lead to."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize

import oracles
from anyloss import FitError, Regressor
from terms.additive import FEATURES, curved, design, lower_bounds, penalty_root

X, ETA, NOISE = curved(500)
WEIGHTS = np.random.default_rng(1).integers(0, 4, 500).astype(float)
Y, AMOUNTS = ETA + NOISE / 3, np.exp(ETA + NOISE / 5)
CASES = [
    *((loss, "auto", Y) for loss in ("squared", "huber", "tukey", "quantile(0.8)", "abs(r) + r^2")),
    *((loss, "log", AMOUNTS) for loss in ("squared", "absolute", "gamma")),
    ("logcosh", "auto", 1e5 * Y),
    ("poisson", "auto", oracles.outcomes("poisson", ETA + 1, 5)),
    ("exp(p) - y*p", "auto", oracles.outcomes("poisson", ETA + 1, 5)),
    ("logistic", "auto", oracles.outcomes("logistic", 5 * ETA - 2, 5)),
]
every_loss = pytest.mark.parametrize(("loss", "link", "y"), CASES, ids=[str(c[:2]) for c in CASES])


@every_loss
def test_any_loss_finds_the_curves(loss, link, y):
    model = Regressor(loss, link=link, features=FEATURES).fit(X, y, WEIGHTS)
    assert model.converged_
    assert np.corrcoef(design(model, X) @ model.coef_, ETA)[0, 1] > 0.9
    assert 3 < model.edf_["smooth(a)"] < 10


@every_loss
def test_units_order_and_the_weights_scale_change_nothing(loss, link, y):
    order = np.argsort(y)
    other = X.assign(a=2000 - 50 * X.a, b=X.b * 1e-6, c=X.c * 1e4)
    unit = 1e3 if loss in ("squared", "huber", "tukey", "quantile(0.8)", "absolute", "gamma") else 1
    first = Regressor(loss, link=link, features=FEATURES).fit(X, y, WEIGHTS)
    second = Regressor(loss, link=link, features=FEATURES)
    second.fit(other.iloc[order], unit * y[order], 9 * WEIGHTS[order])
    assert_allclose(second.predict(other) / unit, first.predict(X), atol=2e-4 * np.std(y))


def test_least_squares_is_exact_for_the_chosen_penalties():
    model = Regressor(features=FEATURES, bounds={"c": (None, 0.1)}).fit(X, Y, WEIGHTS)
    roots, R = np.sqrt(WEIGHTS / WEIGHTS.sum()), penalty_root(model)
    A = np.vstack([np.c_[design(model, X), np.ones(500)] * roots[:, None], np.c_[R, 0 * R[:, 0]]])
    upper = np.where(np.array([*model.coef_names_, ""]) == "c", 0.1, np.inf)
    limits = np.append(lower_bounds(model), -np.inf), upper
    known = lsq_linear(A, np.append(Y * roots, 0 * R[:, 0]), limits, "bvls", tol=1e-14).x
    assert_allclose([*model.coef_, model.intercept_], known, atol=1e-7)


def test_a_quantile_meets_its_dual_for_the_chosen_penalties():
    """The dual is a smooth problem within a box, which another solver can take."""
    model = Regressor("quantile(0.8)", features=["smooth(a)", "pooled(z)"]).fit(X, Y)
    A, r = design(model, X), Y - model.predict(X)
    reached = np.maximum(0.8 * r, -0.2 * r).mean() + model.l2_ @ model.coef_**2
    K = A / (4 * model.l2_) @ A.T / 500

    def lowered(slopes):
        shifted = Y - model.intercept_
        return slopes @ K @ slopes - slopes @ shifted, 2 * K @ slopes - shifted

    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 50_000}
    dual = minimize(lowered, 0 * Y, jac=True, bounds=[(-0.2, 0.8)] * 500, options=options)
    assert -dual.fun / 500 == pytest.approx(reached, rel=1e-8)
    assert abs(dual.x.sum()) < 1e-3


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("l1", [0.02, "cv"])
def test_l1_falls_on_the_other_terms(loss, l1):
    noise = {f"n{j}": np.random.default_rng(10 + j).normal(size=500) for j in range(12)}
    model = Regressor(loss, features=[".", *FEATURES], l1=l1).fit(X.assign(**noise), Y)
    coef, charged = (pd.Series(each, model.coef_names_) for each in (model.coef_, model.l1_ > 0))
    assert model.converged_
    assert set(charged.index[charged]) == {"c", "g=q", "g=r", *noise}
    assert (coef[list(noise)] == 0).any()
    assert np.std(model.predict(X.assign(**noise)) - ETA) < 0.15


def test_a_named_optimizer_descends_to_the_same_model():
    exact = Regressor(features=["smooth(a)", "pooled(g)"]).fit(X, Y)
    textbook = Regressor(features=exact.features, optimizer="momentum").fit(X, Y)
    assert_allclose(textbook.predict(X), exact.predict(X), atol=1e-4)


def test_pooling_agrees_with_a_mixed_model():
    y = 2 * np.sin(X.z) + X.c + NOISE
    known = sm.MixedLM(y, sm.add_constant(X.c), X.z).fit()
    model = Regressor(features=["c", "pooled(z)"]).fit(X, y)
    assert_allclose(model.predict(X), known.fittedvalues, atol=0.01)
    assert_allclose(model.summary(X, y).stderr[:2], known.bse_fe, rtol=0.02)


def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    model = Regressor(features=["smooth(a)", "smooth(b, c)", "pooled(z)"]).fit(X, Y)
    A = np.c_[design(model, X), np.ones(500)]
    each = np.linalg.solve(A.T @ A + 500 * np.diag([*model.l2_, 0]), A.T @ A).diagonal()
    assert model.edf_["smooth(a)"] == pytest.approx(each[:19].sum())
    assert sum(model.edf_.values()) + 1 == pytest.approx(each.sum())


@pytest.mark.parametrize("loss", ["squared", "quantile(0.9)"])
@pytest.mark.parametrize("levels", [5, 30, 300])
def test_what_is_straight_or_useless_takes_under_one_spare_degree(loss, levels):
    rng, spare, n = np.random.default_rng(levels), [], 1000
    for _ in range(25):
        frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(0, levels, n)})
        model = Regressor(loss, features=["smooth(x)", "pooled(g)"])
        edf = model.fit(frame, frame.x + rng.normal(size=n)).edf_
        spare.append([edf["smooth(x)"] - 1, edf["pooled(g)"]])
    assert (np.mean(spare, axis=0) < 1).all()


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_line_is_followed_exactly(loss, slope):
    model = Regressor(loss, features=["smooth(a)", "pooled(g)"]).fit(X, 5 + slope * X.a)
    assert model.converged_
    assert_allclose(model.predict(X.assign(a=3 * X.a)), 5 + 3 * slope * X.a, atol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)", "poisson"])
@pytest.mark.parametrize("n", [1, 2, 3, 8, 30])
def test_a_handful_of_rows_will_do(loss, n):
    model = Regressor(loss, features=["smooth(a)", "smooth(b)", "pooled(z)"]).fit(
        X[:n], AMOUNTS[:n]
    )
    assert model.converged_
    assert abs(model.predict(X[:n]) - AMOUNTS[:n]).max() <= np.ptp(AMOUNTS[:n]) + 1e-4


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_wild_targets_do_not_flatten_a_robust_curve(loss):
    model = Regressor(loss, features=FEATURES).fit(X, np.where(np.arange(500) % 25, Y, 1e20))
    assert np.std(model.predict(X) - ETA) < 0.17


def test_a_spline_is_not_taken_for_a_column_of_wild_values():
    frame, eta, noise = curved(3000)
    for seed in range(8):
        order = np.random.default_rng(seed).permutation(3000)
        model = Regressor("cauchy", features=FEATURES).fit(frame.iloc[order], (eta + noise)[order])
        assert model.n_iter_ <= 4


def test_pooled_levels_with_no_events_have_finite_effects():
    counts = oracles.outcomes("poisson", ETA, 5) * (X.z > 5)
    model = Regressor("poisson", features=["pooled(z)"]).fit(X, counts)
    assert 0.01 < model.predict(X[X.z <= 5]).min() < 0.5


def test_a_loss_with_no_minimum_says_so():
    with pytest.raises(FitError, match="no minimum"):
        Regressor("poisson", features=["smooth(a)"]).fit(X, np.zeros(500))


@pytest.mark.parametrize("loss", ["squared", "quantile(0.7)"])
def test_splines_kept_as_codes_fit_as_those_written_out_do(loss, monkeypatch):
    features = [*FEATURES, "smooth(a, c)", "smooth(c) * g", "smooth(b) * a"]
    written = Regressor(loss, features=features).fit(X, Y, WEIGHTS)
    errors = written.summary(X, Y, WEIGHTS).stderr
    monkeypatch.setattr("anyloss.rows.matrix.SHORT_CELLS", 0)
    coded = Regressor(loss, features=features).fit(X, Y, WEIGHTS)
    assert_allclose(coded.predict(X), written.predict(X), atol=1e-5)
    assert_allclose(coded.summary(X, Y, WEIGHTS).stderr, errors, rtol=1e-2)


def test_memory_does_not_grow_with_the_knots():
    frame, eta, noise = curved(300_000)

    def peak(k):
        model = Regressor(features=[f"smooth({name}, k={k})" for name in "abc"])
        model.fit(frame, eta + noise)
        tracemalloc.start()
        model.fit(frame, eta + noise)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(60) < 1.5 * peak(10)


def test_ames_is_predicted_house_by_house(reference):
    houses = pd.read_csv(reference / "tables" / "ames.csv")
    new = np.arange(len(houses)) % 5 == 0
    model = Regressor("absolute", link="log", features=["smooth(., k=6)"], missing="fill")
    errors = model.fit(houses[~new], "price").predict(houses[new]) - houses.price[new]
    assert model.converged_
    assert abs(errors).mean() < 14_500


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize("shape", [(20, 5), (50, 20)])
def test_a_small_wide_table_is_not_interpolated(loss, shape):
    rng = np.random.default_rng(0)
    for _ in range(3):
        table = rng.normal(size=shape)
        y = 2 * table[:, 0] + rng.normal(size=len(table))
        assert (
            0.5
            < sum(Regressor(loss, features=["smooth(.)"]).fit(table, y).edf_.values())
            < len(y) / 3
        )


def test_a_loss_that_gives_up_on_far_rows_still_finds_a_large_effect():
    truth = 10.0 * (X.z < 6)
    model = Regressor("tukey", features=["pooled(z)"]).fit(X, truth + NOISE)
    assert np.std(model.predict(X) - truth) < 0.4


def test_a_median_shrinks_levels_of_a_few_rows_as_well_as_the_best_ridge_does():
    rng = np.random.default_rng(0)
    frame = {"z": rng.integers(0, 1500, 1500)}
    truth = rng.normal(size=1500)[frame["z"]]
    y, *new = truth + rng.normal(size=(21, 1500))

    def cost(**options):
        return np.mean(abs(new - Regressor("absolute", **options).fit(frame, y).predict(frame)))

    with pytest.warns(UserWarning, match="memorise"):
        best = min(cost(features=["category(z)"], l2=l2 / 1500) for l2 in (0.2, 0.5, 1, 2))
    assert cost(features=["pooled(z)"]) < 1.02 * best
