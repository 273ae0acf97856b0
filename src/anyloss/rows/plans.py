"""Whether a Polars query gives its rows in the same order each time, as read from its plan."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

# A plan does not show a join's maintain_order, so every join counts but join_asof.
_UNORDERED = {
    "a group_by": re.compile(r"AGGREGATE\[maintain_order: false"),
    "a unique": re.compile(r"UNIQUE\[maintain_order: false|.*\.unique\(\)"),
    "a union": re.compile(r"UNION\[maintain_order: false"),
    "a join": re.compile(r"(?!ASOF)[A-Z ]*JOIN\b.*:$"),
    "a random draw": re.compile(r".*\.(shuffle|sample)\("),
}
_CACHE = re.compile(r"CACHE\[id: [^],]+")
_BRANCH = re.compile(r"^  PLAN \d+:$", re.MULTILINE)


def unordered_step(query: Any) -> str | None:
    """A step that leaves the order of the rows open. A sort leaves that of its ties open too."""
    return _first_unordered(_steps(query.explain(optimized=False)))


def unshared_step(queries: list[Any], joint: Any) -> str | None:
    """A step that leaves the order open, and that `joint`, the queries side by side, would not run
    just once for all of them."""
    if (step := next(filter(None, map(unordered_step, queries)), None)) is None:
        return None
    plan = joint.explain(engine="streaming")
    branches = [list(_steps(branch, down_to=_CACHE)) for branch in _BRANCH.split(plan)[1:]]
    caches = {frozenset(_CACHE.findall("\n".join(steps))) for steps in branches}
    is_shared = len(caches) == 1 and not any(map(_first_unordered, branches))
    return None if is_shared else step


def _steps(plan: str, down_to: re.Pattern[str] | None = None) -> Iterator[str]:
    """The lines of a plan, less the inputs of any step that matches `down_to`."""
    floor = None
    for line in plan.splitlines():
        step = line.lstrip()
        depth = len(line) - len(step)
        if floor is None or depth <= floor:
            floor = depth if down_to and down_to.match(step) else None
            yield step


def _first_unordered(steps: Iterable[str]) -> str | None:
    kinds = (kind for step in steps for kind, pattern in _UNORDERED.items() if pattern.match(step))
    return next(kinds, None)
