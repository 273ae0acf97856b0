import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit

from anyloss import InputError, Notice, Regressor
from oracles import BY_HAND, POLYGONAL, SMOOTH, linear_program, reached, table


def lasso_gap(model, X, y, l1):
    """The duality gap over the objective."""
    r = y - model.predict(X)
    primal = np.mean(r**2) + l1 * abs(model.coef_).sum()
    dual = r - r.mean()
    dual *= min(1, l1 / abs(2 * X.T @ dual / len(y)).max())
    return (primal - np.mean(2 * dual * y - dual**2)) / primal


@pytest.mark.parametrize(("n", "p"), [(200, 30), (60, 90), (80, 1500), (150_000, 10)])
@pytest.mark.parametrize("l1", [0.3, 0.01])
def test_lasso_on_columns_correlated_at_0_999_closes_the_duality_gap(n, p, l1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 1)) + 0.0316 * rng.normal(size=(n, p))
    y = X[:, :3] @ [30, -20, 10] + rng.normal(size=n)
    model = Regressor(l1=l1).fit(X, y)
    assert model.converged_
    assert lasso_gap(model, X, y, l1) < 1e-9


@pytest.mark.parametrize(("n", "p"), [(100, 10), (30, 300)])
def test_the_penalties_convert_to_scikit_learns_as_documented(n, p):
    X, y = table(n, p)
    exact = {"tol": 1e-14, "max_iter": 10**6}
    for ours, theirs in [
        (Regressor(l1=0.4), Lasso(0.2, **exact)),
        (Regressor(l2=3 / n), Ridge(3)),
        (Regressor(l1=0.2, l2=0.1), ElasticNet(0.2, l1_ratio=0.5, **exact)),
    ]:
        assert ours.fit(X, y).coef_ == pytest.approx(theirs.fit(X, y).coef_, abs=1e-8)
        assert np.array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_a_lower_bound_of_zero_is_non_negative_least_squares():
    X, y = table(100, 12)
    model = Regressor(bounds=(0, None), fit_intercept=False).fit(X, y)
    assert model.coef_ == pytest.approx(nnls(X, y)[0], abs=1e-10)
    assert np.array_equal(model.coef_ == 0, nnls(X, y)[0] == 0)


@pytest.mark.parametrize("loss", [*BY_HAND, "huber"])
def test_zeros_are_exact(loss):
    X, y = table(300, 20)
    coef = Regressor(loss, l1=0.1).fit(X, y).coef_
    assert (coef == 0).sum() >= 5
    assert abs(coef[coef != 0]).min() > 1e-6


@pytest.mark.parametrize("loss", ["absolute", "quantile(0.9)"])
def test_kinks_with_l1_on_a_wide_table(loss):
    X, y = table(60, 600)
    model = Regressor(loss, l1=0.05).fit(X, y)
    best = linear_program(POLYGONAL[loss], X, y, l1=0.05)
    assert reached(model, BY_HAND[loss], X, y, l1=0.05) == pytest.approx(best, 1e-9)


@pytest.mark.parametrize("loss", ["squared", "huber(0.7)"])
@pytest.mark.parametrize("penalty", [{"l2": 1e-4}, {"l1": 2e-4}, {"l1": 1e-5, "l2": 1e-4}])
def test_a_hundred_thousand_sparse_columns_meet_the_optimality_conditions(loss, penalty):
    rng = np.random.default_rng(0)
    n, p = 5000, 100_000
    places = np.repeat(np.arange(n), 10), (p * rng.random(10 * n) ** 4).astype(int)
    X = sparse.csr_array((rng.normal(1, 1, 10 * n), places), shape=(n, p))
    y = X @ rng.normal(size=p) + 100 + rng.normal(size=n)
    model = Regressor(loss, **penalty).fit(X, y)
    r, l1 = y - model.predict(X), penalty.get("l1", 0)
    slope = (SMOOTH[loss](r + 1e-6) - SMOOTH[loss](r - 1e-6)) / 2e-6
    pull = X.T @ slope / n - 2 * penalty.get("l2", 0) * model.coef_
    excess = np.where(model.coef_ == 0, abs(pull) - l1, abs(pull - l1 * np.sign(model.coef_)))
    assert model.converged_
    assert max(excess.max(), abs(slope.mean())) < 1e-6


