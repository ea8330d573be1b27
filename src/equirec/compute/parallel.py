"""Blocks of work on threads. No result may depend on the number of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from equirec.arrays import Ints
from equirec.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_LEAST_SHARE = 100_000
_thread = threading.local()


def thread_count() -> int:
    """EQUIREC_THREADS, else NUMBA_NUM_THREADS, else the cores that this process may use."""
    for variable in ("EQUIREC_THREADS", "NUMBA_NUM_THREADS"):
        if setting := os.environ.get(variable):
            if not setting.isdecimal() or int(setting) < 1:
                raise InputError(f"{variable} must be a whole number above 0, not {setting!r}.")
            return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or cores or 1)


@cache
def cpu_quota(groups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The cores' worth of time that a container may use, rounded up, if it is limited."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # No limit is written as `max`, or as -1.
            quota, period = map(
                int, " ".join((groups / name).read_text() for name in names).split()
            )
            return -(-quota // period) if quota > 0 else None
    return None


def map_threads(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Apply `work` to every task, in order. Calls made from inside a task stay on its thread.

    The caller works too, so it never waits for threads that are busy with another caller's tasks.
    """
    if len(tasks) < 2 or getattr(_thread, "in_task", False) or (threads := thread_count()) == 1:
        return [work(task) for task in tasks]
    waiting, results = deque(enumerate(tasks)), list[Any]([None] * len(tasks))
    failures: dict[int, Exception] = {}

    def take_tasks() -> None:
        _thread.in_task = True
        try:
            with suppress(IndexError):  # No task is left.
                while not failures:
                    place, task = waiting.popleft()
                    try:
                        results[place] = work(task)
                    except Exception as error:
                        failures[place] = error
        finally:
            waiting.clear()
            _thread.in_task = False

    pool = _pool(threads - 1, os.getpid())
    helpers = [pool.submit(take_tasks) for _ in range(min(threads, len(tasks)) - 1)]
    take_tasks()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if failures:
        raise failures[min(failures)]
    return results


def map_blocks(work: Callable[[int, int], Result], count: int, size: int) -> list[Result]:
    """Call `work(start, stop)` on threads, for blocks of `size` that cover range(count)."""
    return map_threads(lambda start: work(start, min(start + size, count)), range(0, count, size))


def map_rows(
    work: Callable[[int, int], Result], starts: Ints, size: int = 50_000, row_cost: int = 0
) -> list[Result]:
    """As `map_blocks`, over sparse rows: about `size` entries a block, plus `row_cost` a row."""
    rows = len(starts) - 1
    if int(starts[-1]) + row_cost * rows <= size:
        return [work(0, rows)]
    cost = starts + row_cost * np.arange(rows + 1)
    cuts = np.searchsorted(cost, np.arange(size, cost[-1], size))
    edges = sorted({0, *cuts.tolist(), rows})
    return map_threads(lambda span: work(*span), list(pairwise(edges)))


def share_of(work: int) -> int:
    """A block size that gives each thread a few blocks. Only for results that ignore the edges."""
    if work < _LEAST_SHARE:
        return _LEAST_SHARE
    return max(_LEAST_SHARE, work // (3 * thread_count()) + 1)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since threads do not survive a fork.
    return ThreadPoolExecutor(threads, "equirec")


class _SerialBlas:
    """Holds BLAS to one thread while any caller needs it, as the setting is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limits = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        # Some builds keep the setting for each thread, so every caller makes it.
        with self._lock:
            self._limits.enter_context(_blas().limit(limits=1))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limits.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


# BLAS's own threads would fight ours, and their number would change the order of sums.
serial_blas = _SerialBlas()
