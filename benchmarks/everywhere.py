"""Small, wide and awkward tables, prediction and metrics."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics as theirs
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVR

import by_hand
import peers
from anyloss import Regressor, metrics
from anyloss.problem.losses import resolve
from harness import Table, duration, fastest, race, ratio, seconds
from tables import REFERENCE, realistic

SEED = 202
SHAPES = [(100, 1), (100, 10), (100, 2000), (1000, 10), (10_000, 1), (10_000, 10), (10_000, 100)]
SHAPES += [(10_000, 2000), (1_000_000, 1), (1_000_000, 10)]
AUTOMATIC = {"huber": "HuberT", "tukey": "TukeyBiweight"}


def awkward():
    X, y = realistic(200_000, 20, SEED)
    rng, order = np.random.default_rng(SEED), np.argsort(y)
    yield "float32", X.astype(np.float32), y, None
    yield "weights", X, y, rng.exponential(size=len(y))
    yield "sorted by y", X[order], y[order], None
    yield "10% wild outliers", X, y + (rng.random(len(y)) < 0.1) * rng.lognormal(6, 2, len(y)), None
    yield "near-collinear", np.c_[X, X[:, 0] * (1 + 1e-5 * rng.normal(size=len(y)))], y, None
    frame = pd.DataFrame(X[:, :10]).add_prefix("x")
    for name, levels in ("region", 8), ("shop", 40):
        codes = rng.integers(0, levels, len(y))
        frame[name], y = pd.Categorical([f"{name}{code:02}" for code in codes]), y + np.sin(codes)
    yield "data frame with categories", frame, y, None


def matrix(X):
    """What a peer must do first with a data frame."""
    return X if isinstance(X, np.ndarray) else pd.get_dummies(X, drop_first=True).to_numpy(float)


def contest(text, X, y, weights=None):
    """The entries of anyloss and of each library that has this loss."""
    A, model = matrix(X), Regressor(text)
    own = lambda: peers.line(model.fit(X, y, sample_weight=weights))  # noqa: E731
    found = seconds(own, most=1)[1]
    named = resolve(model.loss_)
    if named.name == "squared":
        loss, jobs = by_hand.SQUARED, peers.least_squares(A, y, weights)
        jobs |= (
            {"NumPy": partial(peers.normal_equations, A, y, weights)} if len(y) > A.shape[1] else {}
        )
    elif named.name in ("absolute", "quantile"):
        q = named.setting or 0.5
        loss = by_hand.quantile(q)
        jobs, objective = peers.quantreg(q, A, y, weights), loss.objective(A, y)
        if weights is None:
            jobs["statsmodels"] = peers.statsmodels_quantile(q, A, y, objective, objective(found))
    elif named.name == "epsilon_insensitive":
        loss = by_hand.Loss(text, lambda r: (np.maximum(abs(r) - named.setting, 0), None))
        svr = LinearSVR(epsilon=named.setting / y.std(), C=100, max_iter=2000, random_state=0)
        jobs = {"LinearSVR": partial(support_vectors, svr, A, y)}
    else:
        loss = by_hand.LOGCOSH if text == "logcosh" else getattr(by_hand, named.name)(named.setting)
        jobs = {"RLM": partial(peers.rlm, A, y, AUTOMATIC[text])} if text in AUTOMATIC else {}
    objective = loss.objective(A.astype(float), y, weights)
    if not jobs:
        job, tolerances = partial(peers.lbfgs, loss, A, y, weights), [1e-6, 1e-8, 1e-10, 1e-14]
        jobs["L-BFGS-B"] = peers.loosest(job, tolerances, objective, objective(found))
    entries = race(objective, jobs | {"anyloss": own}, floor=1e-9 * np.var(y))
    encoding = 0 if A is X else seconds(lambda: matrix(X), budget=0.2)[0]
    for name in jobs:
        entries[name].time += encoding
    return entries


def support_vectors(model, X, y):
    def solve(Z):
        model.fit(Z, (y - y.mean()) / y.std())
        return model.coef_ * y.std(), model.intercept_[0] * y.std() + y.mean()

    return peers.on_scaled(X, solve)


def add(table, case, loss, *data):
    entries = contest(loss, *data)
    own, bare = entries.pop("anyloss"), entries.pop("NumPy", None)
    peer = fastest(entries.values())
    cells = (
        own,
        f"{peer.name} {peer}",
        ratio(peer.time, own.time),
        duration(bare.time) if bare else "",
    )
    table.add(case, f"`{loss}`", *cells)


def run():
    header = "table", "loss", "anyloss", "fastest library", "ratio", "normal equations"
    note = "The libraries are those of the tables above, and R's simplex method on small tables."
    shapes = Table("Tables of every shape", note, *header)
    for n, p in SHAPES:
        X, y = realistic(n, p, SEED)
        losses = ["squared", "huber(1.5)", "huber", "quantile(0.9)"]
        for loss in losses[: 2 if p > 1000 else 4]:
            add(shapes, f"{n:,} x {p:,}", loss, X, y)

    note = (
        "200,000 x 20 but for the last. A peer's time includes turning a data frame into a matrix."
    )
    kinds = Table("Awkward tables", note, *header)
    for name, *data in awkward():
        for loss in "squared", "huber(1.5)", "quantile(0.9)":
            add(kinds, name, loss, *data)
    if REFERENCE.is_dir():
        frame = pd.read_csv(REFERENCE / "housing/housing.csv").dropna()
        y = frame.pop("median_house_value").to_numpy()
        losses = ["squared", "absolute", "huber", "logcosh", "quantile(0.9)", "expectile(0.9)"]
        for loss in [*losses, "pseudo_huber", "epsilon_insensitive(10000)", "tukey", "cauchy"]:
            add(kinds, "California housing", loss, frame, y)

    using = Table(
        "Prediction and metrics", "Against scikit-learn.", "job", "anyloss", "scikit-learn", "ratio"
    )
    X, y = realistic(1_000_000, 20, SEED)
    frame = pd.DataFrame(X).add_prefix("x")
    jobs = {}
    for kind, table in ("an array", X), ("a data frame", frame):
        models = Regressor().fit(table, y), LinearRegression().fit(table[:1000], y[:1000])
        for name, rows in ("one row", table[:1]), ("a million rows", table):
            jobs[f"predict {name} of {kind}"] = [partial(model.predict, rows) for model in models]
    values = np.random.default_rng(SEED).lognormal(size=(2, 10**7))
    for name, other in {
        "mse": theirs.mean_squared_error,
        "mae": theirs.mean_absolute_error,
        "mape": theirs.mean_absolute_percentage_error,
        "r2": theirs.r2_score,
    }.items():
        jobs[f"`{name}` of ten million"] = [
            partial(f, *values) for f in (getattr(metrics, name), other)
        ]
    for name, pair in jobs.items():
        own, other = (seconds(job, budget=0.5)[0] for job in pair)
        using.add(name, duration(own), duration(other), ratio(other, own))
    return [shapes, kinds, using]


if __name__ == "__main__":
    run()
