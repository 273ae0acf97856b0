"""The process around a command: its signals, its standard streams, and the interpreter's tuning."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Let a signal unwind the block, which removes a half-written file, and then exit quietly."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # A job that was started in the background is meant to ignore Ctrl-C.
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, unwind) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            # Whatever was raised: a library that is interrupted as it loads reports its own error.
            sys.exit(128 + received[0])


def prepare_streams() -> None:
    """Let a closed standard stream act as the null device, and any text be printed."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon_output() -> None:
    """Keep Python from trying again to write what is buffered, and complaining, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tune_for_one_command() -> None:
    # Imports make objects by the hundred thousand and no garbage. Searching them for cycles,
    # as they arrive and again at exit, would be a fifth of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Idle BLAS threads would spin for a tenth of a second, on cores that are parsing.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # The work is done by now, so Ctrl-C while Python shuts down has nothing to interrupt.
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
