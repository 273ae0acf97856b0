"""Where a table ends in a text file or a sheet: notes may follow it, and a second table may not."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from anyloss.columns import loose, quoted
from anyloss.errors import InputError
from anyloss.tables.batches import Batch
from anyloss.tables.cells import is_gap
from anyloss.tables.layout import Layout, is_value, second_table

MAX_NOTES = 200  # rows

# Digits with no letters but those of an exponent or a timestamp.
_VALUE = r"^\P{L}*[0-9](\P{L}|[eETZ])*$"
# What opens a note even if a number follows, as in "Source: Census, 2020".
_CREDIT = re.compile(
    r"(?i)©|\(c\) *[0-9]{4}|copyright +[©(0-9]|(data )?(source|note)s? *:|page +[0-9]+ +of"
    r"|(last )?(exported|generated|printed|downloaded|updated)( *:| (on|at|by|from)\b)"
)
_FOOTNOTE = re.compile(r"[#*†(\[-]")
_REMARK = re.compile(r"(?i):|\b(total|copyright)\b")
_TOTALS = re.compile(r"(?i)(grand )?totals?(.*:)?")
_RULE = re.compile(r"[-=_*`]{3,}|\x1a")  # a line drawn under the table, or DOS's end of file
_SLIP = re.compile(r"[<>]|[-+]?[0-9]")  # how `5 kg` and `<LOD` start, and a heading seldom does
_SENTENCE = 5  # words; a name in a column of text seldom has as many


@dataclass(frozen=True)
class _Row:
    """A row is `apart` if an empty row is above it, with no values between."""

    number: int
    cells: list[str]
    has_value: bool
    ragged: bool
    apart: bool

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.cells))


class Ending:
    """Passes on the rows of the table, and adds to `notices` what it leaves out.

    A row that could be data is passed on with all above it, and is refused later if it is unfit.
    `gaps` are the user's own spellings of a missing value.
    """

    def __init__(
        self, layout: Layout, gaps: Collection[str], notices: list[str], predicting: bool
    ) -> None:
        self._layout, self._gaps, self._notices = layout, gaps, notices
        self._predicting = predicting
        self._held: list[Batch] = []  # what has come since the last row that was plainly data
        self._doubtful: list[_Row] = []  # its last rows
        self._latest: list[_Row] = []  # the last filled row so far, which may head the next batch
        self._last_filled = layout.start
        self._empty = self._empty_above_value = 0  # counts of the empty rows so far

    def table(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self._held.append(batch)
            self._take_in(batch)
            yield from self._release(self._doubtful[0].number if self._doubtful else np.inf)
        notes = next((row for row in self._doubtful if self._opens_notes(row)), None)
        yield from self._release(notes.number if notes else np.inf)
        if notes:
            last = self._doubtful[-1].number
            rows = f"row {last}" if last == notes.number else f"rows {notes.number} to {last}"
            self._notices.append(f"Left out {rows}, under the table: {quoted(notes.text)}.")

    def _release(self, end: float) -> Iterator[Batch]:
        """The rows held so far that are above row `end`."""
        held, self._held = self._held, []
        for batch in held:
            above = batch.origin.numbers < end
            if faults := [number for number in batch.faults if number < end]:
                raise InputError(batch.faults[min(faults)])
            if above.any():
                yield batch if above.all() else batch.take(above)
            if not above.all():
                self._held.append(batch.take(~above))

    def _take_in(self, batch: Batch) -> None:
        """Refuse a second table, and keep `_doubtful` up to date."""
        filled = np.flatnonzero(~batch.empty_rows())
        if not len(filled):
            return
        numbers = batch.origin.numbers[filled]
        has_value = _has_value(batch.frame, self._layout.numeric)[filled]
        ragged = np.isin(numbers, list(batch.faults))
        apart = self._apart(numbers, has_value)

        def row(at: int) -> _Row:
            cells = batch.frame.row(int(filled[at]))
            texts = ["" if cell is None else str(cell).strip() for cell in cells]
            return _Row(int(numbers[at]), texts, has_value[at], ragged[at], apart[at])

        # Headings hold no value, and the row below them does.
        above_values = map(row, np.flatnonzero(~has_value[:-1] & has_value[1:])[:MAX_NOTES])
        for candidate in chain(self._latest if has_value[0] else [], above_values):
            if self._is_header(candidate):
                raise second_table(candidate.number)
        self._latest = [row(-1)]

        tail: list[_Row] = []
        for at in reversed(range(len(filled))):
            if len(tail) == MAX_NOTES or self._ends_doubt(last := row(at)):
                self._doubtful = []
                break
            tail.append(last)
        self._doubtful = [*self._doubtful, *reversed(tail)][-MAX_NOTES:]

    def _apart(self, numbers: np.ndarray, has_value: np.ndarray) -> np.ndarray:
        """Which of these filled rows have more empty rows above them than the last value had."""
        empty = self._empty + np.cumsum(np.diff(numbers, prepend=self._last_filled) - 1)
        above_value = np.maximum.accumulate(np.r_[self._empty_above_value, empty * has_value])
        self._last_filled, self._empty = numbers[-1], empty[-1]
        self._empty_above_value = above_value[-1]
        return empty > above_value[:-1]

    def _ends_doubt(self, row: _Row) -> bool:
        """Totals look like data, but may stand among the notes as well as above them."""
        return self._could_be_data(row) and not _TOTALS.fullmatch(self._first(row)[1])

    def _could_be_data(self, row: _Row) -> bool:
        if row.ragged:
            return False
        words, numeric = self._words(row), self._layout.numeric
        fits = all(is_value(words[at]) for at in numeric & words.keys())
        # One cell of text is no use to a fit, but may be all that a prediction needs.
        if fits and (self._predicting or (numeric and numeric <= words.keys())):
            return True
        if self._is_labelled(row) and (row.apart or not fits):
            return False
        at, first = self._first(row)
        if at in numeric and (first.endswith(":") or len(first.split()) >= _SENTENCE):
            return False
        return row.has_value or len(words) > 1

    def _is_labelled(self, row: _Row) -> bool:
        """Whether a row starts as a credit does, or as totals that hold no values."""
        is_totals = not row.has_value and _TOTALS.fullmatch(self._first(row)[1])
        return bool(is_totals or _CREDIT.match(row.text))

    def _first(self, row: _Row) -> tuple[int, str]:
        return next(iter(self._words(row).items()), (0, ""))

    def _words(self, row: _Row) -> dict[int, str]:
        cells = enumerate(row.cells)
        return {
            at: cell for at, cell in cells if not is_gap(cell) and loose(cell) not in self._gaps
        }

    def _is_header(self, row: _Row) -> bool:
        words = self._words(row)
        if row.has_value or len(set(words.values())) < 2 or _CREDIT.match(row.text):
            return False
        if list(map(loose, row.cells)) == list(map(loose, self._layout.header or ())):
            return True
        cells = (words[at] for at in self._layout.numeric & words.keys())
        over_numbers = {cell for cell in cells if not _SLIP.match(cell)}
        return len(over_numbers) > 1 or (row.apart and (row.ragged or bool(over_numbers)))

    def _opens_notes(self, row: _Row) -> bool:
        """A row that is cut short, or has a slip or a gap, must not pass for a note."""
        if self._could_be_data(row):
            return False
        if self._is_labelled(row) or (row.ragged and _RULE.fullmatch(row.text)):
            return True
        at, first = self._first(row)
        if not any(map(str.isalpha, first)):
            return False
        among_numbers = at in self._layout.numeric
        if row.has_value:
            return row.apart and (among_numbers or first.endswith(":"))
        if _FOOTNOTE.match(first):
            return True
        is_sentence = len(row.text.split()) >= _SENTENCE
        if not among_numbers and (self._predicting or len(self._words(row)) > 1):
            # A long name may start a row that has lost a cell, or gained one at a comma.
            return is_sentence and row.text.endswith(".")
        if row.apart or is_sentence or _REMARK.search(first):
            return True
        is_phrase = len(first.split()) > 2
        return (is_phrase or row.ragged) if among_numbers else (is_phrase and row.ragged)


def _has_value(frame: pl.DataFrame, numeric: Collection[int]) -> np.ndarray:
    """Which rows hold a number or a date. The first column of numbers usually settles that."""
    found = np.zeros(frame.height, bool)
    columns = frame.get_columns()
    for at in sorted(
        range(frame.width), key=lambda at: (columns[at].dtype == pl.String, at not in numeric)
    ):
        rows = np.flatnonzero(~found)
        if not len(rows):
            break
        cells = columns[at][rows] if found.any() else columns[at]
        valued = cells.str.contains(_VALUE) if cells.dtype == pl.String else cells.is_not_nan()
        found[rows] = valued.fill_null(False).to_numpy()
    return found
