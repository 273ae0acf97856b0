"""Every loss, against another solver and under the changes that must not matter."""

import numpy as np
import pytest
from scipy import sparse

from anyloss import Regressor
from anyloss.problem.losses import resolve
from anyloss.problem.named import NAMED
from oracles import (
    AUTOMATIC,
    BY_HAND,
    DEVIANCES,
    EVERY_LOSS,
    FIVE_X,
    FIVE_Y,
    POLYGONAL,
    SMOOTH,
    linear_program,
    quasi_newton,
    reached,
    table,
)


def least(loss, X, y, **options):
    if loss in POLYGONAL:
        return linear_program(POLYGONAL[loss], X, y, **options)
    return quasi_newton(SMOOTH[loss], X, y, **options)


def test_the_battery_covers_every_named_loss():
    assert {resolve(loss).name for loss in BY_HAND | DEVIANCES} >= set(NAMED)


@pytest.mark.parametrize("loss", BY_HAND)
@pytest.mark.parametrize(
    "options",
    [{}, {"l1": 0.05}, {"bounds": (-0.2, 0.4)}, {"l1": [0, 0.1, 1, 0.01], "bounds": (0, np.inf)}],
    ids=["plain", "l1", "bounds", "both"],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_objective_is_the_least_that_another_solver_finds(loss, options, weighted):
    X, y = table(150, 4)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) * 0.7 if weighted else None
    model = Regressor(loss, **options).fit(X, y, sample_weight=weights)
    l1 = np.array(options.get("l1", 0))
    best = least(loss, X, y, weights=weights, **options | {"l1": l1})
    assert model.converged_
    assert reached(model, BY_HAND[loss], X, y, weights=weights, l1=l1) == pytest.approx(best, 1e-9)
    assert model.history_.objective[-1] == pytest.approx(best, 1e-9)


@pytest.mark.parametrize("loss", SMOOTH)
def test_l1_and_l2_together(loss):
    X, y = table(150, 8)
    model = Regressor(loss, l1=0.05, l2=0.02).fit(X, y)
    best = quasi_newton(SMOOTH[loss], X, y, l1=0.05, l2=0.02)
    assert reached(model, SMOOTH[loss], X, y, l1=0.05, l2=0.02) == pytest.approx(best, 1e-9)


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_a_weight_is_the_row_repeated(loss):
    weights = np.array([1, 2, 3, 0, 1])
    X, y = FIVE_X.repeat(weights, 0), FIVE_Y.repeat(weights)
    weighted = Regressor(loss).fit(FIVE_X, FIVE_Y, sample_weight=weights)
    repeated = Regressor(loss).fit(X, y)
    if loss in POLYGONAL:
        by_hand = BY_HAND[loss]
        assert reached(weighted, by_hand, X, y) == pytest.approx(reached(repeated, by_hand, X, y))
    else:
        assert weighted.predict(X) == pytest.approx(repeated.predict(X), 1e-7)


@pytest.mark.parametrize("loss", [loss for loss in EVERY_LOSS if "epsilon" not in loss])
def test_prices_on_a_line_give_that_line(loss):
    area = np.linspace(500, 4000, 30)[:, None]
    model = Regressor(loss).fit(area, 150 * area[:, 0] + 20000)
    assert model.converged_
    assert (model.coef_[0], model.intercept_) == pytest.approx((150, 20000), 1e-10)


@pytest.mark.parametrize("loss", EVERY_LOSS)
@pytest.mark.parametrize("level", [0.0, 0.1, 7e8])
def test_a_constant_target_is_fitted_exactly(loss, level):
    X = table(30, 3)[0]
    model = Regressor(loss).fit(X, np.full(30, level))
    assert model.converged_
    assert model.predict(X) == pytest.approx(level, 1e-12, abs=0.5 if "epsilon" in loss else 1e-12)


@pytest.mark.parametrize("loss", [loss for loss in EVERY_LOSS if "epsilon" not in loss])
def test_the_units_of_the_columns_do_not_matter(loss):
    X, y = table(101, 3)
    X[:, 1] = np.round(X[:, 1] * 1024) / 1024  # so that adding 1e9 rounds nothing
    plain = Regressor(loss).fit(X, y)
    changed = Regressor(loss).fit(X * [1e7, 1, 1e-7] + [0, 1e9, 0], y)
    assert changed.converged_
    assert changed.coef_ * [1e7, 1, 1e-7] == pytest.approx(plain.coef_, 1e-7)


@pytest.mark.parametrize("loss", EVERY_LOSS)
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_of_the_target_does_not_change_the_verdict(loss, unit):
    X, y = table(101, 3)
    model = Regressor(loss).fit(X, y * unit)
    assert model.converged_
    if loss in (*AUTOMATIC, "squared", "absolute", "quantile(0.9)", "expectile(0.8)"):
        assert model.coef_ / unit == pytest.approx(Regressor(loss).fit(X, y).coef_, 1e-7)


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_a_sparse_matrix_fits_as_the_dense_one_does(loss):
    rng = np.random.default_rng(2)
    X = sparse.random_array((301, 6), density=0.3, rng=rng)
    y = X @ rng.normal(size=6) + 100 + rng.standard_t(3, 301)
    dense, model = Regressor(loss).fit(X.toarray(), y), Regressor(loss).fit(X, y)
    assert model.predict(X) == pytest.approx(dense.predict(X.toarray()), 1e-8)
    assert model.intercept_ == pytest.approx(100, abs=3)


@pytest.mark.parametrize(("loss", "tuning"), AUTOMATIC.items())
@pytest.mark.parametrize("n", [7, 50, 1001, 80_000])
def test_an_automatic_threshold_is_a_fixed_point(loss, tuning, n):
    X, y = table(n, 2, seed=n)
    y += np.random.default_rng(0).exponential(3, n)
    model = Regressor(loss).fit(X, y)
    threshold = resolve(model.loss_).setting
    assert model.converged_
    assert threshold == pytest.approx(tuning * np.median(abs(y - model.predict(X))) / 0.6745, 1e-9)
    again = Regressor(model.loss_, start=[*model.coef_, model.intercept_]).fit(X, y)
    assert again.coef_ == pytest.approx(model.coef_, 1e-5)
