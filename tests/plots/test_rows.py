"""The pictures of a model on its rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from anyloss import InputError, Regressor, compare, load, plots
from anyloss.plots import style


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def notes(ax):
    return " ".join(text.get_text() for text in ax.texts).replace("\n", " ")


@pytest.fixture(scope="module")
def three():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)) * [1, 10, 1] + 5, columns=["a", "b", "c"])
    return X, X @ [2, -1, 0] + 7 + rng.normal(size=200)


def test_fit_joins_each_row_to_the_line(five, ax):
    assert plots.fit(Regressor().fit(*five), *five, ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "marks")
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[1, 2.8], [5, 5.2]]))
    heights = np.array(ax.collections[1].get_segments())[:, :, 1]
    assert heights == pytest.approx(np.array([[2.8, 2], [3.4, 4], [4, 5], [4.6, 4], [5.2, 5]]))


@pytest.mark.parametrize("storage", [lambda X: X, csr_array])
def test_among_many_columns_the_segments_are_still_the_residuals(three, ax, storage):
    X, y = storage(three[0].to_numpy()), three[1]
    model = Regressor().fit(X, y)
    plots.fit(model, X, y, ax)
    segments = np.array(ax.collections[1].get_segments())
    assert ax.get_xlabel() == "x1"
    assert segments[:, 1, 1] - segments[:, 0, 1] == pytest.approx(y - model.predict(X))
    assert "held at their means" in notes(ax)


def test_powers_of_one_column_are_drawn_as_a_curve(ax):
    X = pd.DataFrame({"x": np.linspace(-2, 2, 50)})
    plots.fit(Regressor(features=["x", "x^2"]).fit(X, X.x**2), X, X.x**2, ax)
    x, y = ax.lines[0].get_data()
    assert len(x) > 20
    assert y == pytest.approx(x**2, abs=1e-9)


def test_a_date_column_is_labelled_with_dates(ax):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=40, freq="MS")})
    y = np.arange(40.0)
    plots.fit(Regressor(features=["day"]).fit(X, y), X, y, ax)
    assert "2022" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_long_table_is_sampled_and_says_so(ax):
    X = np.random.default_rng(0).normal(size=(50_000, 1))
    plots.predictions(Regressor().fit(X, X[:, 0]), X, X[:, 0], ax)
    assert len(ax.collections[0].get_offsets()) == 2000
    assert "A sample of 2,000 of the 50,000 rows." in notes(ax)


def test_rows_of_no_weight_are_left_out(five, ax):
    model = Regressor().fit(*five)
    plots.residuals(model, *five, ax, sample_weight=[1, 1, 0, 1, 1])
    expected = [[2.8, -0.8], [3.4, 0.6], [4.6, -0.6], [5.2, -0.2]]
    assert np.array(ax.collections[0].get_offsets()) == pytest.approx(np.array(expected))


def test_candidate_lines_carry_their_costs(five, ax):
    plots.lines(Regressor().fit(*five), *five, ax, candidates=[(1, 1), (0, 4)])
    assert legend(ax) == ["the fit: cost 0.48", "1 × x + 1: cost 0.8", "0 × x + 4: cost 1.2"]


def test_lines_follow_the_textbook_steps(five, attempt, ax):
    plots.lines(attempt(*five, optimizer="gd", learning_rate=0.01, max_iter=2), *five, ax)
    # From zero, one step is 0.02 * mean(x * y) = 0.264 and 0.02 * mean(y) = 0.08.
    assert ax.lines[1].get_ydata() == pytest.approx([0.344, 1.4])
    assert legend(ax)[0] == "iteration 0: cost 17.2"


def test_intervals_are_the_summarys_on_the_scale_of_each_column(three, ax):
    X, y = three
    model = Regressor().fit(X, y)
    plots.coefficients(model, X, y, ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "a", "c"]
    expected = model.summary(X, y).conf_int[1:] * X.std(ddof=0).to_numpy()[:, None]
    assert np.array(ax.collections[0].get_segments())[:, :, 0] == pytest.approx(expected[[1, 0, 2]])


def test_a_penalised_fit_says_why_it_has_no_intervals(three, ax):
    plots.coefficients(Regressor(l2=1).fit(*three), *three, ax)
    assert not ax.collections
    assert "No standard errors" in notes(ax)


def test_the_penalty_path_marks_the_choice_above_the_scores(three, ax):
    model = Regressor(l1="cv").fit(*three)
    path = model.path_
    plots.penalty_path(model, ax)
    scores, choice = ax.figure.axes[1].lines
    assert scores.get_ydata() == pytest.approx(path.mean_scores)
    assert choice.get_xdata()[0] == path.values[path.best]
    assert ax.lines[0].get_ydata() == pytest.approx(path.coef[:, 1] * three[0].b.std(ddof=0))


def test_a_comparison_draws_a_line_for_each_contender(three, ax):
    plots.fit(compare(*three, ["squared", "quantile(0.9)"]), *three, ax, column="a")
    assert legend(ax) == ["squared", "quantile(0.9)"]
    assert (ax.lines[1].get_ydata() > ax.lines[0].get_ydata()).all()


def test_a_loaded_model_has_a_line_but_no_descent(five, ax, tmp_path):
    Regressor().fit(*five).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert plots.cost(model, *five, ax).lines[-1].get_xydata()[0] == pytest.approx([0.6, 0.48])
    with pytest.raises(InputError, match="no history"):
        plots.convergence(model, ax)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model, X, y: plots.fit(model), "pass X and y"),
        (lambda model, X, y: plots.fit("model", X, y), "needs a fitted Regressor"),
        (lambda model, X, y: plots.fit([], X, y), "nothing to draw"),
        (lambda model, X, y: plots.fit(model, X, y, column="z"), 'no column "z"'),
        (lambda model, X, y: plots.fit(model, X, y, column=3), "number below 1"),
        (lambda model, X, y: plots.fit(model, X.to_numpy() * np.nan, y), "NaN"),
        (lambda model, X, y: plots.lines(model, X, y, candidates=[1]), "2 finite numbers"),
        (lambda model, X, y: plots.contours(model, X, y, columns=["x", "x"]), "two different"),
        (lambda model, X, y: plots.penalty_path(model), 'l1="cv"'),
        (lambda model, X, y: plots.path(model), "result of minimize"),
    ],
)
def test_what_cannot_be_drawn_is_refused(five, draw, message):
    with pytest.raises(InputError, match=message):
        draw(Regressor().fit(*five), *five)


def test_a_weight_draws_as_that_many_rows(ax):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(50, 2)), rng.integers(1, 4, 50)
    y, index = X @ [3, 1] + rng.normal(size=50), np.repeat(np.arange(50), weights)
    model = Regressor().fit(X, y, weights)
    plots.fit(model, X, y, ax, sample_weight=weights)
    repeated = plots.fit(model, X[index], y[index], style.offscreen())
    assert ax.lines[0].get_ydata() == pytest.approx(repeated.lines[0].get_ydata())
    assert np.ptp(ax.collections[0].get_sizes() / weights) < 1e-9


def test_the_running_median_is_weighted_and_keeps_ties_together(ax):
    X, rng = np.repeat([0.0, 1, 2], 400)[:, None], np.random.default_rng(0)
    y, weights = X[:, 0] + rng.normal(size=1200), np.ones(1200, int)
    weights[y > X[:, 0]] = 3
    model = Regressor().fit(X, y, weights)
    drawn = plots.residuals(model, X, y, ax, sample_weight=weights).lines[-1].get_ydata()
    residuals = (y - model.predict(X)).reshape(3, -1)
    medians = map(np.median, map(np.repeat, residuals, weights.reshape(3, -1)))
    assert drawn == pytest.approx(list(medians), abs=0.01)


def test_long_names_leave_the_title_its_verb(ax, five):
    X, y = five[0].set_axis(["column " * 20], axis=1), five[1].rename("target " * 20)
    assert "against" in plots.fit(Regressor().fit(X, y), X, y, ax).get_title("left")
