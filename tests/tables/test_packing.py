import bz2
import gzip
import lzma

import pytest

from anyloss.errors import InputError

FIRST = b"x,y\n" + b"".join(b"%d,%d\n" % (i, i * i) for i in range(300))
SECOND = b"".join(b"%d,%d\n" % (i, i * i) for i in range(300, 600))

pytestmark = pytest.mark.parametrize("packer", [gzip, bz2, lzma], ids=lambda m: m.__name__)


@pytest.mark.parametrize("padding", [0, 8, 200_000])
def test_every_stream_is_read(read_text, small_pieces, packer, padding):
    streams = [packer.compress(text) + bytes(padding) for text in (b"", FIRST, SECOND)]
    assert read_text(b"".join(streams))[1]["x"] == list(range(600))


@pytest.mark.parametrize("place", [0, 30, 300, -6])
def test_damage_anywhere_in_a_later_stream_is_refused(read_text, packer, place):
    second = bytearray(packer.compress(SECOND))
    second[place] ^= 0xFF
    with pytest.raises(InputError, match="damaged"):
        read_text(packer.compress(FIRST) + second)


@pytest.mark.parametrize("length", [1, 3, 300, -1])
def test_a_later_stream_that_is_cut_short_is_refused(read_text, packer, length):
    with pytest.raises(InputError, match="cut short"):
        read_text(packer.compress(FIRST) + packer.compress(SECOND)[:length])
