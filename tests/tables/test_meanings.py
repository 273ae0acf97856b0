import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anyloss.columns import Meaning
from anyloss.errors import InputError
from anyloss.tables import cells
from anyloss.terms.levels import Positions


def table_of(*cells, separator="\t"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}7\n" for cell in cells)


def told(table):
    return " ".join(table.notices)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["$65,548 ", "-$5", "$-6", "($1,200.50)"], [65548, -5, -6, -1200.5]),
        (["24%", "+1.5 %", "−3%"], [24, 1.5, -3]),
        (["1,234", "2,192,098", "12,34,567"], [1234, 2192098, 1234567]),
        (["1.234", "1.234,5 €", "1\u00a0234,5"], [1234, 1234.5, 1234.5]),
        (["1,234", "0,5", "1,5E-3"], [1.234, 0.5, 0.0015]),
        (["-.17", "3504.", "1e+3", "1'000"], [-0.17, 3504, 1000, 1000]),
        (["1", "NA", "n/a", "?", "***", "-", "None", "#DIV/0!", "NaN", " ", "2"], [1, 2]),
        (["Yes", " no", "NA", "YES"], [1, 0, 1]),
        (["TRUE", "false"], [1, 0]),
        (
            ["1970-01-02", "1970/1/3", "4 Jan 1970", "January 5, 1970", "06.01.1970"],
            [1, 2, 3, 4, 5],
        ),
        (["13/01/1970", "02/01/70"], [12, 1]),
        (["1/13/70", "2/1/70 6:00 PM"], [12, 31.75]),
        (["1970-01-02T06:00:00Z", "1970-01-02 12:00:00+06:00"], [1.25, 1.25]),
    ],
)
def test_cells_mean_what_people_mean_by_them(read_text, written, values):
    assert read_text(table_of(*written))[1]["x"] == values


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from(".,"))
def test_grouped_money_is_read_back(cents, decimal):
    marks = str.maketrans(",.", ".," if decimal == "," else ",.")
    written = pl.Series([f"€{amount / 100:,.2f}".translate(marks) for amount in cents])
    values, stray = cells.read(written, Meaning("number", decimal))
    assert (values.tolist(), stray) == ([amount / 100 for amount in cents], None)


