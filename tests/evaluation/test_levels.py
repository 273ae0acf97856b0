"""The levels of the largest category are eliminated, which changes no standard error."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose

from anyloss import InputError, Regressor
from anyloss.evaluation import inference
from anyloss.solvers import solver
from anyloss.solvers.separation import separated

pytestmark = pytest.mark.filterwarnings("ignore::anyloss.Notice")


def stores(n, count, seed=0):
    rng = np.random.default_rng(seed)
    store = rng.permutation(np.arange(n) % count)
    effect = rng.normal(size=count)[store]
    a, b = rng.normal(size=n) + effect, rng.uniform(size=n)
    frame = pd.DataFrame({"a": a, "store": [f"s{each:05}" for each in store], "b": b})
    return frame, a - b + effect + rng.normal(size=n) * (0.5 + b), store


def written_out(frame, names):
    """The columns that have these names, such as `store=s00001`."""
    columns = pd.get_dummies(frame, prefix_sep="=", dtype=float)
    return columns[list(names)].to_numpy(float)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "by store", "across stores"])
def test_thousands_of_levels_get_the_errors_of_within_group_least_squares(kind):
    n, count = 72_000, 6000
    frame, y, store = stores(n, count)
    groups = {"by store": store, "across stores": np.arange(n) % 900}.get(kind)
    cov = "robust" if kind == "HC1" else "auto"
    found = Regressor().fit(frame, y).summary(frame, y, cov=cov, groups=groups)
    stderr = dict(zip(found.names, found.stderr, strict=True))

    table = frame[["a", "b"]].assign(y=y)
    means = table.groupby(store).transform("mean")
    X, target = (table - means)[["a", "b"]].to_numpy(), (table - means)["y"].to_numpy()
    options = {"cov_type": kind}
    if groups is not None:
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    known = sm.OLS(target, X).fit(**options)
    freedom = n - 2 - count
    assert_allclose([stderr["a"], stderr["b"]], known.bse * np.sqrt((n - 2) / freedom), rtol=1e-8)

    for level in 1, 2999, 5999:
        # A level's coefficient is the sum of y times these shares.
        shares = ((store == level) - 1.0 * (store == 0)) * count / n
        shares -= X @ np.linalg.solve(X.T @ X, shares @ frame[["a", "b"]].to_numpy())
        if kind == "nonrobust":
            variance = shares @ shares * known.ssr / freedom
        elif kind == "HC1":
            variance = np.sum((shares * known.resid) ** 2) * n / freedom
        elif kind == "across stores":
            sums = np.bincount(groups, shares * known.resid)
            variance = sums @ sums * 900 / 899 * (n - 1) / freedom
        else:
            variance = np.nan
        assert_allclose(stderr[f"store=s{level:05}"] ** 2, variance, rtol=1e-8)


@pytest.mark.parametrize(
    ("loss", "grouped"), [("squared", False), ("huber", True), ("absolute", False)]
)
def test_memory_is_in_proportion_to_the_rows_and_the_levels(loss, grouped):
    frame, y, _ = stores(88_000, 11_000)
    model, groups = Regressor(loss).fit(frame, y), np.arange(88_000) % 9001 if grouped else None
    tracemalloc.start()
    try:
        found = model.summary(frame, y, groups=groups)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 150e6  # groups by levels would be 790 MB
    assert np.isfinite(found.stderr).mean() > 0.9
    with pytest.raises(InputError, match=r"covariance of 11,002 coefficients would take 1\.0 GB"):
        _ = found.covariance


def test_too_many_other_columns_are_refused_by_name():
    X = scipy.sparse.vstack([scipy.sparse.eye_array(5001, format="csr")] * 2)
    y = np.random.default_rng(0).normal(size=10_002)
    found = Regressor(fit_intercept=False).fit(X, y).summary(X, y)
    assert "5,000 columns beside the largest category" in found.withheld


def awkward(shape):
    frame, y, store = stores(1600, 40)
    rng = np.random.default_rng(1)
    year = rng.integers(2010, 2025, 1600).astype(float)
    extra = {
        "crossed": {"day": rng.choice(list("mtwf"), 1600)},
        "nested": {"region": np.where(store < 34, "east", "west")},
        "aliased": {"twice": 2 * frame["b"], "flag": 1.0 * (store == 7)},
        "cubic": {"year": year, "square": year**2, "cube": year**3},
    }
    return frame.assign(**extra[shape]), y


@pytest.mark.parametrize("shape", ["crossed", "nested", "aliased", "cubic"])
@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("squared", {}),
        ("squared", {"groups": np.arange(1600) % 50}),
        ("huber", {}),
        ("huber", {"groups": np.arange(1600) // 8}),
        ("tukey", {}),
        ("quantile(0.61)", {}),
    ],
)
def test_a_frame_its_dummies_and_a_sparse_matrix_get_the_same_errors(shape, loss, options):
    frame, y = awkward(shape)
    model = Regressor(loss).fit(frame, y)
    found, dense = model.summary(frame, y, **options), written_out(frame, model.coef_names_)
    assert np.isfinite(found.stderr).sum() > 30
    for X in dense, scipy.sparse.csr_array(dense):
        known = Regressor(loss).fit(X, y).summary(X, y, **options)
        assert_allclose(found.stderr, known.stderr, rtol=1e-5)
        scale = np.outer(known.stderr, known.stderr)
        assert_allclose(found.covariance / scale, known.covariance / scale, atol=1e-5)
        assert_allclose(np.diff(found.conf_int), np.diff(known.conf_int), rtol=0.02)


@pytest.mark.parametrize("units", ["rows", "weights", "12 groups", "200 groups", "part of a level"])
@pytest.mark.parametrize("base_rows", [5, 40])
def test_the_evidence_of_levels_is_close_to_its_exact_sums(units, base_rows, monkeypatch):
    """Written out, the levels are columns like any other, whose sums are exact."""
    rng, found, evidence = np.random.default_rng(0), [], inference.evidence
    store = np.repeat(np.arange(50), [base_rows, *rng.integers(3, 50, 49)])
    n = len(store)
    frame = pd.DataFrame({"a": rng.normal(size=n), "b": rng.lognormal(size=n)})
    frame["store"] = [f"s{each:02}" for each in store]
    groups = {
        "12 groups": rng.integers(0, 12, n),
        "200 groups": rng.integers(0, 200, n),
        "part of a level": 4 * store + rng.integers(0, 4, n),
    }.get(units)
    y = rng.normal(size=n) + (0 if groups is None else rng.normal(size=200)[groups])
    weights = rng.lognormal(size=n) if units == "weights" else None

    def recorded(*given):
        found.append(evidence(*given))
        return found[-1]

    monkeypatch.setattr(inference, "evidence", recorded)
    for X in frame, written_out(frame, Regressor().fit(frame, y).coef_names_):
        Regressor().fit(X, y, weights).summary(X, y, weights, cov="robust", groups=groups)
    aggregated, exact = found
    assert_allclose(aggregated.ratio, exact.ratio, atol=0.03)
    assert_allclose(aggregated.freedom, exact.freedom, rtol=0.1)
    assert_allclose(np.log2(aggregated.breadth / exact.breadth), 0, atol=1)


def test_a_category_alone_has_the_errors_of_its_means():
    frame, y, store = stores(2000, 50)
    only = frame[["store"]]
    found = Regressor(fit_intercept=False).fit(only, y).summary(only, y, cov="robust")
    assert_allclose(found.stderr, pd.Series(y).groupby(store).sem())
    assert_allclose(pickle.loads(pickle.dumps(found)).covariance, np.diag(found.stderr**2))


@pytest.mark.parametrize(("level", "lost"), [(7, 1), (0, 50)])
def test_a_level_along_which_the_loss_is_flat_has_no_error(level, lost):
    frame, y, store = stores(2000, 50)
    y[store == level] += [-500, 500] * 20
    found = Regressor("huber(1)").fit(frame, y).summary(frame, y)
    assert ["flat" in reason for reason in found.untrusted.values()] == [True] * lost


@pytest.mark.parametrize("cov", ["classical", "robust"])
def test_a_level_with_no_weight_is_not_a_parameter(cov):
    frame, y, store = stores(2000, 50)
    kept, a = store != 7, frame[["a", "store"]]
    found = Regressor().fit(a, y, 1.0 * kept).summary(a, y, 1.0 * kept, cov=cov)
    known = Regressor().fit(a[kept], y[kept]).summary(a[kept], y[kept], cov=cov)
    assert_allclose(found.stderr[found.names != "store=s00007"], known.stderr)
    assert "constant" in found.untrusted["store=s00007"]
    assert found.metrics == pytest.approx(known.metrics)


def test_a_summary_looks_for_separation_once(monkeypatch):
    frame, y, _ = stores(2000, 50)
    model = Regressor("exp(p) - y*p").fit(frame, 1.0 * (y > 0))
    widths = []

    def counted(geometry, *others):
        widths.append(geometry.rows.p)
        return separated(geometry, *others)

    for module in solver, inference:
        monkeypatch.setattr(module, "separated", counted)
    assert model.summary(frame, 1.0 * (y > 0)).withheld is None
    assert np.count_nonzero(widths) == 1
