"""The archive of a workbook, checked and made fit for the library that reads its cells."""

import io
import re
import zipfile
from typing import IO

import polars as pl

from anyloss.errors import InputError

MAX_UNPACKED = 256 * 2**20
MAX_CELLS = 20_000_000

UNSAVED = "=unsaved"  # stands in a cell whose formula has no saved value

_FILLED_CELL = r'<(?:\w+:)?c [^>]*?r="[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?>'
_FORMULA_CELL = re.compile(
    rb"<(?P<ns>\w+:|)c (?P<attributes>[^>]*)><(?P=ns)f(?: [^>]*)?(?:/>|>[^<]*</(?P=ns)f>)"
    rb"(?:<(?P=ns)v>(?P<value>[^<]*)</(?P=ns)v>|<(?P=ns)v ?/>)?</(?P=ns)c>"
)
# The library refuses a whole sheet for one of the errors that Excel has gained since 2018.
_NEWER_ERROR = re.compile(rb"v>#(?:SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!<")


def prepared(file: IO[bytes]) -> bytes:
    """The workbook, with newer errors as #N/A, and `UNSAVED` for formulas that have no value."""
    archive = zipfile.ZipFile(file)
    _check_size(archive)
    names = archive.namelist()
    settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in names else b""
    uncalculated = b'fullCalcOnLoad="1"' in settings
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in dict.fromkeys(names):
            content = archive.read(name)
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
                content = _marking_unsaved(_NEWER_ERROR.sub(b"v>#N/A<", content), uncalculated)
            written.writestr(name, content)
    return copy.getvalue()


def _marking_unsaved(sheet: bytes, uncalculated: bool) -> bytes:
    if b"</f>" not in sheet and b":f>" not in sheet:
        return sheet
    # A program that cannot calculate saves no value, or else 0 for every formula.
    values = (cell["value"] for cell in _FORMULA_CELL.finditer(sheet))
    placeholders = uncalculated and all(value in (None, b"", b"0") for value in values)

    def marked(cell: re.Match[bytes]) -> bytes:
        if b't="str"' in cell["attributes"] or (cell["value"] and not placeholders):
            return cell[0]
        ns, attributes = cell["ns"], re.sub(rb'\bt="\w*"', b"", cell["attributes"])
        value = b"<%sv>%s</%sv>" % (ns, UNSAVED.encode(), ns)
        return b'<%sc %s t="str">%s</%sc>' % (ns, attributes, value, ns)

    return _FORMULA_CELL.sub(marked, sheet)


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
