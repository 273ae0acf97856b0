"""A line that shows a long job's progress, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

DELAY = 0.7  # seconds; a quick job shows nothing, and does not pay for importing Rich


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that replaces the line's text. The line is erased when the block ends."""
    begun = time.monotonic()
    with ExitStack() as stack:

        @cache
        def line() -> Any:
            from rich.console import Console

            return stack.enter_context(Console(stderr=True).status(""))

        def show(text: str) -> None:
            if time.monotonic() - begun >= DELAY and sys.stderr.isatty():
                line().update(text)

        yield show
