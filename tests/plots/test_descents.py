"""The pictures of losses, landscapes and descents."""

import numpy as np
import pytest
from PIL import Image

from anyloss import InputError, Regressor, minimize, plots
from anyloss.plots.subjects import landscape_of

CUBIC = "x^3 - 3x^2 + 7"


def drawn(ax, label):
    return [line.get_xydata() for line in ax.lines if line.get_label() == label]


def test_the_path_lies_on_the_curve_with_true_tangents_and_a_zoom(ax):
    result = minimize(CUBIC, 0.5, optimizer="gd", learning_rate=0.05, xtol=0.001)
    plots.path(result, ax)
    x = result.path[:, 0]
    assert drawn(ax, "steps")[0] == pytest.approx(np.column_stack([x, x**3 - 3 * x**2 + 7]))
    assert len(drawn(ax, "tangent")) > 2
    for (left, low), (right, high) in drawn(ax, "tangent"):
        at = (left + right) / 2
        assert (high - low) / (right - left) == pytest.approx(3 * at**2 - 6 * at, abs=1e-6)
    assert drawn(ax.figure.axes[1], "steps")[0][:, 0] == pytest.approx(x[-7:])


def test_of_three_variables_the_two_that_moved_furthest_are_drawn(ax):
    result = minimize("(a - 5)^2 + (b - 0.1)^2 + (c + 9)^2", [0, 0, 0])
    plots.path(result, ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "c")
    assert drawn(ax, "end")[0][0] == pytest.approx([5, -9])


def test_a_run_with_no_minimum_is_framed_where_it_began(ax):
    plots.path(minimize(CUBIC, -1, optimizer="gd", learning_rate=0.05), ax)
    low, high = ax.get_xlim()
    assert -20 < low < -1 < high
    assert not drawn(ax, "end")


def test_the_cost_curve_is_the_objective_with_the_rest_held(five, ax):
    X, y = five
    model = Regressor("huber(0.5)", l1=0.1, l2=0.2).fit(X, y)
    slope, cost = plots.cost(model, X, y, ax).lines[0].get_data()
    r = abs(y.to_numpy() - model.intercept_ - np.outer(slope, X.x))
    loss = np.where(r < 0.5, r**2 / 2, 0.5 * (r - 0.25)).mean(axis=1)
    assert cost == pytest.approx(loss + 0.1 * abs(slope) + 0.2 * slope**2)


def test_a_sampled_landscape_has_its_bottom_at_the_fit_even_for_a_rare_flag():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=100_000), np.arange(100_000) % 10_000 == 7])
    y = X @ [2, 30] + rng.normal(size=len(X))
    model = Regressor().fit(X, y)
    land = landscape_of(model, 2, ["x0", "x1"], X, y)
    points = model.coef_ + np.array([[0, 0], [1, 0], [0, 100], [-1, -100]])
    exact = [np.mean((y - model.intercept_ - X @ point) ** 2) for point in points]
    assert land.sampled < 4000
    assert land.height(points) == pytest.approx(exact, rel=0.05)
    assert land.height(points)[0] == pytest.approx(exact[0], rel=1e-12)
    assert land.slope(points[:1]) == pytest.approx(0, abs=1e-6)


def test_contours_of_a_diverging_run_still_hold_the_minimum(five, attempt, ax):
    failure = attempt(*five, optimizer="gd", learning_rate=0.1)
    plots.contours(failure, *five, ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("coefficient of x", "intercept")
    assert ax.viewLim.contains(0.6, 2.2)
    assert drawn(ax, "steps")[0][:4] == pytest.approx(failure.history.coefficients[:4])


def test_one_coefficient_has_no_contours(five):
    with pytest.raises(InputError, match="needs two coefficients"):
        plots.contours(Regressor(fit_intercept=False).fit(*five), *five)


def test_a_surface_takes_the_place_of_flat_axes(five, ax):
    figure = ax.figure
    solid = plots.surface(Regressor().fit(*five), *five, ax)
    assert figure.axes == [solid]
    assert np.ravel(solid.lines[-1].get_data_3d()) == pytest.approx([0.6, 2.2, 0.48])


def test_a_diverging_run_does_not_flatten_the_others(five, attempt, ax):
    runs = {rate: attempt(*five, optimizer="gd", learning_rate=rate) for rate in (0.05, 50)}
    plots.convergence(runs, ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0.05", "50 (failed)"]
    assert ax.lines[0].get_ydata() == pytest.approx(runs[0.05].history_.objective)
    assert ax.get_ylim()[1] < 1e4 < ax.lines[1].get_ydata()[1]


def test_losses_are_drawn_above_their_slopes(ax):
    plots.losses(["squared", "quantile(0.9)"], lambda r: r**4, ax=ax, range=(-2, 2))
    r, value = ax.lines[2].get_data()
    assert value == pytest.approx(r**4)
    r, slope = ax.figure.axes[1].lines[1].get_data()
    assert slope[r != 0] == pytest.approx(np.where(r > 0, 0.9, -0.1)[r != 0])


def test_against_the_prediction_the_slope_turns_round(ax):
    plots.losses("k * r^2 / y", actual=100, range=(-10000, 10000), loss_data={"k": 3}, ax=ax)
    p, value = ax.lines[0].get_data()
    assert value == pytest.approx(3 * (100 - p) ** 2 / 100)
    assert ax.figure.axes[1].lines[0].get_ydata() == pytest.approx(6 * (p - 100) / 100)


def test_an_animation_has_a_new_frame_for_each_iteration(five, attempt, ax, tmp_path):
    model = attempt(*five, optimizer="gd", learning_rate=0.02, max_iter=4)
    plots.animation(model, *five, ax).save(tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as film:
        assert film.n_frames == 5
    line, trail = (panel.lines[-1] for panel in ax.figure.axes)
    assert line.get_ydata() == pytest.approx(model.predict([[1], [5]]))
    assert trail.get_xydata() == pytest.approx(model.history_.coefficients)
