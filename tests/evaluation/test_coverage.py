"""95% intervals at 1,000 rows hold the truth 93 to 97% of the time.

ANYLOSS_TRIALS sets the number of tables. The default is quick, and judges the coefficients
together; from 2,000 on, each is judged alone.
"""

import os

import numpy as np
import pytest

from anyloss import Regressor
from anyloss.evaluation import summarize
from anyloss.fitting import Settings, fit
from anyloss.rows import from_arrays

TRIALS = int(os.environ.get("ANYLOSS_TRIALS", 150))
NOISES = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "widening": lambda rng, x: rng.normal(size=len(x)) * (0.3 + x),
    "skewed": lambda rng, x: rng.exponential(size=len(x)),
    "prices": lambda rng, x: rng.normal(size=len(x)) * 50_000,
}


def table(rng, n, noise):
    X = np.column_stack([rng.uniform(0, 3, n), rng.normal(size=(n, 5))])
    costs = {"margin": rng.uniform(1, 5, n), "waste": rng.uniform(0.5, 1.5, n)}
    return from_arrays(X, 1 + X.sum(axis=1) + NOISES[noise](rng, X[:, 0]), data=costs)


@pytest.mark.parametrize(
    ("loss", "noise"),
    [
        ("squared", "normal"),
        ("huber", "skewed"),
        ("logcosh", "normal"),
        ("logcosh", "prices"),
        ("expectile(0.8)", "widening"),
        ("absolute", "normal"),
        ("quantile(0.9)", "widening"),
        ("where(r > 0, 3*r^2, abs(r))", "normal"),
        ("max(margin*r, -waste*r)", "normal"),
    ],
)
def test_intervals_cover_the_coefficients_of_the_population(loss, noise):
    rng = np.random.default_rng(0)
    population = fit(table(rng, TRIALS * 700, noise), Settings(loss))
    truth, covered = np.r_[population.intercept, population.coef], []
    for _ in range(TRIALS):
        rows = table(rng, 1000, noise)
        lower, upper = summarize(rows, fit(rows, Settings(loss))).conf_int.T
        covered.append((lower < truth) & (truth < upper))
    shares = np.mean(covered, axis=0 if TRIALS >= 2000 else None)
    print(f"{loss}, {noise} noise: {shares.round(3)}")
    assert np.all((shares >= 0.93) & (shares <= 0.97))


def test_an_automatic_threshold_widens_the_intercepts_error_under_skewed_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 1)), rng.exponential(size=1000)
    draws = rng.exponential(size=(300, 1000))
    spread = np.std([Regressor("huber").fit(X, draw).intercept_ for draw in draws])
    assert Regressor("huber").fit(X, y).summary(X, y).stderr[0] == pytest.approx(spread, rel=0.12)
