import contextlib

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from distributed import Client
from sklearn.model_selection import ShuffleSplit, cross_val_score

from anyloss import InputError, Notice, Regressor, compare, metrics, plots

RNG = np.random.default_rng(0)
N = 3000
TABLE = pd.DataFrame({"k": RNG.permutation(N), "x": RNG.normal(size=N)}).eval("y = 3*x + 1")
TABLE["w"] = RNG.uniform(1, 2, N)
SORTED = TABLE.sort_values("x")
X, Y, STALE = SORTED[["x"]], SORTED["y"], TABLE["w"]
MODEL = Regressor().fit(X, Y)
BY_NAME = r'fit\(q, "y"\)'


def assert_paired(*arguments, **options):
    assert Regressor(features=["x"], **options).fit(*arguments).coef_ == pytest.approx([3])


CALLS = {
    "y": lambda: Regressor().fit(X, TABLE["y"]),
    "y as a frame": lambda: MODEL.score(X, TABLE[["y"]]),
    "weights": lambda: Regressor().fit(X, Y, STALE),
    "weights beside an array": lambda: Regressor().fit(X.to_numpy(), Y, STALE),
    "loss_data": lambda: Regressor("w * r^2").fit(X, Y, loss_data=TABLE),
    "dict of loss_data": lambda: Regressor("w * r^2").fit(X, Y, loss_data={"w": STALE}),
    "groups": lambda: Regressor().fit(X, Y, groups=TABLE["k"]),
    "series": lambda: Regressor().fit(X["x"], STALE),
    "dict": lambda: Regressor().fit({"x": X["x"]}, STALE),
    "within a dict": lambda: Regressor().fit({"x": X["x"], "w": STALE}, Y),
    "partial_fit": lambda: Regressor().partial_fit(X, Y).partial_fit(X, STALE),
    "summary": lambda: MODEL.summary(X, Y, groups=TABLE["k"]),
    "order_by": lambda: compare(X, Y, order_by=TABLE["k"]),
    "plot": lambda: plots.residuals(MODEL, X, STALE),
    "metric": lambda: metrics.mae(Y, TABLE["y"]),
    "metric's weights": lambda: metrics.r2(Y, Y.to_numpy(), STALE),
    "beside a query": lambda: Regressor().fit(pl.from_pandas(X).lazy(), Y, STALE),
    # from_pandas sorts by the index
    "dask X": lambda: Regressor().fit(dd.from_pandas(X, 3), Y),
    "dask y": lambda: Regressor().fit(X, dd.from_pandas(Y, 3)),
    "dask both": lambda: Regressor().fit(dd.from_pandas(X, 3, sort=False), dd.from_pandas(Y, 2)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_the_same_labels_in_another_order_are_refused(call):
    with pytest.raises(InputError, match=r"same index labels .* another order.*to_numpy\(\)"):
        call()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(N) // 3),
        pd.Index([f"row {k}" for k in range(N)]),
        pd.Index([k if k % 2 else str(k) for k in range(N)]),
        pd.date_range("2020", periods=N, tz="UTC"),
        pd.MultiIndex.from_product([range(N // 2), ["a", "b"]]),
    ],
    ids=["repeated", "text", "mixed", "dates", "two levels"],
)
def test_any_kind_of_index_is_compared(index):
    table = TABLE.set_axis(index)
    assert_paired(table, table["y"].copy())
    with pytest.raises(InputError, match="another order"):
        Regressor().fit(table.sort_values("x"), table["y"])


def test_other_labels_go_by_position():
    kept = SORTED[SORTED["w"] > 1.2]
    fresh = kept["y"].reset_index(drop=True)
    assert_paired(kept, fresh)
    assert_paired(X, Y.to_numpy())
    assert_paired(TABLE[:-1], TABLE["y"].shift()[1:])  # each target is labelled a row later
    scores = cross_val_score(Regressor(), kept[["x"]], fresh, cv=ShuffleSplit(3, random_state=0))
    assert scores == pytest.approx([1, 1, 1])


LOOKUP = pd.DataFrame({"k": range(N), "z": 1.0})
UNORDERED = {
    "group_by": lambda q: q.group_by("k").mean(),
    "unique": lambda q: q.unique("k"),
    "join": lambda q: q.join(pl.from_pandas(LOOKUP).lazy(), on="k"),
    "left join": lambda q: q.join(pl.from_pandas(LOOKUP).lazy(), on="k", how="left"),
    "random": lambda q: q.sort(pl.int_range(pl.len()).shuffle()),
    "shuffled columns": lambda q: q.with_columns(pl.all().shuffle(seed=1)),
    "unique values": lambda q: q.select(pl.struct(pl.all()).unique().alias("s")).unnest("s"),
}
unordered = pytest.mark.parametrize("step", UNORDERED.values(), ids=list(UNORDERED))


def scans():
    dataset = pyarrow.dataset.dataset(pa.Table.from_pandas(TABLE))
    return pl.from_pandas(TABLE).lazy(), pl.scan_pyarrow_dataset(dataset)


@unordered
def test_a_query_in_no_fixed_order_is_fitted_rightly_or_refused(step):
    for query in map(step, scans()):
        assert_paired(query, "y", "w")
        for q in query, query.sort(pl.col("k") % 2):
            refusal = 'fit(q, "y")'
            try:
                assert_paired(q.drop("y"), q.select("y"), q.select("w"))
            except InputError as error:
                refusal = str(error)
            assert 'fit(q, "y")' in refusal


def test_columns_of_a_step_that_polars_runs_once_are_paired():
    query = scans()[0].group_by("k").mean()
    assert_paired(query.drop("y"), query.select("y"))


@unordered
def test_rows_from_elsewhere_are_refused_beside_a_query_in_no_fixed_order(step):
    plain = scans()[0]
    for arguments in [
        (step(plain), TABLE["y"].to_numpy()),
        (step(plain).sort(pl.col("k") % 2), TABLE["y"].to_numpy()),
        (step(plain), "y", TABLE["w"]),
        (step(plain), plain.select("y")),
        (plain, step(plain).select("y")),
    ]:
        with pytest.raises(InputError, match=f"no fixed order.*{BY_NAME}"):
            Regressor().fit(*arguments)
    with pytest.warns(Notice, match="another order than these predictions"):
        assert np.sort(MODEL.predict(step(plain))) == pytest.approx(Y.to_numpy())


def test_a_query_whose_order_is_fixed_goes_by_position():
    for scan in scans():
        kept = scan.unique("k", maintain_order=True).group_by("k", maintain_order=True).mean()
        y = kept.collect()["y"].to_numpy()
        assert_paired(kept, y, 2.0)
        assert MODEL.predict(kept) == pytest.approx(y)
        assert_paired(kept.drop("y"), kept.select("y"))


@pytest.fixture(scope="module", params=["threads", "client"])
def scheduler(request):
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local = loopback | {"processes": False, "scheduler_kwargs": {"dashboard": False}}
    with Client(**local) if request.param == "client" else contextlib.nullcontext():
        yield


SHUFFLES = {
    "shuffle": lambda frame: frame.shuffle("k"),
    "merge": lambda frame: frame.merge(dd.from_pandas(LOOKUP, 3), on="k", broadcast=False),
    "set_index": lambda frame: frame.assign(day=frame["k"] % 9).set_index("day"),
}


@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("shuffled", SHUFFLES.values(), ids=list(SHUFFLES))
def test_dask_rows_are_paired_only_within_one_run_of_a_shuffle(shuffled):
    frame = shuffled(dd.from_pandas(TABLE, 4))
    assert_paired(frame, "y", "w")
    assert_paired(frame[["x"]], frame["y"], frame["w"])
    assert metrics.mae(frame["y"], MODEL.predict(frame)) == pytest.approx(0, abs=1e-9)
    array, kept = frame[["x", "y"]].values, frame.persist()
    for arguments in [
        (array[:, :1], array[:, 1]),
        (kept[["x"]].values, kept["y"].values),
        (kept[["x"]], kept["y"].compute().to_numpy()),
    ]:
        assert Regressor().fit(*arguments).coef_ == pytest.approx([3])
    for arguments in [
        (frame[["x"]].values, frame["y"].values),
        (frame[["x"]], frame["y"].values),
        (frame[["x"]], np.ones(N)),
        (np.ones((N, 1)), frame["y"]),
    ]:
        with pytest.raises(InputError, match=f"same run of a shuffle.*{BY_NAME}"):
            Regressor().fit(*arguments)


@pytest.mark.usefixtures("scheduler")
def test_dask_arrays_whose_order_is_fixed_go_by_position():
    frame, order = dd.from_pandas(TABLE, 4), RNG.permutation(N)
    kept = frame[frame["w"] > 1.2]
    picked = da.from_array(X.to_numpy(), 700)[order].rechunk(400)
    for arguments in (kept[["x"]].values, kept["y"].values), (picked, Y.to_numpy()[order]):
        assert Regressor().fit(*arguments).coef_ == pytest.approx([3])
