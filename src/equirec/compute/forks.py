"""Polars' threads do not survive a fork, and the child would wait for them for ever."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from equirec.errors import EquirecError

_threads_are_lost = _threads_were_running = False


def require_polars_threads() -> None:
    """Raise where a table operation would hang."""
    global _threads_were_running
    # Only Linux lists a process's threads. Elsewhere, the operation to come stands for them.
    _threads_were_running |= sys.platform != "linux"
    if _threads_are_lost:
        raise EquirecError(
            "This process was forked from one that had used Polars, which cannot work here. Start "
            "it with multiprocessing.get_context('spawn'), or load after the fork (in gunicorn, "
            "without preloading)."
        )


def _before_fork() -> None:
    global _threads_were_running
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has just ended.
            _threads_were_running |= name.read_bytes() == b"polars-0\n"


def _in_child() -> None:
    global _threads_are_lost
    _threads_are_lost = _threads_were_running


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
