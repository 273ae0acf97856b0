import bz2
import contextlib
import csv
import datetime
import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from anyloss.errors import InputError
from anyloss.tables import xlsx
from tables.reading import read

CLEAN = "x,y\n1.5,2\n3,4.25\n-5,6\n"
VALUES = {"x": [1.5, 3, -5], "y": [2, 4.25, 6]}
REUSING_FILES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", ",,\n") + ",,,\n,,,\n",
        "x,y\n1.5,2,\n3,4.25,\n-5,6,\n",
        CLEAN.replace("\n3", "\n\n  \n,\n3"),
        "Prices, by year\n\nExported,2024-01-01\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN.replace("y\n", "y\nm,EUR\n"),
        CLEAN.replace("y\n", "y\nm,EUR\nAvg,Smp\n"),
        CLEAN.replace("y\n", "y\n\n(m),\n,Min\n\n"),
        '"TOA5","Station","CR1000"\n' + CLEAN.replace("y\n", 'y\n"RN","V"\n"","Min"\n'),
        CLEAN + "Source: a\nb\nc\nd\ne\nf\ng\n",
        '"x", "y"\n"1.5", "2"\n"3", "4.25"\n"-5", "6"\n',
        '"x" "y"\n"1" 1.5 2\n"2" 3 4.25\n"3" -5 6\n',
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        bz2.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode(), compresslevel=1),
    ],
)
def test_the_way_a_table_is_saved_does_not_change_it(read_text, content):
    table, columns = read_text(content)
    assert columns == VALUES
    assert table.dropped == 0


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(read_text, small_pieces, encoding):
    _, columns = read_text(("c,y\n" + "a,1\n" * 500 + "é€ °,2\n" * 500).encode(encoding))
    assert sum(columns["c=é€ °"]) == 500


@pytest.mark.parametrize("level", ["Århus", "−3% ±", "µg ½ ×"])
def test_utf_8_is_read_as_such_whatever_its_cells_say(read_text, level):
    content = "type,c,y\n" + f"charset=windows-1252,{level},1\ntext,A,2\n" * 3
    assert read_text(content, ignore=["type"])[1][f"c={level}"] == [1, 0] * 3


@pytest.mark.parametrize("start", ["x^2", "x\u0680", "PAR1", "BZh9"])
def test_text_that_starts_like_a_packed_file_is_text(read_text, small_pieces, start):
    _, columns = read_text(f"{start},y\n" + f"{start}a,1\n{start}b,2\n" * 200)
    assert columns[f"{start}={start}b"] == [0, 1] * 200


def test_a_file_that_changes_its_encoding_is_refused(read_text, small_pieces):
    rows = "é,1\n" * 500
    with pytest.raises(InputError, match="mixes text encodings"):
        read_text(f"c,y\n{rows}".encode() + rows.encode("cp1252"))


@pytest.mark.parametrize("content", ["1,NA,2\n3,4,5\n6,7,9\n", "Title\n1,?,2\n3,4,5\n6,7,9\n"])
def test_columns_without_a_header_are_numbered(read_text, content):
    table, columns = read_text(content, "column3")
    assert columns == {"column1": [3, 6], "column2": [4, 7], "column3": [5, 9]}
    assert table.dropped == 1


def test_a_heading_may_look_like_a_pattern(read_text):
    _, columns = read_text("^a$,*,y\n$1,u,3\n\n4,u,7\n5,v,8\n6,v,9\n")
    assert columns == {"^a$": [1, 4, 5, 6], "*=v": [0, 0, 1, 1], "y": [3, 7, 8, 9]}


def test_rows_of_units_are_left_out_with_a_notice(read_text):
    table, columns = read_text("city,y\n,kg\n,Avg\n" + "a,1\nb,2\n" * 2)
    assert columns["y"] == [1, 2, 1, 2]
    assert "Left out rows 2 to 3" in table.notices[0]


def test_headings_may_be_numbers(read_text):
    _, columns = read_text("2019,2020\n1,2\n3,5\n", "2020")
    assert columns == {"2019": [1, 3], "2020": [2, 5]}


