import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyloss.errors import InputError
from anyloss.rows import Matrix
from anyloss.tables import encoding_of_parts, frames
from anyloss.terms.encoding import Encoding

DAYS = [datetime.date(2024, 1, 1), datetime.date(2024, 2, 29), datetime.date(1969, 12, 28)]
HOUSES = {"area": [50, 80, 20], "city": ["Oslo", "Bern", "Riga"], "sold": DAYS}
HOUSES["new"] = [True, False, True]
LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def encode_frame(*arguments, **options):
    encoding, matrix, notices = frames.encode_frame(*arguments, **options)
    return encoding, matrix.to_array() if isinstance(matrix, Matrix) else matrix, notices


def apply_encoding(*arguments):
    return Matrix.of(frames.apply_encoding(*arguments)).to_array()


@LIBRARIES
def test_text_is_a_category_dates_are_days_and_booleans_are_flags(frame):
    encoding, matrix, notices = encode_frame(frame(HOUSES))
    assert encoding.names == ("area", "city=Oslo", "city=Riga", "sold", "new")
    assert matrix.tolist() == [[50, 1, 0, 19723, 1], [80, 0, 0, 19782, 0], [20, 0, 1, -4, 1]]
    assert not notices


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_numeric_pandas_block_is_not_copied(dtype):
    X = np.ones((5, 3), dtype)
    encoding, matrix, _ = encode_frame(pd.DataFrame(X, copy=False))
    assert np.shares_memory(matrix, X)
    assert encoding.names == ("x0", "x1", "x2")


def test_pandas_extension_types_keep_their_meaning():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int64"),
            "size": pd.Categorical([10, 9]),
            "at": pd.to_datetime(["1970-01-02 06:00", "1970-01-03 00:00"]).tz_localize("CET"),
            "boxed": pd.Series([1.5, 2], dtype=object),
        }
    )
    encoding, matrix, _ = encode_frame(frame)
    assert encoding.names == ("count", "size=10", "at", "boxed")
    np.testing.assert_array_equal(matrix, [[1, 1, 1.25, 1.5], [np.nan, 0, 2, 2]])


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (["log(area)", "AREA^2"], {"log(area)": np.log([50, 80, 20]), "AREA^2": [2500, 6400, 400]}),
        (["category(area)"], {"area=50": [1, 0, 0], "area=80": [0, 1, 0]}),
        (["month(sold)"], {"month(sold)=2": [0, 1, 0], "month(sold)=12": [0, 0, 1]}),
        (["weekday(sold)"], {"weekday(sold)=4": [0, 1, 0], "weekday(sold)=7": [0, 0, 1]}),
        (["year(sold)"], {"year(sold)": [2024, 2024, 1969]}),
        (["max(area - 40, 0)"], {"max(area - 40, 0)": [10, 40, 0]}),
        (["30 < `area` < 60"], {"30 < `area` < 60": [1, 0, 0]}),
        (
            ["area", "area * city"],
            {"area": [50, 80, 20], "area * city=Oslo": [50, 0, 0], "area * city=Riga": [0, 0, 20]},
        ),
    ],
)
def test_features_make_the_named_columns(features, expected):
    encoding, matrix, _ = encode_frame(pl.DataFrame(HOUSES), features)
    assert encoding.names == tuple(expected)
    np.testing.assert_allclose(matrix.T, list(expected.values()))


def test_an_interaction_without_its_main_effect_keeps_every_level():
    _, matrix, _ = encode_frame(pl.DataFrame(HOUSES), ["area * city"])
    assert matrix.tolist() == [[0, 50, 0], [80, 0, 0], [0, 0, 20]]


@pytest.mark.parametrize("levels", [3, 40])
def test_a_product_of_categories_has_a_column_for_each_pair(levels):
    a, b = np.divmod(np.arange(levels**2), levels)
    x = np.full(len(a), 200, np.uint8)  # whose square does not fit its type
    features = ["category(b)", "category(a) * category(b) * x * x"]
    _, matrix, _ = encode_frame(pd.DataFrame({"a": a, "b": b, "x": x}), features)
    assert (matrix[:, levels - 1 :] == 40_000 * np.eye(len(a))).all()


def test_an_array_of_objects_is_read_as_its_frame_would_be():
    frame = pd.DataFrame(HOUSES)
    assert (encode_frame(frame.to_numpy())[1] == encode_frame(frame)[1]).all()


def test_a_dot_stands_for_every_column_and_arrays_have_names():
    encoding, matrix, _ = encode_frame(np.array([[2, 3]], np.uint8), [".", "x0 - x1", "x0"])
    assert encoding.names == ("x0", "x1", "x0 - x1")
    assert matrix.tolist() == [[2, 3, -1]]


