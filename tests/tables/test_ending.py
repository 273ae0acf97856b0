import csv
import io

import pytest
import xlsxwriter

from anyloss.errors import InputError
from tables.reading import read

NUMBERS_FIRST = "x,c,y\n" + "".join(f"{i % 7},{'ab'[i % 2]},{i}\n" for i in range(300))
TEXT_FIRST = "c,x,y\n" + "".join(f"{'ab'[i % 2]},{i % 7},{i}\n" for i in range(300))


@pytest.fixture(params=["text", "pieces", "workbook"])
def read_saved(request, read_text, tmp_path):
    def as_workbook(content):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"strings_to_numbers": True}) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(csv.reader(io.StringIO(content))):
                sheet.write_row(at, 0, row)
        return read(tmp_path / "t.xlsx")

    if request.param == "pieces":
        request.getfixturevalue("small_pieces")
    return as_workbook if request.param == "workbook" else read_text


@pytest.mark.parametrize("table", [NUMBERS_FIRST, TEXT_FIRST], ids=["numbers", "text"])
@pytest.mark.parametrize(
    "notes",
    [
        "Source: Statistics Norway",
        "Source: Census, table 4, 2020\n",
        "Grand Total: 30,,\n",
        "Page 1 of 1,,\n",
        "© 2024 Acme, Inc. All rights reserved.\n",
        "Copyright 2024 Acme, Inc., Oslo, Norway\n",
        "(300 rows affected)\n",
        '\n"Figures are provisional,\nand rounded"\n,,\n',
        "\nExported on,2024-01-01\n",
        "\n" + "* A remark that goes on for long enough to fill several pieces.\n" * 40,
    ],
    ids=lambda notes: notes.strip()[:12],
)
def test_notes_under_the_table_are_left_out_with_a_notice(read_saved, table, notes):
    found, columns = read_saved(table + notes)
    assert (columns["y"], found.dropped) == (list(range(300)), 0)
    assert set(columns) == {"x", "c=b", "y"}
    assert "under the table" in found.notices[0]


def test_rows_of_data_may_read_like_notes(read_saved):
    assert read_saved("c,y\n" + "Source: web,1\nSource: shop,2\n" * 5)[1]["y"] == [1, 2] * 5


def test_a_line_drawn_under_the_table_is_left_out(read_text):
    assert read_text(NUMBERS_FIRST + "-----\n")[0].used == 300


def test_totals_above_the_notes_are_left_out_too(read_saved):
    _, columns = read_saved(TEXT_FIRST + "Total,897,44850\n\nSource: us\n")
    assert columns["y"] == list(range(300))


def test_every_file_of_a_table_may_end_in_totals_and_notes(tmp_path):
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text(TEXT_FIRST + "Total,897,44850\nSource: us\n")
    assert read(tmp_path)[1]["y"] == list(range(300)) * 2


@pytest.mark.parametrize("last", ["New York,,", "NA,NA,NA", "a,3,"])
def test_a_last_row_with_gaps_is_a_row(read_saved, last):
    table, _ = read_saved(TEXT_FIRST + last)
    assert (table.dropped, table.notices) == (1, [])


@pytest.mark.parametrize("last", ["New Yo", "a,3", "a,3,ten", "Source: us\na,3,4"])
def test_a_row_that_is_cut_short_or_has_a_slip_is_no_note(read_text, last):
    with pytest.raises(InputError, match=r"[Rr]ow 302"):
        read_text(TEXT_FIRST + last)


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize(
    "second",
    [
        "c,x,y\n" + "a,1,2\n" * 9,
        "\nc,x,y\n" + "a,1,2\n" * 9,
        "\nCosts\nyear,cost\n" + "1,2\n" * 400,
    ],
    ids=["repeated", "apart", "narrower"],
)
def test_a_second_table_is_refused_as_such(read_saved, rows, second):
    first = "".join(TEXT_FIRST.splitlines(keepends=True)[: rows + 1])
    number = rows + 2 + second.split(",")[0].count("\n")
    with pytest.raises(InputError, match=f"second table starts with the header in row {number}\\."):
        read_saved(first + second)


def test_a_second_table_is_not_read_in_place_of_the_first(read_saved):
    with pytest.raises(InputError, match="second table"):
        read_saved("x,y\n1,2\n2,5\n3,7\n\nx,z,y\n" + "1,2,3\n" * 20)


@pytest.mark.parametrize("first", ["x,y\na,1\nb,2\n", "city,y\n" + "a,1\nb,2\n" * 3])
def test_a_first_table_of_labels_is_no_block_of_settings(read_saved, first):
    with pytest.raises(InputError, match="second table"):
        read_saved(first + "\nx,z,y\n" + "1,2,3\n" * 20)


@pytest.mark.parametrize("table", [NUMBERS_FIRST, TEXT_FIRST], ids=["numbers", "text"])
@pytest.mark.parametrize(
    "notes", ["Source: ONS\nTotal,,42\n", "\nTable 3: Prices,,\nTotal rows:,30,\n"]
)
def test_totals_may_stand_among_the_notes(read_saved, table, notes):
    found, columns = read_saved(table + notes)
    assert (columns["y"], found.dropped) == (list(range(300)), 0)


@pytest.mark.parametrize("gap", ["", "\n"])
def test_last_rows_of_levels_and_flags_are_rows(read_text, small_pieces, gap):
    rows = "University of California Los Angeles,{0},yes\nMIT,{0},no\n"
    content = "school,age,y\n" + rows.format(20) * 40 + gap + rows.format("") * 10
    assert read_text(content, ignore=["age"])[1]["y"] == [1, 0] * 50
