"""The battery for losses that come with a link: each with an offset, against another solver."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import minimize

from anyloss import FitError, InputError, Regressor, compare
from anyloss.problem.losses import resolve
from anyloss.solvers.textbook.rules import RULES
from oracles import DEVIANCES, inverse_link, outcomes

FEATURES = [".", "offset(x4)"]


def table(loss, n=300, seed=0):
    """The last column is the offset."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5)) * (rng.random((n, 5)) < 0.7)
    return X, outcomes(loss, X @ [0.5, -0.4, 0.1, 0, 1] + 0.3, seed + 1)


def cost(loss, X, y, coef, intercept, weights=None, l1=0, l2=0):
    p = inverse_link(loss)(X[:, :4] @ coef + intercept + X[:, 4])
    return (
        np.average(DEVIANCES[loss](y, p), weights=weights) + l1 * sum(abs(coef)) + l2 * coef @ coef
    )


def least(loss, X, y, weights=None, l1=0, l2=0, bounds=(-np.inf, np.inf)):
    """By SciPy, on the coefficients' two signs."""

    def value(v):
        return cost(loss, X, y, v[:4] - v[4:8], v[8], weights, 0, l2) + l1 * v[:8].sum()

    ranges = [(0, bounds[1])] * 4 + [(0, -bounds[0])] * 4 + [(None, None)]
    options = {"ftol": 1e-16, "gtol": 1e-10}
    return minimize(value, np.zeros(9), jac="3-point", bounds=ranges, options=options).fun


@np.errstate(divide="ignore")
@pytest.mark.parametrize("loss", DEVIANCES)
def test_the_derivatives_are_those_of_the_definition(loss):
    eta = np.linspace(-3, 3, 40)
    y, step = outcomes(loss, eta), 1e-4
    below, at, above = (DEVIANCES[loss](y, inverse_link(loss)(eta + d)) for d in (-step, 0, step))
    curve = resolve(loss).curve(y)
    value, slope = curve.value_and_slope(-eta)
    assert value == pytest.approx(at, 1e-10, 1e-13)
    assert -slope == pytest.approx((above - below) / (2 * step), 1e-6, 1e-7)
    assert curve.curvature(-eta) == pytest.approx((above - 2 * at + below) / step**2, 1e-4, 1e-5)


@pytest.mark.parametrize("loss", DEVIANCES)
@pytest.mark.parametrize(
    "options", [{}, {"l1": 0.03, "l2": 0.01}, {"bounds": (-0.2, 0.3)}], ids=str
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_objective_is_the_least_that_another_solver_finds(loss, options, weighted):
    X, y = table(loss)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) * 0.7 if weighted else None
    model = Regressor(loss, features=FEATURES, **options).fit(X, y, weights)
    penalty = {key: options[key] for key in options if key != "bounds"}
    reached = cost(loss, X, y, model.coef_, model.intercept_, weights, **penalty)
    assert model.converged_
    assert reached == pytest.approx(least(loss, X, y, weights, **options), 1e-8)
    assert model.history_.objective[-1] == pytest.approx(reached, 1e-9)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_every_storage_gives_the_same_fit_and_predictions(loss):
    X, y = table(loss)
    known = Regressor(loss, features=FEATURES).fit(X, y)
    expected = inverse_link(loss)(X[:, :4] @ known.coef_ + known.intercept_ + X[:, 4])
    frame = pd.DataFrame(X).add_prefix("x")
    for stored in (
        X,
        sparse.csr_array(X),
        frame,
        pl.from_pandas(frame).lazy(),
        dd.from_pandas(frame, 3),
    ):
        model = Regressor(loss, features=FEATURES).fit(stored, y)
        assert model.coef_names_ == ("x0", "x1", "x2", "x3")
        assert np.asarray(model.predict(stored)) == pytest.approx(expected, 1e-7)
        assert model.score(stored, y) == pytest.approx(known.score(X, y), 1e-9)


@np.errstate(divide="ignore")
@pytest.mark.parametrize("loss", DEVIANCES)
def test_a_long_sorted_table_reaches_the_minimum(loss):
    X, y = table(loss, 120_000)
    X[:, 3] = np.arange(len(y)) % 4000 == 0  # a rare flag
    X, y = X[np.argsort(y)], np.sort(y)
    model = Regressor(loss, features=FEATURES).fit(X, y)
    eta = X[:, :4] @ model.coef_ + model.intercept_ + X[:, 4]
    curve, A = resolve(loss).curve(y), np.c_[X[:, :4], np.ones(len(y))]
    value, slope = curve.value_and_slope(-eta)
    step = np.linalg.solve(A.T * curve.curvature(-eta) @ A, slope @ A)
    assert model.converged_
    assert slope @ A @ step / 2 <= 1e-10 * value.sum()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", DEVIANCES)
@pytest.mark.parametrize("optimizer", RULES)
@pytest.mark.parametrize("batch_size", [None, 20])
def test_named_optimizers_come_near_the_minimum(loss, optimizer, batch_size):
    X, y = table(loss)
    best, flat = (Regressor(loss, features=FEATURES, l2=l2).fit(X, y) for l2 in (0, 1e6))
    options = {
        "optimizer": optimizer,
        "batch_size": batch_size,
        "max_iter": 40 if batch_size else 300,
    }
    model = Regressor(loss, features=FEATURES, **options).fit(X, y)
    reached, low, high = (cost(loss, X, y, m.coef_, m.intercept_) for m in (model, best, flat))
    assert reached - low < 0.02 * (high - low)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_batches_come_near_the_fit_to_all_the_rows(loss):
    X, y = table(loss, 6000)
    model, whole = Regressor(loss, features=FEATURES), Regressor(loss, features=FEATURES).fit(X, y)
    for rows in np.split(np.arange(6000), 12):
        model.partial_fit(X[rows], y[rows])
    assert model.coef_ == pytest.approx(whole.coef_, abs=0.01)


