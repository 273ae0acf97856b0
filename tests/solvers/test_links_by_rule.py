"""Named rules and partial_fit under a link, whether it is named or is part of the loss."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from anyloss import FitError, Regressor
from anyloss.solvers.online import remembering
from anyloss.solvers.textbook import kernel, stochastic
from anyloss.solvers.textbook.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

POISSON = "exp(p) - y*p"
FAMILIES = {
    POISSON: sm.families.Poisson(),
    "y*exp(-p) + p": sm.families.Gamma(sm.families.links.Log()),
}

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 2))
MEANS = np.exp(X @ [1.0, -0.3] + 1)
AMOUNTS = MEANS * rng.gamma(5, 0.2, 1000)


def fed(model, size, y, X=X):
    for at in range(0, len(y), size):
        model.partial_fit(X[at : at + size], y[at : at + size])
    return model


def by_statsmodels(loss, y):
    return sm.GLM(y, np.c_[X[: len(y)], np.ones(len(y))], FAMILIES[loss]).fit().params


@pytest.mark.parametrize("unit", [1e-9, 100, 1e14])
@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize(
    ("options", "size", "within"),
    [
        ({"optimizer": "gd"}, None, 2e-4),
        ({"optimizer": "adam", "batch_size": 50, "max_iter": 20}, None, 0.01),
        ({}, 100, 2e-3),
        ({"optimizer": "adam", "batch_size": 4}, 100, 0.15),
    ],
)
def test_the_unit_of_y_moves_only_the_intercept(options, size, within, loss, unit):
    model = Regressor(loss, **options)
    model = fed(model, size, AMOUNTS * unit) if size else model.fit(X, AMOUNTS * unit)
    found = [*model.coef_, model.intercept_ - np.log(unit)]
    assert found == pytest.approx(by_statsmodels(loss, AMOUNTS), abs=within)
    assert model.converged_ == ("batch_size" not in options)
    assert model.loss_ == loss


def test_a_large_y_does_not_pass_the_start_as_converged():
    start = [0, 0, np.log(1e14)]
    model = Regressor("y*exp(-p) + p", learning_rate=0.3, start=start).fit(X, AMOUNTS * 1e14)
    assert model.converged_
    assert model.coef_ == pytest.approx(by_statsmodels("y*exp(-p) + p", AMOUNTS)[:2], abs=2e-4)


def test_counts_that_begin_with_zeros_are_learned_row_by_row():
    counts = np.r_[0, 0, 0, np.random.default_rng(1).poisson(MEANS[3:30])]
    assert not fed(Regressor(POISSON), 1, counts[:1]).converged_
    model = fed(Regressor(POISSON), 1, counts)
    found = [*model.coef_, model.intercept_]
    assert found == pytest.approx(by_statsmodels(POISSON, counts), abs=1e-5)


def test_rows_with_no_minimum_are_an_error_once_there_is_no_room_to_wait():
    assert not Regressor(POISSON).partial_fit(X, np.zeros(1000)).converged_
    with pytest.raises(FitError, match="no minimum"):
        Regressor(POISSON).partial_fit(np.tile(X, (51, 1)), np.zeros(51_000))


def rare_events(seed, n):
    """0.3% events, a column that drifts and a rare flag."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(n, 3)), np.cumsum(rng.normal(size=n)) / 20, rng.random(n) < 0.002]
    return X, np.minimum(rng.poisson(np.exp(-6 + 0.4 * X[:, 0] + 0.1 * X[:, 3])), 1)


@pytest.mark.filterwarnings("ignore::anyloss.errors.Notice")
@pytest.mark.parametrize(
    ("seed", "n", "size"), [(153, 4000, 500), (229, 4000, 500), (247, 4000, 500), (1, 80_000, 4000)]
)
@pytest.mark.parametrize(
    ("loss", "link"), [(POISSON, "auto"), ("softplus(p) - y*p", "auto"), ("p - y*log(p)", "log")]
)
def test_a_stream_of_rare_events_ends_near_the_fit_of_all_its_rows(loss, link, seed, n, size):
    X, y = rare_events(seed, n)
    model, exact = fed(Regressor(loss, link=link), size, y, X), Regressor(loss, link=link).fit(X, y)
    assert model.converged_
    assert model.intercept_ == pytest.approx(exact.intercept_, abs=0.1)
    assert model.coef_[:4] == pytest.approx(exact.coef_[:4], abs=0.05)


