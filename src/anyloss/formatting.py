"""Numbers and tables as plain text."""

import math
from collections.abc import Sequence
from unicodedata import combining, east_asian_width


def printable(text: str) -> str:
    """Text from a file, unable to move a terminal's cursor or to start a line of its own."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def number(value: float | None, digits: int = 8) -> str:
    """A number for people, with no exponent at everyday sizes.

    >>> number(4710777913.25), number(2 / 3, 3), number(None)
    ('4710777913', '0.667', 'undefined')
    """
    if value is None or math.isnan(value):
        return "undefined"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Rows of cells as lines. The first `left` columns are set left, and the others right.

    >>> print(aligned([["東京", "1"], ["Oslo", "22"]]))
    東京   1
    Oslo  22
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            (cell.ljust if at < left else cell.rjust)(width + len(cell) - _width(cell))
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def _width(cell: str) -> int:
    """On a terminal, where some characters are double and some have no width."""
    return sum(1 + (east_asian_width(char) in "WF") for char in cell if not combining(char))
