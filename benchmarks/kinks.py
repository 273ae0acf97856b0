"""Absolute and quantile loss, solved exactly."""

from sklearn.linear_model import QuantileRegressor

import by_hand
import peers
from harness import Table, fastest, race, ratio
from smooth import ROWS, SEED, ours
from tables import realistic, standardized


def run():
    table = Table(
        "Losses with kinks",
        "Against R's quantreg (`rq.fit.pfn` and `rq.fit.fnb`, timed inside R), statsmodels' "
        "QuantReg, and with `l1`, scikit-learn's QuantileRegressor. `rq.fit.fnb`, the "
        "slower of R's two at 20 columns, is not run at 100.",
        *["table", "loss", "anyloss", "fastest peer", "ratio", "other peers"],
    )

    def add(shape, loss, entries):
        own = entries.pop("anyloss")
        peer = entries.pop(fastest(entries.values()).name)
        others = ", ".join(f"{entry.name} {entry}" for entry in entries.values())
        table.add(
            shape, f"`{loss}`", own, f"{peer.name} {peer}", ratio(peer.time, own.time), others
        )

    for p in 20, 100:
        X, y = realistic(ROWS, p, SEED)
        for loss, q in (by_hand.ABSOLUTE, 0.5), (by_hand.quantile(0.9), 0.9):
            objective, own = loss.objective(X, y), ours(loss.text, X, y)
            jobs = dict(list(peers.quantreg(q, X, y).items())[: 1 if p == 100 else 2])
            jobs["statsmodels"] = peers.statsmodels_quantile(q, X, y, objective, objective(own()))
            add(f"{ROWS:,} x {p}", loss.text, race(objective, jobs | {"anyloss": own}))

    X, y = realistic(20_000, 50, SEED)
    X, loss = standardized(X)[0], by_hand.quantile(0.9)
    jobs = {"anyloss": ours(loss.text, X, y, l1=0.005)}
    for solver in "highs", "highs-ipm":
        model = QuantileRegressor(quantile=0.9, alpha=0.005, solver=solver)
        jobs[solver] = lambda model=model: peers.line(model.fit(X, y))
    add("20,000 x 50", "quantile(0.9), l1=0.005", race(loss.objective(X, y, l1=0.005), jobs))
    return [table]


if __name__ == "__main__":
    run()
