"""A sheet of an Excel workbook."""

import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO

import fastexcel
import polars as pl

from anyloss.errors import InputError, did_you_mean
from anyloss.tables.batches import Batch
from anyloss.tables.columns import listed, loose
from anyloss.tables.layout import SAMPLE_ROWS, find_layout

MAX_UNPACKED = 256 * 2**20
MAX_CELLS = 20_000_000

_FILLED_CELL = r'<(?:\w+:)?c [^>]*?r="[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?>'


class Workbook:
    separator = None

    def __init__(self, file: IO[bytes], expected: Collection[str], sheet: str | None) -> None:
        if zipfile.is_zipfile(file):
            _check_size(zipfile.ZipFile(file))
        file.seek(0)
        book = fastexcel.read_excel(file.read())
        name, notices = _choose(book, sheet, expected)
        # Read as text, a number keeps only nine decimals, so the numbers are read again.
        texts, numbers = (_cells(book, name, kind) for kind in ("string", "float"))
        layout = find_layout(_top(texts), expected)
        self.layout = replace(layout, notices=layout.notices + notices)
        texts, numbers = texts[layout.start :], numbers[layout.start :]
        columns = list(map(_merged, texts, numbers))
        if doubtful := [at for at, cells in enumerate(texts) if _could_be_grouped(cells)]:
            # 1.234 is plain as a number, but typed as text it depends on the sheet's decimal mark.
            stored = book.load_sheet(name, header_row=None, skip_rows=layout.start)
            for at, column in enumerate(stored.selected_columns):
                if at in doubtful and column.dtype == "string":
                    columns[at] = texts.to_series(at)
        self._frame = pl.DataFrame(dict(zip(layout.names, columns, strict=True)))

    def batches(self, plain: Collection[str]) -> Iterator[Batch]:
        yield Batch.starting_at(self.layout.start + 1, self._frame)


def _could_be_grouped(texts: pl.Series) -> bool:
    grouped = texts.str.contains(r"^-?[1-9][0-9]{0,2}(\.[0-9]{3})?$")
    return grouped.all() and texts.str.contains(".", literal=True).any()


def _cells(book: fastexcel.ExcelReader, name: str, kind: "fastexcel.DType") -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars()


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
    """The sheet asked for, or else the first that has an expected column, with a notice."""
    names = book.sheet_names
    if sheet is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        known = numbered | {loose(name): name for name in names}
        if loose(sheet) not in known:
            hint = did_you_mean(sheet, names) or f" The sheets are {listed(names)}."
            raise InputError(f'There is no sheet "{sheet}".{hint}')
        names = [known[loose(sheet)]]
    found = {}
    for name in names:
        top = book.load_sheet(name, header_row=None, n_rows=SAMPLE_ROWS, dtypes="string")
        found[name] = {loose(cell) for row in _top(top.to_polars()) for cell in row} - {""}
    filled = [name for name in names if found[name]]
    if not filled:
        raise InputError(f"The {'workbook' if sheet is None else 'sheet'} is empty.")
    name = max(filled, key=lambda name: len(found[name] & set(map(loose, expected))))
    others = listed([other for other in filled if other != name], "or")
    return name, (f'Read the sheet "{name}". Use --sheet for {others}.',) if others else ()


def _check_size(archive: zipfile.ZipFile) -> None:
    """Refuse a small file that would take a great deal of memory once it is opened."""
    members = archive.infolist()
    if not any(member.filename.startswith(("xl/", "content.xml")) for member in members):
        raise InputError("The file is a zip archive, and not a workbook. Unpack it first.")
    if (size := sum(member.file_size for member in members)) > MAX_UNPACKED:
        raise InputError(
            f"The workbook unpacks to {size >> 20:,} MB; the limit is {MAX_UNPACKED >> 20} MB. "
            "Save the sheet as CSV."
        )
    # A sheet is held as a full grid, so one value in a far corner would cost gigabytes.
    for member in members:
        with archive.open(member) as xml:
            rows, columns = _extent(xml)
        if rows * columns > MAX_CELLS:
            raise InputError(
                f"A sheet spans {rows:,} rows by {columns:,} columns; the limit is "
                f"{MAX_CELLS:,} cells. Clear any stray cell far from the table, or save as CSV."
            )


def _extent(xml: IO[bytes]) -> tuple[int, int]:
    """The last row and column with a value. Reading to the end also proves the declared size."""
    rows = columns = 0
    while text := xml.read(2**22):
        tags = pl.Series([text.decode("latin1")]).str.extract_all(_FILLED_CELL).explode()
        places = tags.str.extract_groups(r' r="([A-Z]+)([0-9]+)').struct.unnest().drop_nulls()
        letters, numbers = places
        rows = int(numbers.cast(pl.Int64).to_numpy().max(initial=rows))
        columns = max([columns, *map(_column_number, letters.unique())])
    return rows, columns


def _column_number(letters: str) -> int:
    """Columns are numbered from A, in base 26.

    >>> _column_number("AB")
    28
    """
    return sum(26**k * (ord(letter) - ord("A") + 1) for k, letter in enumerate(letters[::-1]))
