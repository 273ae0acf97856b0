import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

from anyloss import ConvergenceWarning, InputError, Regressor
from anyloss.rows.threads import single_threaded_blas
from oracles import FIVE_X, FIVE_Y, table


@pytest.mark.filterwarnings("ignore::anyloss.errors.Notice")
@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"loss": "logcosh", "l2": 0.01}])
def test_it_passes_scikit_learns_checks(options):
    results = check_estimator(Regressor(**options), on_skip=None, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_it_works_in_a_pipeline_and_a_grid_search():
    X, y = table(200, 3)
    pipeline = make_pipeline(StandardScaler(), Regressor("huber"))
    search = GridSearchCV(pipeline, {"regressor__l2": [100, 0]}).fit(X, y)
    assert search.best_params_ == {"regressor__l2": 0}
    assert search.predict(X) == pytest.approx(Regressor("huber").fit(X, y).predict(X))


def test_a_lambda_loss_survives_clone_and_pickle():
    X, y = table(50, 2)
    model = Regressor(lambda y, p: np.log(np.cosh(y - p))).fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.predict(X).tolist() == model.predict(X).tolist()
    assert clone(copy).fit(X, y).coef_ == pytest.approx(Regressor("logcosh").fit(X, y).coef_)


def test_overlapping_fits_agree_and_give_blas_its_threads_back():
    X, y = table(100_000, 8)
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: Regressor("huber").fit(X, y).coef_.tolist(), range(8)))
        assert {library["num_threads"] for library in threadpool_info()} == {2}
    assert fits == [fits[0]] * 8


def test_the_last_fit_to_end_gives_blas_its_threads_back_whichever_thread_began():
    def counts():
        return [found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"]

    before, first, second = counts(), single_threaded_blas(), single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):  # the second round shows that nothing was left locked
            first.__enter__()
            other.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            assert min(counts()) == 1
            other.submit(second.__exit__, None, None, None).result()
            assert counts() == before
            first, second = single_threaded_blas(), single_threaded_blas()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork")
def test_a_process_forked_after_a_threaded_fit_can_fit():
    X, y = table(100_000, 8)
    here = Regressor("huber").fit(X, y)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        there = pool.submit(Regressor("huber").fit, X, y).result(timeout=60)
    assert there.coef_.tolist() == here.coef_.tolist()


def test_every_container_gives_the_same_fit_and_is_left_unchanged(tmp_path):
    X, y = table(60, 3)
    expected = Regressor("huber").fit(X, y).coef_
    np.save(tmp_path / "X.npy", X)
    frozen = X.copy()
    frozen.flags.writeable = False
    columns = dict(zip("abc", X.T, strict=True))
    containers = [X.tolist(), np.asfortranarray(X), X.repeat(2, 0)[::2], frozen]
    containers += [np.load(tmp_path / "X.npy", mmap_mode="r")]
    containers += [pd.DataFrame(X), pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)]
    for given in containers:
        model = Regressor("huber").fit(given, pl.Series(y))
        assert model.coef_ == pytest.approx(expected, 1e-9)
        assert model.predict(given) == pytest.approx(model.predict(X), 1e-12)
        assert np.array_equal(np.asarray(given), X)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8, np.uint64, bool])
