import os
import signal
from itertools import pairwise

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import oracles
from anyloss import InputError, Regressor, metrics
from anyloss.rows import cluster
from cli.running import fitted, refusal, run
from rows.partitioned import FEATURES, OPTIONS, assert_same_fit, sorted_table
from terms import additive

TABLE = sorted_table(3000)
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


@pytest.fixture(scope="module")
def workers():
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=100, **LOOPBACK) as started:
        yield started


@pytest.fixture
def client(workers):
    with Client(workers) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture
def rounds(monkeypatch):
    """The bytes that each round sends and gets back."""
    seen, original = [], cluster.Cluster.sum

    def recorded(self, summand, *rest):
        terms = original(self, summand, *rest)
        seen.append((len(cloudpickle.dumps(summand)), len(cloudpickle.dumps(terms))))
        return terms

    monkeypatch.setattr(cluster.Cluster, "sum", recorded)
    return seen


@pytest.fixture
def a_worker_dies(monkeypatch, client):
    """Before the second round, kill the worker that holds the first piece."""
    calls, original = [], cluster.Cluster.sum

    def interrupted(self, *arguments):
        calls.append(self)
        if len(calls) == 2:
            (address, *_) = self.client.who_has(self.pieces)[self.pieces[0].key]
            os.kill(client.run(os.getpid)[address], signal.SIGKILL)
        return original(self, *arguments)

    monkeypatch.setattr(cluster.Cluster, "sum", interrupted)
    before = set(client.nthreads())
    yield
    assert not before <= set(client.nthreads())


def uneven(table):
    edges = [0, 0, 1, 900, 900, 2500, len(table)]
    parts = [dask.delayed(table[a:b]) for a, b in pairwise(edges)]
    return dd.from_delayed(parts, meta=table[:0])


def long_arrays():
    rng = da.random.default_rng(0)
    X = rng.standard_normal((200_000, 10), chunks=(50_000, 10))
    return X, X @ np.arange(10.0) + rng.standard_t(3, 200_000, chunks=50_000)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_uneven_and_empty_partitions_get_the_fit_in_memory(client, options, monkeypatch):
    monkeypatch.setattr("anyloss.problem.geometry.SMALL", 0)  # or the rows would just be fetched
    found, expected = (
        Regressor(**options).fit(table[FEATURES], table["y"], table["w"], table[["cost"]])
        for table in (uneven(TABLE), TABLE)
    )
    assert_same_fit(found, expected)


@pytest.mark.parametrize("loss", ["squared", "huber(1)", "quantile(0.9)"])
def test_a_long_table_takes_few_rounds_and_stays_on_the_workers(client, rounds, loss):
    X, y = long_arrays()
    assert_same_fit(Regressor(loss).fit(X, y), Regressor(loss).fit(*dask.compute(X, y)))
    sent, received = zip(*rounds, strict=True)
    assert len(rounds) + 1 <= 12  # one more makes the pieces
    assert max(sent) < 20_000
    assert sum(received) < X.nbytes / 6


@pytest.mark.parametrize(
    "vector",
    [lambda v: v, lambda v: da.from_array(v, 701), lambda v: dd.from_pandas(pd.Series(v), 3)],
    ids=["in memory", "other chunks", "series"],
)
def test_the_vectors_need_not_be_cut_as_x_is(client, vector):
    X, y = oracles.table(2000, 4)
    weights = np.arange(2000) % 3
    chunked = da.from_array(X.astype(np.float32), ((0, 5, 1995), (3, 1)))
    found = Regressor("huber").fit(chunked, vector(y), vector(weights))
    assert_same_fit(found, Regressor("huber").fit(X.astype(np.float32), y, weights))


def test_many_sparse_partitions_of_unknown_length_are_added_in_groups(client, monkeypatch):
    monkeypatch.setattr(cluster, "_FAN_IN", 3)
    monkeypatch.setattr(cluster, "_INLINE_BYTES", 0)
    X, y = oracles.table(1000, 4)
    lazy_X, lazy_y = da.from_array(X, (90, 4)), da.from_array(y, 90)
    kept = lazy_y > 2
    lazy_X = lazy_X[kept].map_blocks(sparse.csr_array, meta=sparse.csr_array((0, 0)))
    assert_same_fit(Regressor().fit(lazy_X, lazy_y[kept]), Regressor().fit(X[y > 2], y[y > 2]))


def test_x_and_y_stay_together_though_the_order_of_rows_is_not_fixed(client):
    table = uneven(TABLE).map_partitions(lambda part: part.sample(frac=1))
    found = Regressor().fit(table[FEATURES], table["y"])
    assert_same_fit(found, Regressor().fit(TABLE[FEATURES], TABLE["y"]))


def test_no_client_is_needed():
    table = uneven(TABLE)
    found = Regressor("absolute").fit(table[FEATURES], table["y"])
    assert_same_fit(found, Regressor("absolute").fit(TABLE[FEATURES], TABLE["y"]))


