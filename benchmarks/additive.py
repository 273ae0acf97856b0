"""Curved effects: held-out accuracy against mgcv and boosted trees, and speed against bam."""

import subprocess
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.special import kl_div

from anyloss import Regressor
from harness import Table, duration, ratio, seconds
from peers import has_r
from tables import REFERENCE

FOLDS, DRAWS, SEED, ROWS = 5, 3, 505, 500_000
COSTS = {
    "squared": lambda y, p: np.mean((y - p) ** 2),
    "poisson": lambda y, p: np.mean(kl_div(y, p)),
    "quantile(0.9)": lambda y, p: np.mean(np.maximum(0.9 * (y - p), 0.1 * (p - y))),
}
FAMILIES = {"squared": "gaussian", "poisson": "poisson"}


def real_tables():
    """Each has its name, its complete rows with the target last, and whether that is a count."""

    def read(name, columns=None, **options):
        table = pd.read_csv(REFERENCE / name, **options)
        return (table[columns.split()] if columns else table).dropna()

    sizes = "area Lot.Area Year.Built Total.Bsmt.SF Bldg.Type"
    housing = read("housing/housing.csv").query("ocean_proximity != 'ISLAND'")
    housing["value"] = housing.pop("median_house_value")
    cars = read("files/auto-mpg.data", sep=r"\s+", header=None, na_values="?")
    bikes = read("files/seoul-bike-cp1252.csv", encoding="cp1252")
    energy = pl.read_excel(REFERENCE / "files/energy.xlsx").to_pandas()
    wage = "year age maritl race education jobclass health health_ins wage"
    yield "Ames prices", read("tables/ames.csv", f"{sizes} Overall.Qual Garage.Area price"), False
    yield "Ames rooms", read("tables/ames.csv", f"{sizes} TotRms.AbvGrd"), True
    yield "bike hires", bikes.iloc[:, [*range(2, 9), 1]], True
    yield "California", housing, False
    yield "cars", cars[[*range(1, 8), 0]], False
    yield "children", read("tables/children.csv", "Height Age Sex Race Weight"), False
    yield "credit", read("tables/default.csv", "default student income balance"), False
    yield "energy", energy[["X1", "X3", "X5", "X6", "X7", "X8", "Y1"]].dropna(), False
    yield "Engel", read("classic/engel.csv"), False
    yield "motorcycle", read("tables/motorcycle.csv"), False
    yield "wages", read("tables/wage.csv", wage), False
    yield "wine", read("files/winequality-red.csv", sep=";"), False


def generated_tables():
    rng = np.random.default_rng(SEED)
    for n in 300, 3000:
        even, skewed = rng.uniform(size=(n, 4)), rng.lognormal(0, 1.2, (n, 3))
        shapes = {
            "waves": (even, np.sin(7 * even[:, 0]) + 4 * (even[:, 1] - 0.5) ** 2 + even[:, 2]),
            "skewed curves": (skewed, np.log(skewed[:, 0]) / 2 + np.tanh(skewed[:, 1])),
            "skewed lines": (skewed, skewed @ [0.04, 0.02, -0.03]),
        }
        for name, (X, eta) in shapes.items():
            yield f"{name}, {n:,}", pd.DataFrame(X).assign(y=rng.poisson(3 * np.exp(eta))), True


def folds_of(n, draw=0):
    return np.random.default_rng(SEED + draw).permutation(n) % FOLDS


def held_out(make, X, y, draw=0):
    folds, predictions = folds_of(len(y), draw), np.empty(len(y))
    for fold in range(FOLDS):
        model = make().fit(X[folds != fold], y[folds != fold])
        predictions[folds == fold] = model.predict(X[folds == fold])
    return predictions


def in_mgcv(table, script):
    """The script sees the table as `d`, and leaves a vector in `result`."""
    with tempfile.TemporaryDirectory() as folder:
        pl.from_pandas(table).write_csv(Path(folder, "d.csv"))
        opening = 'suppressMessages(library(mgcv)); d <- read.csv("d.csv", stringsAsFactors = TRUE)'
        Path(folder, "script.R").write_text(f'{opening}\n{script}\nwriteBin(result, "result")')
        subprocess.run(["Rscript", "script.R"], cwd=folder, check=True, capture_output=True)
        return np.fromfile(Path(folder, "result"))


def held_out_by_gam(loss, X, y):
    script = f"""
        result <- numeric(nrow(d))
        for (fold in unique(d$fold)) {{
            fitted <- d[d$fold != fold, ]
            term <- function(name) {{
                x <- fitted[[name]]
                if (is.numeric(x) && length(unique(x)) >= 10) sprintf("s(%s)", name) else name
            }}
            terms <- sapply(setdiff(names(d), c("y", "fold")), term)
            model <- gam(reformulate(terms, "y"), {FAMILIES[loss]}, fitted, method = "REML")
            result[d$fold == fold] <- predict(model, d[d$fold == fold, ], type = "response")
        }}
    """
    return in_mgcv(X.assign(y=y, fold=folds_of(len(y))), script)


def share(value):
    return "" if np.isnan(value) else f"{value:.2f}" if value < 1.005 else f"**{value:.2f}**"