@pytest.mark.filterwarnings("ignore::anyloss.errors.Notice")
def test_rows_that_are_summed_up_too_soon_are_not_called_converged(monkeypatch):
    monkeypatch.setattr(remembering, "_MAX_WAITING", 2000)
    X, y = rare_events(1, 8000)
    assert not fed(Regressor(POISSON), 1000, y, X).converged_


LINKED = {"log": np.sqrt(AMOUNTS), "logit": AMOUNTS / (3 + AMOUNTS)}
LIKELIHOODS = {"log": "p - y*log(p)", "logit": "-y*log(p) - (1 - y)*log(1 - p)"}
KINDS = ["squared", "quantile(0.8)", "huber", "tukey", "likelihood"]


def linked(kind, link, **options):
    return Regressor(LIKELIHOODS[link] if kind == "likelihood" else kind, link=link, **options)


@pytest.mark.parametrize("link", LINKED)
@pytest.mark.parametrize("kind", KINDS)
def test_partial_fit_on_a_frame_with_categories_comes_close_under_a_link(kind, link):
    rng, n = np.random.default_rng(2), 6000
    x, shop, region = rng.normal(size=n), rng.permutation(n) % 40, rng.integers(0, 3, n)
    frame = pd.DataFrame(
        {"shop": [f"s{i}" for i in shop], "x": x, "region": pd.Categorical(region)}
    )
    y = np.exp(0.5 * x + 0.3 * np.sin(shop) + 0.2 * region) * rng.gamma(10, 0.1, n)
    y = y if link == "log" else y / (1 + y)
    model, exact = fed(linked(kind, link), 300, y, frame), linked(kind, link).fit(frame, y)
    assert model.converged_
    assert np.median(abs(model.predict(frame) / exact.predict(frame) - 1)) < 0.015


@pytest.mark.parametrize("link", LINKED)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("optimizer", RULES)
def test_every_rule_works_under_a_link(optimizer, kind, link):
    y = LINKED[link]
    exact = linked(kind, link).fit(X, y)
    whole = linked(kind, link, optimizer=optimizer, max_iter=300).fit(X, y)
    batches = linked(kind, link, optimizer=optimizer, batch_size=50, max_iter=20).fit(X, y)
    stream = linked(kind, link, optimizer=optimizer, batch_size=10)
    for _ in range(3):
        fed(stream, 200, y)
    assert whole.gap_ < 1e-4
    assert batches.gap_ < 1e-2
    assert stream.coef_ == pytest.approx(exact.coef_, abs=0.1)


@pytest.mark.parametrize(
    ("kind", "link", "optimizer"),
    [("likelihood", "logit", "adam"), ("quantile(0.8)", "log", "gd"), ("huber", "log", "nesterov")],
)
def test_the_compiled_loop_takes_the_same_steps_under_a_link(monkeypatch, kind, link, optimizer):
    frame = pd.DataFrame({"kind": pd.Categorical(np.arange(1000) % 3), "x": X[:, 0]})
    monkeypatch.setattr(kernel, "_built", {})

    def path():
        model = linked(kind, link, optimizer=optimizer, batch_size=8, max_iter=2)
        return model.fit(frame, LINKED[link]).history_.coefficients

    interpreted = path()
    monkeypatch.setattr(stochastic, "COMPILED_FROM", 0)
    np.testing.assert_allclose(path(), interpreted, rtol=1e-8, atol=1e-10)
    assert kernel._built


def test_the_automatic_rate_does_not_leap_onto_a_plateau():
    model = fed(Regressor("abs(y - exp(p))", batch_size=4), 100, np.exp(X @ [1.5, -0.3]) * 1e8)
    assert model.coef_ == pytest.approx([1.5, -0.3], abs=0.1)


def test_batches_start_from_an_objective_of_zero():
    y = X @ [1.0, 2.0]
    model = Regressor("y*p", l2=1, fit_intercept=False, batch_size=50, max_iter=20).fit(X, y)
    assert model.coef_ == pytest.approx(-X.T @ y / 2000, rel=0.01)


def test_a_stream_with_zeros_has_its_quantile_under_a_log_link():
    counts = np.random.default_rng(3).poisson(np.sqrt(MEANS))
    model, exact = (Regressor("quantile(0.8)", link="log") for _ in range(2))
    assert fed(model, 100, counts).converged_
    assert model.coef_ == pytest.approx(exact.fit(X, counts).coef_, abs=0.03)
