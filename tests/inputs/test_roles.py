import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

from anyloss import InputError, Regressor, compare, inputs, load, plots
from anyloss.keys import GROUPS, ORDER
from anyloss.problem.losses import resolve
from inputs.tables import CONTAINERS, FEATURES, HOUSES

X, Y, W = HOUSES[FEATURES], HOUSES["price"], HOUSES["w"]
LOSS = "cost * r^2"
every_container = pytest.mark.parametrize("held", CONTAINERS.values(), ids=list(CONTAINERS))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("anyloss.rows.query.BATCH_CELLS", 100)


@every_container
def test_the_target_the_weights_and_the_losss_values_may_be_columns_of_x(held, tmp_path):
    table, expected = held(HOUSES), Regressor(LOSS).fit(X, Y, W, HOUSES)
    model = Regressor(LOSS).fit(table, "price", "w")
    assert model.coef_names_ == expected.coef_names_
    assert_allclose(model.coef_, expected.coef_)
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (FEATURES, 3)
    assert model.score(table, "price", "w") == pytest.approx(expected.score(X, Y, W, HOUSES))
    assert_allclose(
        model.summary(table, "price", "w").stderr, expected.summary(X, Y, W, HOUSES).stderr
    )
    model.save(tmp_path / "model.json")
    for rows in table, held(X), X.to_numpy():
        assert_allclose(load(tmp_path / "model.json").predict(rows), expected.predict(X))


@every_container
def test_batches_and_comparisons_take_names_too(held):
    online = Regressor(LOSS).partial_fit(held(HOUSES[:40]), "price", "w")
    online.partial_fit(held(HOUSES[40:].reset_index(drop=True)), "price", "w")
    assert_allclose(online.coef_, Regressor(LOSS).fit(X, Y, W, HOUSES).coef_)

    found = compare(held(HOUSES), "price", "huber", score=LOSS, sample_weight="w", order_by="age")
    expected = compare(
        X, Y, "huber", score=LOSS, sample_weight=W, loss_data=HOUSES, order_by=X["age"]
    )
    assert found[0].cost == pytest.approx(expected[0].cost)
    assert found[0].model.target.name == "price"


def test_a_picture_takes_names():
    model = Regressor().fit(HOUSES, "Price", "w")
    ax = plots.predictions(model, HOUSES, "price", Figure().subplots(), sample_weight="w")
    assert ax.get_ylabel() == "actual price"


@pytest.mark.parametrize(
    ("features", "names"),
    [
        ([".", "log(area)"], ("area", "age", "log(area)")),
        ([".", "w"], ("area", "age", "w")),
        ("age", ("age",)),
    ],
)
def test_the_dot_leaves_out_the_target_and_the_weights_but_not_the_groups(features, names):
    table = HOUSES[["area", "price", "w", "age"]]
    assert Regressor(features=features).fit(table, "price", "w", groups="age").coef_names_ == names


def test_columns_of_the_loss_stay_features_when_loss_data_is_given():
    table = HOUSES[["area", "cost", "price"]]
    assert Regressor(LOSS).fit(table, "price", loss_data=table).coef_names_ == ("area", "cost")


def test_the_target_may_stand_among_columns_that_are_only_numbered():
    array = HOUSES[["area", "age"]].to_numpy()
    table, expected = pd.DataFrame(array).assign(price=Y), Regressor().fit(array, Y)
    model = Regressor().fit(table, "price")
    assert_allclose(model.predict(table[[1, 0]]), expected.predict(array))
    assert expected.score(table[["price", 0, 1]], "price") == expected.score(array, Y)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, (HOUSES, "prise"), 'no column "prise". Did you mean "price"'),
        ({}, (HOUSES, "price", "weight"), 'no column "weight"'),
        ({}, (HOUSES, "city"), 'Column "city" must hold numbers'),
        ({}, (HOUSES.assign(price=Y.shift(-2)), "price"), 'Column "price" has NaN .* row 58'),
        ({}, (X, pl.LazyFrame({"y": Y})), "y is a Polars query, but X is not"),
        ({}, (HOUSES[["price"]], "price"), "No column of X is left"),
        ({}, (np.eye(3), "price"), 'y="price" names a column, but the columns of X have no names'),
        ({"features": ["log(price)"]}, (HOUSES, "price"), '"price" cannot also be in a feature'),
        ({"loss": "cots * r^2"}, (HOUSES, "price"), '"cots" in the loss. Did you mean "cost"'),
    ],
)
def test_a_name_that_cannot_serve_is_refused(options, arguments, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options).fit(*arguments)


def test_a_model_is_not_scored_against_one_of_its_features():
    with pytest.raises(InputError, match='"age" cannot also be in a feature'):
        Regressor().fit(X, Y).score(X, "age")


def keys_of(table, groups, order_by):
    beside = inputs.Beside("price", groups=groups, order_by=order_by)
    rows = inputs.to_fit(table, beside, [resolve("squared")], ["area"], True).rows
    return [rows.vector(lambda block, key=key: block.data[key]).tolist() for key in (GROUPS, ORDER)]


def test_groups_and_order_travel_with_the_rows_as_the_ranks_of_their_values():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(HOUSES["age"], "D")
    table = HOUSES.assign(day=days).sort_values("city", ascending=False, ignore_index=True)
    expected = [np.unique(table[name], return_inverse=True)[1].tolist() for name in ("city", "day")]
    query, lazy = pl.from_pandas(table).lazy(), dd.from_pandas(table, 4)
    for held in table, query, lazy:
        assert keys_of(held, "city", "day") == expected
        assert keys_of(held, table["city"], table["day"].to_numpy()) == expected
        assert keys_of(held, lazy["city"], lazy["day"].repartition(npartitions=2)) == expected
    assert keys_of(query, query.select("city"), query.select("day")) == expected


@pytest.mark.parametrize("kind", ["pandas", "query", "dask"])
def test_errors_are_clustered_by_a_named_column(kind):
    table = HOUSES.assign(shop=[f"shop {row % 23}" for row in range(60)])
    model = Regressor(features=FEATURES).fit(table, "price")
    found = model.summary(CONTAINERS[kind](table), "price", groups="shop")
    assert_allclose(found.stderr, model.summary(X, Y, groups=np.arange(60) % 23).stderr)
    table.loc[55, "shop"] = None
    with pytest.raises(InputError, match='Column "shop" has a missing value in row 55'):
        model.summary(CONTAINERS[kind](table), "price", groups="shop")


def test_a_search_by_groups_works_with_metadata_routing():
    groups, folds = np.arange(60) // 6, GroupKFold(3)
    expected = cross_val_score(Regressor(), X, Y, groups=groups, cv=folds).mean()
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(Regressor(), {"l2": [0, 1e4]}, cv=folds, error_score="raise")
        assert search.fit(X, Y, groups=groups).best_score_ == pytest.approx(expected)
