"""Lists and small writes, which are most of what a live site asks, answered ahead of FastAPI.

Its routing and parameters would cost more than either. One look-up in the database says whether
the key, the model and a cached reply still hold. Writes that arrive during one commit share the
next.
"""

import asyncio
import time
from bisect import bisect
from collections import OrderedDict
from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

from pydantic import TypeAdapter
from starlette.datastructures import QueryParams, State
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from equirec.errors import EquirecError
from equirec.service import access, answers
from equirec.service.answers import NOTHING_RECENT, RecentActivity, Reply
from equirec.service.api import edge  # noqa: F401 (registers `:id`)
from equirec.service.api.callers import address_of, secret_of
from equirec.service.api.problems import problem_for
from equirec.service.data.frames import ROWS
from equirec.service.data.uploads import write_together
from equirec.service.live_models import LiveModel
from equirec.service.rows import ListQuery, parse, require_once
from equirec.service.store.database import UNAVAILABLE
from equirec.service.store.erased import is_deleted
from equirec.service.store.histories import short_history
from equirec.service.store.ids import stored_id
from equirec.service.store.keys import Role
from equirec.service.store.lookups import Versions, settle
from equirec.service.store.projects import Kind
from equirec.service.store.writing import FEW_ROWS

LIST_PATH = "/v1/projects/{project}/users/{user:id}/recommendations"

_QUERY = TypeAdapter(ListQuery)
_MOST_CACHED = 20_000
_LONGEST_CACHED = 4_000
_INLINE_SECONDS = 0.005
_LARGEST_BODY = 4_096
_FULL_BATCH = 16


class FastPath:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._lists = Route(LIST_PATH, answer_list)
        # As with FastAPI's own, a route's pattern names the request in metrics and logs.
        self._writes = [
            Route(f"/v1/projects/{{project}}/{kind}", partial(self._write, kind), methods=["POST"])
            for kind in ROWS
        ]
        self._waiting: dict[tuple[str, Kind], list[tuple[list[Any], asyncio.Future[Any]]]] = {}
        self._writers: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._writes if _is_small_write(scope) else (self._lists,):
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found, route=route)
                try:
                    response = await route.endpoint(Request(scope, receive))
                except (EquirecError, HTTPException, *UNAVAILABLE) as error:
                    response = problem_for(error).response()
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _write(self, kind: Kind, request: Request) -> Response:
        await _authorize(request, "write", user="")
        rows = parse(ROWS[kind], await request.body())
        queue = request.path_params["project"], kind
        if queue not in self._waiting:
            self._waiting[queue] = []
            self._writers.add(task := asyncio.create_task(self._commit(request.app.state, *queue)))
            task.add_done_callback(self._writers.discard)
        self._waiting[queue].append((rows, outcome := asyncio.get_running_loop().create_future()))
        return Response((await outcome).model_dump_json(), media_type="application/json")

    async def _commit(self, state: State, project_id: str, kind: Kind) -> None:
        waiting = self._waiting[project_id, kind]
        while waiting:
            size = max(1, bisect([*accumulate(len(rows) for rows, _ in waiting)], FEW_ROWS))
            (bodies, futures), waiting[:size] = zip(*waiting[:size], strict=True), []
            write = partial(write_together, state.service, project_id, kind, list(bodies))
            # A commit costs far more than a row. Beside many lists, delay it so more share it.
            async with state.scheduler.yielding_to_lists() if size < _FULL_BATCH else nullcontext():
                await settle(futures, asyncio.to_thread(write))
        del self._waiting[project_id, kind]


def _is_small_write(scope: Scope) -> bool:
    if scope.get("method") != "POST" or scope["query_string"]:
        return False
    headers, settings = dict(scope["headers"]), scope["app"].state.service.settings
    length = headers.get(b"content-length", b"")
    is_json = headers.get(b"content-type", b"").partition(b";")[0] == b"application/json"
    return is_json and length.isdigit() and int(length) <= min(_LARGEST_BODY, settings.max_upload)


