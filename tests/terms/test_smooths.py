"""What smooth() makes of a column, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.interpolate import CubicSpline

from anyloss import InputError, Regressor
from anyloss.terms import distribution
from anyloss.terms.distribution import Distribution
from terms.additive import curved, design

X, ETA, NOISE = curved(600)
Y = ETA + NOISE / 4


def along(model, **columns):
    return model.predict(pd.DataFrame(columns))


def spline_of(model):
    ((spline,),) = (smooth.splines for smooth in model._model.encoding.smooths.values())
    return spline


def test_a_smooth_is_the_natural_cubic_spline_through_its_knots_and_straight_beyond():
    model = Regressor(features=["smooth(b, k=8)"]).fit(X, Y)
    knots = spline_of(model).knots
    assert (len(knots), knots[0], knots[-1]) == (8, X.b.min(), X.b.max())
    known = CubicSpline(knots, along(model, b=knots), bc_type="natural")
    assert_allclose(along(model, b=X.b), known(X.b), atol=1e-11)
    for end, steps in (knots[0], -np.arange(50.0)), (knots[-1], 1e3 * np.arange(50.0)):
        assert_allclose(along(model, b=end + steps), known(end) + known(end, 1) * steps, 1e-9)


def test_a_periodic_smooth_joins_up():
    hours = np.random.default_rng(0).integers(0, 24, 2000)
    wave = np.sin(2 * np.pi * hours / 24)
    model = Regressor(features=["smooth(hour, period=24)"])
    model.fit({"hour": hours}, wave + np.resize(NOISE, 2000) / 10)
    knots, grid = np.append(spline_of(model).knots, 24), np.linspace(-50, 50, 301)
    known = CubicSpline(knots, along(model, hour=knots), bc_type="periodic")
    assert_allclose(along(model, hour=grid), known(grid), atol=1e-11)
    assert_allclose(along(model, hour=hours), wave, atol=0.03)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
@pytest.mark.parametrize(("word", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_monotone_smooth_never_turns_back(loss, word, sign):
    model = Regressor(loss, features=[f"smooth(a, {word})"]).fit(X, Y + sign * X.a)
    steps = sign * np.diff(along(model, a=np.linspace(-1, 2, 3000)))
    assert steps.min() > -1e-12
    assert steps.sum() > 0.05


def test_a_monotone_smooth_against_the_trend_is_flat():
    model = Regressor(features=["smooth(c, decreasing)"]).fit(X, 3 * X.c + NOISE)
    assert np.ptp(model.predict(X)) < 1e-12
    assert model.edf_["smooth(c, decreasing)"] < 0.01


def test_a_surface_finds_what_no_sum_of_curves_can():
    truth = np.sin(5 * X.a) * np.tanh(X.c)
    y = truth + NOISE / 10
    surface = Regressor(features=["smooth(a, c)"]).fit(X, y).predict(X)
    curves = Regressor(features=["smooth(a)", "smooth(c)"]).fit(X, y).predict(X)
    assert np.std(surface - truth) < 0.06 < 0.3 < np.std(curves - truth)


@pytest.mark.parametrize("beside", [[], ["g"], ["pooled(g)"], ["smooth(a)"]])
def test_each_level_has_its_own_curve_and_height(beside):
    truth = np.select([X.g == "p", X.g == "q"], [np.sin(6 * X.a), 5 - 2 * X.a], -3)
    model = Regressor(features=["smooth(a) * g", *beside]).fit(X, truth + NOISE / 10)
    assert np.std(model.predict(X) - truth) < 0.03


def test_a_smooth_may_be_the_slope_of_a_number():
    truth = X.c * (2 + np.sin(6 * X.a))
    model = Regressor(features=["smooth(a) * c"]).fit(X, truth + NOISE / 10)
    assert np.std(model.predict(X) - truth) < 0.03


def test_smoothing_the_defaults_goes_by_each_columns_kind():
    frame = X.assign(few=X.z % 9, flag=X.c > 0, day=pd.Timestamp("2020") + X.z * pd.Timedelta("1D"))
    frame = frame.rename(columns={"b": "lot size"}).assign(y=Y)
    model = Regressor(features=["smooth(.)"]).fit(frame, "y")
    smooths = [f"smooth({name})" for name in ("a", "lot size", "c")]
    assert list(model.edf_) == [*smooths, "pooled(g)", "smooth(z)", "smooth(day)"]
    assert [name for name in model.coef_names_ if name.isalpha()] == ["few", "flag"]


@pytest.mark.parametrize(
    ("features", "plain", "shrunk"),
    [
        ([".", "smooth(a)", "pooled(z)"], ["b", "c", "g=q", "g=r"], ["smooth(a)", "pooled(z)"]),
        ([".", "smooth(log(b), a)", "pooled(g)"], ["c", "z"], ["smooth(log(b), a)", "pooled(g)"]),
        (
            ["smooth(.)", "c", "g", "smooth(a, z)"],
            ["c", "g=q", "g=r"],
            ["smooth(b)", "smooth(a, z)"],
        ),
    ],
)
def test_a_column_that_is_named_is_no_default(features, plain, shrunk):
    model = Regressor(features=features).fit(X, Y)
    assert [n for n, l2 in zip(model.coef_names_, model.l2_, strict=True) if not l2] == plain
    assert list(model.edf_) == shrunk


@pytest.mark.filterwarnings("ignore:Column .* is constant")
@pytest.mark.parametrize("values", [[3], [0, 1], [0, 1, 5]])
@pytest.mark.parametrize("options", ["", ", increasing", ", period=7"])
def test_a_column_of_few_values_can_be_smoothed(values, options):
    x = np.resize(values, 60)
    model = Regressor(features=[f"smooth(x{options})"]).fit({"x": x}, 10 * x + NOISE[:60] / 100)
    assert_allclose(along(model, x=x), 10 * x, atol=0.02)


def test_a_value_that_most_rows_share_leaves_knots_for_the_rest():
    x = np.where(X.a < 0.9, 0, X.b)
    assert len(spline_of(Regressor(features=["smooth(x)"]).fit({"x": x}, Y)).knots) >= 18


@pytest.mark.parametrize("wild", [99_999, 1e9, 9.97e36, -1e20])
def test_a_wild_value_leaves_the_curve_alone(wild):
    x, truth = X.a.to_numpy().copy(), np.sin(6 * X.a)
    x[:3] = wild
    model = Regressor("huber", features=["smooth(x)"]).fit({"x": x}, truth + NOISE / 10)
    assert np.std(along(model, x=X.a) - truth) < 0.05


def test_the_roughness_is_that_of_the_changes_in_slope():
    model = Regressor(features=["smooth(b, k=9)"]).fit(X, Y)
    spline = spline_of(model)
    knots = spline.knots
    second = CubicSpline(knots, design(model, pd.DataFrame({"b": knots})), bc_type="natural")(
        knots, 2
    )
    spans = (knots[2:] - knots[:-2])[:, None]
    form = second[1:-1].T @ (spans ** (2 + 1 / 3) * second[1:-1])
    assert_allclose(form / form[1, 1], np.diag(spline.roughness), atol=1e-6, rtol=1e-8)


@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), max_size=80), st.integers(0, 80))
def test_a_distribution_does_not_depend_on_how_the_rows_are_parted(values, cut):
    values = np.array(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distribution, "MAX_BINS", 16)
        whole = Distribution.of(values)
        parted = Distribution.of(values[cut:]) + Distribution.of(values[:cut])
    assert len(whole.values) <= 16
    for name, value in vars(whole).items():
        assert_array_equal(getattr(parted, name), value)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("smooth(g)", '"g" holds text'),
        ("smooth(a, b, c)", "one column, or two"),
        ("smooth(a, 5)", "go by name"),
        ("smooth(a, k=2)", "from 3 to 200"),
        ("smooth(a, k=b)", "from 3 to 200"),
        ("smooth(a, c, k=60)", "from 3 to 50"),
        ("smooth(a, period=0)", "above zero"),
        ("smooth(a, periode=2)", 'Did you mean "period"'),
        ("smooth(a, increasng)", 'Did you mean "increasing"'),
        ("smooth(a, increasing=1)", "with no value"),
        ("smooth(a, increasing, decreasing)", "only one of"),
        ("smooth(a, c, increasing)", "none for a surface"),
        ("smooth(a) * smooth(c)", r"write smooth\(x, y\)"),
        ("smooth(a) + c", "can only stand alone"),
        ("log(pooled(z))", "can only multiply"),
    ],
)
def test_a_misused_smooth_is_explained(feature, message):
    with pytest.raises(InputError, match=message):
        Regressor(features=[feature]).fit(X, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit_intercept": False}, "needs an intercept"),
        ({"l1": 0.1}, "every term here chooses its own"),
        ({"bounds": {"smooth(a, increasing)[2]": (0, 1)}}, "chooses its own penalty"),
        ({"optimizer": "adam"}, "needs the default optimizer"),
        ({"missing": "mean"}, 'takes only "fill"'),
    ],
)
def test_what_does_not_apply_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        Regressor(features=["smooth(a, increasing)"], **options).fit(X, Y)


def test_batches_and_sparse_matrices_are_refused():
    with pytest.raises(InputError, match=r"partial_fit cannot use smooth\(a\)"):
        Regressor(features=["smooth(a)"]).partial_fit(X, Y)
    for options in {"features": ["smooth(x0)"]}, {"missing": "fill"}:
        with pytest.raises(InputError, match="smooths and filled gaps"):
            Regressor(**options).fit(sparse.csr_array(X[["a", "b"]].to_numpy()), Y)


@pytest.mark.parametrize("n", [50, 300_000])
def test_a_gap_in_a_smooth_names_its_row(n):
    x = np.linspace(0, 1, n)
    model = Regressor(features=["smooth(x)"]).fit({"x": x}, x)
    x[7] = np.nan
    for use in model.predict, lambda frame: model.fit(frame, np.arange(n)):
        with pytest.raises(InputError, match=r'NaN .* "smooth\(x\).*row 7.*missing="fill"'):
            use({"x": x})
