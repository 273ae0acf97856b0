"""A list that moves to disk once it outgrows memory."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Generic, TypeVar

MEMORY = 256 * 2**20

T = TypeVar("T")


@contextmanager
def naming_the_folder() -> Iterator[None]:
    """Let a full disk be reported as the temporary folder's, and not as the input's."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or f"{tempfile.gettempdir()} (set TMPDIR to use another)"
        raise


def scratch_file(owner: object) -> IO[bytes]:
    """A file with no name, which therefore vanishes however the process ends."""
    file = tempfile.TemporaryFile(prefix="anyloss-")  # noqa: SIM115
    weakref.finalize(owner, _discard, file)
    return file


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk left in the buffer is not wanted
        file.close()


class Spill(Generic[T]):
    """Holds items in memory up to `MEMORY` bytes in all, and in a temporary file beyond that."""

    def __init__(self) -> None:
        self._items: list[T] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._offsets: list[int] = []
        self._lock = threading.Lock()

    def append(self, item: T, size: int) -> None:
        self._items.append(item)
        self._size += size
        if self._size > MEMORY:
            with naming_the_folder():
                self._file = self._file or scratch_file(self)
                for waiting in self._items:
                    self._offsets.append(self._file.seek(0, 2))
                    pickle.dump(waiting, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            self._items.clear()

    def pop(self) -> T:
        item = self[-1]
        (self._offsets if self._file else self._items).pop()
        return item

    def drain(self) -> Iterator[T]:
        """The items in order, each let go of once it is handed out."""
        self._items.reverse()
        self._offsets.reverse()
        while len(self):
            yield self.pop()
        if self._file:
            self._file.truncate(0)

    def __len__(self) -> int:
        return len(self._items) + len(self._offsets)

    def __getitem__(self, index: int) -> T:
        if self._file is None:
            return self._items[index]
        # Read and not mapped: mapped pages would count as this process's memory.
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))
