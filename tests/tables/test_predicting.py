import csv
import gzip
import io

import polars as pl
import pytest

from anyloss.errors import InputError
from anyloss.tables import apply_encoding
from anyloss.tables.predicting import predict_table
from anyloss.tables.sources import Source
from anyloss.tables.writing import write
from anyloss.terms.encoding import Encoding

TRAINING = "x;day;new;city;y\n" + "1,5;13/01/1970;yes;Oslo;1\n2;14/01/1970;no;Bern;2\n" * 2


@pytest.fixture
def predict(tmp_path):
    def run(content, encoding=None, name=""):
        """The output and the notices of a model that adds up its columns."""
        (tmp_path / "new.csv").write_text(content, "utf-8")
        source = Source([str(tmp_path / "new.csv")])
        result = predict_table(
            source, encoding or Encoding.of_numbers(["x"]), lambda X: X.to_array().sum(axis=1)
        )
        file = io.BytesIO()
        write(result, file, name)
        if name:
            return file.getvalue()
        return list(csv.reader(io.StringIO(file.getvalue().decode()))), " ".join(result.notices)

    return run


def test_one_row_is_read_with_the_meanings_in_the_model(read_text, predict):
    encoding = Encoding.from_dict(read_text(TRAINING)[0].encoding.to_dict())
    rows, _ = predict("City; X ;day;new\n oslo;1,250;03/01/1970;Yes\n", encoding)
    assert rows[1] == [" oslo", "1,250", "03/01/1970", "Yes", "5.25"]


def test_a_new_file_that_shows_its_own_conventions_is_read_by_them(read_text, predict):
    rows, _ = predict("x,day,new,city\n1.25,01/14/1970,0,Bern\n", read_text(TRAINING)[0].encoding)
    assert rows[1][-1] == "14.25"


def test_a_data_frame_of_text_is_read_with_the_meanings_in_the_model(read_text):
    frame = pl.DataFrame({"x": ["1,5"], "day": ["03/01/1970"], "new": ["no"], "city": ["Oslo"]})
    assert apply_encoding(read_text(TRAINING)[0].encoding, frame).to_array().tolist() == [
        [1.5, 2, 0, 1]
    ]


def test_levels_that_look_like_numbers_or_gaps_are_found(read_text, predict):
    encoding = read_text("a,b,y\n" + "007,EU,1\n012,NA,2\n" * 2)[0].encoding
    assert predict("a,b\n012,NA\n7,EU\n", encoding)[0][1:] == [
        ["012", "NA", "2.0"],
        ["7", "EU", "0.0"],
    ]


def test_every_row_is_kept_and_those_with_no_prediction_are_counted(read_text, predict):
    encoding = read_text(TRAINING, features=["log(x)", "city"])[0].encoding
    rows, told = predict("x,city\n1,Oslo\nNA,Oslo\n,\n1,Rome\n0,Bern\n1.00,Bern\n,\n", encoding)
    assert [row[-1] for row in rows] == ["prediction", "1.0", "", "", "", "", "0.0"]
    assert [row[0] for row in rows] == ["x", "1", "NA", "", "1", "0", "1.00"]
    assert "4 of 6 rows" in told
    assert '"Rome"' in told


@pytest.mark.parametrize("content", ["x\n1.5\n\n2\n", "x\n1,5\n\n2\n", "x\n1.5\nNA\n2"])
def test_a_file_may_have_one_column(predict, content):
    assert [row[-1] for row in predict(content)[0]] == ["prediction", "1.5", "", "2.0"]


def test_a_row_of_totals_is_kept_with_no_prediction(predict):
    rows, _ = predict("shop,x\na,1\nb,2\nc,4\nTotal,7\n")
    assert rows[-2:] == [["c", "4", "4.0"], ["Total", "7", ""]]


def test_text_that_a_spreadsheet_would_run_is_written_as_text(predict):
    notes = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =A1", "-2.5", "+13%", "-$4", "a=b"]
    rows, _ = predict("=note,x\n" + "".join(f"{note},-1\n" for note in notes))
    assert [row[0] for row in rows] == ["'=note", *("'" + n for n in notes[:5]), *notes[5:]]
    assert rows[1][1:] == ["-1", "-1.0"]


def test_an_earlier_prediction_is_kept_under_another_name(predict):
    assert predict("x,prediction,,*\n1,9,,a\n")[0] == [
        ["x", "previous_prediction", "", "*", "prediction"],
        ["1", "9", "", "a", "1.0"],
    ]


def test_the_name_of_the_output_chooses_its_format(predict):
    assert gzip.decompress(predict("x\n2\n", name="out.tsv.gz")) == b"x\tprediction\n2\t2.0\n"
    assert pl.read_parquet(predict("x\n2\n", name="out.parquet"))["prediction"].to_list() == [2]


@pytest.mark.parametrize(
    ("content", "message"),
    [("xx,z\n1,2\n", 'no column "x". Did you mean "xx"'), ("x,z\nten,2\n", r'row 2 \("ten"\)')],
)
def test_a_file_that_does_not_suit_the_model_is_refused(predict, content, message):
    with pytest.raises(InputError, match=message):
        predict(content)


@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    ("header", "early", "late"),
    [(",kind,y", ",a,1", ",b,"), (",kind,y", ",a,1", ",b,TBD"), (",y", ",1", ","), ("", "", "")],
)
@pytest.mark.parametrize("name", ["University of California Los Angeles", "Yale", "Yale: Law"])
def test_last_rows_of_text_are_predicted_for(read_text, predict, gap, header, early, late, name):
    encoding = read_text("school,y\n" + f"MIT,1\n{name},2\n" * 2)[0].encoding
    content = f"school{header}\n" + f"MIT{early}\n" * 9 + f"{gap}{name}{late}\nMIT{late}\n"
    rows, _ = predict(content, encoding)
    assert [row[0] for row in rows[1:] if row[-1]] == ["MIT"] * 9 + [name, "MIT"]


@pytest.mark.parametrize(
    "last", ["University of California Los Angeles,a", "\nMIT", "University of Texas, Austin,a,?"]
)
def test_a_last_row_with_the_wrong_number_of_cells_is_refused(predict, last):
    with pytest.raises(InputError, match="but the table has 3 columns"):
        predict("school,kind,x\n" + "MIT,a,1\n" * 9 + last)
