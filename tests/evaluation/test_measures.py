import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm

from anyloss.evaluation.measures import measure, why_undefined
from anyloss.fitting import fit
from anyloss.problem.settings import Settings
from anyloss.rows import from_arrays

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Y = X @ [2, -1, 0] + RNG.normal(size=30)


def metrics(X, y, **options):
    rows = from_arrays(X, y)
    return measure(rows, fit(rows, Settings(**options)))


def parameters(found, n):
    return n - (1 - found["r2"]) * (n - 1) / (1 - found["adjusted_r2"])


def test_adjusted_r2_agrees_with_statsmodels():
    known = sm.OLS(Y, sm.add_constant(X)).fit()
    assert metrics(X, Y)["adjusted_r2"] == pytest.approx(known.rsquared_adj)


@pytest.mark.parametrize("stored", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "options", "count"),
    [
        (np.column_stack([X, X[:, 0] + X[:, 1], np.ones(30)]), {}, 4),
        (X[:, [0, 1, 2, 2]], {"bounds": (-9, 9)}, 4),
        (X[:, [0, 1, 2, 2]], {"l2": 0.1}, 4),
        (X, {"fit_intercept": False}, 3),
        (X, {"l1": 1}, 3),
        (X, {"l1": 100}, 1),
        (X, {"bounds": (None, 1)}, 3),
    ],
)
def test_adjusted_r2_charges_for_the_parameters_that_were_free(matrix, options, count, stored):
    assert parameters(metrics(stored(matrix), Y, **options), 30) == pytest.approx(count)


def test_a_coefficient_that_happens_to_be_zero_is_charged_for():
    found = metrics(np.array([[-1.0], [0], [1], [0]]), [1, 0, 1, 2])
    assert parameters(found, 4) == pytest.approx(2)


def test_an_undefined_metric_has_its_reason():
    assert why_undefined(metrics(X, Y)) == {}
    assert why_undefined(metrics(X, np.ones(30))) == dict.fromkeys(
        ["score", "r2", "adjusted_r2"], "y is constant"
    )
    assert "no degrees of freedom" in why_undefined(metrics(X[:4], Y[:4]))["adjusted_r2"]


@pytest.mark.parametrize("loss", ["r^2", "sqrt(1 + r^2) - 1", "abs(r)", "r^2/(1 + y^2)"])
@pytest.mark.parametrize("constant", [100, -100, 1])
def test_a_constant_in_the_loss_changes_no_score(loss, constant):
    shifted = metrics(X, Y, loss=f"{loss} + {constant}")["score"]
    assert shifted == pytest.approx(metrics(X, Y, loss=loss)["score"], 1e-9)


def test_a_loss_is_scored_from_its_own_least_value():
    assert metrics(X, Y, loss="r^2 - 100")["score"] == pytest.approx(metrics(X, Y)["r2"])
    assert metrics(X, Y, loss="r^2 - 10*r")["score"] == pytest.approx(metrics(X, Y)["r2"])
