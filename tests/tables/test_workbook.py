import zipfile
from contextlib import contextmanager

import pytest
import xlsxwriter

from anyloss.errors import InputError
from tables.reading import read

VALUES = {"x": [1, 2, 4], "y": [3, 5, 9]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@contextmanager
def filled(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Data")
        for at, (name, values) in enumerate(VALUES.items()):
            sheet.write_column(0, at, [name, *values])
        yield book, sheet


def edit(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def test_a_hidden_sheet_is_read_only_when_asked_for(path):
    with filled(path) as (book, hidden):
        shown = book.add_worksheet("Shown")
        shown.write_column(0, 0, ["x", 1, 2])
        shown.write_column(0, 1, ["y", 7, 8])
        shown.activate()
        hidden.hide()
    assert read(path)[1]["y"] == [7, 8]
    assert read(path, sheet="Data")[1] == VALUES


def test_a_sheet_that_is_only_a_chart_is_passed_over(path):
    with filled(path) as (book, _):
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$A$2:$A$4"})
        book.add_chartsheet().set_chart(chart)
    assert read(path)[1] == VALUES


def test_a_newer_error_is_missing_on_any_sheet(path):
    with filled(path) as (book, sheet):
        book.add_worksheet().write_formula(0, 0, "=A2:A9", None, "#N/A")
        sheet.write(4, 0, 7)
        sheet.write_formula(4, 1, "=A2:A9", None, "#N/A")
    edit(path, b"#N/A", b"#SPILL!")
    table, columns = read(path)
    assert (columns, table.dropped) == (VALUES, 1)


@pytest.mark.parametrize("value", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_formulas_that_were_never_calculated_are_refused_where_they_are_needed(path, value):
    with filled(path) as (_, sheet):
        sheet.write_column(0, 2, ["z", "=A2*2", "=A3*2", "=A4*2"])
        sheet.write_row(4, 0, ["Total", "=SUM(B2:B4)"])
    edit(path, b"</f><v>0</v>", b"</f>" + value)
    with pytest.raises(InputError, match=r'"z" has a formula with no saved value in row 2\. Open'):
        read(path)
    assert read(path, ignore=["z"])[1] == VALUES


def test_formulas_with_saved_values_are_read_though_some_are_zero(path):
    with filled(path) as (_, sheet):
        sheet.write(0, 2, "z")
        for row, value in enumerate([0, 1, 3], 1):
            sheet.write_formula(row, 2, f"=A{row + 1}-1", None, value)
    assert read(path)[1]["z"] == [0, 1, 3]


@pytest.mark.parametrize(
    ("shown", "cells"),
    [
        ("[h]:mm:ss", [0.25, 1.5, 70.125]),
        ("[h]:mm", [2, 1.5, 400]),
        ("h:mm", [0, 0.5, 0.75]),
        ("mm:ss", [0.03125, "n/a", 1.0625]),
        ("[h]:mm", [2, "MM", 3]),
    ],
)
def test_durations_and_times_of_day_are_days(path, shown, cells):
    with filled(path) as (book, sheet):
        sheet.write_column(0, 2, ["took", *cells], book.add_format({"num_format": shown}))
    table, columns = read(path, na=["MM"])
    assert columns["took"] == [cell for cell in cells if not isinstance(cell, str)]
    assert table.encoding.meanings["took"].kind == "number"


def test_text_is_told_from_a_number_that_looks_the_same(path):
    with filled(path) as (_, sheet):
        sheet.write_column(0, 2, ["typed", "1.234", "5.678", "9"])
        sheet.write_column(0, 3, ["stored", 1.234, 5.678, 9])
    _, columns = read(path, decimal=",")
    assert (columns["typed"], columns["stored"]) == ([1234, 5678, 9], [1.234, 5.678, 9])


def test_early_dates_stay_dates(path):
    with filled(path) as (book, sheet):
        sheet.write_column(0, 2, ["day", 367, 368, 370], book.add_format({"num_format": "d/m/yy"}))
    assert read(path)[1]["day"] == [-25202, -25201, -25199]
