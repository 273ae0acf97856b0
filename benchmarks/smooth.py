"""Smooth losses on a million rows."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import by_hand
import peers
from anyloss import Regressor
from anyloss.problem.losses import resolve
from harness import Table, duration, fastest, race, ratio, seconds
from tables import realistic

ROWS, SEED = 1_000_000, 101
FIRST_FIT = """
import time, numpy as np, sympy
from anyloss import Regressor
X = np.random.default_rng(0).normal(size=(1_000_000, 20)); y = X[:, 0] + np.sin(9 * X[:, 1])
for _ in range(2):
    begun = time.perf_counter()
    Regressor("where(r > 0, 2, 1) * log(cosh(r)) + 0.01*r^2").fit(X, y)
    print(time.perf_counter() - begun)
"""


def ours(loss, X, y, **options):
    return lambda: peers.line(Regressor(loss, **options).fit(X, y))


def read_time(X):
    """One read of every number, by BLAS on all cores."""
    parts = np.array_split(X.ravel(), 32)
    with threadpool_limits(1), ThreadPoolExecutor() as pool:
        return seconds(lambda: list(pool.map(np.dot, parts, parts)), budget=0.5)[0]


def extra_memory(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def rows_for(X, y):
    """The loss, anyloss's entry, the library peers' and bare NumPy's."""
    jobs = {"anyloss": ours("squared", X, y), "NumPy": lambda: peers.normal_equations(X, y)}
    yield "squared", race(by_hand.SQUARED.objective(X, y), jobs | peers.least_squares(X, y))
    for loss in by_hand.huber(1.5), by_hand.LOGCOSH, by_hand.FORMULA:
        objective, own = loss.objective(X, y), ours(loss.text, X, y)
        tuned = partial(peers.loosest, objective=objective, least=objective(own()))
        jobs = {"anyloss": own, "NumPy": partial(peers.newton, loss, X, y)}
        jobs["L-BFGS-B"] = tuned(partial(peers.lbfgs, loss, X, y, None), [1e-6, 1e-7, 1e-8, 1e-10])
        if loss.text.startswith("huber"):
            peers.skglm_huber(1.5, X[:5000], y[:5000], 1e-2)  # so that its compiling is not timed
            jobs["skglm"] = tuned(partial(peers.skglm_huber, 1.5, X, y), [1e-3, 1e-4, 1e-6])
        yield loss.text, race(objective, jobs)
    delta = resolve(Regressor("huber").fit(X, y).loss_).setting
    jobs = {"anyloss": ours("huber", X, y), "RLM": partial(peers.rlm, X, y)}
    yield "huber", race(by_hand.huber(delta).objective(X, y), jobs)


def run():
    speed = Table(
        "Smooth losses",
        "A million rows. NumPy is the normal equations for squared loss, and otherwise a "
        "hand-written Newton solver. The libraries are scikit-learn and glum for squared loss, "
        "statsmodels' RLM for `huber`'s automatic threshold, and otherwise SciPy's L-BFGS-B and "
        "skglm on scaled columns. A read is the time of one threaded dot product over X.",
        *["columns", "loss", "anyloss", "reads", "fastest library", "ratio", "NumPy", "ratio"],
    )
    for p in 20, 100:
        X, y = realistic(ROWS, p, SEED)
        read = read_time(X)
        for name, entries in rows_for(X, y):
            own, bare = entries.pop("anyloss"), entries.pop("NumPy", None)
            peer = fastest(entries.values())
            library = f"{peer.name} {peer}", ratio(peer.time, own.time)
            by_numpy = (bare, ratio(bare.time, own.time)) if bare else ("", "")
            speed.add(p, f"`{name}`", own, f"{own.time / read:.1f}", *library, *by_numpy)

    memory = Table(
        "Memory",
        "The most that a fit on a million rows allocates, by `tracemalloc`, and as a share of X.",
        *["columns", "X", "squared", "huber", "quantile(0.9)"],
    )
    for p in 20, 100:
        X, y = realistic(ROWS, p, SEED)
        for dtype, order in (
            (np.float64, "C"),
            (np.float64, "F"),
            (np.float32, "C"),
            (np.float32, "F"),
        ):
            stored = np.asarray(X, dtype, order)
            peaks = [
                extra_memory(ours(loss, stored, y))
                for loss in ("squared", "huber", "quantile(0.9)")
            ]
            cells = [f"{peak / 1e6:.0f} MB ({peak / stored.nbytes:.0%})" for peak in peaks]
            memory.add(p, f"{dtype.__name__}, order {order}", *cells)

    start = Table(
        "A new formula in a new process",
        "1,000,000 x 20, imports aside. The formula is not compiled to machine code.",
        *["first fit", "second fit"],
    )
    printed = subprocess.run([sys.executable, "-c", FIRST_FIT], check=True, capture_output=True)
    start.add(*(duration(float(word)) for word in printed.stdout.split()))
    return [speed, memory, start]


if __name__ == "__main__":
    run()