def test_a_quote_inside_a_cell_is_part_of_it(read_text):
    _, columns = read_text("pipe,y\n" + '5" wide,1\nthin,2\n' * 3)
    assert columns["pipe=thin"] == [0, 1] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n ,\n", "empty"),
        ("x,y\n", "no rows"),
        (bytes(range(256)) * 4, "binary"),
        (CLEAN + "7\n8,9\n", "Row 5 has 1 cell, but the table has 2"),
        (CLEAN + "7", "Row 5 has 1 cell"),
        (CLEAN + "\n7,8,9\n", "Row 6 has 3 cells"),
        ("x,y\n1,2,3\n2,5,6\n3,8,10\n", "Row 2 has 3 cells"),
        ('c,x,y\n"a,b",1\n"c",2,3\n"c",3,3\n', "Row 2 has 2 cells"),
        (CLEAN + '7,"8', "quote opens in row 5"),
        (gzip.compress(CLEAN.encode() * 99, mtime=0)[:-12], "cut short"),
        (b"PAR1" + bytes(50), "cut short"),
        (b"PK\x03\x04" + bytes(50), "cut short"),
        ("x,x,y\n1,2,3\n", '2 columns are named "x"'),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


@pytest.mark.parametrize(
    ("last", "message"),
    [("12o,1", r'"x" has text in row 1002 \("12o"\)'), ("7", "Row 1002"), ("inf,1", "infinite")],
)
def test_a_fault_on_the_last_line_of_a_long_file_is_found(read_text, small_pieces, last, message):
    with pytest.raises(InputError, match=message):
        read_text("x,y\n" + "1.5,2\n" * 1000 + last)


def test_what_a_column_holds_may_show_only_late(read_text, small_pieces):
    early, late = ",01/02/2020,a,1\n" * 300, "5,13/02/2020,B,2\n6,01/02/2020,a,3\n"
    table, columns = read_text("x,day,c,y\n" + early + late)
    assert columns == {"x": [5, 6], "day": [18305, 18293], "c=a": [0, 1], "y": [2, 3]}
    assert table.dropped == 300


@REUSING_FILES
@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.text('ab,;"\n é', max_size=9)), min_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(read_text, small_pieces, rows, separator, end):
    rows = rows * 9
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=end)
    writer.writerows([("x", "note", "y"), *((x, note, 0.5) for x, note in rows)])
    _, columns = read_text(file.getvalue(), ignore=["note"], keep_nines=True)
    assert columns["x"] == [x for x, _ in rows]


@REUSING_FILES
@given(st.text('xy1,.;\t "\n\r-/e', max_size=60))
def test_no_text_ends_in_anything_but_a_table_or_a_refusal(read_text, content):
    for whole in content, "x,y\n" + content:
        with contextlib.suppress(InputError):
            assert read_text(whole)[0].used > 0


def test_parquet_keeps_its_types(tmp_path, small_pieces):
    frame = pl.DataFrame({"day": [datetime.date(1970, 1, 3)] * 2, "new": [True, False]})
    frame = frame.with_columns(c=pl.Series(["a", "b"]), tags=[1, 2], y=pl.Series([1.5, np.nan]))
    pl.concat([frame.with_columns(y=pl.lit(2.5))] * 100 + [frame]).write_parquet(tmp_path / "t")
    table, columns = read(tmp_path / "t")
    assert {name: values[:2] for name, values in columns.items()} == {
        "day": [2, 2],
        "new": [1, 0],
        "c=b": [0, 1],
        "y": [2.5, 2.5],
    }
    assert (table.used, table.dropped) == (201, 1)
    assert table.pieces._file is not None


