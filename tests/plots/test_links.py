"""What is drawn as a prediction is the model's own, in y's units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from anyloss import Regressor, plots
from anyloss.plots.album import Album
from anyloss.plots.stages import settling
from anyloss.plots.subjects import case_of

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (200, 2))
Y = 1 / (1 + np.exp(3 - X @ [1.2, 0.3] + RNG.normal(size=200) / 3))
MODELS = [Regressor(link=link).fit(X, Y) for link in ("identity", "log", "logit")]


def assert_is_own(model, x, drawn):
    assert len(x) > 20
    assert_allclose(drawn, model.predict(np.column_stack([x, 0 * x + X[:, 1].mean()])))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_model_is_drawn_with_its_own_link(ax):
    plots.fit(MODELS, X, Y, ax, column=0)
    for model, line in zip(MODELS, ax.lines, strict=True):
        assert_is_own(model, *line.get_data())
    assert legend(ax) == ["squared", "squared, log link", "squared, logit link"]


def test_moving_lines_end_on_each_models_predictions(ax):
    tracks = settling([case_of(model, X, Y) for model in MODELS], 0, ax, np.array([1000]))
    for model, track in zip(MODELS, tracks, strict=True):
        assert_is_own(model, *track.shapes[-1].T)


@pytest.mark.parametrize("model", MODELS[1:])
def test_segments_run_from_the_curve_and_keep_the_residuals_on_the_links_scale(model, ax):
    starts, ends = np.swapaxes(plots.fit(model, X, Y, ax).collections[1].get_segments(), 0, 1)
    assert_is_own(model, *starts.T)
    link = {"log": np.log, "logit": logit}[model.link_]
    assert_allclose(link(ends[:, 1]) - link(starts[:, 1]), link(Y) - link(model.predict(X)))


def test_a_candidate_shows_its_link_and_keeps_its_shape_however_steep(ax):
    model = Regressor(link="log").fit(X[:, :1], Y)
    plots.lines(model, X[:, :1], Y, ax, candidates=[(9, -5)])
    x, drawn = ax.lines[1].get_data()
    assert_allclose(drawn[x < 1], np.exp(9 * x[x < 1] - 5))
    assert legend(ax)[1].startswith("exp(9 × x0 − 5): cost")


def test_the_cost_curve_frames_the_bowl_whatever_the_unit_of_y(ax):
    model = Regressor(link="log").fit(X, Y * 1e6)
    slopes, drawn = plots.cost(model, X, Y * 1e6, ax, column=0).lines[0].get_data()
    p = np.exp(np.outer(slopes, X[:, 0]) + model.coef_[1] * X[:, 1] + model.intercept_)
    assert_allclose(drawn, np.mean((Y * 1e6 - p) ** 2, axis=1))
    assert np.ptp(slopes) < 3


def test_the_loss_is_drawn_against_the_residual(ax):
    Album(case_of(MODELS[1], X, Y)).draw("losses", ax)
    r, drawn = ax.lines[0].get_data()
    assert_allclose(drawn, r**2)