@given(
    st.dates(datetime.date(1970, 1, 1), datetime.date(2068, 12, 31)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%d-%m-%y", "%d-%b-%y", "%B %d, %Y", "%d.%m.%Y"]),
)
def test_dates_are_read_back(date, spelling):
    values, _ = cells.read(pl.Series([date.strftime(spelling)]), Meaning("date", None, "dmy"))
    assert values[0] == (date - datetime.date(1970, 1, 1)).days


def test_what_can_be_read_two_ways_names_the_option_that_settles_it(read_text):
    numbers, dates = table_of("1,234", "5,678"), table_of("03/04/1970", "01/02/1970")
    with pytest.raises(InputError, match=r'"1,234".*--decimal'):
        read_text(numbers)
    with pytest.raises(InputError, match=r'"03/04/1970".*--date-order'):
        read_text(dates)
    with pytest.raises(InputError, match="--decimal"):
        read_text(table_of("1.234", "5.678", separator=";"))
    assert read_text(numbers, decimal=",")[1]["x"] == [1.234, 5.678]
    assert read_text(dates, date_order="mdy")[1]["x"] == [62, 1]


def test_another_column_can_settle_the_decimal_mark(read_text):
    assert read_text("x;y\n1.234;0,5\n5.678;2\n")[1]["x"] == [1234, 5678]


def test_in_a_comma_separated_file_commas_group_thousands_and_it_is_said(read_text):
    table, columns = read_text(table_of('"1,234"', '"5,678"', separator=","))
    assert columns["x"] == [1234, 5678]
    assert "--decimal" in told(table)


def test_levels_that_differ_by_case_or_spaces_are_one(read_text):
    _, columns = read_text(table_of("Oslo", " oslo ", "Oslo", "Bern", "BERN", "Bern"))
    assert columns == {"x=Oslo": [1, 1, 1, 0, 0, 0], "y": [7] * 6}


def test_the_way_an_accent_is_stored_does_not_change_the_first_level(read_text):
    assert "x=A\u030arhus" in read_text(table_of(*["Oslo", "A\u030arhus"] * 2))[1]


def test_none_is_a_level_and_so_is_na_among_codes(read_text):
    assert "x=None" in read_text(table_of("None", "Brick", "NA") + "None\t1\nBrick\t1\n")[1]
    assert read_text(table_of(*["Brick", "Wood", "NA"] * 2))[0].dropped == 2
    assert read_text(table_of(*["EU", "APAC", "NA"] * 2))[1]["x=NA"] == [0, 0, 1] * 2


def test_codes_padded_with_zeros_are_a_category(read_text):
    assert "x=10001" in read_text(table_of(*["02134", "10001"] * 2))[1]
    assert read_text(table_of("01", "02", "01", "12"))[1]["x"] == [1, 2, 1, 12]


@pytest.mark.parametrize("code", ["940{:02}-1234", "10.0.{}.1", "{}-99"])
def test_codes_with_no_letters_are_a_category(read_text, small_pieces, code):
    _, columns = read_text(table_of(*[code.format(k) for k in range(50)] * 3))
    assert (len(columns), sum(columns[f"x={code.format(7)}"])) == (50, 3)


@pytest.mark.parametrize("heading", ["", "Unnamed: 0", "...1"])
def test_the_index_of_a_filtered_frame_is_left_out(read_text, heading):
    assert list(read_text(f"{heading},x,y\n0,1,5\n4,2,7\n9,4,9\n")[1]) == ["x", "y"]


def test_seasons_are_not_months(read_text):
    assert "x=2019-20" in read_text(table_of(*["2010-11", "2011-12", "2019-20"] * 2))[1]


def test_levels_are_those_of_the_rows_that_are_used(read_text):
    _, columns = read_text("c,y\na,\na,\nb,1\nb,2\nc,3\nc,4\n")
    assert list(columns) == ["c=c", "y"]


@pytest.mark.parametrize(
    "written",
    [["1", "2", "1", "12o"], ["5", "5", "5", "ten"], ["2020-01-01"] * 3 + ["2020-02-30"]],
)
def test_a_stray_word_is_an_error_that_names_the_row_and_the_cell(read_text, written):
    with pytest.raises(InputError, match=rf'in row 5 \("{written[-1]}"\).*--ignore x'):
        read_text(table_of(*written))


def test_one_word_in_most_rows_does_not_make_numbers_a_category(read_text):
    with pytest.raises(InputError, match="pending"):
        read_text(table_of(*range(30), *["pending"] * 100))


def test_category_accepts_numbers_and_words_together(read_text):
    _, columns = read_text(table_of("1", "2", "1", "3+"), features=["category(x)"])
    assert list(columns) == ["x=2", "x=3+", "y"]


def test_names_empty_columns_and_row_numbers_are_left_out_unless_named(read_text):
    content = ",id,name,blank,x,y\n0,3,Ann,,1,5\n1,1,Bo,,2,7\n2,2,Cy,,3,9\n"
    table, columns = read_text(content)
    assert list(columns) == ["x", "y"]
    assert all(f'"{name}"' in told(table) for name in ("column1", "id", "name", "blank"))
    _, columns = read_text(content, features=[".", "ID", "name"])
    assert set(columns) == {"x", "id", "name=Bo", "name=Cy", "y"}


def test_an_id_that_does_not_count_rows_is_kept(read_text):
    assert read_text("id,y\n1,2\n5,3\n2,9\n")[1]["id"] == [1, 5, 2]


@pytest.mark.parametrize("last", ["Total,10,26", ",10,26", "Grand total,,26", "2020-23,10,26"])
def test_a_row_of_totals_is_left_out(read_text, last):
    table, columns = read_text("year,x,y\n2020,1,5\n2021,2,6\n2022,3,7\n2023,4,8\n" + last)
    assert columns["y"] == [5, 6, 7, 8]
    assert (table.dropped, "row 6" in told(table)) == (0, True)


@pytest.mark.parametrize("x", [[1, 2, 3], [2**k for k in range(14)], [0, 0, 0, 0, 0, 0]])
def test_a_last_row_that_adds_up_by_chance_is_kept(read_text, x):
    assert read_text("x,y\n" + "".join(f"{v},{2 * v}\n" for v in x))[1]["x"] == x


def test_a_column_whose_gaps_cost_most_rows_is_named(read_text):
    table, _ = read_text("a,b,y\n1,,2\n2,,3\n3,,5\n4,1,6\n5,2,9\n")
    assert '"b" is missing in 3 of 5 rows' in told(table)


def test_weights_and_the_columns_of_the_loss_are_not_features(read_text):
    table, columns = read_text("x,W,Cost,Y \n1,2,3,4\n5,6,7,8\n", weights="w", data=["cost"])
    (piece,) = table.pieces
    assert list(columns) == ["x", "Y"]
    assert (piece.weights.tolist(), piece.data["cost"].tolist()) == ([2, 6], [3, 7])


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "prise"}, 'Did you mean "price"'),
        ({"target": "city"}, 'must hold numbers, but it holds text, such as "Oslo"'),
        ({"ignore": ["aera"]}, 'Did you mean "area"'),
        ({"ignore": ["area", "city"]}, "No column is left"),
        ({"features": ["log(area)"]}, "no finite value in row 3"),
        ({"features": ["price / 2"]}, "cannot also be"),
        ({"weights": "area"}, "negative weight in row 3"),
        ({"data": ["margin"]}, 'The loss uses "margin"'),
    ],
)
def test_roles_that_cannot_work_are_refused(read_text, roles, message):
    with pytest.raises(InputError, match=message):
        read_text("area,city,price\n1,Oslo,5\n-2,Oslo,6\n", **{"target": "price"} | roles)


