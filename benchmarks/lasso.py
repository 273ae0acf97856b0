"""Lasso on long, wide and sparse tables, and with cross-validation."""

import numpy as np
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold

import by_hand
import peers
from anyloss import Regressor
from harness import Table, fastest, race, ratio
from smooth import SEED, ours
from tables import realistic, standardized, word_counts


def scaled(n, p):
    X, y = realistic(n, p, SEED)
    return np.asfortranarray(standardized(X)[0]), y


def strongest(X, y):
    """The least l1 at which every coefficient is zero."""
    return 2 * abs(X.T @ (y - y.mean())).max() / len(y)


def run():
    table = Table(
        "Lasso",
        "Dense columns are standardised beforehand and in column order, which suits the peers: "
        "scikit-learn (with X'X precomputed where that helps), skglm, celer, and glmnet timed "
        "inside R. `l1` is given as a share of the least that leaves no coefficient. "
        "Cross-validation is against LassoCV, on the same five folds and the same penalties.",
        *["table", "l1", "coefficients", "anyloss", "fastest peer", "ratio"],
    )

    def add(name, share, coef, entries):
        own = entries.pop("anyloss")
        peer = fastest(entries.values())
        count = f"{np.count_nonzero(coef):,}"
        table.add(name, share, count, own, f"{peer.name} {peer}", ratio(peer.time, own.time))

    for name, make in {
        "500,000 x 100": lambda: scaled(500_000, 100),
        "2,000 x 20,000": lambda: scaled(2000, 20_000),
        "100,000 x 100,000, sparse": lambda: word_counts(100_000, 100_000, SEED),
    }.items():
        X, y = make()
        for share in 0.03, 0.003:
            l1 = share * strongest(X, y)
            objective, own = by_hand.SQUARED.objective(X, y, l1=l1), ours("squared", X, y, l1=l1)
            found = own()
            jobs = peers.lassos(l1, X, y, objective, objective(found))
            add(name, share, found[0], race(objective, jobs | {"anyloss": own}))

    for n, p in (1000, 10), (500_000, 100), (500, 5000):
        X, y = scaled(n, p)
        options = {"l1": "cv", "cv": KFold(5), "standardize": False}
        model = Regressor(**options).fit(X, y)
        other = LassoCV(alphas=model.path_.values / 2, cv=KFold(5), max_iter=10**5)
        jobs = {"anyloss": ours("squared", X, y, **options)}
        jobs["LassoCV"] = lambda other=other, X=X, y=y: peers.line(other.fit(X, y))
        objective = by_hand.SQUARED.objective(X, y, l1=model.l1_[0])
        add(f"{n:,} x {p:,}", "cv", model.coef_, race(objective, jobs))
    return [table]


if __name__ == "__main__":
    run()
