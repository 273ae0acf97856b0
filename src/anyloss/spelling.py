"""An option's name in a message, as it is typed where the message will be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_uses_flags = ContextVar("uses_flags", default=False)


def option(name: str, value: str | None = None) -> str:
    """
    >>> option("max_iter"), option("learning_rate", "auto")
    ('max_iter', 'learning_rate="auto"')
    >>> with as_flags():
    ...     option("max_iter"), option("learning_rate", "auto")
    ('--max-iter', '--learning-rate auto')
    """
    if not _uses_flags.get():
        return name if value is None else f'{name}="{value}"'
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None else f"{flag} {value}"


@contextmanager
def as_flags() -> Iterator[None]:
    """Messages made within this are for the command line."""
    token = _uses_flags.set(True)
    try:
        yield
    finally:
        _uses_flags.reset(token)
