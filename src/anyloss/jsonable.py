"""Results as JSON can hold them."""

import math
from typing import Any


def jsonable(value: Any) -> Any:
    """A value in JSON's own types, in which a number that is not finite is null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
