"""A stream of bytes -> UTF-8 text, in pieces that end where a row ends."""

import codecs
from collections.abc import Iterator
from itertools import chain
from typing import IO

from anyloss.errors import InputError

MAX_ROW = 16 * 2**20
# The first lines are read as text throughout, to learn what the columns hold, so they are few.
FIRST_PIECE = 2**16
FIRST_LINES = 8
PIECE = 8 * 2**20

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BINARY = (
    "The file is binary, or text in an unusual encoding. Give CSV or other text in UTF-8, Excel "
    "or Parquet."
)


def pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """Whole rows with plain line ends."""
    rest = b""
    for text in _as_utf8(_chunks(stream)):
        if b"\0" in text:
            raise InputError(_BINARY)
        text = rest + text
        end = _last_row_end(text)
        text, rest = text[:end], text[end:]
        if len(rest) > MAX_ROW:
            raise InputError(f"A row is longer than the limit of {MAX_ROW >> 20} MB.")
        if text:
            yield _plain_line_ends(text)
    if rest:
        yield _plain_line_ends(rest)


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    size, lines = FIRST_PIECE, 0
    # Reading on to a line end spares a copy: most pieces then need no cutting or joining.
    while raw := stream.read(size) + stream.readline(FIRST_PIECE):
        yield raw
        if lines < FIRST_LINES:
            lines += max(raw.count(b"\n"), raw.count(b"\r"))
            size = FIRST_PIECE if lines < FIRST_LINES else PIECE


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    # ASCII reads the same in UTF-8 and Windows-1252, so the choice can wait for other text.
    for raw in chunks:
        if raw.isascii():
            yield raw
            continue
        try:
            yield from map(str.encode, codecs.iterdecode(chain([raw], chunks), _encoding(raw)))
        except UnicodeError:
            raise InputError("The file mixes text encodings. Save it again as UTF-8.") from None


def _encoding(raw: bytes) -> str:
    from charset_normalizer import from_bytes

    end = len(raw)
    while len(raw) >= FIRST_PIECE and end and (end % 2 or raw[end - 1] > 127):
        end -= 1  # a full chunk may stop inside a character
    # A table is not prose: judged by how its text looks, "−3%" in UTF-8 loses to its own garbling.
    # With one character to judge, the first encoding in which all the bytes are valid wins.
    found = from_bytes(
        raw[:end],
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if found is None:
        raise InputError(_BINARY)
    return "utf_8_sig" if found.encoding == "utf_8" else found.encoding


def _last_row_end(text: bytes) -> int:
    """The offset after the last line end that is outside quotes."""
    mark = b"\n" if b"\n" in text else b"\r"
    last = end = text.rfind(mark, 0, len(text) - (mark == b"\r")) + 1
    inside = b'"' in text and text.count(b'"', 0, end) % 2
    while inside and end:
        if last - end > 2**20:
            return last  # no cell is that long: the quote is a stray one, as in 5" pipe
        earlier = text.rfind(mark, 0, end - 1) + 1
        inside ^= text.count(b'"', earlier, end) % 2
        end = earlier
    return end


def _plain_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
