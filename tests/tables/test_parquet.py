from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from anyloss.errors import InputError
from tables.reading import read


def test_the_index_of_a_filtered_pandas_frame_is_left_out(tmp_path):
    pd.DataFrame({"x": range(9), "y": range(9)}).iloc[[1, 2, 7]].to_parquet(tmp_path / "t")
    assert read(tmp_path / "t")[1] == {"x": [1, 2, 7], "y": [1, 2, 7]}


def test_folders_give_text_or_a_gap_and_never_replace_a_stored_column(tmp_path):
    for value in "007", "a%20b", "__HIVE_DEFAULT_PARTITION__":
        (folder := tmp_path / "y=9" / f"shop={value}").mkdir(parents=True)
        pl.DataFrame({"y": [1, 2]}).write_parquet(folder / "0.parquet")
    table, columns = read(tmp_path, features=["category(shop)"])
    assert table.encoding.levels == {"shop": ("007", "a b")}
    assert (columns["y"], table.gaps) == ([1, 2, 1, 2], {"shop": 2})


def test_a_timestamp_with_a_fixed_offset_counts_in_utc(tmp_path):
    noons = pa.array([43_200_000, 129_600_000], pa.timestamp("ms", "+05:30"))
    pq.write_table(pa.table({"t": noons, "y": [1, 2]}), tmp_path / "t")
    assert read(tmp_path / "t")[1]["t"] == [0.5, 1.5]


@pytest.fixture
def wide_decimals(tmp_path):
    wide = pa.array([Decimal(1), Decimal(2)], pa.decimal256(50, 2))
    pq.write_table(pa.table({"d": wide, "x": [3, 5], "y": [1, 2]}), tmp_path / "t")
    return tmp_path / "t"


def test_a_decimal_too_wide_to_read_is_named_as_the_cause(wide_decimals):
    with pytest.raises(InputError, match=r'"d" holds decimals of 50 digits|Decimal256'):
        read(wide_decimals)


@pytest.mark.skipif(pl.__version__.startswith("1."), reason="Polars 1 cannot open such a file")
def test_a_decimal_too_wide_to_read_can_be_ignored(wide_decimals):
    assert read(wide_decimals, ignore=["d"])[1] == {"x": [3, 5], "y": [1, 2]}


def test_a_saved_index_of_dates_is_not_said_to_count_rows(tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-03-01"])
    pd.DataFrame({"x": [1, 2], "y": [3, 5]}, days).to_parquet(tmp_path / "t")
    assert "the index that a data frame was saved with" in read(tmp_path / "t")[0].notices[0]


@pytest.mark.parametrize(
    ("folder", "added"), [("lr=0.1,bs=3", {}), ("run=1/run=2", {"run": [2, 2]})]
)
def test_any_folder_with_an_equals_sign_can_be_read(tmp_path, folder, added):
    (tmp_path / folder).mkdir(parents=True)
    pl.DataFrame({"x": [1, 2], "y": [3, 5]}).write_parquet(tmp_path / folder / "a.parquet")
    assert read(tmp_path / folder / "a.parquet")[1] == {"x": [1, 2], "y": [3, 5]} | added