def test_a_category_with_thousands_of_levels_is_fitted_as_its_group_means():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": [f"s{i % 3000}" for i in range(30_000)]})
    y = pd.Series(rng.normal(size=30_000))
    predicted = Regressor().fit(frame, y).predict(frame)
    assert predicted == pytest.approx(y.groupby(frame["shop"]).transform("mean"), abs=1e-5)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_standardize_penalises_columns_of_unit_variance(loss):
    X, y = table(101, 4)
    X *= [1, 100, 0.01, 5]
    model = Regressor(loss, l1=0.1, l2=0.05, standardize=True).fit(X, y)
    scaled = Regressor(loss, l1=0.1, l2=0.05).fit(X / X.std(axis=0), y)
    assert model.coef_ * X.std(axis=0) == pytest.approx(scaled.coef_, abs=1e-7)
    assert model.l1_ == pytest.approx(0.1 * X.std(axis=0))


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)"])
@pytest.mark.parametrize("penalty", [{"l1": "cv"}, {"l2": "cv"}])
def test_a_cross_validated_penalty_ignores_units_and_can_be_passed_back(loss, penalty):
    X, y = table(81, 10)
    units = 10.0 ** np.arange(-4, 6)
    model, scaled = (Regressor(loss, **penalty).fit(X * u, y) for u in (1, units))
    assert scaled.path_.best == model.path_.best
    assert scaled.coef_ * units == pytest.approx(model.coef_, abs=1e-6)
    again = Regressor(loss, l1=model.l1_, l2=model.l2_).fit(X, y)
    assert again.coef_ == pytest.approx(model.coef_, abs=1e-8)


@pytest.mark.parametrize(("n", "p"), [(120, 10), (40, 150)])
@pytest.mark.parametrize("splitter", [KFold(4), TimeSeriesSplit(3)])
def test_cross_validated_lasso_scores_as_scikit_learn_does(n, p, splitter):
    X, y = table(n, p)
    path = Regressor(l1="cv", cv=splitter, standardize=False).fit(X, y).path_
    other = LassoCV(alphas=path.values / 2, cv=splitter, tol=1e-12, max_iter=10**5).fit(X, y)
    assert path.scores == pytest.approx(other.mse_path_, 1e-5)
    assert path.values[path.best] / 2 == pytest.approx(other.alpha_)
    assert not path.coef[0].any()
    assert path.coef[1].any()


def test_cross_validation_scores_by_the_users_own_loss():
    X, y = table(90, 4)
    path = Regressor("quantile(0.9)", l1="cv", cv=KFold(4), standardize=False).fit(X, y).path_
    train, test = next(KFold(4).split(X))
    fold = Regressor("quantile(0.9)", l1=path.values[5]).fit(X[train], y[train])
    score = reached(fold, BY_HAND["quantile(0.9)"], X[test], y[test])
    assert path.scores[5, 0] == pytest.approx(score, 1e-6)


def test_both_penalties_can_be_chosen_together():
    X, y = table(80, 30)
    both, lasso = (Regressor(l1="cv", l2=l2).fit(X, y).path_ for l2 in ("cv", 0))
    assert both.mean_scores.min() <= lasso.mean_scores.min() * (1 + 1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": -1}, "l1 must be finite, and zero or more"),
        ({"l2": [1, 2]}, "one for each of the 3 columns"),
        ({"l1": "auto"}, 'or "cv"'),
        ({"bounds": (1, 0)}, "leave no room"),
        ({"bounds": 3}, "must be a pair"),
        ({"l1": "cv", "cv": 1}, "cv must be from 2"),
        ({"l1": "cv", "cv": "five"}, "number of folds or a splitter"),
        ({"start": [1, 2]}, "start must be 4 finite numbers"),
        ({"max_iter": 0}, "max_iter must be a positive"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options).fit(*table(20, 3))


@pytest.mark.parametrize("loss", ["squared", "huber(0.7)", "logcosh"])
def test_a_ridge_on_some_columns_leaves_aliased_others_harmless(loss):
    l2 = np.array([0, 0.1, 0, 0, 0.1])
    for seed in range(20):
        X, y = table(300, 5, seed)
        plain = Regressor(loss, l2=l2).fit(X, y)
        aliased = np.c_[X, 2 * X[:, 0] + 1]
        with pytest.warns(Notice, match='"x0", "x5" are aliased'):
            model = Regressor(loss, l2=[*l2, 0]).fit(aliased, y)
        assert model.predict(aliased) == pytest.approx(plain.predict(X), abs=1e-6)


@pytest.mark.parametrize(("apart", "l1"), [(1e-3, 1e-5), (1e-4, 1e-6), (1e-5, 1e-9)])
def test_sparse_columns_that_nearly_repeat_get_the_dense_fit(apart, l1, monkeypatch):
    monkeypatch.setattr("anyloss.problem.survey._SWEPT_FROM", 0)
    rng = np.random.default_rng(0)
    present = rng.random((4000, 30)) < 0.03
    A, D = (present * rng.normal(size=present.shape) for _ in range(2))
    y = (A + 0.3 * D) @ rng.normal(size=30) + 0.1 * rng.normal(size=4000)
    X = np.c_[A, A + apart * D]
    fits = [Regressor(l1=l1, tol=1e-6).fit(form, y) for form in (sparse.csr_array(X), X)]
    found, best = (reached(model, np.square, X, y, l1=l1) for model in fits)
    assert found == pytest.approx(best, rel=1e-5)
