"""Which level of a category the others are measured from."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from anyloss import InputError, Regressor, load
from cli.running import fitted

SIZES = ["small", "<5 (m)", "New York", "it's"]
TABLE = pd.DataFrame({"x": np.arange(24.0) ** 0.5, "size": SIZES * 6, "rooms": [1, 2, 3] * 8})
TABLE["y"] = np.sin(np.arange(24))


@pytest.mark.parametrize(
    ("typed", "base"),
    [
        ("small", "small"),
        (" New York ", "New York"),
        ("'new york'", "New York"),
        ('"<5 (m)"', "<5 (m)"),
        ("`it's`", "it's"),
    ],
)
def test_the_base_changes_the_coefficients_and_not_the_predictions(typed, base, tmp_path):
    model = Regressor(features=[".", f"category(size, base={typed})"]).fit(TABLE, "y")
    assert model.summary(TABLE, "y").base_levels == {"size": base}
    assert set(model.coef_names_) == {"x", "rooms", *(f"size={s}" for s in SIZES if s != base)}
    model.save(path := tmp_path / "model.json")
    assert load(path).predict(TABLE) == pytest.approx(Regressor().fit(TABLE, "y").predict(TABLE))


def test_a_column_of_numbers_that_is_given_a_base_is_no_longer_a_number(tmp_path):
    features = [".", "category(rooms, base=3)", "x * category(rooms)"]
    names = Regressor(features=features).fit(TABLE.drop(columns="size"), "y").coef_names_
    assert names == ("x", "rooms=1", "rooms=2", "x * rooms=1", "x * rooms=2")
    TABLE.to_csv(path := tmp_path / "table.csv", index=False)
    words = [word for feature in features for word in ("--feature", feature)]
    assert tuple(fitted(path, "-t", "y", "--ignore", "size", *words)["coef"]) == names


@pytest.mark.parametrize(
    ("features", "said"),
    [
        (["category(size, base=smal)"], 'no level "smal" to be its base. Did you mean "small"'),
        (["category(rooms, base=1)", "x*category(rooms, base=2)"], "two different bases"),
        (["log(x, base=2)"], "called in a way that is not known"),
        (["category(size, first=1)"], "called in a way that is not known"),
    ],
)
def test_a_base_that_cannot_be_used_is_refused(features, said):
    with pytest.raises(InputError, match=said):
        Regressor(features=features).fit(TABLE, "y")


def test_an_ordered_categorical_keeps_its_order(tmp_path):
    order = ["unused", *SIZES]
    frame = TABLE.astype({"size": pd.CategoricalDtype(order, ordered=True)})[::-1]
    enum = pl.from_pandas(TABLE).cast({"size": pl.Enum(order)})
    names = [f"size={size}" for size in SIZES[1:]]
    arrow = pa.Table.from_pandas(frame, preserve_index=False)
    for table in frame, dd.from_pandas(frame, 5), enum, enum.lazy(), arrow:
        assert list(Regressor(features=["size"]).fit(table, "y").coef_names_) == names
    enum.write_parquet(path := tmp_path / "table.parquet")
    assert list(fitted(path, "-t", "y", "--feature", "size")["coef"]) == names
    unordered = TABLE.astype({"size": pd.CategoricalDtype(order)})
    assert Regressor().fit(unordered, "y").summary(unordered, "y").base_levels == {"size": "<5 (m)"}


def test_the_base_of_a_flag_may_be_spelled_as_a_word():
    model = Regressor(features=["category(big, base=True)"])
    assert model.fit(TABLE.assign(big=TABLE.rooms > 1), "y").coef_names_ == ("big=0",)
