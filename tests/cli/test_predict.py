import csv
import io
import re
import shlex
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from anyloss import InputError, Regressor, load
from cli.running import fitted, refusal, run

SALES = "area,city,w,price\n1,Oslo,1,10\n2,Oslo,2,20\n1,Rome,3,15\n3,Rome,1,35\n"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """price = 10 * area + 5 in Rome"""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sales.csv").write_text(SALES)
    fitted("sales.csv", "--target", "price", "--weights", "w", "--save", "model.json")


@pytest.fixture
def predict(tmp_path):
    def rows_and_notices(content):
        (tmp_path / "new.csv").write_text(content)
        status, out, err = run("predict", "model.json", "new.csv")
        assert status == 0, err
        return list(csv.reader(io.StringIO(out))), err

    return rows_and_notices


def test_one_row_needs_only_the_features_in_any_order_and_case(predict):
    (header, row), notices = predict(" CITY ;Area\nrome;2,5\n")
    assert (header[-1], row[:2], notices) == ("prediction", ["rome", "2,5"], "")
    assert float(row[2]) == pytest.approx(30)


def test_rows_with_no_prediction_keep_their_place_and_are_counted(predict):
    rows, notices = predict("area,city\n1,Bern\n4,Oslo\nNA,Rome\n")
    assert [row[1] for row in rows] == ["city", "Bern", "Oslo", "Rome"]
    assert [row[2] and round(float(row[2]), 6) for row in rows[1:]] == ["", 40, ""]
    assert "2 of 3 rows got no prediction" in notices


def test_a_negative_prediction_of_a_target_that_never_was_is_pointed_out(predict):
    assert "1 prediction is negative" in predict("area,city\n-1,Oslo\n1,Oslo\n")[1]


def test_an_output_file_holds_what_python_predicts():
    assert run("predict", "model.json", "sales.csv", "--output", "out.parquet") == (0, "", "")
    expected = load("model.json").predict(pd.read_csv("sales.csv"))
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == pytest.approx(expected)


def test_a_model_saved_from_python_is_used(predict):
    table = pd.read_csv("sales.csv")
    Regressor(features=["area^2"]).fit(table, 3 * table["area"] ** 2).save("model.json")
    assert float(predict("area\n4\n")[0][1][1]) == pytest.approx(48)


@pytest.mark.parametrize("output", ["sales.csv", "./sales.csv", "link.csv", "model.json"])
def test_an_input_is_never_overwritten(tmp_path, output):
    (tmp_path / "link.csv").symlink_to("sales.csv")
    before = (tmp_path / output).read_text()
    refusal(run("predict", "model.json", "sales.csv", "--output", output))
    assert (tmp_path / output).read_text() == before


def test_a_bad_cell_in_the_last_row_stops_the_run_before_any_is_written(tmp_path, small_pieces):
    (tmp_path / "new.csv").write_text("area,city\n" + "1,Oslo\n" * 300 + "12o,Oslo\n")
    assert 'row 302 ("12o")' in refusal(run("predict", "model.json", "new.csv"))
    refusal(run("predict", "model.json", "new.csv", "--output", "out.csv"))
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("loss", "remarked"), [("exp(p) - y*p", False), ("(y - p)^2", True)])
def test_a_negative_logarithm_is_not_taken_for_a_negative_target(tmp_path, loss, remarked):
    table, model = tmp_path / "counts.csv", tmp_path / "counts.json"
    table.write_text("x,n\n1,0\n2,0\n3,1\n4,2\n5,9\n")
    assert run("fit", table, "--target", "n", "--loss", loss, "--save", model).status == 0
    assert ("negative" in run("predict", model, table).err) == remarked


def test_with_no_intercept_every_level_is_predicted(tmp_path):
    (path := tmp_path / "levels.csv").write_text("g,y\n" + "a,10\nb,20\nc,30\n" * 2)
    run("fit", path, "--target", "y", "--no-intercept", "--save", model := tmp_path / "model.json")
    lines = run("predict", model, path).out.splitlines()[1:4]
    assert [float(line.split(",")[2]) for line in lines] == pytest.approx([10, 20, 30])


def test_a_percentage_is_not_taken_for_the_fraction_that_a_workbook_stores(tmp_path):
    text, book, model = (tmp_path / name for name in ("t.csv", "t.xlsx", "model.json"))
    text.write_text("share,y\n10%,1\n20%,2\n40%,4\n")
    pl.DataFrame({"share": [0.1, 0.2, 0.4], "y": [1, 2, 4]}).write_excel(book)
    for first, second in (text, book), (book, text):
        run("fit", first, "--target", "y", "--save", model)
        assert run("predict", model, first).status == 0
        assert "% signs" in refusal(run("predict", model, second))


def test_a_code_that_the_model_remembers_is_missing_in_python_too(tmp_path):
    (path := tmp_path / "coded.csv").write_text("x,y\n1,2\n2,4\n3,6\n77,0\n")
    run("fit", path, "--target", "y", "--na", "77", "--save", model := tmp_path / "model.json")
    assert load(model).predict([[4]]) == pytest.approx([8])
    for rows in [[77]], pl.DataFrame({"x": [77]}):
        with pytest.raises(InputError, match="missing value"):
            load(model).predict(rows)


def test_a_model_of_format_1_reads_durations_as_the_dates_that_it_was_fitted_on(tmp_path):
    """Version 0.2.0 wrote the model, and made these predictions."""
    with xlsxwriter.Workbook(tmp_path / "new.xlsx") as book:
        sheet = book.add_worksheet()
        for at, (name, shown, days) in enumerate(
            [("took", "[h]:mm", [0.25, 1.5, 70]), ("start", "h:mm", [0, 0.75, 0.5])]
        ):
            sheet.write_column(0, at, [name, *days], book.add_format({"num_format": shown}))
    model = Path(__file__).parents[1] / "models" / "format_1_durations.json"
    status, out, err = run("predict", model, "new.xlsx")
    assert status == 0, err
    assert pl.read_csv(out.encode())["prediction"].to_list() == pytest.approx([1.5, 7, 141])


@pytest.mark.parametrize("name", ["rooms", "bed rooms", "class"])
def test_the_advice_for_a_word_among_few_numbers_works_as_typed(tmp_path, name):
    rows = "".join(
        f"{rooms},{i % 5},{i}\n" for i, rooms in enumerate(["studio"] * 30 + [*"123456"])
    )
    (tmp_path / "flats.csv").write_text(f"{name},z,y\n{rows}")
    fit = "flats.csv", "--target", "y"
    advice = re.search(r"add (--feature .*['\"])\. If", refusal(run("fit", *fit)))
    assert {f"{name}=studio", "z"} <= set(fitted(*fit, *shlex.split(advice[1]))["coef"])
