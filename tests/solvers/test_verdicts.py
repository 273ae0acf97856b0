"""Tables on which a fit could easily call itself converged away from the minimum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from anyloss import FitError, Notice, Regressor
from oracles import BY_HAND, POLYGONAL, linear_program, reached, table

LOGISTIC = "log(1 + exp(p)) - y*p"


def years(n, degree, seed=0):
    """Powers of the year as they would be typed, the same well scaled, and a curve with noise."""
    rng = np.random.default_rng(seed)
    year = rng.integers(2010, 2025, n).astype(float)
    powers = np.arange(1, degree + 1)
    scaled = ((year[:, None] - 2017) / 4) ** powers
    return year[:, None] ** powers, scaled, scaled @ (-0.5) ** powers + rng.normal(size=n)


def within(groups, values):
    frame = pd.DataFrame(values)
    return (frame - frame.groupby(np.asarray(groups)).transform("mean")).to_numpy()


@pytest.mark.parametrize("loss", ["absolute", "squared", "huber(0.7)"])
def test_small_stores_at_the_end_of_a_sorted_table(loss):
    n = 300_000
    X, _, y = years(n, 1 if loss == "absolute" else 3)
    store = np.r_[np.arange(n - 1500) * 30 // (n - 1500), 30 + np.arange(1500) // 15]
    y += 10 * np.sin(store)
    frame = pd.DataFrame(X).add_prefix("year").assign(store=pd.Categorical(store))
    mixed = np.random.default_rng(1).permutation(n)
    dense = np.c_[X, np.eye(130)[store, 1:]]
    costs = []
    for table_, target in (frame, y), (frame.iloc[mixed], y[mixed]), (dense, y):
        model = Regressor(loss).fit(table_, target)
        assert model.converged_
        costs.append(BY_HAND[loss](target - model.predict(table_)).mean())
    assert costs == pytest.approx([min(costs)] * 3, 1e-9)


@pytest.mark.parametrize("stored", ["frame", "sparse"])
@pytest.mark.parametrize("levels", [300, 1500])
def test_a_cubic_in_the_year_beside_many_levels(levels, stored):
    X, scaled, y = years(20_000, 3)
    group = np.arange(len(y)) % levels
    y += np.cos(group)
    if stored == "frame":
        X = pd.DataFrame(X).add_prefix("year").assign(group=pd.Categorical(group))
    else:
        X = sparse.hstack([X, sparse.eye_array(levels).tocsr()[group][:, 1:]])
    least = np.linalg.lstsq(within(group, scaled), within(group, y))[1][0] / len(y)
    assert np.mean((y - Regressor().fit(X, y).predict(X)) ** 2) == pytest.approx(least, 1e-8)


NEGLIGIBLE = [
    {"l2": [0, 0, 0, 0, 1e-12]},
    {"l1": [0, 0, 0, 0, 1e-12]},
    {"bounds": {"x4": (-100, 100)}},
    {"l2": 1e-40},
    {"l1": 1e-30},
    {"bounds": (-1e30, 1e30)},
]


@pytest.mark.parametrize("options", NEGLIGIBLE, ids=str)
@pytest.mark.parametrize("loss", ["squared", "huber(0.7)", "absolute"])
@pytest.mark.parametrize("n", [400, 120_000])
def test_a_negligible_penalty_leaves_a_quartic_in_the_year_alone(options, loss, n):
    X, scaled, y = years(n, 4)
    other = np.random.default_rng(1).normal(size=n)
    X, scaled = np.c_[X, other], np.c_[scaled, other]
    model, well_scaled = Regressor(loss, **options).fit(X, y), Regressor(loss).fit(scaled, y)
    assert model.converged_
    least = reached(well_scaled, BY_HAND[loss], scaled, y)
    assert reached(model, BY_HAND[loss], X, y) == pytest.approx(least, 1e-5)


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("loss", ["absolute", "huber", "huber(1)", "logcosh", "quantile(0.9)"])
@pytest.mark.parametrize("n", [500, 20_000, 150_000])
def test_the_size_of_a_fill_value_does_not_matter(loss, n, link):
    rng = np.random.default_rng(0)
    X, wild = rng.normal(size=(n, 3)), np.arange(n) % 100 == 7
    eta = X @ [0.1, 0.2, 0.3] + 2
    y = (np.exp(eta) if link == "log" else eta) + rng.normal(size=n)
    huge, large = (
        Regressor(loss, link=link).fit(X, np.where(wild, v, y)) for v in (9.96921e36, 1e4)
    )
    assert huge.converged_
    assert huge.coef_ == pytest.approx(large.coef_, abs=1e-4)


@pytest.mark.parametrize("n", [200, 1500, 30_000])
def test_a_concave_loss_with_a_kink_ends_below_the_absolute_fit(n):
    X, y = table(n, 3)
    model, absolute = (Regressor(loss).fit(X, 3000 * y) for loss in ("log(1 + abs(r))", "absolute"))
    found, start = (reached(m, lambda r: np.log1p(abs(r)), X, 3000 * y) for m in (model, absolute))
    assert model.converged_
    assert found <= start + 1e-9


@pytest.mark.parametrize("wild", [999999999999, 9.96921e36])
@pytest.mark.parametrize("searched", ["l1", "l2"])
def test_one_wild_target_does_not_choose_the_penalty(wild, searched):
    X, y = table(200, 8)
    first, second = (
        Regressor("absolute", **{searched: "cv"}).fit(X, np.r_[v, y[1:]]) for v in (wild, 1e4)
    )
    assert first.coef_ == pytest.approx(second.coef_, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_undefined_held_out_rows_do_not_choose_the_penalty(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 5))
    y = np.exp(X[:, 0] + X[:, 1] / 2 + 0.3 * rng.normal(size=300))
    chosen, free = (Regressor("(log(p) - log(y))^2", l1=l1).fit(X, y) for l1 in ("cv", 0))
    assert np.isfinite(chosen.path_.scores).all()
    assert chosen.score(X, y) > free.score(X, y) - 0.03


def test_a_redescending_loss_resists_the_giant_stars(reference):
    stars = pd.read_csv(reference / "classic/stars.csv")
    slope = Regressor("tukey").fit(stars.iloc[:, -2:-1], stars.iloc[:, -1]).coef_[0]
    assert slope == pytest.approx(2.3, abs=0.35)


@pytest.mark.parametrize("n", [100, 200_000])
def test_a_redescending_loss_resists_rows_that_are_wild_in_x(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = X @ [1, 2, 3, 4] + rng.normal(size=n)
    X[: n // 7, 1] += 15
    assert Regressor("tukey").fit(X, y).coef_ == pytest.approx([1, 2, 3, 4], abs=0.45)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": LOGISTIC},
        {"loss": "log(1 + exp(-(2*y - 1)*p))"},
        {"loss": "-y*log(p) - (1-y)*log(1-p)", "link": "logit"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("n", "p"), [(8, 1), (60, 3), (30, 80), (3000, 10), (200_000, 4)])
def test_complete_separation_is_refused_at_once_and_l2_mends_it(options, n, p):
    X = np.random.default_rng(n).normal(size=(n, p))
    y = 1.0 * (X.sum(axis=1) > 0.1)
    with pytest.raises(FitError, match="l2") as caught:
        Regressor(**options).fit(X, y)
    assert len(caught.value.history) < 40
    assert Regressor(**options, l2=1e-3).fit(X, y).converged_


def test_cross_entropy_as_it_is_typed_survives_a_large_logit():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(300, 1)), [[60], [-60]]]
    y = 1.0 * (X[:, 0] + rng.logistic(size=302) > 0)
    model = Regressor("-y*log(sigmoid(p)) - (1-y)*log(1-sigmoid(p))").fit(X, y)
    known = sm.GLM(y, np.c_[X, np.ones(302)], sm.families.Binomial()).fit()
    assert model.converged_
    assert [*model.coef_, model.intercept_] == pytest.approx(known.params, 1e-6)


@pytest.mark.parametrize(
    ("disguised", "usual"),
    [("sqrt((log(p) - log(y))^2)", "abs(log(p) - log(y))"), ("exp(0.75*log(r^2))", "abs(r)^1.5")],
)
def test_an_absolute_value_in_disguise(disguised, usual):
    X, y = table(200, 2)
    first, second = (Regressor(loss).fit(X, y + 30) for loss in (disguised, usual))
    assert first.converged_
    assert first.coef_ == pytest.approx(second.coef_, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_kink_with_every_penalty_on_many_columns(seed):
    X, y = table(400, 250, seed)
    options = {"l1": 0.01, "bounds": (-0.3, 0.5)}
    model = Regressor("absolute", l2=0.01, **options).fit(X, y)
    assert model.converged_
    # At the minimum, the ridge's tangent may stand for it: a linear program with the same answer.
    least = linear_program(POLYGONAL["absolute"], X, y, **options)
    found = reached(model, abs, X, y, l1=0.01)
    assert (
        least
        <= found
        <= least + 0.01 * np.sum(Regressor("absolute", **options).fit(X, y).coef_ ** 2)
    )


def test_a_category_within_another_is_aliased_and_fitted_all_the_same():
    rng = np.random.default_rng(0)
    store = rng.integers(0, 200, 5000)
    frame = pd.DataFrame({"store": pd.Categorical(store), "region": pd.Categorical(store // 20)})
    frame["size"], frame["x"] = np.sqrt(store), rng.normal(size=5000)
    y = np.sin(store) + frame["x"].to_numpy() + rng.normal(size=5000)
    with pytest.warns(Notice, match="aliased"):
        model = Regressor().fit(frame, y)
    slope = np.linalg.lstsq(within(store, frame["x"]), within(store, y))[0].item()
    assert model.coef_[-1] == pytest.approx(slope, 1e-10)


def test_a_time_that_hardly_varies_within_its_level_is_not_aliased():
    rng = np.random.default_rng(0)
    visit, seconds = rng.integers(0, 100, 3000), rng.uniform(0, 5, 3000)
    frame = pd.DataFrame({"visit": pd.Categorical(visit), "time": 1.7e9 + 1e6 * visit + seconds})
    y = 2 * seconds + rng.normal(size=3000)
    slope = np.linalg.lstsq(within(visit, seconds), within(visit, y))[0].item()
    assert Regressor().fit(frame, y).coef_[-1] == pytest.approx(slope, 1e-6)


@pytest.mark.filterwarnings("ignore::anyloss.errors.Notice")
@settings(max_examples=80)
@given(
    loss=st.sampled_from(["squared", "huber(0.7)", "logcosh(2)", "quantile(0.9)"]),
    n=st.sampled_from([40, 400, 4000]),
    levels=st.sampled_from([3, 20, 70]),
    degree=st.integers(1, 3),
    seed=st.integers(0, 10**6),
    is_weighted=st.booleans(),
    is_nested=st.booleans(),
)
def test_order_storage_and_a_negligible_penalty_change_no_objective(
    loss, n, levels, degree, seed, is_weighted, is_nested
):
    rng = np.random.default_rng(seed)
    X, _, y = years(n, degree, seed)
    group = (levels * rng.random(n) ** 3).astype(int)
    kind = group % 3 if is_nested else rng.integers(0, 3, n)
    frame = pd.DataFrame(X).add_prefix("year").assign(group=pd.Categorical(group))
    frame = frame.assign(kind=pd.Categorical(kind), other=rng.normal(size=n))
    y += np.sin(group)
    weights = rng.integers(0, 3, n) * 1.0 if is_weighted else np.ones(n)
    dense = pd.get_dummies(frame, drop_first=True).to_numpy(float)

    def cost(table_, rows=slice(None), **options):
        model = Regressor(loss, **options).fit(table_, y[rows], sample_weight=weights[rows])
        assert model.converged_
        return np.average(BY_HAND[loss](y[rows] - model.predict(table_)), weights=weights[rows])

    shuffled, by_group = rng.permutation(n), np.argsort(group)
    costs = [cost(dense), cost(sparse.csr_array(dense)), cost(frame)]
    costs += [cost(frame.iloc[rows], rows) for rows in (shuffled, by_group)]
    costs += [cost(frame, l1={"other": 1e-12}), cost(frame, l2={"other": 1e-12})]
    costs += [cost(frame, bounds={"other": (-1e6, 1e6)})]
    assert costs == pytest.approx([min(costs)] * len(costs), rel=1e-7, abs=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "exp(p) - y*p"},
        {"loss": "p - y*log(p)", "link": "log"},
        {"link": "log"},
        {"loss": "absolute", "link": "log"},
    ],
    ids=str,
)
def test_a_table_of_counts_that_is_fitted_exactly_but_for_an_empty_cell(options):
    frame, counts = pd.DataFrame({"cell": list("abcd")}), np.array([5, 0, 3, 12])
    with pytest.warns(Notice, match='no finite coefficient for "cell=b"'):
        model = Regressor(**options).fit(frame, counts)
    assert model.converged_
    assert np.exp(model.intercept_ + np.append(0, model.coef_)) == pytest.approx(counts, abs=1e-4)
