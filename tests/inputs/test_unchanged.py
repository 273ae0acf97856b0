"""Nothing that a caller passes is changed, and nothing kept of it changes a later result."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from anyloss import Regressor, compare, metrics, plots

pytestmark = pytest.mark.filterwarnings(
    "ignore::anyloss.errors.Notice", "ignore::sklearn.exceptions.ConvergenceWarning"
)

N, P = 90, 4
LOSSES = ["squared", "huber", "absolute", "tukey", "max(cost*r, -r)", "exp(p) - y*p"]
METHODS = [
    {},
    {"fit_intercept": False},
    {"l1": np.full(P, 0.01), "l2": np.full(P, 0.01), "standardize": True},
    {"l1": "cv", "cv": 2},
    {"bounds": (np.full(P, -0.1), np.full(P, 0.1)), "start": np.full(P + 1, 0.2)},
    {"optimizer": "gd", "learning_rate": 1e-3, "max_iter": 3, "start": np.zeros(P + 1)},
    {"optimizer": "adam", "batch_size": 30, "max_iter": 2},
]


def untidy(X, kind):
    """A compressed matrix with each cell stored as two, and the cells of a line in reverse."""
    tidy = kind(X)
    lines = np.repeat(np.arange(len(tidy.indptr) - 1), np.diff(tidy.indptr))
    order = np.lexsort((-tidy.indices, lines))
    halves = np.column_stack([tidy.data - 1, np.ones_like(tidy.data)])[order].ravel()
    return kind((halves, tidy.indices[order].repeat(2), 2 * tidy.indptr), X.shape)


FORMATS = {
    "rows": np.array,
    "columns": np.asfortranarray,
    "frame": pd.DataFrame,
    "tidy csr": sparse.csr_array,
    "tidy csc": sparse.csc_array,
    "csr": lambda X: untidy(X, sparse.csr_array),
    "csr_matrix": lambda X: untidy(X, sparse.csr_matrix),
    "csc": lambda X: untidy(X, sparse.csc_array),
    "coo": lambda X: untidy(X, sparse.csc_array).tocoo(),
    "bsr": lambda X: untidy(X, sparse.csr_array).tobsr((1, 1)),
    "dia": lambda X: sparse.dia_array(X),
}


def buffers(thing):
    """Every array that something is made of."""
    if isinstance(thing, np.ndarray):
        return [thing]
    if isinstance(thing, pd.DataFrame):
        return [thing.to_numpy()]
    if sparse.issparse(thing):
        return buffers(vars(thing))
    if isinstance(thing, dict | list | tuple):
        parts = thing.values() if isinstance(thing, dict) else thing
        return [array for part in parts for array in buffers(part)]
    return []


def problem(seed, dtype=float):
    rng = np.random.default_rng(seed)
    X = rng.poisson(1, (N, P)).astype(dtype)
    y = rng.poisson(np.exp(0.5 + X @ rng.uniform(-0.2, 0.2, P))).astype(float)
    return X, y, rng.integers(0, 3, N).astype(float), {"cost": rng.uniform(1, 2, N)}


def test_counts_of_words_are_fitted_and_left_as_they_were():
    rng = np.random.default_rng(0)
    texts = [
        " ".join(f"w{k}" for k in rng.integers(0, 2000, rng.integers(5, 30))) for _ in range(5000)
    ]
    X = CountVectorizer().fit_transform(texts)
    before, y = X.toarray(), X @ rng.normal(size=X.shape[1])
    assert Regressor().fit(X, y).score(X, y) == pytest.approx(1)
    assert np.array_equal(X.toarray(), before)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@settings(max_examples=120)
@given(
    seed=st.integers(0, 9),
    form=st.sampled_from(list(FORMATS)),
    dtype=st.sampled_from([np.int64, np.uint8, np.float32, np.float64]),
    loss=st.sampled_from(LOSSES),
    options=st.sampled_from(METHODS),
    writeable=st.booleans(),
)
def test_no_call_changes_what_it_is_passed(seed, form, dtype, loss, options, writeable):
    dense, *beside = problem(seed, dtype)
    X, options, groups = FORMATS[form](dense), copy.deepcopy(options), np.arange(N) // 3
    passed = X, beside, options, groups
    before = [array.copy() for array in buffers(passed)]
    for array in [] if writeable else buffers(passed):
        array.flags.writeable = False

    model = Regressor(loss, **options).fit(X, *beside)
    p = model.predict(X)
    model.score(X, *beside)
    model.summary(X, *beside, groups=groups)
    metrics.r2(beside[0], p, beside[1])
    if "cv" not in options and "standardize" not in options:
        Regressor(loss, **options).partial_fit(X, *beside).partial_fit(X, *beside)

    for array, original in zip(buffers(passed), before, strict=True):
        assert np.array_equal(array, original)
    np.testing.assert_allclose(p, dense @ model.coef_ + model.intercept_, atol=1e-9)
    if "optimizer" not in options and "cv" not in options and loss != "tukey":
        expected = Regressor(loss, **options).fit(dense, *beside).history_.objective[-1]
        assert model.history_.objective[-1] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("form", ["rows", "csr", "tidy csc", "coo"])
def test_comparisons_and_pictures_need_only_read(form):
    X, y, weights, data = problem(0)
    X = FORMATS[form](X)
    for array in buffers([X, y, weights, data]):
        array.flags.writeable = False
    found = compare(X, y, ["huber", "max(cost*r, -r)"], sample_weight=weights, loss_data=data)
    for picture in plots.fit, plots.residuals, plots.predictions, plots.contours:
        ax = Figure().subplots()
        picture(found[1], X, y, ax=ax, sample_weight=weights, loss_data=data)
        assert ax.has_data()


@pytest.mark.parametrize("form", ["rows", "columns", "tidy csr"])
@pytest.mark.parametrize("options", [METHODS[0], *METHODS[4:]], ids=str)
def test_results_do_not_change_when_the_caller_reuses_its_arrays(form, options):
    X, *beside = problem(0)
    X, options = FORMATS[form](X), copy.deepcopy(options)
    y, weights, data = beside
    loss = "cost * r^2"
    fitted = Regressor(loss, **options).fit(X, *beside)
    learning = Regressor(loss, **options).partial_fit(X, *beside)
    summary = fitted.summary(X, *beside)
    comparison = compare(X, y, loss, sample_weight=weights, loss_data=data, **options)

    def results():
        onward = pickle.loads(pickle.dumps(learning)).set_params(**untouched)
        onward.partial_fit(*problem(1))
        numbers = fitted.predict(np.eye(P)), fitted.history_.coefficients, onward.coef_
        return [array.tolist() for array in numbers], str(summary), str(comparison)

    untouched = copy.deepcopy(options)
    before = results()
    for array in buffers([X, beside, options]):
        array[...] = 0
    assert results() == before
