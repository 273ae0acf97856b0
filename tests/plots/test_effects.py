import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from anyloss import InputError, Regressor, plots
from anyloss.plots import style
from cli.running import refusal, run
from terms.additive import FEATURES, curved, with_gaps

X, ETA, NOISE = curved(501)
Y = ETA + NOISE / 4
TYPICAL = {**X[["a", "b", "c"]].median(), "g": X.g.mode()[0], "z": X.z.mode()[0]}


def panels(ax):
    return {panel.get_title("left").replace("\n", " "): panel for panel in ax.figure.axes}


def predicted(model, **varied):
    return model.predict(pd.DataFrame(TYPICAL | varied))


def band(panel, x):
    corners = panel.collections[0].get_paths()[0].vertices
    return np.array([[f(corners[corners[:, 0] == at, 1]) for at in x] for f in (min, max)])


@pytest.mark.parametrize(("loss", "link"), [("squared", "identity"), ("absolute", "log")])
def test_each_term_has_a_panel_of_the_models_own_predictions(ax, loss, link):
    model = Regressor(loss, link=link, features=[*FEATURES, "c^2"]).fit(X, np.exp(Y))
    drawn = panels(plots.effects(model, X, np.exp(Y), ax))
    assert list(drawn) == FEATURES
    for title, column in zip(FEATURES, "abc", strict=False):
        x, heights = drawn[title].lines[0].get_data()
        assert_allclose(heights, predicted(model, **{column: x}))
        low, high = band(drawn[title], x)
        assert ((low < heights) & (heights < high)).all()
        rug = [segment[0, 0] for segment in drawn[title].collections[1].get_segments()]
        assert_allclose(rug, np.sort(X[column]))
    assert_allclose(drawn["g"].lines[0].get_xdata(), predicted(model, g=list("pqr")))


def test_a_straight_lines_band_is_the_textbooks(ax):
    model = Regressor(features=["c"]).fit(X, Y)
    x = plots.effects(model, X, Y, ax).lines[0].get_xdata()
    variance = np.sum((Y - model.predict(X)) ** 2) / 499
    known = 1.959964 * np.sqrt(variance * (1 / 501 + (x - X.c.mean()) ** 2 / (500 * X.c.var())))
    assert_allclose(np.diff(band(ax, x), axis=0)[0] / 2, known, rtol=1e-6)


def test_the_band_holds_the_true_curve_about_as_often_as_it_says():
    rng, inside = np.random.default_rng(0), []
    for _ in range(15):
        y = np.sin(6 * X.a) + rng.normal(size=501) / 2
        ax = plots.effects(Regressor(features=["smooth(a)"]).fit(X, y), X, y, style.offscreen())
        low, high = band(ax, x := ax.lines[0].get_xdata())
        inside.append(np.mean((low < np.sin(6 * x)) & (np.sin(6 * x) < high)))
    assert 0.9 < np.mean(inside) < 0.995


def test_products_are_drawn_by_level_and_as_surfaces(ax):
    model = Regressor(features=["smooth(a) * g", "smooth(b, c)"]).fit(X, Y)
    drawn = panels(plots.effects(model, X, Y, ax))
    for line, level in zip(drawn["smooth(a) * g"].lines, "pqr", strict=True):
        assert_allclose(line.get_ydata(), predicted(model, a=line.get_xdata(), g=level))
    assert (drawn["smooth(b, c)"].get_xlabel(), drawn["smooth(b, c)"].get_ylabel()) == ("b", "c")


def test_terms_are_picked_by_name_or_column(ax):
    model = Regressor(features=FEATURES).fit(X, Y)
    drawn = panels(plots.effects(model, X, Y, ax, terms=["pooled(z)", "A"]))
    assert list(drawn) == ["pooled(z)", "smooth(a)"]
    with pytest.raises(InputError, match="nothing"):
        plots.effects(model, X, Y, style.offscreen(), terms="nothing")


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, lambda a: pl.LazyFrame(a)])
def test_a_plain_model_of_any_table_is_drawn(ax, kind):
    table = kind(X[["a", "c"]].to_numpy())
    model = Regressor().fit(table, Y)
    lines = [panel.lines[0].get_data() for panel in plots.effects(model, table, Y, ax).figure.axes]
    assert_allclose([np.polyfit(*line, 1)[0] for line in lines], model.coef_)


def test_the_fit_picture_follows_a_smooth(ax):
    model = Regressor(features=["smooth(a)"]).fit(X, Y)
    x, heights = plots.fit(model, X, Y, ax).lines[0].get_data()
    assert_allclose(heights, model.predict({"a": x}))
    assert_allclose(ax.collections[0].get_offsets(), np.c_[X.a, Y])


def test_the_command_line_draws_every_picture_of_a_table_with_gaps(tmp_path):
    with_gaps(X).assign(y=Y).to_csv(tmp_path / "table.csv", index=False)
    words = "fit", tmp_path / "table.csv", "-t", "y", "--missing", "fill"
    words += tuple(word for feature in FEATURES for word in ("--feature", feature))
    kinds = "effects", "fit", "lines", "cost", "contours", "residuals", "coefficients"
    pictures = [word for kind in kinds for word in ("--plot", f"{kind}={tmp_path / kind}.svg")]
    assert run(*words, *pictures, "--report", tmp_path / "report.html").status == 0
    page = (tmp_path / "report.html").read_text()
    assert page.count("Bands and bars") == 5
    assert "smooth(a)[" not in page
    assert run(*words, *pictures[:4], "--plot-column", "b").status == 0
    assert "nothing" in refusal(run(*words, *pictures[:2], "--plot-column", "nothing"))
