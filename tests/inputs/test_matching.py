import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from anyloss import InputError, Regressor, load
from inputs.tables import CONTAINERS, FEATURES, HOUSES

X, Y = HOUSES[FEATURES], HOUSES["price"]
MODEL = Regressor().fit(X, Y)
P = MODEL.predict(X)
ARRAY = HOUSES[["area", "age", "w"]].to_numpy()


@pytest.mark.parametrize("held", CONTAINERS.values(), ids=list(CONTAINERS))
def test_columns_are_matched_by_name_in_any_order(held):
    reversed_ = held(HOUSES.iloc[:, ::-1])
    assert_allclose(MODEL.predict(reversed_), P)
    assert MODEL.score(reversed_, Y) == pytest.approx(MODEL.score(X, Y))
    assert_allclose(Regressor().fit(held(X), Y).coef_, MODEL.coef_)


def test_a_frame_of_numbers_alone_is_matched_by_name_too():
    model = Regressor().fit(X[["area", "age"]], Y)
    assert_allclose(model.predict(X[["age", "area"]]), model.predict(X[["area", "age"]]))


@pytest.mark.parametrize(
    "record",
    [X.iloc[7].to_dict(), dict(HOUSES.iloc[7][::-1]), X.iloc[7][::-1], X.to_records()[7]],
    ids=["dict", "with others", "series", "structured"],
)
def test_a_single_record_is_one_row(record):
    assert_allclose(MODEL.predict(record), P[7:8])


def test_a_single_value_in_a_dict_stands_for_every_row():
    found = MODEL.predict({"city": "Oslo", "age": 5, "area": range(60, 62)})
    assert_allclose(found, MODEL.predict([[60, 5, "Oslo"], [61, 5, "Oslo"]]))


def test_the_columns_of_a_dict_may_be_of_any_library():
    columns = {"area": np.array(60), "age": pa.array([5, 6]), "city": pd.Categorical(["Oslo"] * 2)}
    assert_allclose(MODEL.predict(columns), MODEL.predict([[60, 5, "Oslo"], [60, 6, "Oslo"]]))


def test_records_may_differ_in_the_order_and_the_types_of_their_fields():
    records = [{"area": 60, "age": 5, "city": "Oslo"}, {"city": "Rome", "age": 2.5, "area": 70.5}]
    assert_allclose(MODEL.predict(records), MODEL.predict([[60, 5, "Oslo"], [70.5, 2.5, "Rome"]]))


def test_dates_and_foreign_byte_orders_are_read_from_fields():
    fields = np.zeros(4, [("day", "M8[s]"), ("x", ">f4")])
    fields["day"], fields["x"] = np.arange(4) * 86_400, [1, 0, 0, 3]
    model = Regressor().fit(fields, 2 * np.arange(4) + fields["x"])
    assert_allclose(model.predict({"day": datetime.date(1970, 1, 11), "x": 1}), [21])


@pytest.mark.parametrize("series", [X["area"], pl.from_pandas(X)["area"]], ids=["pandas", "polars"])
def test_a_series_is_one_column(series):
    model = Regressor().fit(series, Y)
    assert model.coef_names_ == ("area",)
    assert_allclose(model.predict(series), Regressor().fit(X[["area"]], Y).predict(X))
    with pytest.raises(InputError, match='no column "area"'):
        model.predict(X["age"])


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [2020, 2021, "w"]])
def test_labels_that_are_not_text_are_matched_too(labels, tmp_path):
    frame = pd.DataFrame(ARRAY, columns=labels)
    Regressor(features=["log(x0)", "x1", "x2"]).fit(frame, Y).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert not hasattr(model, "feature_names_in_")
    for same in frame, frame[labels[::-1]], frame.assign(more=1), frame.set_axis([7, 8, 9], axis=1):
        assert_allclose(model.predict(same), model.predict(ARRAY))


def test_a_model_of_an_array_goes_by_position_unless_its_own_names_are_used():
    model = Regressor().fit(ARRAY, Y)
    named = pd.DataFrame(ARRAY, columns=["x0", "x1", "x2"]).iloc[:, ::-1]
    for same in HOUSES[["area", "age", "w"]], named, named.to_dict("records"):
        assert_allclose(model.predict(same), model.predict(ARRAY))
    with pytest.raises(InputError, match='known only as "x0", "x1" and "x2"'):
        model.predict({"area": 1, "age": 2, "w": 3})


def test_a_dictionary_of_keys_is_a_sparse_matrix_and_no_record():
    assert_allclose(
        Regressor().fit(sparse.dok_array(ARRAY), Y).coef_, Regressor().fit(ARRAY, Y).coef_
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"area": 60, "city": "Oslo"}, 'no column "age"'),
        ({"area": [60, 70], "age": [1], "city": "Oslo"}, '"age" has 1 rows, and "area" has 2'),
        ({"area": [60, "7o"], "age": 1, "city": "Oslo"}, '"area" mixes text with 60, in row 0'),
        ([X.iloc[0].to_dict(), {"area": 60, "city": "Oslo"}], 'NaN .* "age", row 1'),
        ([X.iloc[0].to_dict(), [60, 1, "Oslo"]], "row 1 is not a dict"),
        (X.to_dict(), '"area" must be a list'),
        ({"area": np.ones((2, 2)), "age": 1, "city": "Oslo"}, '"area" must be a list'),
        ({}, "no columns"),
    ],
)
def test_records_that_make_no_table_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        MODEL.predict(rows)


def test_arrays_load_no_library_of_data_frames():
    script = (
        "import sys; from anyloss import Regressor, metrics; before = set(sys.modules)\n"
        "X, y = [[1], [2], [4]], [1, 2, 3]\n"
        "metrics.r2(y, Regressor().fit(X, y, groups=y).predict(X))\n"
        "assert not {'pandas', 'polars', 'dask'} & (set(sys.modules) - before)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_named_rows_go_by_name():
    frame = pd.DataFrame({"a": [1.0, 2, 4], "b": [3.0, 1, 2]})
    model, swapped = Regressor().fit(frame, [1, 2, 5]), frame[["b", "a"]]
    for rows in list(swapped.itertuples()), [row for _, row in swapped.iterrows()]:
        assert model.predict(rows) == pytest.approx([1, 2, 5])
