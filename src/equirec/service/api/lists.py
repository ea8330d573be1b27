"""The request for a user's list, which is most of what the service is asked.

FastAPI's routing and parameters would cost more than the list, so this answers ahead of them.
One lookup in the database says whether the key, the model and a remembered reply still hold.
"""

import asyncio
import time
from collections import OrderedDict
from functools import lru_cache, partial
from typing import Any

from pydantic import TypeAdapter
from starlette.datastructures import QueryParams, State
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from equirec.errors import EquirecError
from equirec.service import access
from equirec.service.api import edge  # noqa: F401 (registers `:id`)
from equirec.service.api.callers import permitted_standing
from equirec.service.api.problems import problem_for
from equirec.service.live.held import Live
from equirec.service.rows import ListQuery, parse
from equirec.service.serving import answers
from equirec.service.store.database import UNAVAILABLE
from equirec.service.store.standing import Standing

PATH = "/v1/projects/{project}/users/{user:id}/recommendations"

_QUERY = TypeAdapter(ListQuery)
_REPLIES_HELD = 20_000
_LONGEST_HELD = 4_000
_INLINE_SECONDS = 0.005


class ListsFirst:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._route = Route(PATH, answer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match, found = self._route.matches(scope)
        if match is not Match.FULL:
            return await self._app(scope, receive, send)
        scope.update(found, route=self._route)
        try:
            response = await answer(Request(scope))
        except (EquirecError, *UNAVAILABLE) as error:
            response = problem_for(error).response()
        return await response(scope, receive, send)


async def answer(request: Request) -> Response:
    state, project_id, user = request.app.state, *request.path_params.values()
    service, query_text = state.service, request.scope["query_string"]
    standing = await permitted_standing(request, "read", project_id, user)
    is_trusted, version = access.holds(standing, "write"), standing.user_version

    live = service.live.held(standing.project_number)
    if not live or not live.is_current(
        standing.live_run, standing.revision, standing.items_version
    ):
        live = await _refreshed(state, project_id, standing)
    asked = user, version, query_text, is_trusted
    if reply := live.replies.get(asked):
        return Response(reply, media_type="application/json")

    query = _parse_query(query_text)
    news = (
        answers.NO_NEWS
        if version is not None and live.has_seen(version)
        else live.news.get((user, version))
    )
    if news is None:
        news = await answers.quick_news(state.standings, live, user, version is not None)
        news = news or await asyncio.to_thread(answers.read_news_for, service, live, user)
        if news.version is not None:
            _remember(live.news, (user, news.version), news)
    make = partial(_from_model, live, user, news, query)
    if live.list_seconds < _INLINE_SECONDS:
        served = await state.lanes.on_loop(project_id, make)
    else:
        # More threads would only fight for the GIL.
        async with state.lanes.turn(project_id, "serving"):
            served = await asyncio.to_thread(make)
    reply = served.to_json(is_trusted)
    # Someone with no row has no version: nothing would tell when their reply went stale.
    if version is not None and len(reply) + len(query_text) <= _LONGEST_HELD:
        _remember(live.replies, asked, reply)
    return Response(reply, media_type="application/json")


async def _refreshed(state: State, project_id: str, standing: Standing) -> Live:
    """Requests that find the model out of date share one reading of it."""
    if (earlier := state.refreshing.get(project_id)) and not earlier.done():
        # It began before this request, so it may have missed what the request has seen.
        live = await asyncio.shield(earlier)
        if live.is_current(standing.live_run, standing.revision, standing.items_version):
            return live
    if not (task := state.refreshing.get(project_id)) or task.done():
        task = asyncio.create_task(asyncio.to_thread(answers.current, state.service, project_id))
        state.refreshing[project_id] = task
    return await asyncio.shield(task)


def _remember(memory: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    memory[key] = value
    if len(memory) > _REPLIES_HELD:
        memory.popitem(last=False)


@lru_cache(maxsize=256)
def _parse_query(text: bytes) -> ListQuery:
    given = QueryParams(text)
    return parse(_QUERY, {**given, "exclude": given.getlist("exclude")})


def _from_model(live: Live, user: str, news: answers.News, query: ListQuery) -> answers.Served:
    """Timed, since a quick list is best made on the event loop, and a slow one must not be."""
    started = time.thread_time()
    rows = answers.list_from(live, answers.view_of(live, user, news), query)
    # Over several lists, or one that is a little slow would send its followers to threads.
    live.list_seconds += (time.thread_time() - started - live.list_seconds) / 8
    return answers.Served.by(live, rows)
