"""What holds for every picture."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from anyloss import Regressor, plots
from anyloss.plots import style

OF_ROWS = "fit", "lines", "cost", "contours", "surface", "predictions", "residuals", "coefficients"
pytestmark = pytest.mark.filterwarnings("error")


def words(ax):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg", dpi=30)
    return [each.text for each in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


@pytest.mark.parametrize("kind", OF_ROWS)
def test_names_stay_text_and_settings_stay_as_they_were(kind, five, ax):
    X, y = five[0].set_axis(["<b>$x_1$</b>"], axis=1), five[1].rename("$\\nonsense{$\x07")
    settings = dict.copy(matplotlib.rcParams)
    drawn = " ".join(words(getattr(plots, kind)(Regressor().fit(X, y), X, y, ax)))
    assert ("$\\nonsense{$\\x07" if kind in ("predictions", "residuals") else X.columns[0]) in drawn
    assert dict.copy(matplotlib.rcParams) == settings


def test_a_label_may_start_with_an_underscore(five, ax):
    assert "_$a$" in words(plots.convergence({"_$a$": Regressor().fit(*five)}, ax))


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "gd", "learning_rate": 1e300},
        {"loss": "huber", "optimizer": "gd", "learning_rate": 1e30, "fit_intercept": False},
        {"loss": "exp(r) - r", "optimizer": "gd", "learning_rate": 5, "max_iter": 200},
        {"loss": "r"},
        {"loss": "(log(p) - log(y))^2"},
    ],
)
def test_overflow_and_undefined_costs_leave_every_frame_finite(options, attempt):
    X, y = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [0, 1, 1, 0, 1]}), [2, 4, 5, 4, 5]
    model = attempt(X, y, **options)
    pictures = [getattr(plots, kind)(model, X, y, style.offscreen()) for kind in OF_ROWS[:5]]
    for ax in [*pictures, plots.convergence(model, style.offscreen())]:
        ax.figure.savefig(io.BytesIO(), dpi=20)
        assert np.isfinite(ax.viewLim.extents).all()


def test_without_axes_the_figure_is_pyplots():
    figure = plots.losses("squared").figure
    assert pyplot.gcf() is figure
    pyplot.close(figure)


def test_two_panels_stay_within_the_axes_that_were_given():
    figure = Figure()
    plots.losses("squared", ax=figure.add_axes((0.5, 0.5, 0.4, 0.4)))
    corners = np.array([panel.get_position().extents for panel in figure.axes])
    assert corners.shape == (2, 4)
    assert (corners.min(), corners.max()) == pytest.approx((0.5, 0.9))


@pytest.mark.parametrize(
    ("low", "high", "label"),
    [
        (0, 4e5, "200,000"),
        (2000, 2020, "2010"),
        (3, 3.001, "3.0004"),
        (1.7e9, 1.7e9 + 999, "1.7000004e9"),
    ],
)
def test_ticks_are_written_in_full(ax, low, high, label):
    ax.set_ylim(low, high)
    assert label in words(style.finish(ax))
