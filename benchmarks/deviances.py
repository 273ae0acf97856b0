"""Poisson and logistic regression."""

from functools import partial

import numpy as np
from scipy.special import kl_div

import peers
from anyloss import Regressor
from harness import Table, fastest, race, ratio
from smooth import read_time
from tables import with_outcomes

ROWS, SEED = 1_000_000, 404
TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8]
BY_HAND = {
    "poisson": lambda y, eta: kl_div(y, np.exp(eta)),
    "logistic": lambda y, eta: np.logaddexp(0, eta) - y * eta,
}


def glum(loss, X, y, tolerance):
    from glum import GeneralizedLinearRegressor

    family = {"logistic": "binomial"}.get(loss, loss)
    return peers.line(GeneralizedLinearRegressor(family=family, gradient_tol=tolerance).fit(X, y))


def newton_cholesky(loss, X, y, tolerance):
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    kind = partial(LogisticRegression, C=np.inf) if loss == "logistic" else PoissonRegressor
    model = kind(solver="newton-cholesky", tol=tolerance)
    model = model if loss == "logistic" else model.set_params(alpha=0)
    coef, intercept = peers.line(model.fit(X, y))
    return coef.ravel(), np.ravel(intercept)[0]


def entries_for(loss, X, y):
    def objective(line):
        return BY_HAND[loss](y, X @ line[0] + line[1]).mean()

    def own():
        return peers.line(Regressor(loss).fit(X, y))

    def scaled(tolerance):
        return peers.on_scaled(X, lambda Z: newton_cholesky(loss, Z, y, tolerance))

    jobs = {
        "glum": partial(glum, loss, X, y),
        "scikit-learn": partial(newton_cholesky, loss, X, y),
        "scikit-learn, scaled": scaled,
    }
    least = objective(own())
    jobs = {name: peers.loosest(job, TOLERANCES, objective, least) for name, job in jobs.items()}
    return race(objective, jobs | {"anyloss": own})


def run():
    table = Table(
        "Counts and flags",
        "Against glum and scikit-learn's `newton-cholesky` solver.",
        *["table", "loss", "anyloss", "reads", "fastest peer", "ratio", "other peers"],
    )
    for n, p in (ROWS, 20), (ROWS, 100), (1000, 10):
        for loss in BY_HAND:
            X, y = with_outcomes(loss, n, p, SEED)
            entries = entries_for(loss, X, y)
            own = entries.pop("anyloss")
            peer = entries.pop(fastest(entries.values()).name)
            others = "; ".join(f"{entry.name} {entry}" for entry in entries.values())
            reads = f"{own.time / read_time(X):.1f}" if n == ROWS else ""
            won = f"{peer.name} {peer}", ratio(peer.time, own.time)
            table.add(f"{n:,} x {p}", f"`{loss}`", own, reads, *won, others)
    return [table]


if __name__ == "__main__":
    run()
