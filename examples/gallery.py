"""Draw the pictures of the README and of docs/pictures.md. All of their data is generated.

Usage: python examples/gallery.py [FOLDER]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from houses import houses
from matplotlib.figure import Figure
from policies import policies
from rides import rides

from anyloss import ConvergenceWarning, FitError, Regressor, minimize, plots


def deliveries(n, delayed, seed=3):
    """Hours against distance. The `delayed` share of the long trips is held up for hours."""
    rng = np.random.default_rng(seed)
    distance = rng.uniform(0.3, 6, n)
    hours = 1 + 0.8 * distance + rng.normal(0, 0.15 + 0.12 * distance)
    hours += (rng.random(n) < delayed) * (distance > 3) * rng.uniform(3, 8, n)
    return pl.DataFrame({"distance": distance}), pl.Series("hours", hours)


def descend(X, y, rate, steps, loss="squared", optimizer="gd", start=None):
    model = Regressor(loss, optimizer=optimizer, learning_rate=rate, max_iter=steps, start=start)
    try:
        return model.fit(X, y)
    except FitError as error:
        return error


def hero(path):
    X, y = deliveries(140, delayed=0.3)
    losses = ["squared", "huber(1)", "max(9*r, -r)"]
    figure = Figure(figsize=(12, 4.1), layout="constrained")
    figure.get_layout_engine().set(wspace=0.05)
    left, middle, right = figure.subplots(1, 3, width_ratios=[0.8, 1.1, 1])
    plots.losses(losses, range=(-3, 3), ax=left).set_ylim(-0.8, 18)
    plots.fit([Regressor(loss).fit(X, y) for loss in losses], X, y, middle)
    run = descend(X, y, 0.03, 400, "huber(1)", "momentum", start=[-1.2, -7])
    plots.contours(run, X, y, right)
    titles = "Write down a loss", "Get the line that minimises it", "Watch the descent"
    for ax, title in zip((left, middle, right), titles, strict=True):
        ax.set_title(title, loc="left", size=13, weight="bold", pad=20)
    figure.savefig(path, dpi=140)


def gallery(folder):
    X, y = deliveries(25, delayed=0)
    run = descend(X, y, 0.072, 200, start=[0.2, -1.5])
    rates = {f"rate {rate}": descend(X, y, rate, 1000) for rate in (0.0005, 0.005, 0.05, 0.09)}
    table = pl.DataFrame(houses())
    columns, price = table.drop("price"), table["price"]
    huber = Regressor("huber").fit(columns, price)
    cubic = minimize("x^3 - 3x^2 + 7", 0.5, optimizer="gd", learning_rate=0.05, xtol=0.001)
    valley = minimize("(1 - x)^2 + 100(y - x^2)^2", [-1.2, 1])
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(80, 30))
    lasso = Regressor(l1="cv").fit(wide, wide[:, :4] @ [3, -2, 1.5, 1] + 2 * rng.normal(size=80))
    insured = pl.DataFrame(policies())
    lapses = Regressor("logistic").fit(insured, "lapsed")
    pictures = {
        "path": lambda ax: plots.path(cubic, ax),
        "path_2d": lambda ax: plots.path(valley, ax),
        "losses": lambda ax: plots.losses("squared", "absolute", "huber(1)", "logcosh", ax=ax),
        "convergence": lambda ax: plots.convergence(rates, ax),
        "fit": lambda ax: plots.fit(run, X, y, ax),
        "lines": lambda ax: plots.lines(run, X, y, ax),
        "candidates": lambda ax: plots.lines(run, X, y, ax, candidates=[(0, 3.5), (1.2, 0)]),
        "cost": lambda ax: plots.cost(run, X, y, ax),
        "contours": lambda ax: plots.contours(run, X, y, ax),
        "surface": lambda ax: plots.surface(run, X, y, ax),
        "predictions": lambda ax: plots.predictions(huber, columns, price, ax),
        "residuals": lambda ax: plots.residuals(huber, columns, price, ax),
        "calibration": lambda ax: plots.calibration(lapses, insured, "lapsed", ax),
        "coefficients": lambda ax: plots.coefficients(huber, columns, price, ax),
        "penalty_path": lambda ax: plots.penalty_path(lasso, ax),
    }
    for name, draw in pictures.items():
        figure = Figure(figsize=(5.8, 4.3), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(folder / f"{name}.png", dpi=105)
    hires = pl.DataFrame(rides())
    terms = ["smooth(hour, period=24)", "smooth(rain, decreasing)", "smooth(.)"]
    additive = Regressor("poisson", features=terms, missing="fill").fit(hires, "rides")
    figure = Figure(layout="constrained")
    plots.effects(additive, hires, "rides", figure.add_subplot())
    figure.savefig(folder / "effects.png", dpi=105)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    plots.animation(run, X, y, figure.add_subplot()).save(folder / "animation.gif")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # some runs are cut short on purpose
    folder = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images")
    folder.mkdir(parents=True, exist_ok=True)
    hero(folder / "hero.png")
    gallery(folder)
