"""Codes for a missing value, from the file to the fit, the saved model and its predictions."""

import csv
import io
import json
from pathlib import Path

import polars as pl
import pytest

from cli.running import fitted, refusal, run

FIT = "table", "--target", "y", "--save", "model.json"
NEAR_320 = [315 + i / 16 for i in range(240)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, small_pieces):
    monkeypatch.chdir(tmp_path)


def save(x, method="write_csv", dtype=None, **options):
    """A table in which y is the row's position."""
    frame = pl.DataFrame({"x": pl.Series(x, dtype=dtype, strict=False), "y": range(len(x))})
    with open("table", "wb") as file:
        getattr(frame, method)(file, **options)


def with_gaps(code):
    return [code if i % 50 == 49 or i == 0 else x for i, x in enumerate(NEAR_320)]


def predictions(content, *words):
    Path("new.csv").write_text(content)
    status, out, err = run("predict", "model.json", "new.csv", *words)
    assert status == 0, err
    cells = [row["prediction"] for row in csv.DictReader(io.StringIO(out))]
    return [round(float(cell), 6) if cell else None for cell in cells]


FORMATS = pytest.mark.parametrize("method", ["write_csv", "write_excel", "write_parquet"])


@FORMATS
@pytest.mark.parametrize("code", [":", "MM", "no data", 9999, -1.5])
def test_a_named_code_is_missing_and_is_remembered(method, code):
    save(with_gaps(code), method)
    found = fitted(*FIT, "--na", code, "--na", "other")
    assert (found["coef"]["x"], found["rows_dropped"]) == (pytest.approx(16), 5)
    assert predictions(f"x\n{code}\n316\nOther\n") == [None, 16, None]


@pytest.mark.parametrize(("code", "typed"), [(":", ":"), ("MM", "MM"), ("no data", "'no data'")])
def test_the_refusal_of_a_code_suggests_the_option(code, typed):
    save(with_gaps(code))
    assert f"--na {typed}." in refusal(run("fit", *FIT))


def test_a_code_in_most_rows_does_not_make_numbers_a_category():
    save([*range(8), *["MM"] * 20])
    assert "--na MM" in refusal(run("fit", *FIT))


def test_a_code_is_missing_in_every_kind_of_column_and_from_the_first_row():
    rows = "".join(f"{i};2020-01-{i + 1:02};{'ab'[i % 2]};{i * i},5\n" for i in range(12))
    gaps = "1;-999;a;1\n1;2020-01-01;-999;1\n1;2020-01-01;a;-999,0\n"
    Path("table").write_text("x;day;c;y\n" + "MM;MM;a;MM\n" + rows + gaps)
    found = fitted(*FIT, "--na", -999, "--na", "MM")
    assert (found["rows"], found["rows_dropped"], len(found["coef"])) == (12, 4, 3)


def test_predict_and_compare_take_codes_too():
    save(NEAR_320)
    fitted(*FIT)
    assert predictions("x\n316\nMM\n", "--na", "MM") == [16, None]
    save(with_gaps("MM"))
    ending = run("compare", *FIT[:3], "--l2", 0, "--l2", 1, "--na", "MM", "--json")
    assert json.loads(ending.out)["rows_dropped"] == 5


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("write_csv", {}),
        ("write_csv", {"separator": ";", "decimal_comma": True}),
        ("write_excel", {}),
        ("write_parquet", {}),
        ("write_parquet", {"dtype": pl.Float32}),
    ],
)
def test_a_run_of_nines_far_below_the_values_is_missing_and_is_remembered(method, options):
    save(with_gaps(-99.99), method, **options)
    found = fitted(*FIT)
    assert (found["coef"]["x"], found["rows_dropped"]) == (pytest.approx(16), 5)
    assert "Read -99.99 as missing in 5 cells" in found["notices"][0]
    assert predictions("x\n-99.990\n316\n") == [None, 16]
    assert fitted(*FIT, "--keep-nines")["rows_dropped"] == 0


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5], [-9, -9]),
        ([0, 20_000, 950_000], [-999, -999]),
        ([-30.5, -9, 0, 35], [-99.9, -99.9]),
        ([10, 20, 30], [-99, -99, -9999, -9999]),
    ],
)
def test_other_runs_of_nines_are_missing(values, codes):
    save(values * 4 + codes)
    assert fitted(*FIT)["rows_dropped"] == len(codes)


@pytest.mark.parametrize(
    "values",
    [
        [-9, -9, -3, -2, -1, 0],
        [-99, -99, -80, -75, -70],
        [-99, -99, -40, 100, 300],
        [-9, -9, 0, 12, 40, 75],
        [-99.99, -99.99, 99.99, 99.99, 20, 900],
        [-999, -999, -5000, 1, 2],
        [-9, -9, 0, 0],
        [-999, 1, 2, 3],
    ],
)
def test_nines_that_may_be_real_are_kept(values):
    save(values)
    assert fitted(*FIT)["rows_dropped"] == 0


def test_a_run_that_is_a_code_in_one_column_is_one_wherever_it_is_far_below():
    rows = "".join(f"{i},{i * i},{-150 * i},{i % 5}\n" for i in range(12))
    Path("table").write_text("a,b,depth,y\n" + rows + "-999,1,0,1\n1,1,0,-999\n1,1,-999,1\n")
    assert fitted(*FIT)["rows_dropped"] == 2
    assert [p is None for p in predictions("a,b,depth\n1,-999,0\n1,1,-999\n")] == [True, False]


def test_notes_under_a_table_to_predict_for_are_left_out():
    save(NEAR_320)
    fitted(*FIT)
    assert predictions("x,name\n316,a\n,The Old Mill\n\nSource: us\n") == [16, None]