@pytest.mark.parametrize("slip", ["Oslo.", "\uff2fslo"])
def test_a_closing_mark_or_a_wide_letter_makes_no_new_level(read_text, slip):
    table, columns = read_text("city,y\n" + "Oslo,1\nBern,2\n" * 3 + f"{slip},3\n")
    assert columns == {"city=Oslo": [1, 0] * 3 + [1], "y": [1, 2] * 3 + [3]}
    assert table.notices == []


@pytest.mark.parametrize(
    "levels",
    [["x²", "x2", "x₂"], ["①", "1"], ["10²", "102"], ["1.", "1"], ["0.5-", "1.0-", "1.5-"]],
)
def test_levels_that_only_look_alike_stay_apart(read_text, levels):
    written = [*levels, "a", "b", "c", "d"] * 3
    _, columns = read_text(table_of("(none)", *written))
    for level in levels:
        assert columns[f"x={level}"] == [0, *(cell == level for cell in written)]


@pytest.mark.parametrize(("usual", "rare"), [("1", "\uff11"), ("\uff11", "1")])
def test_a_wide_digit_is_the_same_level(read_text, usual, rare):
    _, columns = read_text(table_of(usual, usual, rare, "01", *["(a)", "b"] * 3))
    assert columns[f"x={usual}"] == [1, 1, 1] + [0] * 7


def test_a_new_spelling_finds_the_closest_level():
    positions = Positions(["Oslo", "Oslo.", "007"])
    assert [positions[text] for text in ("oslo", "OSLO.", "7", "Bern")] == [0, 1, 2, -1]


@pytest.mark.parametrize(
    "values",
    [[10, 20, 50, 10], [1950, 1955, 1960], [1950, 1953, 1961], [0, 5, 10], [1, 1, 4, 4], [1, 500]],
)
def test_an_unnamed_first_column_that_is_no_index_is_kept(read_text, values):
    _, columns = read_text(",x,y\n" + "".join(f"{value},1,2\n" for value in values))
    assert columns["column1"] == values


def test_the_index_of_a_shuffled_sample_is_left_out(read_text, small_pieces):
    rows = "".join(f"{i * 37 % 1009},1,2\n" for i in range(400))
    assert list(read_text(",x,y\n" + rows)[1]) == ["x", "y"]


@pytest.mark.parametrize(
    "written", [["1", "2", "3+"], ["a", "b", "c"], ["007", "012", "100"]], ids=lambda w: w[-1]
)
@pytest.mark.parametrize("first", [".", "x"])
def test_category_takes_the_place_of_a_column_with_the_same_levels(read_text, written, first):
    _, columns = read_text(table_of(*written * 2), features=[first, "category(x)"])
    assert list(columns) == [f"x={written[1]}", f"x={written[2]}", "y"]


def test_category_stands_beside_a_column_of_numbers(read_text):
    _, columns = read_text(table_of(1, 2, 3), features=[".", "category(x)"])
    assert list(columns) == ["x", "x=2", "x=3", "y"]


@pytest.mark.parametrize(
    "values",
    [
        [9.99, 9.99, 4.99, 19.99, 9.99, -9.99, 14.99, 9.99, -9.99, 4.99, 9.99],
        [99.99, 99.99, 89.5, 120, -99.99, -99.99],
        [4.5, 5.25, 6, -9.99, -9.99],
        [*range(23), -9, -9],
    ],
)
def test_refunds_and_cold_days_are_kept_with_a_notice(read_text, values):
    table, columns = read_text(table_of(*values))
    assert columns["x"] == values
    assert f"pass --na {min(values)}." in told(table)
