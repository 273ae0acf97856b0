"""A table that is awkward to fit in parts, and the fits that must not mind."""

import numpy as np
import pandas as pd

import oracles

OPTIONS = [
    {"loss": "squared"},
    {"loss": "huber"},
    {"loss": "quantile(0.9)"},
    {"loss": "tukey(5)", "l2": 0.01},
    {"loss": "absolute", "l1": 0.02},
    {"loss": "max(cost*r, -r)"},
    {"loss": "squared", "l1": "cv"},
    {"loss": "logcosh", "bounds": (0, None), "fit_intercept": False},
    {"loss": "squared", "optimizer": "gd", "learning_rate": 0.05, "tol": 0.5},
]


def sorted_table(n):
    """Sorted by y, with a level that only the last rows have, and some weights of zero."""
    X, y = oracles.table(n, 3)
    rng = np.random.default_rng(1)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y).sort_values("y", ignore_index=True)
    table["city"] = np.where(table.index >= n - 9, "Aarau", rng.choice(["Oslo", "Rome"], n))
    return table.assign(w=rng.integers(0, 4, n), cost=rng.uniform(1, 3, n))


FEATURES = ["a", "b", "c", "city"]


def assert_same_fit(found, expected):
    assert found.converged_
    assert list(found.coef_names_) == list(expected.coef_names_)
    objectives = [model.history_.objective[-1] for model in (found, expected)]
    np.testing.assert_allclose(*objectives, rtol=1e-9)
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-4, atol=1e-4)