def test_a_column_whose_name_looks_like_a_formula_is_that_column():
    _, matrix, _ = encode_frame(pd.DataFrame({"a": [5], "b": [3], "a-b": [7]}), ["a-b", "a - b"])
    assert matrix.tolist() == [[7, 2]]


def test_a_comparison_keeps_a_missing_value_missing():
    _, matrix, _ = encode_frame(np.array([[np.nan], [2]]), ["x0 > 1"])
    np.testing.assert_array_equal(matrix, [[np.nan], [1]])


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("aera", 'Did you mean "area"'),
        ("lgo(area)", 'Did you mean "log"'),
        ("log(city)", '"city" holds text'),
        ("month(area)", "column of dates"),
        ("1 + category(area)", "can only multiply"),
        ("exp(area, area)", "1 argument"),
        ("9^9^9^9", "uses no column"),
        ("__import__('os')", "cannot contain"),
    ],
)
def test_a_bad_feature_is_refused_by_name(feature, message):
    with pytest.raises(InputError, match=message):
        encode_frame(pd.DataFrame(HOUSES), [feature])


@LIBRARIES
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"city": ["Oslo", "Rome", "Bern"]}, '"city" has the level "Rome" in row 1'),
        ({"city": ["Oslo", "Bern", None]}, '"city" has a missing value in row 2'),
        ({"sold": [1, 2, 3]}, "expects dates"),
    ],
)
def test_new_rows_that_do_not_fit_the_encoding_are_named(frame, change, message):
    encoding, _, _ = encode_frame(frame(HOUSES))
    with pytest.raises(InputError, match=message):
        apply_encoding(encoding, frame(HOUSES | change))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), '2 columns are named "a"'),
        (pd.DataFrame({"a": [1, "12o", 3]}), '"12o" in row 1'),
        (pl.DataFrame({"a": [[1], [2]]}), "cannot use"),
    ],
)
def test_an_unusable_frame_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        encode_frame(frame)


def test_thousands_of_levels_stay_one_code_a_row():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=9000), "shop": rng.integers(2000, size=9000)})
    frame["shop"] = "s" + frame["shop"].astype(str)
    _, matrix, _ = frames.encode_frame(frame)
    assert matrix.size == 2 * 9000
    assert (matrix.to_array() == pd.get_dummies(frame, drop_first=True, dtype=float)).all(axis=None)


def test_an_expansion_past_the_limit_is_refused():
    ids = [f"n{i}" for i in range(3000)]
    with pytest.raises(InputError, match="limit of 200,000"):
        encode_frame(pl.DataFrame({"a": ids, "b": ids}), ["a * b"])


@given(st.lists(st.sampled_from(["a", "A", "b", "c=d", ""]), min_size=1), st.integers(0, 9))
def test_learning_in_pieces_equals_learning_at_once(levels, cut):
    frame = pl.DataFrame({"kind": levels, "x": range(len(levels))})
    whole, matrix, _ = encode_frame(frame, [".", "x * kind"])
    pieces = [frame[:cut], frame[cut:]]
    encoding, _ = encoding_of_parts(frame[:0], [".", "x * kind"], lambda f: map(f, pieces), 99)
    assert encoding == whole
    assert (np.vstack([apply_encoding(encoding, piece) for piece in pieces]) == matrix).all()


def test_an_encoding_survives_json_and_pickle():
    frame = pd.DataFrame(HOUSES)
    encoding, matrix, _ = encode_frame(frame, [".", "month(sold)", "+".join(["area"] * 1500)])
    saved = json.loads(json.dumps(encoding.to_dict()))
    for copy in Encoding.from_dict(saved), pickle.loads(pickle.dumps(encoding)):
        assert (apply_encoding(copy, frame[1:2]) == matrix[1:2]).all()


@pytest.mark.parametrize(
    "damage",
    [
        {"columns": 3},
        {"columns": [{"name": "area", "kind": "code"}]},
        {"features": ["open(area)"]},
        {"features": [1]},
        {"levels": {}},
        {"levels": {"city": ["Oslo", "Oslo"]}},
    ],
)
def test_a_damaged_encoding_is_refused(damage):
    saved = encode_frame(pd.DataFrame(HOUSES))[0].to_dict()
    with pytest.raises(InputError):
        Encoding.from_dict(saved | damage)


@pytest.mark.parametrize(
    "features", [["a"], ["a", "b"], ["x", "b", "a"], ["a * b"], ["a * b", "a", "b"], ["a * b", "b"]]
)
def test_with_no_intercept_the_first_category_stands_in_for_it(features):
    rng = np.random.default_rng(0)
    a, b = rng.choice(list("abc"), (2, 60))
    frame = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=60)})
    without = encode_frame(frame, features, intercept=False)[1]
    usual = np.column_stack([encode_frame(frame, features)[1], np.ones(60)])
    rank = np.linalg.matrix_rank
    assert without.shape[1] == rank(without) == rank(usual) == rank(np.hstack([without, usual]))
