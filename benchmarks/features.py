"""Standard errors, online learning, and the command line's other jobs."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import SGDRegressor

import by_hand
import peers
from anyloss import Regressor
from command_line import ANYLOSS, housing, output
from harness import Table, duration, process_seconds, race, ratio
from tables import realistic, standardized

SEED = 303
READ = """
import pickle, sys, pandas as pd
table = pd.read_csv(sys.argv[1])
X = pd.get_dummies(table.dropna(), drop_first=True, dtype=float)
y = X.pop(sys.argv[2])
"""
STATSMODELS = READ + "import statsmodels.api as sm\nA = sm.add_constant(X)\n"
HUBER = STATSMODELS + "print(abs(sm.RLM(y, A).fit(conv='coefs', tol=1e-4).resid).mean())"
MEDIAN = STATSMODELS + (
    "A = sm.add_constant((X - X.mean()) / X.std())\n"
    "print(y.std() * abs(sm.QuantReg(y / y.std(), A).fit(0.5, p_tol=2e-5).resid).mean())"
)
LEARN = READ + (
    "from sklearn.linear_model import LinearRegression\n"
    "pickle.dump(LinearRegression().fit(X, y), open(sys.argv[3], 'wb'))"
)
PREDICT = READ + (
    "table.loc[X.index, 'prediction'] = pickle.load(open(sys.argv[3], 'rb')).predict(X)\n"
    "table.to_csv(sys.argv[4], index=False)"
)


def with_errors(X, y, **options):
    model = Regressor().fit(X, y)
    model.summary(X, y, **options)
    return peers.line(model)


def ols_with_errors(X, y, **options):
    found = sm.OLS(y, np.c_[X, np.ones(len(y))]).fit(**options)
    found.conf_int(), found.pvalues, found.rsquared_adj
    return found.params[:-1], found.params[-1]


def in_batches(make, X, y, size):
    model = make()
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model.coef_, float(np.ravel(model.intercept_)[0])


def in_python():
    note = "Squared loss. `partial_fit` sees 100 batches once, on standardised columns."
    table = Table("Summaries and online learning", note, "job", "anyloss", "peer", "ratio")

    def add(job, X, y, own, name, peer):
        entries = race(by_hand.SQUARED.objective(X, y), {"anyloss": own, name: peer})
        own, peer = entries["anyloss"], entries[name]
        table.add(job, own, f"{name} {peer}", ratio(peer.time, own.time))

    for n, p in (1000, 10), (1_000_000, 20):
        X, y = realistic(n, p, SEED)
        own, peer = partial(with_errors, X, y), partial(ols_with_errors, X, y)
        add(f"`fit` and `summary`, {n:,} x {p}", X, y, own, "OLS", peer)
    groups = np.random.default_rng(SEED).integers(0, n // 20, n)
    for kind, ours, theirs in [
        ("robust errors", {"cov": "robust"}, {"cov_type": "HC1"}),
        (
            "50,000 groups",
            {"groups": groups},
            {"cov_type": "cluster", "cov_kwds": {"groups": groups}},
        ),
    ]:
        own, peer = partial(with_errors, X, y, **ours), partial(ols_with_errors, X, y, **theirs)
        add(f"the same, with {kind}", X, y, own, "OLS", peer)
    for size in 100, 10_000:
        X, y = realistic(100 * size, 20, SEED)
        X = standardized(X)[0]
        makers = Regressor, partial(SGDRegressor, penalty=None, random_state=0)
        own, peer = (partial(in_batches, make, X, y, size) for make in makers)
        add(f"`partial_fit`, batches of {size:,} x 20", X, y, own, "SGDRegressor", peer)
    return table


def on_command_line(folder):
    name, path, target = housing(folder)
    table = Table(
        "Other commands",
        f"{name}; whole processes, best of three. The scripts use pandas with statsmodels' RLM and "
        "QuantReg, or a pickled `LinearRegression`. In brackets: the mean absolute error reached.",
        *("command", "anyloss", "script", "times faster"),
    )
    fit = [*ANYLOSS, "fit", path, "--target", target]

    def script(text):
        return [sys.executable, "-c", text, path, target, folder / "m.pickle", folder / "b.csv"]

    for loss, text in ("huber", HUBER), ("absolute", MEDIAN):
        own, peer = [*fit, "--loss", loss], script(text)
        errors = json.loads(output([*own, "--json"]))["metrics"]["mae"], float(output(peer))
        times = process_seconds(own, peer, repeats=3)
        cells = (f"{duration(t)} ({e:.8g})" for t, e in zip(times, errors, strict=True))
        table.add(f"`fit --loss {loss}`", *cells, ratio(times[1], times[0]))

    output([*fit, "--save", folder / "m.json"]), output(script(LEARN))
    predict = [*ANYLOSS, "predict", folder / "m.json", path, "--output", folder / "a.csv"]
    own, peer = process_seconds(predict, script(PREDICT), repeats=3)
    table.add("`predict`", duration(own), duration(peer), ratio(peer, own))

    losses = ["--loss", "squared", "--loss", "absolute", "--loss", "huber"]
    for label, command in {
        "`fit --report`": [*fit, "--report", folder / "fit.html"],
        "`compare`, three losses": [*ANYLOSS, "compare", path, "--target", target, *losses],
    }.items():
        table.add(label, duration(process_seconds(command, repeats=3)[0]), "", "")
    return table


def run():
    with tempfile.TemporaryDirectory() as folder:
        return [in_python(), on_command_line(Path(folder))]


if __name__ == "__main__":
    run()
