"""Limits on requests at work, so that one project never takes another's threads and connections.

A request waits for a slot on the event loop, where it holds neither.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from anyio import Semaphore, to_thread

from equirec.service.errors import FAILURES

Workload = Literal["serving", "reading", "writing"]

_THREADS = 200
"""Writers who wait for a lock each hold one, and must leave enough for all readers."""

_AT_ONCE_IN_A_PROJECT = 3
_READING_IN_ALL = 7
"""Exports and live fairness can be slow. Half of the readers' connections stay free for serving."""
_SECONDS_A_ROUND = 0.004
_BUSY_SHARE = 0.4
_PAUSES_A_TURN, _LONGEST_PAUSE = 5, 0.1

Result = TypeVar("Result")
_Jobs = deque[tuple[Callable[[], Any], asyncio.Future[Any]]]


class Scheduler:
    def __init__(self) -> None:
        self._slots: WeakValueDictionary[tuple[str, Workload], Semaphore] = WeakValueDictionary()
        self._reading = Semaphore(_READING_IN_ALL)
        self._jobs: dict[str, _Jobs] = {}
        self._job_seconds = 0.0

    @asynccontextmanager
    async def slot(self, project_id: str, workload: Workload) -> AsyncIterator[None]:
        own = self._slots.setdefault((project_id, workload), Semaphore(_AT_ONCE_IN_A_PROJECT))
        async with own, self._reading if workload == "reading" else nullcontext():
            yield

    def on_loop(self, project_id: str, job: Callable[[], Result]) -> asyncio.Future[Result]:
        """For a job too short to be worth a thread. A project gets only so much of each round."""
        loop = asyncio.get_running_loop()
        if project_id not in self._jobs:
            self._jobs[project_id] = deque()
            loop.call_soon(self._do_some, project_id)
        self._jobs[project_id].append((job, outcome := loop.create_future()))
        return outcome

    @asynccontextmanager
    async def yielding_to_lists(self) -> AsyncIterator[None]:
        """Around work on a thread, which competes with the loop's jobs for the GIL.

        If those kept the loop busy meanwhile, it pauses before it lets the caller go on.
        """
        began, job_seconds = time.perf_counter(), self._job_seconds
        yield
        taken = time.perf_counter() - began
        if self._job_seconds - job_seconds > _BUSY_SHARE * taken:
            await asyncio.sleep(min(_PAUSES_A_TURN * taken, _LONGEST_PAUSE))

    def _do_some(self, project_id: str) -> None:
        jobs, began = self._jobs[project_id], time.perf_counter()
        while jobs:
            job, outcome = jobs.popleft()
            if outcome.done():  # Its caller has left.
                continue
            try:
                outcome.set_result(job())
            except FAILURES as error:
                outcome.set_exception(error)
            if time.perf_counter() >= began + _SECONDS_A_ROUND:
                break
        self._job_seconds += time.perf_counter() - began
        if jobs:
            asyncio.get_running_loop().call_soon(self._do_some, project_id)
        else:
            del self._jobs[project_id]


def workload_of(role: str, method: str) -> Workload:
    """Of a request that needs this role."""
    return "serving" if role == "read" else "reading" if method == "GET" else "writing"


def provide_threads() -> None:
    """For FastAPI, which uses AnyIO's; and for the paths around it, which use the loop's own.

    AnyIO takes three rounds of the event loop for a call, and under load that would set the p99.
    """
    to_thread.current_default_thread_limiter().total_tokens = _THREADS
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
