import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from anyloss import FitError, InputError, Regressor, load
from anyloss.solvers.textbook.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
Z = rng.normal(size=(4000, 4)) @ (np.eye(4) + 0.3)
X = Z * [1, 1e4, 1e-3, 5] + [0, 1e5, 0, 1e9]
y = Z @ [300, -200, 100, 0] + 50 * rng.standard_t(4, 4000) + 1e4


def fed(model, size, X=X, y=y, weights=None):
    for at in range(0, len(y), size):
        part = slice(at, at + size)
        model.partial_fit(X[part], y[part], None if weights is None else weights[part])
    return model


def shortfall(model, exact):
    """The loss above the least, as a share of the least."""
    judge = pickle.loads(pickle.dumps(exact))
    judge.coef_, judge.intercept_ = model.coef_, model.intercept_
    return (1 - judge.score(X, y)) / (1 - exact.score(X, y)) - 1


@pytest.mark.parametrize("options", [{}, {"l1": 30, "l2": 1e-7, "bounds": (None, 250)}])
@pytest.mark.parametrize(("n", "size"), [(520, 1), (4000, 300)])
def test_squared_loss_is_exact_after_any_batches(n, size, options):
    weights = 1.0 + np.arange(n) % 3
    model = fed(Regressor(**options), size, X[:n], y[:n], weights)
    exact = Regressor(**options).fit(X[:n], y[:n], weights)
    np.testing.assert_allclose(model.coef_, exact.coef_, rtol=1e-6)
    np.testing.assert_allclose(model.predict(X), exact.predict(X), rtol=1e-8)
    assert model.converged_


@pytest.mark.parametrize(
    "loss", ["huber", "absolute", "quantile(0.9)", "logcosh", "tukey", "(log(p) - log(y))^2"]
)
def test_other_losses_come_close_without_tuning(loss):
    assert shortfall(fed(Regressor(loss), 50), Regressor(loss).fit(X, y)) < 1e-3


@pytest.mark.parametrize("optimizer", RULES)
def test_a_named_rule_learns_unscaled_columns_without_tuning(optimizer):
    model = fed(Regressor("huber", optimizer=optimizer, batch_size=4), 100)
    assert shortfall(model, Regressor("huber").fit(X, y)) < 0.1


def test_a_named_rule_keeps_its_state_from_call_to_call():
    options = {"optimizer": "adam", "learning_rate": "0.5 / (1 + t)", "start": [1, 2, 3, 4, 5]}
    model = Regressor(**options)
    for _ in range(6):
        model = pickle.loads(pickle.dumps(model.partial_fit(Z, y)))
    np.testing.assert_allclose(model.coef_, Regressor(max_iter=6, **options).fit(Z, y).coef_)


def test_a_column_that_is_constant_at_first_is_learned_later():
    late = np.c_[Z, np.arange(4000) >= 2000]
    target = y + 500 * late[:, -1]
    for table in (late, sparse.csr_array(late)):
        model = fed(Regressor(), 250, table, target)
        np.testing.assert_allclose(model.coef_, Regressor().fit(late, target).coef_, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_it_goes_on_from_a_fitted_or_saved_model(tmp_path, loss):
    Regressor(loss).fit(X[:3000], y[:3000]).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    exact = Regressor(loss).fit(X, y)
    assert shortfall(model.partial_fit(X[3000:3001], y[3000:3001]), exact) < 2e-3
    assert shortfall(fed(model, 100, X[3001:], y[3001:]), exact) < 2e-4


def test_fit_forgets_the_batches():
    model = fed(Regressor(), 1000).fit(X, -y).partial_fit(X, -y)
    np.testing.assert_allclose(model.coef_, Regressor().fit(X, -y).coef_, rtol=1e-6)


def test_the_caller_may_reuse_its_arrays():
    model, rows, targets = Regressor(), np.empty((10, 4)), np.empty(10)
    for at in range(0, 50, 10):
        rows[:], targets[:] = Z[at : at + 10], y[at : at + 10]
        model.partial_fit(rows, targets)
    np.testing.assert_allclose(model.coef_, Regressor().fit(Z[:50], y[:50]).coef_)


def test_data_frames_keep_the_first_batchs_levels():
    frame = pd.DataFrame({"size": Z[:, 0], "city": np.array(["a", "b"])[np.arange(4000) % 2]})
    model = fed(Regressor(), 700, frame)
    np.testing.assert_allclose(model.coef_, Regressor().fit(frame, y).coef_)
    with pytest.raises(InputError, match='"c"'):
        model.partial_fit(frame.assign(city="c"), y)


@pytest.mark.parametrize("size", [130, 700])
def test_categories_of_many_levels_are_exact_under_squared_loss(size):
    at = np.arange(4000)
    frame = pd.DataFrame({"shop": pd.Categorical(at % 45), "size": Z[:, 0], "day": at % 7})
    frame["day"] = "day " + frame["day"].astype(str)
    model = fed(Regressor(), size, frame)
    np.testing.assert_allclose(model.coef_, Regressor().fit(frame, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("optimizer", ["auto", "adam"])
def test_a_bad_batch_spoils_nothing(optimizer):
    model, twin = (fed(Regressor(optimizer=optimizer), 600, X[:1200], y[:1200]) for _ in range(2))
    with pytest.raises(InputError, match="NaN"):
        model.partial_fit(X[:5] * np.nan, y[:5])
    assert (model.partial_fit(X, y).coef_ == twin.partial_fit(X, y).coef_).all()


def test_a_rate_too_high_is_an_error():
    with pytest.raises(FitError, match="Diverged"):
        fed(Regressor(learning_rate=2.0), 100, Z)


def test_what_needs_every_row_or_a_new_start_is_refused():
    with pytest.raises(InputError, match='l1="cv"'):
        Regressor(l1="cv").partial_fit(X, y)
    with pytest.raises(InputError, match="loss has changed"):
        Regressor().partial_fit(X, y).set_params(loss="huber").partial_fit(X, y)


@pytest.mark.filterwarnings("ignore::anyloss.errors.Notice")
@pytest.mark.parametrize("options", [{"optimizer": "adam"}, {"batch_size": 16, "max_iter": 30}])
def test_named_rules_keep_scikit_learns_conventions(options):
    reason = "a row written twice falls in other batches than one of weight two"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(names, reason) if "batch_size" in options else None
    check_estimator(Regressor(**options), expected_failed_checks=expected, on_skip=None)
