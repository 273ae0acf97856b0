"""Named rules and partial_fit on losses whose predictions are the logarithm of y."""

import numpy as np
import pytest
import statsmodels.api as sm

from anyloss import FitError, Regressor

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


def fed(model, size, y):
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


def test_many_rows_with_no_minimum_are_an_error():
    with pytest.raises(FitError, match="no minimum"):
        Regressor(POISSON).partial_fit(X, np.zeros(1000))


def test_the_automatic_rate_does_not_leap_onto_a_plateau():
    model = fed(Regressor("abs(y - exp(p))", batch_size=4), 100, np.exp(X @ [1.5, -0.3]) * 1e8)
    assert model.coef_ == pytest.approx([1.5, -0.3], abs=0.1)


def test_batches_start_from_an_objective_of_zero():
    y = X @ [1.0, 2.0]
    model = Regressor("y*p", l2=1, fit_intercept=False, batch_size=50, max_iter=20).fit(X, y)
    assert model.coef_ == pytest.approx(-X.T @ y / 2000, rel=0.01)
