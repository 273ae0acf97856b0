"""Where the table is in a file: what separates its cells, and which row names its columns."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile

import polars as pl

from anyloss.columns import loose, shielded
from anyloss.errors import InputError
from anyloss.tables import dates
from anyloss.tables.cells import is_gap

SAMPLE_ROWS = 120
_MAX_UNIT_ROWS = 4
_MAX_SETTINGS = 5  # lines like `Year,2024` in a row; more of them are a table

_SEPARATORS = "\t;|, "
_SEVERAL_VALUES = re.compile(r",.*,|^(?!.*[0-9]:[0-9]) *\S+ +\S")
# Near enough to tell data from headings: a number with its signs, a date or a time.
_VALUE = re.compile(
    r"[-+−–($\s]*[.,]?\d+"
    r"((\.\d*|,\d+|[-+/:'’T\xa0\u2009\u202f]\d+|(?<![,.]\d) \d{3}| \d\d?:\d\d)*)"
    r"([eE][-+]?\d+)?\s?([%$]\)?|[)Z])?"
)
# Digits with no letters, a limit of detection or an infinity: no number, perhaps, but no unit.
_READING = re.compile(r"[\W_]*\d[\W\d_]*|[<>≤≥].*|[-+]?inf(inity)?")


@dataclass(frozen=True)
class Layout:
    """The column headings as written, or None, and the index of the first row of data.

    `numeric` are the places of the columns whose first rows are mostly numbers or dates.
    """

    header: tuple[str, ...] | None
    width: int
    start: int
    notices: tuple[str, ...] = ()
    numeric: frozenset[int] = frozenset()

    @cached_property
    def headings(self) -> list[str]:
        """What each column is called. One with no heading is `column1`, `column2`, and so on."""
        written = self.header or [""] * self.width
        return [text.strip() or f"column{at}" for at, text in enumerate(written, 1)]

    @cached_property
    def names(self) -> list[str]:
        """The headings, with a repeated one numbered to keep the columns apart."""
        taken = set(self.headings)
        seen: Counter[str] = Counter()
        names = []
        for heading in self.headings:
            seen[heading] += 1
            while seen[heading] > 1 and f"{heading} ({seen[heading]})" in taken:
                seen[heading] += 1
            names.append(heading if seen[heading] == 1 else f"{heading} ({seen[heading]})")
        return list(map(shielded, names))

    @cached_property
    def unnamed(self) -> set[str]:
        """Columns that the header leaves blank."""
        written = zip(self.names, self.header or (), strict=False)
        return {name for name, text in written if not text.strip()}


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Lines as rows of cells. A space stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: Sequence[str]) -> str:
    """The separator that gives the most even rows, and the most cells that read as values."""
    lines = [line for line in lines if line.strip()]
    if not is_value(lines[0]) and not re.search("[,;\t|]", lines[0]):
        one_column = all(map(is_value, lines[1:]))
        if one_column and not any(map(_SEVERAL_VALUES.search, lines[1:])):
            return "\t"  # any commas are inside the numbers, and any spaces inside the times
    scores = {}
    for separator in _SEPARATORS:
        try:
            rows = list(islice(split(lines, separator), SAMPLE_ROWS))
        except csv.Error:
            continue
        width = _commonest(len(row) for row in rows if len(row) > 1)
        even = [row for row in rows if len(row) == width]
        cells = [cell for row in even for cell in row[:50] if cell]
        values = sum(map(is_value, cells)) / max(len(cells), 1)
        if width > 1 and (values or separator != " "):
            # Spaces are in most text, so they must win clearly.
            scores[separator] = len(even) / len(rows) + values - 0.2 * (separator == " ")
    return max(scores, key=scores.__getitem__, default=",")


def find_layout(
    rows: Sequence[Sequence[str]],
    expected: Collection[str],
    gaps: Collection[str],
    spaced: bool = False,
) -> Layout:
    """Find the header among the first rows. One that holds an `expected` name is likeliest.

    `gaps` are the user's own spellings of a missing value.
    """
    filled = {at: row for at, row in enumerate(rows) if _count_filled(row)}
    values = {at: {j for j, c in enumerate(row) if is_value(c)} for at, row in filled.items()}
    body = _without_notes(filled, values)
    width = _commonest(len(rows[at]) for at in body)
    later = body[len(body) // 2 :]
    used = Counter(j for at in later for j, cell in enumerate(rows[at]) if cell.strip())
    hits = Counter(j for at in later for j in values[at])
    numeric = frozenset(j for j in hits if 2 * hits[j] > used[j])
    data = next((at for at in filled if 2 * len(values[at] & numeric) > len(numeric)), len(rows))

    def is_missing(cell: str) -> bool:
        return is_gap(cell) or loose(cell) in gaps

    wanted = {loose(name) for name in expected}
    merits = {}
    for at, row in filled.items():
        named = wanted & {loose(cell) for cell in _without_comment_mark(row, width)}
        if at > data:
            named = {name for name in named if not is_value(name)}
        words = _count_filled(row) - len(values[at])
        full = 2 * _count_filled(row) >= len(used) and (len(row) > 1 or width == 1)
        # A first row of data may have gaps, marked "NA" or "?", where a header would have names.
        over_numbers = (row[j] for j in numeric - values[at] if j < len(row))
        heads = at < data and not (values[at] & numeric and all(map(is_missing, over_numbers)))
        if full and (named or heads):
            fits = len(_without_comment_mark(row, width)) == width
            merits[at] = (len(named), fits, words, at if numeric and at < data else -at)
    if not merits:
        start = next(at for at, row in filled.items() if at == data or len(row) == width)
        while start < data < len(rows) and not values.get(start):
            start += 1
        return Layout(None, len(rows[start]), start, _skipped(filled, start), numeric)

    top = max(merits, key=merits.__getitem__)
    if any(_heads_table(at, rows, rows[top], wanted, values) for at in filled if at < top - 2):
        raise second_table(top + 1)
    header = _without_comment_mark(rows[top], width)
    notices = _skipped(filled, top)
    below = [row for at, row in filled.items() if at > top]
    if spaced and len(header) == width - 1 and _has_row_names(below):
        header = ["", *header]
    between = (at for at in filled if top < at < data)
    units = takewhile(lambda at: _is_units(rows[at], rows[data:], numeric, is_missing), between)
    start = max(islice(units, _MAX_UNIT_ROWS), default=top) + 1
    if start > top + 1:
        which = f"row {start}" if start == top + 2 else f"rows {top + 2} to {start}"
        notices += (f"Left out {which}, with units or codes where the columns have numbers.",)
    return Layout(tuple(header), len(header), start, notices, numeric)


def second_table(number: int) -> InputError:
    return InputError(
        f"A second table starts with the header in row {number}. Give each table its own file or "
        "sheet, or remove that header if its rows belong to the first."
    )


def _without_notes(
    filled: Mapping[int, Sequence[str]], values: Mapping[int, set[int]]
) -> list[int]:
    """The rows, less lines of prose at the end, which could outnumber those of a short table."""
    body = list(filled)
    while body and not values[body[-1]] and _count_filled(filled[body[-1]]) == 1:
        body.pop()
    return body if any(values[at] for at in body[-2:]) else list(filled)


def _heads_table(
    at: int,
    rows: Sequence[Sequence[str]],
    header: Sequence[str],
    wanted: set[str],
    values: Mapping[int, set[int]],
) -> bool:
    """Whether a row above the header names a wanted column, and has values below it there."""
    row = [loose(cell) for cell in rows[at]]
    named = {j for j, cell in enumerate(row) if cell in wanted} - values[at]
    # In a block of settings, such as `Variable,y` over `Year,2024`, a name is the value of one.
    is_setting = _count_filled(row) == 2 and row[0] not in map(loose, header)
    is_setting &= values.get(at + 1) == {1}
    below = range(at + 1, at + 1 + (_MAX_SETTINGS + 1 if is_setting else 2))
    return bool(named.intersection(*(values.get(each, ()) for each in below)))


def is_value(cell: str) -> bool:
    if len(cell) >= 60:
        return False
    if not cell.isascii():
        cell = "".join("$" if unicodedata.category(sign) == "Sc" else sign for sign in cell)
    return _VALUE.fullmatch(cell.strip()) is not None


def _count_filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _without_comment_mark(row: Sequence[str], width: int) -> Sequence[str]:
    """NumPy and gnuplot write the header as a comment, with the mark in a field of its own."""
    return row[1:] if row[0] == "#" and len(row) == width + 1 else row


def _has_row_names(rows: Sequence[Sequence[str]]) -> bool:
    """R's write.table numbers the rows, and gives that column no heading."""
    return all(row[0] == str(number) and row[-1] for number, row in enumerate(rows, 1))


def _is_units(
    row: Sequence[str],
    data: Sequence[Sequence[str]],
    numeric: Collection[int],
    is_missing: Callable[[str], bool],
) -> bool:
    """Whether a row has words over the numbers, and no cell that could be data: a reading, a date,
    or anything that recurs in its column."""
    filled = {j: loose(cell) for j, cell in enumerate(row) if not is_missing(cell)}
    words = [cell for j, cell in filled.items() if j in numeric]
    if not words or any(is_value(row[j]) or _READING.fullmatch(filled[j]) for j in filled):
        return False
    if any(filled.get(j) == loose(cell) for below in data for j, cell in enumerate(below)):
        return False
    if dates.parts(pl.Series(list(filled.values())))["year"].count():
        return False
    # Over the only column of numbers a word may be a slip, unless it is alone or in brackets.
    alone = len(row) > 1 and _count_filled(row) == 1
    several = sum(j < len(row) for j in numeric) > 1
    return several or alone or all(word[0] in "([" for word in words)


def _skipped(filled: Iterable[int], top: int) -> tuple[str, ...]:
    if not any(at < top for at in filled):
        return ()
    return (f"The table starts in row {top + 1}; what is above it was skipped.",)
