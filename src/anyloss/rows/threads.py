"""Running blocks on threads, with BLAS held to one thread each."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any, TypeVar

T = TypeVar("T")


class _Guard:
    """The BLAS limit belongs to the process, so overlapping fits share one hold on it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limits: Any = None


_guard = _Guard()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    guard = _guard
    with guard.lock:
        if not guard.holders:
            guard.limits = _libraries().limit(limits=1, user_api="blas")
            # Only the thread that set a limit may change it, until that thread leaves a `with`.
            # The last fit to end may be another thread's, so leave one now.
            with _libraries().limit():
                pass
        guard.holders += 1
    try:
        yield
    finally:
        with guard.lock:
            guard.holders -= 1
            if not guard.holders:
                with guard.limits:  # leaving it restores the limits, and frees them likewise
                    pass


def folded(
    combine: Callable[[T, T], T], task: Callable[[int], T], count: int, threads: int | None
) -> T:
    """The results of tasks 0, 1, 2 and so on, combined in that order whichever thread ran them.

    The caller works too, and each thread takes the next task itself, so none waits for another.
    """
    helpers = min(_thread_count(threads), count) - 1
    if not helpers:
        return reduce(combine, map(task, range(count)))
    indices, lock = iter(range(count)), threading.Lock()
    waiting: dict[int, T] = {}
    errors: dict[int, Exception] = {}
    total: list[T] = []  # empty until the first result
    due = 0

    def record(index: int, result: T) -> None:
        nonlocal due
        with lock:
            waiting[index] = result
            while due in waiting:
                total[:] = [reduce(combine, [*total, waiting.pop(due)])]
                due += 1

    def work() -> None:
        try:
            for index in indices:
                try:
                    record(index, task(index))
                except Exception as error:
                    errors[index] = error
                    break
        finally:
            deque(indices, maxlen=0)  # after an error or an interrupt, the others stop too

    pool = _pool(_thread_count(threads) - 1)
    started = [pool.submit(work) for _ in range(helpers)]
    work()
    for future in started:
        if not future.cancel():
            future.result()
    if errors:
        raise errors[min(errors)]
    return total[0]


def _thread_count(asked: int | None) -> int:
    """As in scikit-learn, -1 is every core and -2 all but one. None is every core too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = asked or -1
    return asked if asked > 0 else max((cores or 1) + 1 + asked, 1)


@cache
def has_small_kernels() -> bool:
    """Whether BLAS has kernels for small products, as OpenBLAS has for AVX-512."""
    kinds = {found.get("architecture") for found in _libraries().info()}
    return bool(kinds & {"SkylakeX", "Cooperlake", "SapphireRapids"})


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="anyloss")


def _after_fork() -> None:
    """A forked child has none of its parent's threads."""
    global _guard
    _guard = _Guard()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