def test_predictions_are_lazy_and_keep_a_frames_index(client):
    def fail(part):
        raise AssertionError

    table = TABLE.set_axis(TABLE.index + 7)
    model = Regressor().fit(table[FEATURES], table["y"])
    lazy = uneven(table)[FEATURES]
    model.predict(lazy.map_partitions(fail, meta=lazy._meta))
    expected = pd.Series(model.predict(table[FEATURES]), table.index, name="prediction")
    pd.testing.assert_series_equal(model.predict(lazy).compute(), expected)
    with pytest.raises(InputError, match='no column "b"'):
        model.predict(lazy[["a", "c", "city"]])

    X, y = oracles.table(100, 4)
    model = Regressor().fit(X, y)
    predictions = model.predict(da.from_array(X, ((0, 30, 70), (2, 2))))
    assert predictions.chunks == ((0, 30, 70),)
    np.testing.assert_allclose(predictions.compute(), X @ model.coef_ + model.intercept_)


def test_scores_summaries_and_metrics_are_those_in_memory(client):
    table = uneven(TABLE)
    lazy, whole = (table[FEATURES], table["y"]), (TABLE[FEATURES], TABLE["y"])
    model = Regressor("huber").fit(*lazy)
    assert model.score(*lazy) == pytest.approx(model.score(*whole))
    np.testing.assert_allclose(model.summary(*lazy).stderr, model.summary(*whole).stderr)
    errors = [metrics.mae(y, model.predict(X)) for X, y in (lazy, whole)]
    assert errors[0] == pytest.approx(errors[1])


@pytest.mark.parametrize("groups", [None, "store"])
@pytest.mark.parametrize("loss", ["huber", "quantile(0.9)", "exp(p) - y^2*p"])
def test_weighted_and_clustered_intervals_are_those_in_memory(client, rounds, loss, groups):
    whole = TABLE.assign(store=np.arange(len(TABLE)) % 200)
    model = Regressor(loss, features=FEATURES).fit(whole, "y", "w")
    found, known = (model.summary(each, "y", "w", groups=groups) for each in (uneven(whole), whole))
    np.testing.assert_allclose(found.conf_int, known.conf_int, rtol=1e-6)
    assert max(sent for sent, _ in rounds) < 20_000  # no rows go out with a function


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("b", np.nan, 'NaN .* in column "b", row 2600'),
        ("y", np.inf, "y has infinity in row 2600"),
        ("w", -1, "negative in row 2600"),
        ("city", None, '"city" has a missing value in row 100.*from row 2,500'),
    ],
)
def test_a_bad_cell_is_named_by_its_row_in_the_whole_table(client, column, value, message):
    table = TABLE.copy()
    table.loc[2600, column] = value
    table = uneven(table)
    with pytest.raises(InputError, match=message):
        Regressor().fit(table[FEATURES], table["y"], table["w"])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (da.ones((9, 2)), da.ones(8), "y has 8 rows, not 9"),
        (da.ones((9, 2)), np.ones(8), "y has 8 rows, not 9"),
        (da.ones(9), da.ones(9), "1 dimension"),
        (da.ones((0, 2)), da.ones(0), "no rows"),
        (da.ones((9, 2)), da.ones((9, 2), chunks=(9, 1)), "one number a row"),
    ],
)
def test_shapes_that_do_not_agree_are_refused(X, y, message):
    with pytest.raises(InputError, match=message):
        Regressor().fit(X, y)


def test_a_fit_survives_the_death_of_a_worker(a_worker_dies):
    X, y = long_arrays()
    found = Regressor("quantile(0.9)").fit(X, y)
    assert_same_fit(found, Regressor("quantile(0.9)").fit(*dask.compute(X, y)))


def test_the_command_line_uses_a_cluster_and_resends_what_it_loses(
    workers, a_worker_dies, tmp_path, monkeypatch
):
    monkeypatch.setattr("anyloss.tables.training.PIECE_CELLS", 4000)
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    words = tmp_path / "table.csv", "--target", "y", "--loss", "huber", "--weights", "w"
    found = fitted(*words, "--scheduler", workers.scheduler_address)
    assert found["coef"] == pytest.approx(fitted(*words)["coef"], rel=1e-9)


def test_a_scheduler_that_is_gone_or_has_no_workers_is_refused(monkeypatch, tmp_path):
    (path := tmp_path / "table.csv").write_text("x,y\n1,2\n2,5\n")
    monkeypatch.setattr(cluster, "PATIENCE", 0.5)
    with LocalCluster(n_workers=0, **LOOPBACK) as idle:
        words = "fit", path, "--target", "y", "--scheduler", idle.scheduler_address
        assert "no workers" in refusal(run(*words))
    assert "No Dask scheduler answers" in refusal(run(*words))


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile(0.8)"])
def test_smooths_and_gaps_on_a_cluster_fit_as_in_memory(client, loss):
    X, eta, noise = additive.curved(3000)
    frame = additive.with_gaps(X).assign(y=eta + noise / 3).sort_values("a")
    options = {"features": [*additive.FEATURES, "smooth(a, c)"], "missing": "fill"}
    known = Regressor(loss, **options).fit(frame, "y")
    parted = dd.from_pandas(frame, npartitions=5, sort=False)
    model = Regressor(loss, **options).fit(parted, "y")
    np.testing.assert_allclose(model.predict(parted).compute(), known.predict(frame), atol=1e-5)
    errors = model.summary(parted, "y").stderr
    np.testing.assert_allclose(errors, known.summary(frame, "y").stderr, rtol=1e-2)
