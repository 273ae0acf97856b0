"""Tables long enough to be sampled, of the kinds that make a sample lie."""

import numpy as np
import pytest
from scipy.optimize import linprog

from anyloss import InputError, Regressor
from oracles import table

N = 150_000


def awkward(kind):
    X, y = table(N, 5)
    rng = np.random.default_rng(1)
    match kind:
        case "rare flag":
            X[:, 0] = np.isin(np.arange(N), rng.integers(0, N, 5))
            y += 50 * X[:, 0]
        case "sorted by y" | "sorted by x":
            order = np.argsort(y if kind == "sorted by y" else X[:, 1])
            X, y = X[order], y[order]
        case "far rows":
            X[rng.integers(0, N, 5)] *= 1000
        case "offset":
            X[:, 2] = np.round(X[:, 2] * 64) + 1e9
        case "nearly collinear":
            X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
        case "differs in three rows":
            X[:, 1] = X[:, 0] + np.isin(np.arange(N), [7, 70_001, 140_003])
        case "ties":
            X, y = np.round(X / 2), np.round(y / 3)
    return X, y


KINDS = ["plain", "rare flag", "sorted by y", "sorted by x", "far rows", "offset"]
KINDS += ["nearly collinear", "differs in three rows", "ties"]


def orthonormal(X):
    return np.linalg.qr(np.c_[X - X.mean(axis=0), np.ones(len(X))])[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("delta", [np.inf, 1.0])
def test_smooth_fits_leave_no_newton_decrement(kind, delta):
    X, y = awkward(kind)
    model = Regressor("squared" if delta == np.inf else "huber(1)").fit(X, y)
    Q, r = orthonormal(X), y - (model.intercept_ + X[0] @ model.coef_) - (X - X[0]) @ model.coef_
    slope, inside = np.clip(r, -delta, delta), Q[abs(r) <= delta]
    gradient = Q.T @ slope
    decrement = gradient @ np.linalg.lstsq(inside.T @ inside, gradient)[0] / 2
    assert model.converged_
    assert decrement <= 1e-10 * np.sum(slope * (r - slope / 2))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("q", [0.5, 0.9, 0.001])
def test_quantile_fits_have_a_zero_subgradient(kind, q):
    X, y = awkward(kind)
    model = Regressor(f"quantile({q})").fit(X, y)
    Q, r = orthonormal(X) * np.sqrt(N), y - model.predict(X)
    on = abs(r) < 1e-6
    pull = Q[~on].T @ np.where(r[~on] > 0, q, q - 1)
    rows, counts = np.unique(Q[on].round(9), axis=0, return_counts=True)
    limits = np.outer(counts, [q - 1 - 1e-6, q + 1e-6])
    assert model.converged_
    assert linprog(np.zeros(len(rows)), A_eq=rows.T, b_eq=-pull, bounds=limits).success


def test_log_cosh_on_prices_is_just_below_the_least_absolute_loss():
    X, y = table(N, 5)
    smooth, kinked = (Regressor(loss).fit(X, y * 1e5) for loss in ("logcosh", "absolute"))
    value, bound = smooth.history_.objective[-1], kinked.history_.objective[-1] - np.log(2)
    r = y * 1e5 - kinked.predict(X)
    assert smooth.converged_
    assert bound <= value <= np.mean(np.logaddexp(r, -r)) - np.log(2)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)"])
def test_the_answer_is_the_same_to_the_last_bit_on_any_number_of_threads(loss):
    X, y = table(N, 12)
    one, three = (Regressor(loss, n_jobs=n).fit(X, y).coef_ for n in (1, 3))
    assert one.tolist() == three.tolist()


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_storage_does_not_change_the_fit(loss):
    X, y = table(N, 5)
    X = X.astype(np.float32)
    expected = Regressor(loss).fit(X.astype(float), y).coef_
    for stored in X, np.asfortranarray(X, float), X.repeat(2, axis=1)[:, ::2]:
        assert Regressor(loss).fit(stored, y).coef_ == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("loss", ["squared", "huber", "logcosh", "absolute"])
@pytest.mark.parametrize("l1", [0, 0.1])
def test_one_missing_cell_that_no_sample_holds_is_named(loss, l1):
    X, y = table(N, 5)
    X[123_457, 3] = np.nan
    with pytest.raises(InputError, match=r'NaN .* column "x3", row 123457'):
        Regressor(loss, l1=l1).fit(X, y)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize("share", [0.5, 0.001])
def test_rows_of_no_weight_are_absent(loss, share):
    X, y = table(N, 5)
    kept = np.random.default_rng(2).random(N) < share
    kept[np.flatnonzero(kept)[0]] = kept.sum() % 2  # an odd count makes the median unique
    weighted = Regressor(loss).fit(X, y, sample_weight=kept)
    assert weighted.coef_ == pytest.approx(Regressor(loss).fit(X[kept], y[kept]).coef_, abs=1e-5)


@pytest.mark.parametrize("loss", ["expectile(0.5)", "absolute"])
def test_a_million_rows_are_scored_against_the_best_constant(loss):
    x, noise = np.random.default_rng(0).normal(size=(2, 1_000_001))
    y = x + noise
    model = Regressor(loss).fit(x[:, None], y)
    cost, centre = (np.abs, np.median(y)) if loss == "absolute" else (np.square, y.mean())
    share = 1 - cost(y - model.predict(x[:, None])).mean() / cost(y - centre).mean()
    assert model.score(x[:, None], y) == pytest.approx(share, 1e-9)
