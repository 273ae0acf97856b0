"""Generated tables that are awkward in the ways that real ones are."""

import os
from pathlib import Path

import numpy as np

# Public data, which is kept outside the project.
REFERENCE = Path(
    os.environ.get("ANYLOSS_REFERENCE", Path(__file__).parents[2] / "shared/reference")
)


def realistic(n, p, seed=0, noise="heavy"):
    """Correlated and skewed columns in mixed units, a few rare flags, and heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n, min(p, 5)))
    loadings = rng.normal(size=(factors.shape[1], p))
    loadings *= 0.85 / np.linalg.norm(loadings, axis=0)
    X = factors @ loadings
    for start in range(0, n, 2**16):
        X[start : start + 2**16] += 0.527 * rng.standard_normal(X[start : start + 2**16].shape)
    for j in range(p):
        if j % 4 == 1:
            X[:, j] = np.exp(0.8 * X[:, j])
        elif j % 10 == 7:
            X[:, j] = rng.random(n) < max([0.001, 0.0002, 0.02][j // 10 % 3], 5 / n)
        elif j % 10 == 3:
            X[:, j] = X[:, j] > 0.5
        else:
            X[:, j] += rng.uniform(-5, 5)
    effect = rng.normal(size=p) * (rng.random(p) < max(0.3, 3 / p) * min(1, 100 / p))
    y = X @ effect + 10
    y += rng.standard_t(3, n) if noise == "heavy" else rng.standard_normal(n)
    X *= 10.0 ** rng.integers(-2, 5, p)
    return X, y


def word_counts(n, p, seed=0, words=50):
    """A sparse table like documents by words: a few columns are common and most are rare."""
    from scipy.sparse import csc_array

    rng = np.random.default_rng(seed)
    columns = (p ** rng.random(n * words)).astype(np.int32) - 1
    rows = np.repeat(np.arange(n, dtype=np.int32), words)
    X = csc_array((np.ones(n * words), (rows, columns)), shape=(n, p))
    X.data *= np.repeat(np.log(n / (1 + np.diff(X.indptr))) + 0.1, np.diff(X.indptr))  # tf-idf
    effect = rng.normal(size=p) * (rng.random(p) < 0.05)
    return X, X @ effect + 10 + 3 * rng.standard_t(3, n)


def standardized(X):
    mean, scale = X.mean(axis=0), X.std(axis=0)
    scale[scale == 0] = 1
    return (X - mean) / scale, mean, scale


def with_categories(n, levels, seed=0, numbers=5):
    """A data frame of numbers and of categories with these counts of levels, some of them rare;
    and a linear predictor of about unit spread."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, numbers))
    eta = X @ rng.normal(0, 0.2, numbers)
    frame = pd.DataFrame(X * 10.0 ** rng.integers(-1, 4, numbers) + 3).add_prefix("x")
    for j, count in enumerate(levels):
        shares = rng.lognormal(0, 1, count)
        codes = rng.choice(count, n, p=shares / shares.sum())
        codes[rng.choice(n, count, replace=False)] = np.arange(count)
        frame[f"c{j}"] = pd.Categorical.from_codes(codes, [f"l{k:05}" for k in range(count)])
        eta += rng.normal(0, 0.25, count)[codes]
    return frame, eta


def with_outcomes(loss, n, p, seed=0):
    """A `realistic` table with counts or flags. Skewed columns would make a few counts enormous,
    so the effects level off at three deviations."""
    X, y = realistic(n, p, seed, noise="normal")
    rng = np.random.default_rng(seed + 1)
    eta = ((y - y.mean()) / y.std()).clip(-3, 3)
    if loss == "logistic":
        return X, 1.0 * (1.5 * eta - 1 + rng.logistic(size=n) > 0)
    return X, 1.0 * rng.poisson(np.exp(0.6 * eta))
