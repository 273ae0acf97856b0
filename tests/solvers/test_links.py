import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import least_squares, minimize
from scipy.special import expit

from anyloss import InputError, Regressor, load
from anyloss.problem.losses import resolve
from oracles import BY_HAND, EVERY_LOSS

INVERSES = {"log": np.exp, "logit": expit}


def amounts(n, link="log", seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2)) * [1, 100] + [0, 2000]
    eta = 0.8 * X[:, 0] - 0.004 * (X[:, 1] - 2000) + 0.4 * rng.normal(size=n)
    return X, INVERSES[link](eta + (link == "log"))


def assert_no_lower_nearby(model, X, y, l1=0, l2=0):
    inverse, curve = INVERSES[model.link_], resolve(model.loss_).curve()
    by_hand, mean, scale = BY_HAND.get(model.loss, curve.value), X.mean(axis=0), X.std(axis=0)

    def cost(z):
        coef = z[:-1] / scale
        residual = y - inverse((X - mean) @ coef + z[-1])
        return by_hand(residual).mean() + l1 * abs(coef).sum() + l2 * coef @ coef

    z = np.append(model.coef_ * scale, model.intercept_ + mean @ model.coef_)
    nearby = z + 1e-3 * np.vstack([0 * z, np.eye(len(z))])
    options = {"initial_simplex": nearby, "maxfev": 400, "xatol": 0, "fatol": 0}
    assert model.converged_
    assert (
        cost(z) <= minimize(cost, z, method="Nelder-Mead", options=options).fun * (1 + 1e-9) + 1e-14
    )
    assert model.history_.objective[-1] == pytest.approx(cost(z), rel=1e-8, abs=1e-14)


@pytest.mark.parametrize("loss", EVERY_LOSS)
@pytest.mark.parametrize("link", INVERSES)
@pytest.mark.parametrize("n", [40, 3000])
def test_every_loss_reaches_a_minimum_under_every_link(loss, link, n):
    X, y = amounts(n, link)
    assert_no_lower_nearby(Regressor(loss, link=link).fit(X, y), X, y)


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.9)"])
@pytest.mark.parametrize("penalty", [{"l1": 0.05}, {"l2": 0.3}])
def test_penalties_apply_under_a_link(loss, penalty):
    X, y = amounts(300)
    assert_no_lower_nearby(Regressor(loss, link="log", **penalty).fit(X, y), X, y, **penalty)


@pytest.mark.parametrize("seed", range(20))
def test_a_minimum_between_vertices_is_reached_too(seed):
    X, y = amounts(25, seed=seed)
    assert_no_lower_nearby(Regressor("absolute", link="log").fit(X, y), X, y)


@pytest.mark.parametrize("loss", ["quantile(0.9)", "huber", "logcosh"])
def test_a_long_table_of_prices(loss):
    X, y = amounts(150_000)
    assert_no_lower_nearby(Regressor(loss, link="log").fit(X, 1e5 * y), X, 1e5 * y)


def test_squared_loss_under_a_log_link_is_nonlinear_least_squares():
    X, y = amounts(200)
    A = np.c_[X - [0, 2000], np.ones(200)]
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    known = least_squares(lambda t: np.exp(A @ t) - y, np.zeros(3), x_scale="jac", **tight)
    model = Regressor(link="log").fit(X, y)
    assert model.predict(X) == pytest.approx(np.exp(A @ known.x), 1e-6)


@pytest.mark.parametrize(
    ("loss", "link", "family"),
    [
        ("p - y*log(p)", "log", sm.families.Poisson()),
        ("y/p + log(p)", "log", sm.families.Gamma(sm.families.links.Log())),
        ("-y*log(p) - (1-y)*log(1-p)", "logit", sm.families.Binomial()),
    ],
)
def test_a_likelihood_with_its_link_is_a_generalised_linear_model(loss, link, family):
    X, y = amounts(500, link)
    known = sm.GLM(y, sm.add_constant(X), family).fit(cov_type="HC0", method="newton", tol=1e-13)
    model = Regressor(loss, link=link).fit(X, y)
    summary = model.summary(X, y)
    assert model.predict(X) == pytest.approx(known.fittedvalues, 1e-8)
    assert summary.stderr == pytest.approx(known.bse * np.sqrt(500 / 497), 1e-6)
    assert summary.metrics["score"] == pytest.approx(1 - known.deviance / known.null_deviance, 1e-7)
    assert summary.metrics["mae"] == pytest.approx(abs(y - known.fittedvalues).mean(), 1e-8)


def test_each_level_gets_its_own_quantile_however_far_apart_they_lie():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(60), 11)
    y = np.exp(level / 4 + rng.normal(size=len(level)))
    frame = pd.DataFrame({"level": pd.Categorical(level)})
    model = Regressor("absolute", link="log").fit(frame, y)
    assert model.converged_
    assert model.predict(frame)[::11] == pytest.approx(np.median(y.reshape(60, 11), axis=1), 1e-7)


@pytest.mark.parametrize("loss", ["absolute", "huber", "p - y*log(p)"])
def test_a_penalty_is_chosen_under_a_link(loss):
    X, y = amounts(150)
    X = np.c_[X, np.random.default_rng(1).normal(size=(150, 3))]
    model = Regressor(loss, link="log", l1="cv").fit(X, y)
    assert model.converged_
    assert not model.path_.coef[0].any()
    assert model.coef_[0] > 5 * abs(model.coef_[2:]).max()


def test_the_link_is_saved(tmp_path):
    X, y = amounts(50)
    model = Regressor("quantile(0.9)", link="Log").fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.link_ == "log"
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert loaded.predict(X) == pytest.approx(np.exp(X @ model.coef_ + model.intercept_))


def test_an_unknown_link_is_refused_by_name():
    with pytest.raises(InputError, match="Unknown link 'logg'"):
        Regressor(link="logg").fit(*amounts(9))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (text, True)
        for text in [
            "exp(p) - y*p",
            "y*exp(-p) + p",
            "softplus(p) - y*p",
            "(log(y) - p)^2",
            "(log1p(y) - p)^2",
            "(sqrt(y) - p)^2",
            "abs(y - exp(p))",
            "(y - sigmoid(p))^2",
            "max(0, 1 - y*p)",
            "(y - area*p)^2",
            "exp(p)*years - y*p",
        ]
    ]
    + [
        (text, False)
        for text in [
            "(r - 5)^2",
            "sqrt(4 + r^2) + 0.3*r",
            "(y - p)^2",
            "abs(r)/y",
            "abs(r)/(y + p)",
            "p - y*log(p)",
            "y/p + log(p)",
            "(log(p) - log(y))^2",
            "r^2 + 0.01*p^2",
            "-y*log(p) - (1-y)*log(1-p)",
            "max(p/y, y/p)",
            "cost*abs(y - p)/y",
        ]
    ],
)
def test_a_scale_of_its_own_is_told_from_the_formula(loss, expected):
    assert resolve(loss).has_own_scale is expected
