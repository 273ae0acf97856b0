"""Generated tables with curved effects, and a fit's objective worked out by hand."""

import numpy as np
import pandas as pd

from anyloss.tables import apply_encoding

FEATURES = ["smooth(a)", "smooth(b, increasing)", "c", "g", "pooled(z)"]


def curved(n, seed=0):
    """A frame, its true linear predictor, and noise."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(size=n), "b": rng.lognormal(size=n)})
    X = X.assign(c=rng.normal(size=n), g=rng.choice(list("pqr"), n), z=rng.integers(0, 40, n))
    effects = np.sin(6 * X.a) + np.log1p(X.b) + X.c / 2 + (X.g == "p") + np.sin(X.z) / 2
    return X, effects.to_numpy() / 2, rng.normal(size=n)


def with_gaps(X, seed=0):
    return X.mask(np.random.default_rng(seed).random(X.shape) < 0.1)


def design(model, X):
    """The model's columns, written out."""
    return apply_encoding(model._model.encoding, X).to_array()


def penalty_root(model):
    """R such that the chosen penalties are sum((R @ coef)^2)."""
    p, fusion = len(model.coef_), model._model.fusion
    rows = [np.diag(np.sqrt(model.l2_))]
    if fusion is not None:
        rows.append(np.sqrt(fusion[:-1, None]) * np.diff(np.eye(p), axis=0))
    return np.vstack(rows)


def lower_bounds(model):
    return np.array([0 if "creasing" in name else -np.inf for name in model.coef_names_])
