"""Running blocks on threads, with BLAS held to one thread each."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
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
        guard.holders += 1
    try:
        yield
    finally:
        with guard.lock:
            guard.holders -= 1
            if not guard.holders:
                guard.limits.restore_original_limits()


def in_order(task: Callable[[int], T], count: int, threads: int | None) -> Iterator[T]:
    """The results of tasks 0, 1, 2 and so on. Only a few are computed ahead of their use."""
    threads = _thread_count(threads)
    if threads == 1:
        yield from map(task, range(count))
        return
    pool, waiting = _pool(threads), deque[Future[T]]()
    try:
        for index in range(count):
            waiting.append(pool.submit(task, index))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _thread_count(asked: int | None) -> int:
    """As in scikit-learn, -1 is every core and -2 all but one. None is every core too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = asked or -1
    return asked if asked > 0 else max((cores or 1) + 1 + asked, 1)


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
