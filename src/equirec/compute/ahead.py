"""Compiling on every core. Numba compiles one kernel at a time, so that takes more processes.

`kernels.jsonl` lists the kernels that the commands call, in order, with their jobs and types.
A kernel that it lacks is compiled on first use.
"""

import atexit
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

PLAN = Path(__file__).with_name("kernels.jsonl")
EVERY_JOB = "all"
# Each takes 200 MB, and the slowest kernel is a sixth of a job's.
_MOST_PROCESSES = 6

_awaited: set[str] = set()


def expect(job: str) -> None:
    """If this job meets a kernel that is not compiled, other processes compile its later ones."""
    _awaited.add(job)


def note_compiling() -> None:
    while _awaited:
        job = _awaited.pop()
        if any(job in jobs for jobs, _, _ in _plan()):
            for helper in _start(job, _processes() - 1, subprocess.DEVNULL):
                atexit.register(helper.kill)


def compile_all() -> bool:
    """Compile every listed kernel, and say whether that worked."""
    return not any([helper.wait() for helper in _start(EVERY_JOB, _processes(), None)])  # noqa: C419


def _processes() -> int:
    from equirec.compute.parallel import thread_count

    return min(thread_count(), _MOST_PROCESSES)


def _start(job: str, count: int, errors: int | None) -> list[subprocess.Popen[bytes]]:
    command = [sys.executable, "-P", "-m", __name__, job, str(count)]
    return [
        subprocess.Popen([*command, str(place)], stdout=subprocess.DEVNULL, stderr=errors)
        for place in range(count)
    ]


def _plan() -> list[Any]:
    return [json.loads(line) for line in PLAN.read_text().splitlines()]


def _named(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def _type_of(spelling: Any) -> Any:
    """The reverse of `compiled.spelled`."""
    from numba import types

    if isinstance(spelling, list):
        return types.BaseTuple.from_types([*map(_type_of, spelling[1:])], _named(spelling[0]))
    scalar, *shape = spelling.split()
    kind = getattr(types, scalar.replace("bool", "boolean"))
    return types.Array(kind, int(shape[0]), shape[1], "readonly" in shape) if shape else kind


if __name__ == "__main__":
    import gc
    import logging

    gc.disable()
    logging.disable()
    job, count, place = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    wanted = [entry for entry in reversed(_plan()) if job in (EVERY_JOB, *entry[0])]
    # The one with most arguments takes longest. Started late, both sides would compile it.
    largest = max(wanted, key=lambda entry: len(str(entry[2])))
    wanted.sort(key=lambda entry: entry is not largest)
    for _, name, spellings in wanted[place::count]:
        _named(name).compile(tuple(map(_type_of, spellings)))
