"""Whether Dask will give the rows of several collections in one order, as read from its graphs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dask.core import get_dependencies
from dask.utils import key_split

from anyloss.errors import InputError

# A data frame's shuffles, by each of Dask's methods. An array's own are repeatable.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|shuffle-(partition|transfer)|hash-?join")


def check_shuffles(tasks: Mapping[str, Sequence[Any]]) -> None:
    """Each argument's delayed partitions, of which one in memory has none.

    A shuffle leaves rows in an order that differs from run to run. So rows meet only if they come
    from the very same shuffle, and `.values` gives each array a shuffle of its own.
    """
    (first, expected), *others = ((label, _last_shuffles(each)) for label, each in tasks.items())
    for label, found in others:
        if found != expected:
            raise InputError(
                f"{first} and {label} do not come from the same run of a shuffle, such as a merge "
                "or a sort makes, so their rows cannot be paired. Keep every column in one Dask "
                'data frame and pass names, as in fit(q, "y"), or persist the frame first.'
            )


def _last_shuffles(partitions: Sequence[Any]) -> set[Any]:
    """The keys of the tasks of a shuffle that are nearest to the partitions."""
    graph = dict(partitions[0].dask) if partitions else {}
    waiting = [partition.key for partition in partitions]
    seen, found = set(waiting), set()
    while waiting:
        key = waiting.pop()
        name, inputs = key_split(key), get_dependencies(graph, key) if key in graph else set()
        # A persisted shuffle keeps its name, but has no inputs other than aliases of itself.
        if _SHUFFLE.search(name) and any(key_split(each) != name for each in inputs):
            found.add(key)
        else:
            waiting += inputs - seen
            seen |= inputs
    return found
