"""Files larger than memory, and a Dask cluster. It needs about 20 GB of temporary disk."""

import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import cloudpickle
import dask
import dask.array as da
import numpy as np
import polars as pl
from dask_glm import algorithms
from dask_glm.families import Normal
from distributed import Client, LocalCluster, wait

from anyloss import Regressor
from anyloss.problem.losses import resolve
from anyloss.rows.cluster import Cluster
from harness import Table, duration, fastest, race, ratio

FILE_ROWS = 24_000_000  # of 21 columns: 4 GB as text, and also as float64
CLUSTER_ROWS = 4_000_000
# A child's peak counts its parent's memory at its birth, so a small process stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
"""


def generated(n, p, seed):
    """Rows of one and the same model for every seed: correlated, skewed and heavy-tailed."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    X[:, 1::4] = np.exp(0.6 * X[:, 1::4])
    return X, X @ np.cos(np.arange(p)) + 10 + rng.standard_t(3, n)


def write(path, n):
    with open(path, "wb") as file:
        for seed in range(20):
            X, y = generated(n // 20, 20, seed)
            frame = pl.DataFrame(X).with_columns(y=y)
            frame.write_csv(file, include_header=not seed, float_precision=5)


def measured(*words):
    """The seconds, peak bytes and output of a command."""
    begun = time.perf_counter()
    command = [sys.executable, "-c", PEAK, sys.executable, "-m", "anyloss", *words]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return time.perf_counter() - begun, int(done.stderr.split()[-1]), done.stdout


def objective(loss, X, y):
    model = Regressor(loss).fit(X, y)
    return resolve(model.loss_).curve().value(y - model.predict(X)).mean()


def files(n=FILE_ROWS):
    with tempfile.TemporaryDirectory() as folder:
        short, long, model, out = (Path(folder, name) for name in ("s.csv", "l.csv", "m", "o.csv"))
        write(short, n // 10)
        write(long, n)
        table = Table(
            "A file larger than the memory used",
            f"The command line on a CSV of {n:,} x 20 ({long.stat().st_size / 1e9:.1f} GB), and on "
            "a tenth of the rows. The last column compares the tenth's objective with that of the "
            "same rows fitted as an array.",
            *("command", "time", "peak memory", "against a tenth", "objective differs by"),
        )

        def add(label, words, difference):
            tenth, _, printed = measured(*words(short))
            taken, peak, _ = measured(*words(long))
            memory, growth = f"{peak / 1e6:.0f} MB", f"{taken / tenth:.2g}x"
            table.add(label, duration(taken), memory, growth, difference(printed))

        whole = pl.read_csv(short).to_numpy()
        for loss in "huber", "quantile(0.9)":
            least = objective(loss, whole[:, :-1], whole[:, -1])
            options = "--target", "y", "--loss", loss, "--json", "--save", model
            add(
                f"`fit --loss {loss}`",
                lambda path, options=options: ("fit", path, *options),
                lambda text, least=least: (
                    f"{abs(json.loads(text)['metrics']['loss'] / least - 1):.0e}"
                ),
            )
        add("`predict`", lambda path: ("predict", model, path, "--output", out), lambda text: "")
    return table


def on_workers(client, n):
    """X and y in 16 partitions, and X with the column of ones that dask-glm needs."""
    parts = [dask.delayed(generated, nout=2)(n // 16, 50, seed) for seed in range(16)]
    X = da.concatenate([da.from_delayed(X, (n // 16, 50), float) for X, _ in parts])
    y = da.concatenate([da.from_delayed(y, (n // 16,), float) for _, y in parts])
    with_ones = da.hstack([X, da.ones((n, 1), chunks=(n // 16, 1))]).rechunk({1: -1})
    kept = client.persist([X, y, with_ones])
    wait(kept)
    return kept


def against_dask_glm(X, y, with_ones):
    def own():
        model = Regressor().fit(X, y)
        return np.append(model.coef_, model.intercept_)

    def peer(name, **options):
        return lambda: getattr(algorithms, name)(with_ones, y, family=Normal, **options)

    peers = {name: peer(name) for name in ("newton", "lbfgs")}
    peers["gradient_descent"] = peer("gradient_descent", max_iter=5)
    peers["proximal_grad"] = peer("proximal_grad", lamduh=0, max_iter=5)
    peers["admm"] = peer("admm", lamduh=0, max_iter=5)
    entries = race(lambda b: ((y - with_ones @ b) ** 2).mean().compute(), {"anyloss": own} | peers)
    table = Table(
        "Squared loss on two Dask workers",
        f"{len(y):,} x 50, already on the workers. In brackets: how far the objective is above the "
        "least reached. The last three solvers get five iterations, by when they are behind.",
        *entries,
        "times faster",
    )
    best = fastest(entries[name] for name in peers)
    table.add(*entries.values(), ratio(best.time, entries["anyloss"].time))
    return table


def rounds(X, y):
    table = Table(
        "Rounds on a cluster",
        f"The same {X.nbytes / 1e9:.1f} GB. The rounds include the one that prepares the "
        "partitions. Each sends one function to every partition.",
        *("loss", "time", "rounds", "largest function", "median reply", "all replies"),
        "objective differs from the array's by",
    )
    whole, original = dask.compute(X, y), Cluster.sum
    for loss in "squared", "huber(1)", "quantile(0.9)", "huber":
        with mock.patch.object(Cluster, "sum", autospec=True) as spy:
            seen = []
            spy.side_effect = lambda *given, seen=seen: kept(seen, given[1], original(*given))
            begun = time.perf_counter()
            model = Regressor(loss).fit(X, y)
            taken = time.perf_counter() - begun
        sent, received = np.array([[len(cloudpickle.dumps(v)) for v in pair] for pair in seen]).T
        least = Regressor(loss).fit(*whole).history_.objective[-1]
        sizes = map(size, (sent.max(), np.median(received), received.sum()))
        difference = abs(model.history_.objective[-1] / least - 1)
        table.add(f"`{loss}`", duration(taken), len(seen) + 1, *sizes, f"{difference:.0e}")
    return table


def kept(seen, function, terms):
    seen.append((function, terms))
    return terms


def size(count):
    return f"{count / 1e3:.3g} kB" if count < 999e3 else f"{count / 1e6:.3g} MB"


def cluster(n=CLUSTER_ROWS):
    options = {"threads_per_worker": 1, "memory_limit": 0, "dashboard_address": None}
    options["silence_logs"] = logging.ERROR
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as two, Client(two) as client:
        X, y, with_ones = on_workers(client, n)
        return [against_dask_glm(X, y, with_ones), rounds(X, y)]


def run():
    return [files(), *cluster()]


if __name__ == "__main__":
    run()