async def _authorize(request: Request, role: Role, user: str) -> Versions:
    state, project_id = request.app.state, request.path_params["project"]
    digest = access.digest_of(secret_of(request))
    versions: Versions = await state.lookups.versions((digest, project_id, stored_id(user)))
    state.service.logins.admit(digest, address_of(request), is_known=versions.role is not None)
    access.authorize(versions, role, project_id)
    return versions


async def answer_list(request: Request) -> Response:
    state, project_id, user = request.app.state, *request.path_params.values()
    versions, query_text = await _authorize(request, "read", user), request.scope["query_string"]
    is_trusted, version = access.holds(versions, "write"), versions.user_version

    live = state.service.live.cached(versions.project_number)
    if not live or not live.is_current(
        versions.live_run, versions.revision, versions.items_version
    ):
        live = await _refreshed(state, project_id, versions)
    live, query = live.arm_for(user), _parse_query(query_text)
    asked = user, version, query_text, is_trusted
    if not (reply := live.replies.get(asked)):
        made = await _make_list(state, live, user, version, query)
        reply = made.to_json(is_trusted), made.items
        # Someone with no row has no version: nothing would tell when their reply went stale.
        if version is not None and len(reply[0]) + len(query_text) <= _LONGEST_CACHED:
            _cache(live.replies, asked, reply)
    content = answers.deliver(state.service, live, user, reply[0], reply[1], query)
    return Response(content, media_type="application/json")


async def _make_list(
    state: State, live: LiveModel, user: str, version: int | None, query: ListQuery
) -> Reply:
    recent = await _recent(state, live, user, version)
    if query.after:
        query = await asyncio.to_thread(answers.next_page, state.service, live.project, user, query)
    make = partial(_timed_list, live, user, recent, query)
    if live.list_seconds < _INLINE_SECONDS:
        return await state.scheduler.on_loop(live.project.id, make)
    # More threads would only fight for the GIL.
    async with state.scheduler.slot(live.project.id, "serving"):
        return await asyncio.to_thread(make)


async def _recent(state: State, live: LiveModel, user: str, version: int | None) -> RecentActivity:
    """Read on the event loop; or on a thread, for a long history or a user who was deleted."""
    if version is None:
        if not await is_deleted(state.lookups, live.project, user):
            return NOTHING_RECENT
    elif version <= live.data_version:
        return NOTHING_RECENT
    elif recent := live.recent.get((user, version)):
        return recent
    if history := await short_history(state.lookups, live.project, user, live.data_version):
        recent = RecentActivity.of(history)
    else:
        recent = await asyncio.to_thread(answers.read_recent, state.service, live, user)
    _cache(live.recent, (user, recent.version), recent)
    return recent


def _timed_list(live: LiveModel, user: str, recent: RecentActivity, query: ListQuery) -> Reply:
    """A quick list is best made on the event loop, and a slow one must not be."""
    started = time.thread_time()
    reply = answers.recommend(live, recent, query.of(user))
    # Over several lists, or one that is a little slow would send its followers to threads.
    live.list_seconds += (time.thread_time() - started - live.list_seconds) / 8
    return reply


async def _refreshed(state: State, project_id: str, versions: Versions) -> LiveModel:
    """Requests that find the model out of date share one reading of it."""
    if (earlier := state.refreshing.get(project_id)) and not earlier.done():
        # It began before this request, so it may have missed what the request has seen.
        live = await asyncio.shield(earlier)
        if live.is_current(versions.live_run, versions.revision, versions.items_version):
            return live
    if not (task := state.refreshing.get(project_id)) or task.done():
        task = asyncio.create_task(asyncio.to_thread(state.service.live_model, project_id))
        state.refreshing[project_id] = task
    return await asyncio.shield(task)


def _cache(memory: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    memory[key] = value
    if len(memory) > _MOST_CACHED:
        memory.popitem(last=False)


@lru_cache(maxsize=256)
def _parse_query(text: bytes) -> ListQuery:
    given = QueryParams(text)
    require_once(given, {name: each.annotation for name, each in ListQuery.model_fields.items()})
    return parse(_QUERY, {**given, **{name: given.getlist(name) for name in ("tag", "exclude")}})
