"""Stochastic descent against SGDRegressor, the textbook loop against NumPy, and minimize."""

import warnings

import numpy as np
import scipy.optimize
from sklearn.linear_model import SGDRegressor

from anyloss import Regressor, minimize
from anyloss.problem.losses import resolve
from functions import FUNCTIONS
from harness import Table, duration, ratio, seconds
from tables import realistic, standardized

SOLVED = 1e-8
HUBER = 1.35
LOSSES = {
    "squared": {"loss": "squared_error"},
    f"huber({HUBER})": {"loss": "huber", "epsilon": HUBER},
    "where(r > 0, 3*r^2, r^2)": None,
}


def normal(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X @ rng.normal(size=p) + rng.standard_normal(n)


def stochastic_rows(name, X, y):
    for loss, peer_options in LOSSES.items():
        exact, curve = Regressor(loss).fit(X, y), resolve(loss).curve(y)

        def gap(model, curve=curve, exact=exact):
            reached, least = (curve.value(y - m.predict(X)).mean() for m in (model, exact))
            return f"{(reached - least) / reached:.0e}"

        own = Regressor(loss, batch_size=1, max_iter=1)
        own_time = seconds(lambda own=own: own.fit(X, y))[0]
        own_gaps = gap(own), gap(own.set_params(max_iter=5).fit(X, y))
        cells = [name, f"`{loss}`", f"{duration(own_time)} ({own_gaps[0]})"]
        if peer_options is None:
            yield [*cells, "", "", own_gaps[1], ""]
            continue
        peer = SGDRegressor(penalty=None, max_iter=1, tol=None, random_state=0, **peer_options)
        peer_time = seconds(lambda peer=peer: peer.fit(X, y))[0]
        cells += [f"{duration(peer_time)} ({gap(peer)})", ratio(peer_time, own_time)]
        yield [*cells, own_gaps[1], gap(peer.set_params(max_iter=5).fit(X, y))]


def stochastic(n=1_000_000, p=20):
    table = Table(
        "Stochastic descent",
        f"{n:,} x {p} on standardised columns, `batch_size=1`, automatic rate, through `fit`. "
        "One epoch's time, once compiled, with the gap that it leaves; then the gap after five.",
        *("table", "loss", "anyloss", "SGDRegressor", "speed-up"),
        *("anyloss, 5 epochs", "SGDRegressor, 5 epochs"),
    )
    for name, (X, y) in {"normal": normal(n, p), "skewed, rare flags": realistic(n, p)}.items():
        for row in stochastic_rows(name, standardized(X)[0], y):
            table.add(*row)
    return table


def five_points():
    x = np.arange(1.0, 6.0)
    y = 2 * x + 3

    def tutorial():
        slope, intercept, costs = 0.0, 0.0, []
        for _ in range(1000):
            error = y - (slope * x + intercept)
            costs.append(np.mean(error**2))
            slope += 0.01 * 2 * np.mean(x * error)
            intercept += 0.01 * 2 * np.mean(error)
        return slope

    def bare():
        A, theta = np.column_stack([x, np.ones(5)]), np.zeros(2)
        for _ in range(1000):
            theta -= 0.01 * 2 / 5 * (A.T @ (A @ theta - y))
        return theta[0]

    def own():
        return Regressor(learning_rate=0.01, max_iter=1000).fit(x[:, None], y).coef_[0]

    table = Table(
        "The textbook loop",
        "1,000 steps of `gd` at rate 0.01 on five points of y = 2x + 3. "
        "For squared loss anyloss steps on X'X, where the NumPy loops read the rows at each step.",
        *("code", "time", "slope reached", "speed-up of anyloss"),
    )
    own_time, slope = seconds(own)
    table.add("anyloss, with its history and diagnosis", duration(own_time), f"{slope:.12f}", "")
    peers = {"a tutorial's NumPy loop, keeping the cost": tutorial, "the update alone": bare}
    for name, job in peers.items():
        time, slope = seconds(job)
        table.add(name, duration(time), f"{slope:.12f}", ratio(time, own_time))
    return table


def standard_functions():
    table = Table(
        "minimize",
        f"The value reached from the usual start, with defaults. Each minimum is 0, and {SOLVED:g} "
        'or less counts as solved. "Opaque" hides the function from tracing, so that anyloss has '
        "only values, as SciPy has. A star marks a run that reported failure.",
        *("function", "variables", "anyloss", "anyloss, opaque", "SciPy"),
    )
    solved = np.zeros(3, int)
    for function, start in FUNCTIONS:
        results = [
            minimize(function, start),
            minimize(lambda x, function=function: function(x.astype(float)), start),
            scipy.optimize.minimize(function, start),
        ]
        solved += [result.fun <= SOLVED for result in results]
        values = (f"{result.fun:.0e}" + ("" if result.success else " \\*") for result in results)
        table.add(function.__name__.replace("_", " "), len(start), *values)
    table.add(f"**solved, of {len(FUNCTIONS)}**", "", *solved)
    return table


def run():
    with warnings.catch_warnings(action="ignore"):
        return [stochastic(), five_points(), standard_functions()]


if __name__ == "__main__":
    run()
