"""A sheet of an Excel workbook."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import IO

import fastexcel
import polars as pl

from anyloss import zones
from anyloss.columns import Meaning, listed, loose, quoted
from anyloss.errors import InputError, did_you_mean
from anyloss.tables import xlsx
from anyloss.tables.batches import Batch
from anyloss.tables.ending import Ending
from anyloss.tables.layout import SAMPLE_ROWS, find_layout

# Excel keeps a duration as days, which the library shows as a date counted from 1899.
_EARLY_DATE = r"^(189|19[0-2])[0-9]-[0-9]{2}-[0-9]{2} [0-9]{2}:"
_MILLISECONDS_A_DAY = 86_400_000
_GROUPED = r"^-?[1-9][0-9]{0,2}(\.[0-9]{3})?$"

# It would otherwise remark on every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


class Workbook:
    separator = None

    def __init__(
        self, file: IO[bytes], expected: Collection[str], gaps: Collection[str], sheet: str | None
    ) -> None:
        is_archive = file.read(2) == b"PK"
        file.seek(0)
        self._book = fastexcel.read_excel(xlsx.prepared(file) if is_archive else file.read())
        self._name, notices = _choose(self._book, sheet, expected)
        self._gaps = gaps
        self.notices: list[str] = []
        texts = self._cells("string")
        layout = find_layout(_top(texts), expected, gaps)
        self.layout = replace(layout, notices=layout.notices + notices)
        self._texts = texts[layout.start :]

    def batches(
        self, needed: Collection[str], numeric: Collection[str], known: Mapping[str, Meaning]
    ) -> Iterator[Batch]:
        names = self.layout.names
        # Read as text, a number keeps only nine decimals, so the numbers are read again.
        numbers = self._cells("float")[self.layout.start :]
        columns = map(self._column, range(len(names)), self._texts, numbers, map(known.get, names))
        frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
        ending = Ending(self.layout, self._gaps, self.notices, predicting=bool(known))
        for batch in ending.table([Batch.starting_at(self.layout.start + 1, frame)]):
            for cells in (batch.frame[name] for name in needed):
                if cells.dtype == pl.String and (at := cells.index_of(xlsx.UNSAVED)) is not None:
                    raise InputError(
                        f"Column {quoted(cells.name)} has a formula with no saved value in "
                        f"{batch.origin.where(at)}. Open the workbook in Excel and save it, so "
                        "that its formulas are calculated."
                    )
            yield batch

    def _column(
        self, at: int, texts: pl.Series, numbers: pl.Series, known: Meaning | None
    ) -> pl.Series:
        dotted = texts.str.contains(".", literal=True)
        if (
            dotted.any()
            and texts.str.contains(_GROUPED).all()
            and self._stored_type(at, dotted) == "string"
        ):
            # 1.234 is plain as a number, but typed as text it depends on the sheet's decimal mark.
            return texts
        early = texts.str.contains(_EARLY_DATE).fill_null(False)
        # A model of format 1 was fitted on durations as those dates, and still expects them.
        if early.any() and not (known and known.zone == zones.OWN):
            days = self._durations.to_series(at).dt.total_milliseconds() / _MILLISECONDS_A_DAY
            # No date is below 1, so a column that is was formatted as a time.
            is_time = (days < 1).any() and 2 * early.sum() > days.count()
            if is_time or self._stored_type(at, early) == "duration":
                timed = days.is_not_null() & numbers.is_null()
                texts = days.cast(pl.String).zip_with(timed, texts)
                numbers = days.zip_with(timed, numbers)
        return _merged(texts, numbers)

    def _cells(self, kind: "fastexcel.DType") -> pl.DataFrame:
        sheet = self._book.load_sheet(self._name, header_row=None, skip_rows=0, dtypes=kind)
        return sheet.to_polars()

    @cached_property
    def _durations(self) -> pl.DataFrame:
        return self._cells("duration")[self.layout.start :]

    def _stored_type(self, at: int, among: pl.Series) -> str:
        """The type of one cell, the first `among` a column's: a whole column may mix types."""
        row = self.layout.start + among.arg_true()[0]
        sheet = self._book.load_sheet(
            self._name, header_row=None, skip_rows=row, n_rows=1, schema_sample_rows=1
        )
        return sheet.selected_columns[at].dtype


def _top(texts: pl.DataFrame) -> list[tuple[str, ...]]:
    return texts.head(SAMPLE_ROWS).fill_null("").rows()


def _merged(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column as numbers if that is all it holds, or else as text with every digit."""
    shown = texts.cast(pl.Float64, strict=False)
    # Booleans and dates also have a value as numbers, and a code such as 007 is text.
    is_number = shown.is_not_null() & numbers.is_not_null() & ~texts.str.contains("^0[0-9]")
    if is_number.sum() == texts.count():
        return numbers.set(texts.is_null(), None)
    exact = numbers.cast(pl.String).str.strip_suffix(".0")
    return exact.zip_with(is_number, texts.str.strip_suffix(" 00:00:00"))


def _choose(
    book: fastexcel.ExcelReader, sheet: str | None, expected: Collection[str]
) -> tuple[str, tuple[str, ...]]:
    """The sheet asked for, or else the first that has an expected column, with a notice.

    A hidden sheet is read only if no visible one has such a column.
    """
    names = book.sheet_names
    if sheet is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        known = numbered | {loose(name): name for name in names}
        if loose(sheet) not in known:
            hint = did_you_mean(sheet, names) or f" The sheets are {listed(names)}."
            raise InputError(f'There is no sheet "{sheet}".{hint}')
        names = [known[loose(sheet)]]
    found, visible = {}, {}
    for name in names:
        top = book.load_sheet(name, header_row=None, n_rows=SAMPLE_ROWS, dtypes="string")
        found[name] = {loose(cell) for row in _top(top.to_polars()) for cell in row} - {""}
        visible[name] = top.visible == "visible"
    filled = [name for name in names if found[name]]
    if not filled:
        raise InputError(f"The {'workbook' if sheet is None else 'sheet'} is empty.")
    hits = {name: len(found[name] & set(map(loose, expected))) for name in filled}
    name = max(filled, key=lambda name: (hits[name] > 0, visible[name], hits[name]))
    others = listed([other for other in filled if other != name], "or")
    return name, (f'Read the sheet "{name}". Use --sheet for {others}.',) if others else ()
