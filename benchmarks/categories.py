"""Data frames with many levels."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import by_hand
import peers
from anyloss import Regressor
from harness import Table, duration, fastest, race, ratio, seconds
from tables import with_categories

SEED = 303
LEVELS = 3, 5, 8, 12, 24, 60, 200, 600
Q = 0.9


def dummies(frame):
    """With each category's first level left out, as every contender has it."""
    numbers, categories = frame.select_dtypes("number"), frame.select_dtypes("category")
    parts = [sparse.csr_array(numbers.to_numpy())]
    for _, column in categories.items():
        levels = sparse.eye_array(len(column.cat.categories), format="csr")
        parts.append(levels[column.cat.codes.to_numpy()][:, 1:])
    return sparse.hstack(parts, format="csr")


def own(loss, frame, y, **options):
    model = Regressor(loss, **options)
    return lambda: peers.line(model.fit(frame, y))


def glum(family, frame, y, tolerance):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family=family, drop_first=True, gradient_tol=tolerance)
    return peers.line(model.fit(frame, y))


def highs(method, X, y):
    """The dual linear program, which has one constraint a column and is the quicker by far."""
    A = sparse.hstack([X, np.ones((len(y), 1))], format="csr").T
    theta = -linprog(-y, A_eq=A, b_eq=np.zeros(A.shape[0]), bounds=(Q - 1, Q), method=method)[
        "eqlin"
    ].marginals
    return theta[:-1], theta[-1]


def sparse_frisch_newton(X, y):
    setup = """
        B <- as(cbind(X, 1), "RsparseMatrix")
        A <- new("matrix.csr", ra = B@x, ja = B@j + 1L, ia = B@p + 1L, dimension = dim(B))
    """
    room = "control = list(tmpmax = 50 * ncol(A))"
    call = f"rq.fit.sfn(A, y, tau = {Q}, {room})$coef"
    return peers.in_r("quantreg", call, X, y, setup=setup)


def run():
    table = Table(
        "Categories",
        "Data frames of five numbers and some categories, with rare levels among them. glum is "
        "given the same frame. HiGHS, on the dual program, and R's `rq.fit.sfn` are given a sparse "
        "matrix, and are not charged for making it.",
        *["table", "loss", "anyloss", "fastest peer", "ratio", "other peers"],
    )

    def add(shape, loss, entries):
        ours = entries.pop("anyloss")
        peer = entries.pop(fastest(entries.values()).name)
        others = ", ".join(f"{entry.name} {entry}" for entry in entries.values())
        table.add(shape, loss, ours, f"{peer.name} {peer}", ratio(peer.time, ours.time), others)
        return ours.time

    frame, eta = with_categories(1_000_000, LEVELS, SEED)
    X, rng = dummies(frame), np.random.default_rng(SEED)
    counts, amounts = rng.poisson(np.exp(eta)) * 1.0, eta + rng.normal(size=len(eta))

    def deviance(line):
        mean = np.exp(X @ line[0] + line[1])
        return np.mean(mean - counts + counts * np.log(np.maximum(counts, 1) / mean))

    for name, family, y, objective, job in [
        ("`poisson`", "poisson", counts, deviance, own("poisson", frame, counts)),
        (
            "`squared`",
            "normal",
            amounts,
            by_hand.SQUARED.objective(X, amounts),
            own("squared", frame, amounts),
        ),
    ]:
        peer = partial(glum, family, frame, y)
        peer = peers.loosest(peer, [1e-2, 1e-3, 1e-4, 1e-5, 1e-6], objective, objective(job()))
        add(
            "1,000,000 rows, 8 categories, 912 levels",
            name,
            race(objective, {"glum": peer, "anyloss": job}),
        )

    loss = by_hand.quantile(Q)
    frame, eta = with_categories(60_000, [4000], SEED)
    X, y = dummies(frame), eta + rng.standard_t(3, len(eta))
    jobs = {f"HiGHS {method}": partial(highs, f"highs-{method}", X, y) for method in ("ipm", "ds")}
    if peers.has_r("quantreg"):
        jobs["rq.fit.sfn"] = partial(sparse_frisch_newton, X, y)
    entries = race(loss.objective(X, y), jobs | {"anyloss": own(loss.text, frame, y)})
    small = add("60,000 rows, 4,000 levels", f"`{loss.text}`", entries)

    frame, eta = with_categories(600_000, [40_000], SEED)
    large = seconds(own(loss.text, frame, eta + rng.standard_t(3, len(eta))))[0]
    growth = f"{duration(large)}: {large / small:.0f} times as long"
    table.add("600,000 rows, 40,000 levels", f"`{loss.text}`", growth, "", "", "")
    return [table]


if __name__ == "__main__":
    run()
