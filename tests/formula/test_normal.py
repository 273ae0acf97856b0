"""Losses written with normcdf."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats
from scipy.optimize import minimize

from anyloss import Regressor
from anyloss.problem.losses import resolve
from anyloss.solvers.textbook import kernel

PROBIT = "-y*log(normcdf(p)) - (1 - y)*log(1 - normcdf(p))"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 2))
LATENT = X @ [1, -0.5] + 0.2 + RNG.normal(size=500)
POINTS = [-1e9, -1e4, -31.0, -29.0, -3.0, 0.0, 2.0, 9.0]


@pytest.mark.parametrize("u", POINTS)
@pytest.mark.parametrize("text", ["-log(normcdf(r))", "-log(1 - normcdf(-r))"])
def test_the_logarithm_and_its_derivatives_keep_their_digits_in_the_tail(text, u):
    with mpmath.workdps(80):
        ratio = mpmath.npdf(u) / mpmath.ncdf(u)
        known = [float(v) for v in (-mpmath.log(mpmath.ncdf(u)), -ratio, ratio * (u + ratio))]
    curve, r = resolve(text).curve(), np.array([u])
    assert np.ravel([*curve.value_and_slope(r), curve.curvature(r)]) == pytest.approx(
        known, 1e-11, 0
    )


@pytest.mark.parametrize("u", POINTS)
def test_the_compiled_functions_agree(u):
    functions = kernel._scalar_functions()
    assert functions["normcdf"](u) == pytest.approx(special.ndtr(u), 1e-12, 0)
    assert functions["normlogcdf"](u) == pytest.approx(special.log_ndtr(u), 1e-12, 0)


def test_probit_is_that_of_statsmodels():
    y = 1.0 * (LATENT > 0)
    known = sm.Probit(y, sm.add_constant(X)).fit(disp=0, cov_type="HC0", tol=1e-14)
    found = Regressor(PROBIT).fit(X, y).summary(X, y)
    assert found.coef == pytest.approx(known.params, 1e-7)
    assert found.stderr == pytest.approx(known.bse * np.sqrt(500 / 497), 1e-6)
    assert found.metrics["score"] == pytest.approx(known.prsquared, 1e-6)


def test_a_censored_loss_may_be_a_formula_or_a_function():
    y, A = np.maximum(LATENT, 0), np.c_[X, np.ones(500)]

    def tobit(y, p):
        return np.where(y > 0, (y - p) ** 2 / 2, -np.log(special.ndtr(-p)))

    known = minimize(
        lambda t: np.where(y > 0, (y - A @ t) ** 2 / 2, -stats.norm.logcdf(-A @ t)).mean(),
        np.zeros(3),
        tol=1e-12,
    )
    for loss in "where(y > 0, r^2/2, -log(normcdf(-p)))", tobit:
        assert Regressor(loss).fit(X, y).coef_ == pytest.approx(known.x[:2], 1e-5)