@pytest.mark.parametrize("path", ["", "*.csv*"])
def test_a_folder_or_a_pattern_is_one_table(tmp_path, path):
    (tmp_path / "a.csv").write_text("x,c,y\n1,a,2\n3,a,4\n")
    (tmp_path / "b.csv").write_text("x,c,y\n")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b"Y,C,X\n6,b,5\n8,b,7\n"))
    (tmp_path / "notes.txt").write_text("Not a table")
    _, columns = read(tmp_path / path)
    assert columns == {"x": [1, 3, 5, 7], "c=b": [0, 0, 1, 1], "y": [2, 4, 6, 8]}
    (tmp_path / "d.csv").write_text("x,c,y\nten,a,2\n")
    with pytest.raises(InputError, match=r"row 2 of .*d\.csv"):
        read(tmp_path / path)


def test_partition_folders_are_a_column(tmp_path):
    frame = pl.DataFrame({"shop": ["a", "a", "b", "b"], "y": [1, 2, 3, 4]})
    for (shop,), part in frame.group_by("shop"):
        (tmp_path / f"shop={shop}").mkdir()
        part.drop("shop").write_parquet(tmp_path / f"shop={shop}" / "0.parquet")
    assert read(tmp_path)[1] == {"shop=b": [0, 0, 1, 1], "y": [1, 2, 3, 4]}


@pytest.fixture
def book(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("Notes").write(0, 0, "About this file")
        sheet = book.add_worksheet("Data")
        rows = [["Sales"], [], ["x", "day", "y"], [1 / 3e9, datetime.date(1970, 1, 2), 1 / 3]]
        rows += [[2, datetime.datetime(1970, 1, 3, 12), "1,500.5"], [3, None, "n/a"]]
        for at, row in enumerate(rows):
            sheet.write_row(at, 1, row)
    return tmp_path / "book.xlsx"


def test_a_workbook_is_read_from_the_sheet_that_has_the_target_with_every_digit(book):
    table, columns = read(book)
    assert columns["x"] == pytest.approx([1 / 3e9, 2], rel=1e-15)
    assert columns["y"] == pytest.approx([1 / 3, 1500.5], rel=1e-15)
    assert columns["day"] == [1, 2.5]
    assert 'Read the sheet "Data"' in " ".join(table.notices)
    assert read(book, sheet=" data")[1] == columns
    with pytest.raises(InputError, match='Did you mean "Data"'):
        read(book, sheet="Dta")


def test_a_workbook_that_would_fill_memory_is_refused(book, tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as far:
        sheet = far.add_worksheet()
        sheet.write("A1", "y")
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="1,048,576 rows by 16,384 columns"):
        read(tmp_path / "far.xlsx")
    monkeypatch.setattr(xlsx, "MAX_UNPACKED", 2**20)
    with zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**21))
    with pytest.raises(InputError, match="unpacks to 2 MB"):
        read(book)


@pytest.mark.parametrize("header", ["x,y\n", ""])
@pytest.mark.parametrize(("row", "x"), [("–1.5,–3", -1.5), ("¥100,¥300", 100), ("1’000,₹3", 1000)])
def test_a_first_row_of_numbers_is_data_however_they_are_written(read_text, header, row, x):
    _, columns = read_text(f"{header}{row}\n1,2\n3,5\n4,9\n", "y" if header else "column2")
    assert next(iter(columns.values())) == [x, 1, 3, 4]


def test_a_first_row_with_a_date_in_words_is_data(read_text):
    rows = "".join(f"1970-01-0{day},{day}\n" for day in range(3, 8))
    assert read_text("day,y\n2 Jan 1970,\n" + rows)[0].dropped == 1


@pytest.mark.parametrize("row", ["z,12.50-,3.10-", "z,<0.5,<0.1", "z,<LOD,<LOD", "a,5 kg,7 kg"])
def test_a_first_row_of_readings_is_refused_and_not_taken_for_units(read_text, row):
    with pytest.raises(InputError, match='"x" has text in row 2'):
        read_text(f"c,x,y\n{row}\n" + "a,1,2\nb,3,5\n" * 4)


def test_settings_above_the_table_may_name_the_target(read_text):
    _, columns = read_text("Variable,y\nYear,2024\nStation,42\n\nx,z,y\n" + "1,2,3\n" * 9)
    assert columns["y"] == [3] * 9