@pytest.mark.parametrize("n", [50, 120_000])
def test_narrow_types_fit_as_their_values_in_float64(dtype, n):
    rng = np.random.default_rng(0)
    X, y = (rng.integers(0, 3, shape).astype(dtype) * dtype(60) for shape in [(n, 6), n])
    model, wide = Regressor().fit(X, y), Regressor().fit(X.astype(float), y.astype(float))
    assert model.coef_ == pytest.approx(wide.coef_, 1e-12)
    assert model.predict(X) == pytest.approx(wide.predict(X.astype(float)), 1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"X": pd.DataFrame({"area": [1, 2, np.inf, np.nan, 5]})},
            'infinity in column "area", row 2',
        ),
        ({"X": np.ma.masked_equal(FIVE_X, 4)}, 'NaN .* column "x0", row 3'),
        ({"X": FIVE_X * 1e200}, 'Column "x0" .* 1e150'),
        ({"X": FIVE_X * 1e-200}, 'Column "x0" .* 1e-150'),
        ({"y": [1, np.nan, 3, 4, 5]}, "y has NaN .* row 1"),
        ({"y": list("abcde")}, "y must hold numbers"),
        ({"y": FIVE_Y[:4]}, "y has 4 rows, not 5"),
        ({"sample_weight": [1, 1, 1, -2, 1]}, "sample_weight is negative in row 3"),
        ({"sample_weight": [1, 1, 1, 1, np.inf]}, "sample_weight has infinity in row 4"),
        ({"sample_weight": np.zeros(5)}, "Every weight"),
        ({"X": FIVE_X[:0], "y": []}, "no rows"),
        ({"X": FIVE_Y}, "Reshape your data"),
    ],
)
def test_bad_data_is_named_with_its_first_row(change, message):
    with pytest.raises(InputError, match=message):
        Regressor().fit(**{"X": FIVE_X, "y": FIVE_Y} | change)


def test_a_name_that_is_not_in_loss_data_gets_the_nearest():
    with pytest.raises(InputError, match=r'"margn" in the loss. Did you mean "margin"'):
        Regressor("margn * r^2").fit(FIVE_X, FIVE_Y, loss_data={"margin": FIVE_Y})


def test_a_column_of_loss_data_can_act_as_a_weight():
    model = Regressor("w * r^2").fit(FIVE_X, FIVE_Y, loss_data=pd.DataFrame({"w": [1, 2, 3, 0, 1]}))
    assert (model.coef_[0], model.intercept_) == pytest.approx((23 / 33, 79 / 33))


@pytest.fixture
def homes():
    frame = pd.DataFrame({"area": [50.0, 80, 120, 60, 90, 150], "city": list("aabbcc")})
    return frame, 3 * np.log(frame["area"]) + frame["city"].map({"a": 0, "b": 5, "c": -2})


def test_features_and_categories(homes):
    model = Regressor(features=["log(area)", "city"]).fit(*homes)
    assert model.coef_names_ == ("log(area)", "city=b", "city=c")
    assert model.coef_ == pytest.approx([3, 5, -2])
    assert model.predict([[np.e, "b"]]) == pytest.approx([8])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[["city"]], '"area"'),
        (lambda X: X.assign(city="z"), 'level "z" in row 0'),
        (lambda X: X.assign(area=np.nan), 'NaN .* "area", row 0'),
    ],
)
def test_predicting_on_another_frame_names_the_difference(homes, change, message):
    with pytest.raises(InputError, match=message):
        Regressor().fit(*homes).predict(change(homes[0]))


def test_score_is_the_share_of_the_loss_removed():
    X, y = table(101, 2)
    model = Regressor("absolute").fit(X, y)
    share = 1 - abs(y - model.predict(X)).sum() / abs(y - np.median(y)).sum()
    assert model.score(X, y) == pytest.approx(share, 1e-12)


def test_running_out_of_iterations_is_a_warning_and_not_convergence():
    with pytest.warns(ConvergenceWarning, match="Not converged after 1 iteration"):
        model = Regressor("r^4", max_iter=1).fit(*table(100, 3))
    assert not model.converged_
    assert model.gap_ > model.tol
    assert len(model.history_) == 2


@pytest.mark.parametrize("loss", ["squared", "huber", "logcosh", "absolute"])
def test_the_history_runs_from_the_start_to_the_answer(loss):
    model = Regressor(loss, start=[5, -5]).fit(*table(30, 1))
    assert model.history_.coefficients[0] == pytest.approx([5, -5])
    assert model.history_["coefficients"][-1].tolist() == [*model.coef_, model.intercept_]
    assert model.history_.gap[-1] == model.gap_
    assert len(model.history_) == model.n_iter_ + 1
