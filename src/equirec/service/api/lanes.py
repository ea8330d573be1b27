"""Limits on requests at work, so that one project never takes another's threads and connections.

A request waits for its turn on the event loop, where it holds neither.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Literal
from weakref import WeakValueDictionary

from anyio import Semaphore

Lane = Literal["serving", "reading", "writing"]

THREADS = 200
"""Writers who wait for a lock each hold one, and must leave enough for all readers."""

_AT_ONCE_IN_A_PROJECT = 3
_READING_IN_ALL = 7
"""Exports and live fairness can be slow. Half of the readers' connections stay free for serving."""


class Lanes:
    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[tuple[str, Lane], Semaphore] = WeakValueDictionary()
        self._reading = Semaphore(_READING_IN_ALL)

    @asynccontextmanager
    async def turn(self, project_id: str, lane: Lane) -> AsyncIterator[None]:
        own = self._lanes.setdefault((project_id, lane), Semaphore(_AT_ONCE_IN_A_PROJECT))
        async with own, self._reading if lane == "reading" else nullcontext():
            yield


def lane_of(role: str, method: str) -> Lane:
    """Of a request that needs this role."""
    return "serving" if role == "read" else "reading" if method == "GET" else "writing"
