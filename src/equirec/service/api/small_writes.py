"""Writes of a few rows, as a live site sends them.

FastAPI's parameters and a transaction each would cost several times the write. So these are
answered ahead of FastAPI, and those that arrive during one commit share the next.
"""

import asyncio
import re
from contextlib import nullcontext
from typing import Any

from starlette.datastructures import State
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from equirec.errors import EquirecError
from equirec.service.api.callers import permitted_standing
from equirec.service.api.problems import problem_for
from equirec.service.core import Service
from equirec.service.data.batches import write_together
from equirec.service.data.frames import ROWS
from equirec.service.data.uploads import Written
from equirec.service.errors import FAILURES
from equirec.service.rows import parse
from equirec.service.store.database import UNAVAILABLE

_PATH = re.compile(rf"/v1/projects/([\w.-]+)/({'|'.join(ROWS)})")
_LARGEST_BODY = 4_096
_MOST_ROWS = 200
_ENOUGH_COMPANY = 16

_Waiting = list[tuple[list[Any], asyncio.Future[Written]]]


class SmallWritesFirst:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # They name the route in metrics and logs, as FastAPI's own would.
        self._routes: dict[str, Route] = {
            kind: Route(f"/v1/projects/{{project}}/{kind}", app) for kind in ROWS
        }
        self._waiting: dict[tuple[str, Any], _Waiting] = {}
        self._writers: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope.get("method") == "POST" and _PATH.fullmatch(scope["path"])
        if not found or scope["query_string"] or not _is_small_json(scope):
            return await self._app(scope, receive, send)
        project_id, kind = found.groups()
        scope["route"] = self._routes[kind]
        try:
            written = await self._answer(Request(scope, receive), project_id, kind)
            response = Response(written.model_dump_json(), media_type="application/json")
        except (EquirecError, HTTPException, *UNAVAILABLE) as error:
            response = problem_for(error).response()
        return await response(scope, receive, send)

    async def _answer(self, request: Request, project_id: str, kind: Any) -> Written:
        await permitted_standing(request, "write", project_id, user="")
        state = request.app.state
        rows = parse(ROWS[kind], await request.body())
        outcome = asyncio.get_running_loop().create_future()
        if (project_id, kind) not in self._waiting:
            self._waiting[project_id, kind] = []
            self._writers.add(task := asyncio.create_task(self._write(state, project_id, kind)))
            task.add_done_callback(self._writers.discard)
        self._waiting[project_id, kind].append((rows, outcome))
        return await outcome

    async def _write(self, state: State, project_id: str, kind: Any) -> None:
        waiting = self._waiting[project_id, kind]
        while batch := _take(waiting):
            # A commit costs far more than a row, so beside many lists a few rows wait for company.
            async with state.lanes.giving_way() if len(batch) < _ENOUGH_COMPANY else nullcontext():
                await _commit(state.service, project_id, kind, batch)
        del self._waiting[project_id, kind]


async def _commit(service: Service, project_id: str, kind: Any, batch: _Waiting) -> None:
    bodies = [rows for rows, _ in batch]
    outcomes: list[Any]
    try:
        outcomes = await asyncio.to_thread(write_together, service, project_id, kind, bodies)
    except FAILURES as error:
        outcomes = [error] * len(batch)
    for (_, future), outcome in zip(batch, outcomes, strict=True):
        if future.done():  # Its caller has left.
            continue
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def _take(waiting: _Waiting) -> _Waiting:
    batch, rows = [], 0
    while waiting and rows < _MOST_ROWS:
        batch.append(waiting.pop(0))
        rows += len(batch[-1][0])
    return batch


def _is_small_json(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    length, limit = (
        headers.get(b"content-length", b""),
        scope["app"].state.service.settings.max_upload,
    )
    is_json = headers.get(b"content-type", b"").partition(b";")[0] == b"application/json"
    return is_json and length.isdigit() and int(length) <= min(_LARGEST_BODY, limit)
