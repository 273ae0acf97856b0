"""Text packed with gzip, bzip2 or xz -> all of its bytes, or an error."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from typing import IO, Any, cast

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)

_BLOCK = 2**16


def unpacked(file: IO[bytes], first_bytes: bytes) -> IO[bytes]:
    """The file's content, which raises one of `DAMAGE` where it is damaged or cut short."""
    if first_bytes.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.open(file))
    if re.match(b"BZh[1-9](1AY&|\x17rE8)", first_bytes):
        return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor))
    if first_bytes.startswith(b"\xfd7zXZ"):
        return io.BufferedReader(_Streams(file, lzma.LZMADecompressor))
    return file


class _Streams(io.RawIOBase):
    """Packed streams one after another, as `cat` and parallel packers write them.

    `bz2.open` and `lzma.open`, and the libraries built on them, take padding or a damaged stream
    after the first for the end of the file, and say nothing.
    """

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._decompressor = file, decompressor
        self._stream = decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            packed = b""
            if self._stream.eof:
                if not (packed := self._after_padding()):
                    return 0
                self._stream = self._decompressor()
            elif self._stream.needs_input and not (packed := self._file.read(_BLOCK)):
                raise EOFError
            content = self._stream.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _after_padding(self) -> bytes:
        packed = self._stream.unused_data.lstrip(b"\0")
        while not packed and (block := self._file.read(_BLOCK)):
            packed = block.lstrip(b"\0")
        return packed
