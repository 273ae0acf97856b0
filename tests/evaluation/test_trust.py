"""An error that cannot be trusted is NaN with its reason, and the others stand."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from anyloss import Notice, Regressor, compare, plots
from anyloss.plots import style

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 2))
Y = 1 + X @ [2, -1] + RNG.normal(size=600)
POISSON, LOGISTIC = "exp(p) - y*p", "softplus(p) - y*p"


def summary(X, y=Y, loss="squared", **options):
    return Regressor(loss).fit(X, y).summary(X, y, **options)


def lost(found):
    """The names that have no error, after checking that everything agrees on them."""
    missing = np.isnan(found.stderr)
    assert found.withheld is None
    assert set(found.names[missing]) == set(found.untrusted)
    assert (np.isnan(found.p_values) == missing).all()
    assert (np.isnan(found.conf_int) == missing[:, None]).all()
    assert (np.isnan(found.covariance) == missing | missing[:, None]).all()
    assert all(any(why in said for said in found.cautions) for why in found.untrusted.values())
    return found.names[missing].tolist()


@pytest.mark.filterwarnings("ignore::anyloss.Notice")
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (X[:, 0] * 3, ["x0", "x2"]),
        (X[:, 0] + 5, ["intercept", "x0", "x2"]),
        (np.zeros(600), ["x2"]),
        (np.ones(600), ["x2"]),
    ],
)
def test_aliased_columns_cost_only_their_own_errors(extra, names, loss, kind):
    found = summary(kind(np.column_stack([X, extra])), loss=loss)
    assert lost(found) == names
    assert "combination" in found.untrusted["x2"]
    kept = np.isfinite(found.stderr[:3])
    assert_allclose(found.stderr[:3][kept], summary(X, loss=loss).stderr[kept], rtol=1e-5)


def test_levels_that_are_also_the_groups_have_no_errors():
    groups = np.arange(600) % 30
    frame = pd.DataFrame({"x": X[:, 0], "store": groups.astype(str)})
    found = summary(frame, groups="store")
    assert lost(found) == [name for name in found.names if name != "x"]
    assert "groups" in found.untrusted["store=1"]
    design = np.column_stack([X[:, 0], groups[:, None] == np.arange(30)])
    known = sm.OLS(Y, design).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert found.stderr[1] == pytest.approx(known.bse[0])


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "tukey", "quantile(0.9)"])
@pytest.mark.parametrize(("rare", "names"), [("z", ["g=z"]), ("a", ["intercept", "g=m"])])
def test_a_level_of_one_row_has_no_robust_error(rare, names, loss):
    frame = pd.DataFrame({"x": X[:, 0], "g": [rare] + ["m"] * 599})
    found = summary(frame, Y + X[:, 1], loss, cov="robust")
    assert lost(found) == names
    assert "undefined" in str(found)


def test_a_level_whose_rows_all_lie_beyond_the_threshold_leaves_the_others_standing():
    flag, y = np.arange(600) < 8, Y.copy()
    y[:8] += [-50, 50] * 4
    assert lost(summary(np.column_stack([X, flag]), y, "huber(1)")) == ["x2"]


def test_a_rare_level_gets_about_the_interval_of_its_own_rows():
    """Against many other rows, its effect is nearly a mean of six, with a t interval on five."""
    rng = np.random.default_rng(1)
    flag, y = np.arange(100_000)[:, None] < 6, rng.normal(size=100_000)
    found = summary(flag, y, cov="robust")
    expected = stats.t.ppf(0.975, 5) * stats.sem(y[:6])
    assert np.ptp(found.conf_int[1]) / 2 == pytest.approx(expected, rel=1e-3)
    assert '"x0" allow for the few rows' in found.cautions[0]
    assert not summary(X, loss="huber").cautions


def events(loss, n, empty):
    rng = np.random.default_rng(2)
    x, level = rng.normal(size=n), np.array([empty] * 30 + ["m", "n"] * ((n - 30) // 2))
    mean = np.exp(x / 2) if loss == POISSON else 1 / (1 + np.exp(-x))
    y = rng.poisson(mean) if loss == POISSON else rng.random(n) < mean
    return pd.DataFrame({"x": x, "g": level}), y * (level != empty)


@pytest.mark.parametrize("n", [600, 200_000])
@pytest.mark.parametrize(
    ("loss", "family"), [(POISSON, sm.families.Poisson()), (LOGISTIC, sm.families.Binomial())]
)
@pytest.mark.parametrize(("empty", "names"), [("z", ["g=z"]), ("a", ["intercept", "g=m", "g=n"])])
def test_a_level_with_no_events_is_named_and_has_no_error(empty, names, loss, family, n):
    frame, y = events(loss, n, empty)
    with pytest.warns(Notice, match=f'no finite coefficient for "g={empty}"'):
        model = Regressor(loss).fit(frame, y)
    found = model.summary(frame, y)
    assert lost(found) == names
    assert "no finite coefficient" in found.untrusted[names[0]]
    design = sm.add_constant(np.column_stack([frame["x"], frame["g"] == "n"]))[30:]
    known = sm.GLM(1.0 * y[30:], design, family).fit(cov_type="HC0", tol=1e-13)
    assert_allclose(model.predict(frame)[30:], design @ known.params, atol=1e-5)
    assert found.stderr[1] == pytest.approx(known.bse[1] * np.sqrt(n / (n - 4)), rel=1e-4)


def test_the_notice_of_no_events_reaches_a_comparison_and_a_wide_table():
    frame, y = events(POISSON, 600, "z")
    with pytest.warns(Notice, match="no finite coefficient"):
        compare(frame, y, POISSON, l2=[0, 1])
    levels = np.arange(30_000) % 1500
    y = (1 + np.random.default_rng(0).poisson(1, 30_000)) * (levels != 7)
    with pytest.warns(Notice, match='no finite coefficient for "g=7"\\.'):
        Regressor(POISSON).fit(pd.DataFrame({"g": levels.astype(str)}), y)


def test_a_finite_coefficient_gets_no_such_notice():
    frame, y = events(POISSON, 600, "z")
    for options in {"l2": 1e-6}, {"bounds": (-12, None)}:
        assert Regressor(POISSON, **options).fit(frame, y).converged_
    y = y * 1000
    y[0] = 1
    assert Regressor(POISSON).fit(frame, y).converged_
    steep = X[:, 0] * 12 + RNG.logistic(size=600) > 0
    assert lost(summary(X, steep, LOGISTIC)) == []


@pytest.mark.parametrize("outcome", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "-y*log(1/(1 + exp(-p))) - (1 - y)*log(1 - 1/(1 + exp(-p)))"},
        {"loss": "-y*log(sigmoid(p)) - (1 - y)*log(1 - sigmoid(p))"},
        {"loss": "y*exp(-p) + (1 - y)*exp(p)"},
        {"loss": LOGISTIC, "tol": 1e-4},
    ],
)
def test_separation_is_found_however_the_loss_is_written(options, outcome):
    flag = np.arange(300) < 30
    y = np.where(flag, outcome, Y[:300] > 1)
    with pytest.warns(Notice, match='no finite coefficient for "x0"'):
        model = Regressor(**options).fit(flag[:, None], y)
    assert lost(model.summary(flag[:, None], y)) == ["x0"]


def test_sure_rows_that_pull_opposite_ways_leave_a_finite_coefficient():
    x = np.r_[[2.0] * 5, [-2.0] * 5, X[10:, 0]]
    y, empty = 8 * x + np.random.default_rng(0).logistic(size=600) > 0, np.arange(600) >= 590
    columns = np.column_stack([x, np.arange(600) < 10, empty])
    with pytest.warns(Notice, match='no finite coefficient for "x2"\\.'):
        Regressor(LOGISTIC).fit(columns, y & ~empty)


def test_a_rare_level_that_is_also_far_out_has_no_error_at_an_upper_quantile():
    flag = np.arange(600) < 5
    columns = np.column_stack([flag, X[:, 0] + 6 * flag])
    assert "x0" in lost(summary(columns, X[:, 1], "quantile(0.9)"))


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("weight", [100, 1e4])
def test_one_heavy_row_finds_no_effect_in_noise(weight, loss):
    rng, weights, found = np.random.default_rng(0), np.r_[weight, np.ones(599)], 0
    for _ in range(100):
        columns, y = rng.normal(size=(600, 2)), rng.normal(size=600)
        result = Regressor(loss).fit(columns, y, weights).summary(columns, y, weights, cov="robust")
        found += 0 if result.withheld else np.sum(result.p_values[1:] < 0.05)
    assert found <= 16


def test_the_size_of_a_wild_value_does_not_change_the_errors_at_a_kink():
    mild, wild = (summary(X, np.r_[value, Y[1:]], "absolute") for value in (1e3, 1e15))
    assert_allclose(wild.stderr, mild.stderr, rtol=1e-6)


def test_a_picture_leaves_out_the_bar_that_it_cannot_draw():
    wide = np.column_stack([X, np.arange(600) < 1])
    ax = plots.coefficients(Regressor("huber").fit(wide, Y), wide, Y, style.offscreen())
    assert sum(len(bar) == 2 for bar in ax.collections[0].get_segments()) == 2
    assert np.isfinite(ax.get_xlim()).all()
    assert [len(line.get_xdata()) for line in ax.lines if line.get_mfc() == "white"] == [1]
