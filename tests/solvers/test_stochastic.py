import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDRegressor

from anyloss import FitError, InputError, Regressor
from anyloss.fitting import fit
from anyloss.problem.settings import Settings
from anyloss.rows import Rows, from_arrays
from anyloss.solvers.textbook import kernel, stochastic

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table(n, p=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X @ np.arange(p) + 5 + rng.normal(size=n)


def excess(X, y, coef, intercept):
    least = np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[1][0]
    return np.sum((y - X @ coef - intercept) ** 2) / least - 1


@pytest.mark.parametrize("size", [1, 4])
def test_an_epoch_is_the_textbook_loop_over_shuffled_rows(size):
    X, y = table(10)
    model = Regressor(learning_rate="0.05 / (1 + t/9)", batch_size=size, max_iter=3, random_state=7)
    model.fit(X, y)
    A, theta, t, random = np.c_[X, np.ones(10)], np.zeros(5), 0, np.random.default_rng(7)
    for _ in range(3):
        random.integers(2**32)
        for rows in np.split(random.permutation(10), range(size, 10, size)):
            theta += 0.05 / (1 + t / 9) * 2 * (y[rows] - A[rows] @ theta) @ A[rows] / len(rows)
            t += 1
    np.testing.assert_allclose([*model.coef_, model.intercept_], theta, rtol=1e-12)
    assert model.n_iter_ == 3


def test_the_seed_decides_the_order():
    X, y = table(50)
    a, b, c = (Regressor(batch_size=2, max_iter=2, random_state=s).fit(X, y) for s in (1, 1, 2))
    assert (a.coef_ == b.coef_).all()
    assert (a.coef_ != c.coef_).all()


def test_a_batch_of_every_row_is_plain_descent():
    X, y = table(20)
    a, b = (Regressor(learning_rate=0.1, batch_size=s, max_iter=9).fit(X, y) for s in (None, 99))
    assert (a.coef_ == b.coef_).all()


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({"loss": "huber", "optimizer": "adam", "l1": 0.2, "bounds": (0, 2.5)}, np.asfortranarray),
        ({"loss": "max(k*r, -r) + softplus(r) + logcosh(r)", "optimizer": "normalized"}, np.array),
        ({"loss": "tukey(9)", "optimizer": "nesterov", "fit_intercept": False}, sparse.csr_array),
        ({"loss": "huber(1)"}, sparse.csc_array),
    ],
)
def test_the_compiled_loop_takes_the_same_steps(monkeypatch, options, form):
    X, y = table(101)
    weights, data = np.arange(101) % 3, {"k": 1 + np.arange(101) % 2}
    monkeypatch.setattr(kernel, "_built", {})

    def path():
        model = Regressor(batch_size=3, max_iter=3, l2=0.01, **options)
        return model.fit(form(X), y, weights, data).history_.coefficients

    interpreted = path()
    assert not kernel._built
    monkeypatch.setattr(stochastic, "COMPILED_FROM", 0)
    np.testing.assert_allclose(path(), interpreted, rtol=1e-8, atol=1e-10)
    assert kernel._built


def test_five_epochs_come_ten_times_nearer_than_scikit_learn():
    X, y = table(200_000)
    own = Regressor(batch_size=1, max_iter=5).fit(X, y)
    peer = SGDRegressor(max_iter=5, tol=None, penalty=None, random_state=0).fit(X, y)
    left = excess(X, y, own.coef_, own.intercept_)
    assert left < excess(X, y, peer.coef_, peer.intercept_) / 10
    assert own.gap_ == pytest.approx(left, rel=1e-3)


@pytest.mark.parametrize("rare", [False, True])
def test_one_epoch_on_a_long_table_knows_its_gap(rare):
    X, y = table(200_000)
    if rare:
        X[:, 0] = np.arange(len(y)) == 12345
    model = Regressor(batch_size=1, max_iter=1).fit(X, y)
    assert model.gap_ == pytest.approx(excess(X, y, model.coef_, model.intercept_), rel=0.1)


def test_an_estimated_gap_says_so_and_is_never_what_converges():
    X, y = table(200_000)
    rows = from_arrays(X, y)
    short = fit(rows, Settings(batch_size=100, max_iter=1))
    assert not short.converged
    assert "The gap is an estimate" in short.message
    loose = fit(rows, Settings(batch_size=100, max_iter=1, tol=0.01))
    assert loose.converged
    assert "estimate" not in loose.message
    left = excess(X, y, loose.coef, loose.intercept)
    assert loose.gap == pytest.approx(left / (1 + left), rel=1e-6)


def test_a_missing_value_outside_the_sample_is_named():
    X, y = table(200_000)
    X[777, 2] = np.nan
    with pytest.raises(InputError, match="row 777"):
        Regressor(batch_size=1, max_iter=1).fit(X, y)


def test_a_sorted_table_in_pieces_is_mixed_and_every_row_is_used_once():
    X, y = table(400_000)
    order = y.argsort()
    whole = from_arrays(X[order], y[order])
    rows = Rows(**vars(whole) | {"whole": None})
    parts = list(stochastic._parts(rows, seed=0))
    assert len(parts) > 1
    np.testing.assert_array_equal(np.sort(np.concatenate([h.places for h in parts])), range(len(y)))
    result = fit(rows, Settings(batch_size=500, max_iter=2))
    assert excess(X, y, result.coef, result.intercept) < 1e-3


def test_a_rate_that_is_stable_only_on_the_whole_table_diverges_with_advice():
    X, y = table(500, 20)
    assert Regressor(learning_rate=0.2).fit(X, y).converged_
    with pytest.raises(FitError, match=r"largest stable rate is 0\.04"):
        Regressor(learning_rate=0.2, batch_size=1).fit(X, y)
    assert np.isfinite(Regressor(learning_rate=0.02, batch_size=1, max_iter=3).fit(X, y).gap_)
