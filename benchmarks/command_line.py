"""The command line against a script, as whole processes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from harness import Table, duration, process_seconds, ratio
from tables import REFERENCE, realistic

ANYLOSS = [sys.executable, "-m", "anyloss"]
ROOT = Path(__file__).resolve().parents[1]
SCRIPT = """
import sys
import pandas as pd
from sklearn.linear_model import LinearRegression

X = pd.read_csv(sys.argv[1]).dropna()
y = X.pop(sys.argv[2])
if len(X.select_dtypes("number").columns) < X.shape[1]:
    X = pd.get_dummies(X, drop_first=True)
model = LinearRegression().fit(X, y)
print(dict(zip(X.columns, model.coef_)), model.intercept_)
print(((y - model.predict(X)) ** 2).mean())
"""


def housing(folder):
    """California's housing table if it is at hand, and otherwise a generated one."""
    if (real := REFERENCE / "housing" / "housing.csv").exists():
        return "California housing, 20,640 rows", real, "median_house_value"
    subprocess.run([sys.executable, ROOT / "examples" / "houses.py", folder / "h.csv"], check=True)
    return "Generated houses", folder / "h.csv", "price"


def long_table(folder):
    X, y = realistic(1_000_000, 20)
    frame = pl.DataFrame(X, [f"x{j}" for j in range(20)]).with_columns(y=y)
    frame.select(pl.all().round_sig_figs(7)).write_csv(folder / "long.csv")
    return "CSV of 1,000,000 x 20", folder / "long.csv", "y"


def output(command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def first_run(packages, arguments):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin", "python")
        output([*uv, "venv", "--python", sys.executable, folder])
        output([*uv, "pip", "install", "--python", python, *packages])
        return process_seconds([python, *arguments], repeats=1)[0]


def run():
    fits = Table(
        "From a file to a printed fit",
        "Squared loss, whole processes, best of five. The script is `pandas.read_csv` and "
        "scikit-learn's `LinearRegression`. In brackets: the mean squared error reached.",
        *("table", "anyloss fit", "script", "times faster"),
    )
    with tempfile.TemporaryDirectory() as folder:
        for make in housing, long_table:
            name, path, target = make(Path(folder))
            own = [*ANYLOSS, "fit", path, "--target", target]
            peer = [sys.executable, "-c", SCRIPT, path, target]
            errors = (
                json.loads(output([*own, "--json"]))["metrics"]["mse"],
                output(peer).split()[-1],
            )
            times = process_seconds(own, peer)
            cells = (f"{duration(t)} ({float(e):.10g})" for t, e in zip(times, errors, strict=True))
            fits.add(name, *cells, ratio(times[1], times[0]))

        first = Table(
            "The first run after installing",
            "The housing table again, with each contender in a new environment of its own; best "
            "of three installs. pip compiles bytecode as it installs, and uv leaves that to the "
            "first run.",
            *("bytecode", "anyloss fit", "script", "times faster"),
        )
        _, path, target = housing(Path(folder))
        contenders = [
            ([ROOT], ["-m", "anyloss", "fit", path, "--target", target]),
            (["pandas", "scikit-learn"], ["-c", SCRIPT, path, target]),
        ]
        for name, flags in ("compiled", ["--compile-bytecode"]), ("not compiled", []):
            tries = [[first_run([*flags, *a], b) for a, b in contenders] for _ in range(3)]
            own, peer = map(min, zip(*tries, strict=True))
            first.add(name, duration(own), duration(peer), ratio(peer, own))

    start = Table(
        "Starting up",
        'Whole processes, against `python -c "import numpy"`.',
        *("command", "time", "importing NumPy", "times as long"),
    )
    importing = [sys.executable, "-c", "import numpy"]
    for words in ["--help"], ["fit", "--help"]:
        own, numpy = process_seconds([*ANYLOSS, *words], importing, repeats=20)
        start.add(
            f"`anyloss {' '.join(words)}`", duration(own), duration(numpy), f"{own / numpy:.2g}"
        )
    return [fits, first, start]


if __name__ == "__main__":
    run()