def accuracy():
    table = Table(
        "Curved effects on held-out rows",
        "The cost of `smooth(.)` over five folds, as a share of that of straight lines under the "
        'same loss, and of mgcv\'s `gam(method = "REML")` with a smooth for each number of ten or '
        "more values. Less is better. The means are geometric. Tables with a count of rows in "
        "their names are generated, and some of their held-out rows lie far beyond the others.",
        *["table", "squared: lines", "mgcv", "Poisson: lines", "mgcv", "quantile(0.9): lines"],
    )
    groups = {"real": real_tables() if REFERENCE.is_dir() else [], "generated": generated_tables()}
    for kind, tables in groups.items():
        found = []
        for name, rows, is_count in tables:
            X, y = rows.iloc[:, :-1].set_axis(range(rows.shape[1] - 1), axis=1), rows.iloc[:, -1]
            found.append(list(shares_for(X.add_prefix("x"), y.to_numpy(float), is_count)))
            table.add(name, *map(share, found[-1]))
        if found:
            table.add(f"**mean, {kind}**", *map(share, np.exp(np.log(pd.DataFrame(found)).mean())))
    return table


def shares_for(X, y, is_count):
    for loss, cost in COSTS.items():
        if loss == "poisson" and not is_count:
            yield from (np.nan, np.nan)
            continue
        own = cost(y, held_out(partial(Regressor, loss, features=["smooth(.)"]), X, y))
        yield own / cost(y, held_out(partial(Regressor, loss), X, y))
        if loss in FAMILIES:
            yield own / cost(y, held_out_by_gam(loss, X, y)) if has_r("mgcv") else np.nan


def against_trees():
    from sklearn.ensemble import HistGradientBoostingRegressor

    table = Table(
        "House prices, against boosted trees",
        "The mean absolute error over five folds, for every house. anyloss has `absolute` with a "
        'log link, `smooth(.)` and `missing="fill"`, and for California `smooth(longitude, '
        "latitude)` too. HistGradientBoosting has its defaults, absolute loss, and text as "
        "categories. The folds are drawn three times, since a few houses sway the mean. "
        "A time is that of one fit.",
        *["table", "anyloss", "time", "HistGradientBoosting", "time", "share, by draw"],
    )
    cases = [
        ("Ames", "tables/ames.csv", "price", []),
        (
            "California",
            "housing/housing.csv",
            "median_house_value",
            ["smooth(longitude, latitude)"],
        ),
    ]
    for name, path, target, more in cases if REFERENCE.is_dir() else ():
        X = pd.read_csv(REFERENCE / path).drop(columns=["Order", "PID"], errors="ignore")
        y = X.pop(target).to_numpy(float)
        X = X.astype({name: "category" for name in X if X[name].dtype.kind not in "fi"})
        makers = (
            partial(
                Regressor, "absolute", link="log", features=["smooth(.)", *more], missing="fill"
            ),
            partial(HistGradientBoostingRegressor, "absolute_error", random_state=0),
        )
        cells, errors = [], []
        for make in makers:
            runs = [seconds(partial(held_out, make, X, y, draw), most=1) for draw in range(DRAWS)]
            errors.append(np.array([np.mean(abs(y - predictions)) for _, predictions in runs]))
            cells += [f"{errors[-1].mean():,.0f}", duration(min(run[0] for run in runs) / FOLDS)]
        table.add(name, *cells, ", ".join(map(share, errors[0] / errors[1])))
    return table


def by_bam(loss, X, y):
    """The best time over its bases and thread counts, and that fit's linear predictor."""
    script = f"""
        best <- Inf
        for (basis in c("tp", "cr")) for (threads in 1:2) for (attempt in 1:2) {{
            terms <- sprintf("s(%s, bs = '%s')", setdiff(names(d), "y"), basis)
            time <- system.time(model <- bam(
                reformulate(terms, "y"), {FAMILIES[loss]}, d, discrete = TRUE, nthreads = threads
            ))[[3]]
            if (time < best) result <- c(best <- time, model$linear.predictors)
        }}
    """
    found = in_mgcv(X.assign(y=y), script)
    return found[0], found[1:]


def speed():
    table = Table(
        "Choosing and fitting six smooths",
        f"{ROWS:,} rows, against mgcv's `bam(discrete = TRUE)`, timed inside R. It has no robust "
        "losses, so they are set against its squared fit. The penalties differ, so in brackets is "
        "the standard deviation of each fit's error about the true curves. The memory is the most "
        "that the fit allocates.",
        *["loss", "anyloss", "bam", "ratio", "memory", "with k=60"],
    )
    rng = np.random.default_rng(SEED)
    X = pd.DataFrame(np.c_[rng.uniform(size=(ROWS, 4)), rng.normal(size=ROWS)]).add_prefix("x")
    X["x5"] = rng.lognormal(0, 0.7, ROWS)
    eta = (np.sin(7 * X.x0) + np.exp(X.x1) + abs(X.x2 - 0.3) + np.tanh(X.x4) + np.log(X.x5)) / 2
    amounts = eta + rng.normal(size=ROWS)
    targets = {"squared": amounts, "poisson": rng.poisson(np.exp(eta))}
    peers = {loss: by_bam(loss, X, y) for loss, y in targets.items()} if has_r("mgcv") else {}
    for loss in "squared", "poisson", "huber", "quantile(0.9)":
        y, model = targets.get(loss, amounts), Regressor(loss, features=["smooth(.)"])
        taken, model = seconds(partial(model.fit, X, y), budget=3)
        reached = np.log(model.predict(X)) if loss == "poisson" else model.predict(X)
        cells = [f"{duration(taken)} ({np.std(reached - eta):.3f})", "", ""]
        if peers:
            time, theirs = peers.get(loss, peers["squared"])
            cells[1:] = f"{duration(time)} ({np.std(theirs - eta):.3f})", ratio(time, taken)
        sizes = (allocated(Regressor(loss, features=[f"smooth(., k={k})"]), X, y) for k in (20, 60))
        table.add(f"`{loss}`", *cells, *sizes)
    return table


def allocated(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{most / 1e6:.0f} MB"


def run():
    return [speed(), accuracy(), against_trees()]


if __name__ == "__main__":
    run()
