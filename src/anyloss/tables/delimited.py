"""CSV and its relatives. Polars reads each piece that is regular, and `csv` the others."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from anyloss.columns import Meaning
from anyloss.errors import InputError
from anyloss.tables.batches import Batch, Origin
from anyloss.tables.ending import Ending
from anyloss.tables.layout import SAMPLE_ROWS, find_layout, find_separator, split
from anyloss.tables.text import FIRST_LINES, MAX_ROW, pieces


class Delimited:
    separator: str

    def __init__(self, stream: IO[bytes], expected: Collection[str], gaps: Collection[str]) -> None:
        self._gaps = gaps
        self.notices: list[str] = []
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
        self._pieces = pieces(stream)
        lines: list[str] = []
        while len(lines) < FIRST_LINES and (piece := next(self._pieces, None)):
            lines += _lines(piece)
        sample = lines[:SAMPLE_ROWS]
        if not re.search(r'[^\s,;|"]', "".join(sample)):
            raise InputError("The file is empty.")
        self.separator = find_separator(sample)
        self.layout = find_layout(
            list(split(sample, self.separator)), expected, gaps, self.separator.isspace()
        )
        rest = iter(lines)
        list(islice(split(rest, self.separator), self.layout.start))
        self._head = "".join(rest).encode()

    def batches(
        self, needed: Collection[str], numeric: Collection[str], known: Mapping[str, Meaning]
    ) -> Iterator[Batch]:
        ending = Ending(self.layout, self._gaps, self.notices, predicting=bool(known))
        return ending.table(self._rows(numeric))

    def _rows(self, numeric: Collection[str]) -> Iterator[Batch]:
        number = self.layout.start + 1
        for text in filter(None, chain([self._head], self._pieces)):
            frame = self._regular(text, numeric)
            if frame is None and numeric:
                frame = self._regular(text, ())
            if frame is None:
                batch, count = self._irregular(text, number)
            else:
                batch, count = Batch.starting_at(number, frame), frame.height
            number += count
            yield batch

    def _regular(self, text: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        """The rows, provided that each has every cell and that quotes are used by the book."""
        separator = self.separator.encode()
        if b'"' in text and (self.separator == " " or separator + b' "' in text):
            return None
        if self.separator == " ":
            text = _single_spaced(text)
        schema = {name: pl.Float64 if name in numeric else pl.String for name in self.layout.names}
        # Polars takes text that starts like x^ for a zlib stream, so a line to skip goes before it.
        skip = int(text.startswith(b"x"))
        try:
            frame = pl.read_csv(
                b"\n" + text if skip else text,
                has_header=False,
                separator=self.separator,
                skip_lines=skip,
                schema=schema,
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.to_series(-1).has_nulls():
            # Polars fills a short row with nulls, so count the separators that it met.
            texts = [cells for cells in frame if cells.dtype == pl.String and b'"' in text]
            quoted = sum(
                cells.str.count_matches(self.separator, literal=True).sum() for cells in texts
            )
            if text.count(separator) - quoted != frame.height * (frame.width - 1):
                return None
        return frame

    def _irregular(self, text: bytes, first: int) -> tuple[Batch, int]:
        """The rows of a piece, and how many there were with its blank lines."""
        names, width = self.layout.names, self.layout.width
        required = max(
            (j + 1 for j, n in enumerate(names) if n not in self.layout.unnamed), default=0
        )
        # A mark after the text shows whether a quote was left open, for it is then swallowed.
        *records, mark = split(chain(_lines(text), ["end"]), self.separator)
        if mark != ["end"]:
            raise InputError(
                f"A quote opens in row {first + len(records)} and never closes. Is the end lost?"
            )
        rows, numbers, faults = [], [], {}
        for number, row in enumerate(records, first):
            if len(row) != width:
                if not "".join(row).strip() and width > 1:
                    continue
                if "".join(row[width:]).strip() or (row and len(row) < required):
                    faults[number] = _ragged(number, len(row), width)
                row = [*(row + [""] * width)[: width - 1], " ".join(row[width - 1 :]).strip()]
            rows.append(row)
            numbers.append(number)
        columns = zip(*rows, strict=True) if rows else [()] * width
        frame = pl.DataFrame(
            dict(zip(names, columns, strict=True)), dict.fromkeys(names, pl.String)
        )
        frame = frame.select(pl.all().replace("", None))
        return Batch(frame, Origin(np.array(numbers, int)), faults), len(records)


def _lines(text: bytes) -> io.StringIO:
    return io.StringIO(text.decode(), newline="\n")


def _single_spaced(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _ragged(number: int, found: int, width: int) -> str:
    advice = "Quote any cell that holds the separator" if found > width else "Mend or remove it"
    return (
        f"Row {number} has {found} cell{'s' * (found != 1)}, but the table has {width} "
        f"column{'s' * (width != 1)}. {advice}."
    )