@pytest.mark.parametrize("loss", DEVIANCES)
def test_a_cross_validated_penalty_can_be_passed_back(loss):
    X, y = table(loss)
    chosen = Regressor(loss, features=FEATURES, l1="cv").fit(X, y)
    again = Regressor(loss, features=FEATURES, l1=chosen.l1_).fit(X, y)
    assert chosen.l1_.all()
    assert chosen.coef_[0] > 0.2
    assert again.coef_ == pytest.approx(chosen.coef_, abs=1e-6)


@pytest.mark.parametrize("loss", [loss for loss in DEVIANCES if loss != "logistic"])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e18])
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5])
def test_a_curve_with_next_to_no_noise_is_found_in_any_unit(loss, unit, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = unit * np.exp(X @ [0.3, -0.2, 0.5] + noise * rng.normal(size=500))
    model = Regressor(loss).fit(X, y)
    assert model.converged_
    assert model.coef_ == pytest.approx([0.3, -0.2, 0.5], abs=noise + 1e-13)


@pytest.mark.parametrize(("power", "same"), [(1, "poisson"), (2, "gamma"), (1.00001, "poisson")])
def test_tweedie_meets_its_limits(power, same):
    X, y = table("gamma")
    model, known = Regressor(f"tweedie({power})").fit(X, y), Regressor(same).fit(X, y)
    assert model.coef_ == pytest.approx(known.coef_, abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "bad"),
    [("poisson", -1), ("logistic", 2), ("gamma", 0), ("tweedie(1.5)", -1e-9), ("tweedie(3)", 0)],
)
def test_a_target_outside_the_domain_is_an_error_that_names_the_row(loss, bad):
    X, y = table(loss)
    model, y[17] = Regressor(loss).fit(X, y), bad
    lazy = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 40)
    for call in (
        lambda: Regressor(loss).fit(X, y),
        lambda: Regressor(loss).fit(lazy, "y"),
        lambda: model.score(X, y),
        lambda: model.partial_fit(X, y),
        lambda: compare(X, y, "squared", score=loss),
    ):
        with pytest.raises(InputError, match=f"needs a target .* it is {bad:g} in row 17 "):
            call()
    assert Regressor(loss).fit(X, y, 1.0 * (y != bad)).converged_


@pytest.mark.parametrize(("loss", "level"), [("poisson", 0), ("logistic", 0), ("logistic", 1)])
def test_a_target_that_never_leaves_the_edge_has_no_minimum(loss, level):
    with pytest.raises(FitError, match="no minimum"):
        Regressor(loss).fit(table(loss)[0], np.full(300, level))


@pytest.mark.parametrize("text", ["tweedie", "tweedie(0.5)", "negative_binomial(0)", "poisson(1)"])
def test_a_bad_setting_is_refused(text):
    with pytest.raises(InputError, match=text.partition("(")[0]):
        resolve(text)


def test_another_link_may_be_chosen():
    level, y = np.arange(60) % 2, np.arange(60) % 7
    model = Regressor("poisson", link="identity").fit(level[:, None], y)
    assert model.predict([[0], [1]]) == pytest.approx([y[::2].mean(), y[1::2].mean()])
    assert model.link_ == "identity"


@pytest.mark.parametrize(
    "loss", [loss for loss in DEVIANCES if loss not in ("gamma", "tweedie(3)")]
)
@pytest.mark.parametrize("seed", range(4))
def test_events_so_rare_that_a_sample_may_have_none(loss, seed):
    X = np.random.default_rng(seed).normal(size=(200_000, 5)) * [1, 1, 1, 1, 0]
    y = outcomes(loss, X[:, 0] / 2 - 8.5, seed + 9)
    for l1 in 0, 1e-6:
        model = Regressor(loss, features=FEATURES, l1=l1).fit(X, y)
        assert model.converged_
        assert model.n_iter_ < 25
        assert model.coef_[0] == pytest.approx(0.5, abs=0.5)


def test_a_start_is_found_where_an_offset_would_make_predictions_negative():
    X, y = table("gamma")
    X[:, 4] = -20 * abs(X[:, 4])
    options = {"link": "identity", "features": FEATURES}
    known = Regressor("poisson", start=[0, 0, 0, 0, 200], **options).fit(X, y + 5)
    assert Regressor("poisson", **options).fit(X, y + 5).coef_ == pytest.approx(known.coef_, 1e-4)


def test_smape_reaches_the_minimum_that_scipy_finds():
    X, y = table("gamma")

    def smape(theta):
        p = np.exp(X @ theta[:-1] + theta[-1])
        return np.mean(abs(y - p) / (y + p))

    model = Regressor("abs(r)/(y + p)", link="log").fit(X, y)
    best = minimize(smape, np.zeros(6), method="Powell", tol=1e-12)
    assert smape(np.append(model.coef_, model.intercept_)) == pytest.approx(best.fun, 1e-3)
    assert model.history_.objective[-1] <= best.fun
