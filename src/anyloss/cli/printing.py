"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

from anyloss.formatting import printable
from anyloss.jsonable import plain

# Text in quotes, a column to ignore, and paths are the user's own.
_ARGUMENT = re.compile(
    r'"[^"]*"|--ignore \S+|(?<!\S)(?:(?P<set>learning_rate|optimizer)="auto"'
    r"|(?P<name>learning_rate|max_iter|batch_size|n_jobs|random_state|x?tol)(?=[.,:]?(?:\s|$)))"
)


def as_flags(message: str) -> str:
    """A message of the library's, with its arguments spelled as they are typed here.

    >>> as_flags('Raise max_iter, or use learning_rate="auto". See "tol" in tol.csv.')
    'Raise --max-iter, or use --learning-rate auto. See "tol" in tol.csv.'
    >>> as_flags("Fix the cell or pass --ignore tol.")
    'Fix the cell or pass --ignore tol.'
    """

    def flag(found: re.Match[str]) -> str:
        name = found["set"] or found["name"]
        return f"--{name.replace('_', '-')}{' auto' * bool(found['set'])}" if name else found[0]

    return _ARGUMENT.sub(flag, message)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def tell_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        tell(f"Note: {notice}")


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2, allow_nan=False))
