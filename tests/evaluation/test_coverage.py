"""95% intervals at 1,000 rows hold the truth 93 to 97% of the time. Where the evidence is thin,
they hold it 92 to 98% of the time, or are withheld.

ANYLOSS_TRIALS sets the number of tables. The default is quick, and judges the coefficients
together; from 2,000 on, each is judged alone.
"""

import os

import numpy as np
import pytest

from anyloss import Regressor
from anyloss.fitting import fit
from anyloss.keys import GROUPS
from anyloss.problem.settings import Settings
from anyloss.rows import from_arrays
from evaluation.summaries import summary_of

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
        lower, upper = summary_of(rows, Settings(loss)).conf_int.T
        covered.append((lower < truth) & (truth < upper))
    shares = np.mean(covered, axis=0 if TRIALS >= 2000 else None)
    print(f"{loss}, {noise} noise: {shares.round(3)}")
    assert np.all((shares >= 0.93) & (shares <= 0.97))


def weighted(rng, noise_follows):
    weights = rng.lognormal(size=500)
    noise = rng.normal(size=500) / (np.sqrt(weights) if noise_follows else 1)
    return from_arrays(rng.normal(size=(500, 4)), noise, weights)


def rare_levels(rng, sizes):
    levels = np.repeat(np.arange(len(sizes) + 1), [300, *sizes])
    X = levels[:, None] == np.arange(1, len(sizes) + 1)
    return from_arrays(X, rng.normal(size=len(X)))


def clustered(rng, count, unevenness):
    """Two columns are constant within a group, two vary within it, and the noise does both."""
    shares = rng.lognormal(0, unevenness, count)
    groups = rng.choice(count, 400, p=shares / shares.sum())
    X = np.hstack([rng.normal(size=(count, 2))[groups], rng.normal(size=(400, 2))])
    noise = rng.normal(size=count)[groups] + rng.normal(size=400)
    return from_arrays(X, noise, data={GROUPS: groups})


def far_rows(rng):
    X = rng.normal(size=(200, 4))
    X[range(4), range(4)] = 8, 12, 30, 1000
    return from_arrays(X, rng.normal(size=200))


THIN = {
    "survey weights": lambda rng: weighted(rng, noise_follows=False),
    "precision weights": lambda rng: weighted(rng, noise_follows=True),
    "rare levels": lambda rng: rare_levels(rng, [1, 2, 3, 5, 8, 12, 25, 40]),
    "5 groups": lambda rng: clustered(rng, 5, 0),
    "12 groups": lambda rng: clustered(rng, 12, 0),
    "30 uneven groups": lambda rng: clustered(rng, 30, 1),
    "skewed columns": lambda rng: from_arrays(rng.lognormal(size=(200, 4)), rng.normal(size=200)),
    "far-out rows": far_rows,
}


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "quantile(0.9)"])
@pytest.mark.parametrize("name", THIN)
def test_intervals_on_thin_evidence_hold_or_are_withheld(name, loss):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(max(TRIALS, 300)):
        rows = THIN[name](rng)  # in which no column has any effect
        found = summary_of(rows, Settings(loss), cov="robust")
        p_values.append(np.full(rows.p, np.nan) if found.withheld else found.p_values[1:])
    given = np.array(p_values)[np.isfinite(p_values)]
    share = np.mean(given > 0.05) if len(given) >= 100 else np.nan
    print(f"{name}, {loss}: {share:.1%} of the {len(given) / np.size(p_values):.0%} that are given")
    assert np.isnan(share) or 0.92 <= share <= 0.98
    if loss == "squared" and "5" not in name:  # withholding them all would be no answer
        assert len(given) > 0.4 * np.size(p_values)


def test_rare_levels_allow_for_a_lopsided_smooth_loss():
    rng = np.random.default_rng(0)
    tables = (rare_levels(rng, [8, 12, 20]) for _ in range(300))
    p_values = np.array([summary_of(t, Settings("expectile(0.9)")).p_values for t in tables])
    given = p_values[:, 1:][np.isfinite(p_values[:, 1:])]
    assert 0.92 <= np.mean(given > 0.05) <= 0.98


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_large_weights_find_no_effect_in_noise(loss):
    rng, found = np.random.default_rng(0), 0
    for _ in range(200):
        weights = rng.normal(400_000, 20_000, 50)
        X, y = rng.normal(size=(50, 1)), rng.normal(size=50) / np.sqrt(weights)
        found += Regressor(loss).fit(X, y, weights).summary(X, y, weights).p_values[1] < 0.05
    assert 4 <= found <= 16


def test_an_automatic_threshold_widens_the_intercepts_error_under_skewed_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 1)), rng.exponential(size=1000)
    draws = rng.exponential(size=(300, 1000))
    spread = np.std([Regressor("huber").fit(X, draw).intercept_ for draw in draws])
    assert Regressor("huber").fit(X, y).summary(X, y).stderr[0] == pytest.approx(spread, rel=0.12)
