"""Standard errors beside terms that choose their own penalties."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from anyloss import Regressor
from terms.additive import FEATURES, curved, design, penalty_root

X, ETA, NOISE = curved(500)
Y = ETA + NOISE / 3


def test_classical_errors_are_the_posteriors():
    model = Regressor(features=FEATURES).fit(X, Y)
    found, A, R = model.summary(X, Y), np.c_[np.ones(500), design(model, X)], penalty_root(model)
    left = 500 - 4 - sum(model.edf_.values())
    variance = np.sum((Y - model.predict(X)) ** 2) / left
    known = variance * np.linalg.inv(A.T @ A + 500 * np.pad(R.T @ R, (1, 0)))
    assert_allclose(found.covariance, known, rtol=1e-6, atol=1e-10)
    assert found.metrics["adjusted_r2"] == pytest.approx(1 - variance / Y.var(ddof=1))


def test_the_summary_has_a_line_for_each_term():
    found = Regressor("huber", features=FEATURES).fit(X, Y).summary(X, Y)
    assert [row[0] for row in found.table()[1:]] == ["intercept", "c", "g=q", "g=r"]
    assert list(found.category_tests) == ["g"]
    assert f"{found.edf['pooled(z)']:.2f}" in str(found)
    assert "[1]" not in str(found)
    assert not found.cautions


def test_other_rows_and_the_users_own_penalty_still_withhold_errors():
    model = Regressor(features=FEATURES).fit(X, Y)
    assert "not the rows" in model.summary(X.assign(a=X.a[::-1].to_numpy()), Y).withheld
    assert "penalty" in Regressor(features=FEATURES, l2=0.1).fit(X, Y).summary(X, Y).withheld


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("squared", {}),
        ("squared", {"groups": "z"}),
        ("huber", {}),
        ("absolute", {}),
        ("poisson", {}),
    ],
)
def test_intervals_cover_beside_a_curve_and_pooled_levels(loss, options):
    """One column is confounded with the curve, and the other is the same throughout a level."""
    rng, covered, n = np.random.default_rng(0), [], 600
    for _ in range(120):
        a, z = rng.uniform(size=n), rng.integers(0, 60, n)
        frame = pd.DataFrame({"a": a, "z": z, "c": np.sin(6 * a) + rng.normal(size=n)})
        frame["d"] = rng.normal(size=60)[z]
        eta = (np.sin(6 * a) + rng.normal(size=60)[z] + frame.c + frame.d) / 3
        y = rng.poisson(np.exp(1 + eta)) if loss == "poisson" else eta + rng.normal(size=n) / 2
        model = Regressor(loss, features=["c", "d", "smooth(a)", "pooled(z)"]).fit(frame, y)
        low, high = model.summary(frame, y, **options).conf_int[1:3].T
        covered.append((low < 1 / 3) & (high > 1 / 3))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.06)
