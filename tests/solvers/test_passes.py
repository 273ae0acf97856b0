"""A long table costs its passes, so a fast route that breaks shows here, whatever the machine."""

import numpy as np
import pandas as pd
import pytest

from anyloss import Regressor
from anyloss.rows import Rows
from oracles import table

N = 200_000
POISSON = "exp(p) - y*p"


@pytest.fixture
def passes(monkeypatch):
    """Counts the sums over all the rows that a fit makes."""
    original, sizes = Rows.sum, []

    def counted(rows, *arguments, **options):
        sizes.append(rows.n)
        return original(rows, *arguments, **options)

    def of(model, X, y):
        sizes.clear()
        assert model.fit(X, y).converged_
        return sizes.count(len(y))

    monkeypatch.setattr(Rows, "sum", counted)
    return of


def counts(eta):
    return np.random.default_rng(1).poisson(np.exp(eta / eta.std() / 2))


@pytest.mark.parametrize(
    ("loss", "most"),
    [("squared", 1), ("huber(1)", 5), ("logcosh", 5), ("huber", 12), ("quantile(0.9)", 7)],
)
@pytest.mark.parametrize("order", ["as drawn", "sorted by y"])
def test_numbers(loss, most, order, passes):
    X, y = table(N, 10)
    rows = np.argsort(y) if order == "sorted by y" else np.arange(N)
    assert passes(Regressor(loss), X[rows], y[rows]) <= most


def test_counts(passes):
    X, _ = table(N, 10)
    assert passes(Regressor(POISSON), X, counts(X[:, 0])) <= 6


@pytest.mark.parametrize(("loss", "most"), [("squared", 1), (POISSON, 10), ("absolute", 12)])
def test_categories(loss, most, passes):
    X, y = table(N, 3)
    rng, frame = np.random.default_rng(2), pd.DataFrame(X).add_prefix("x")
    for name, levels in ("region", 6), ("shop", 60):
        codes = rng.integers(0, levels, N)
        frame[name], y = pd.Categorical(codes), y + np.sin(codes)
    assert passes(Regressor(loss), frame, counts(X[:, 0]) if loss == POISSON else y) <= most


def test_a_path_of_penalties_under_squared_loss(passes):
    X, y = table(N, 10)
    assert passes(Regressor(l1="cv"), X, y) <= 16
