"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from anyloss.formatting import printable
from anyloss.jsonable import jsonable


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def tell_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        tell(f"Note: {notice}")


def print_json(value: Any) -> None:
    print(json.dumps(jsonable(value), indent=2, allow_nan=False))
