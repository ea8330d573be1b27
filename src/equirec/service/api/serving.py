"""Routes for lists and predictions: all that a `read` key can reach."""

import time
from functools import lru_cache
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import TypeAdapter
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from equirec.service import access, serving
from equirec.service.api import replies
from equirec.service.api.callers import Caller, Readable, TheService, address_of, secret_of
from equirec.service.live import Live
from equirec.service.rows import ListQuery, Pair, parse
from equirec.service.settings import MAX_PAIRS

LIST_PATH = "/v1/projects/{project}/users/{user:id}/recommendations"

_QUERY = TypeAdapter(ListQuery)
_REPLIES_HELD = 20_000
_LONGEST_HELD = 8_000
_INLINE_SECONDS = 0.002

router = APIRouter(tags=["serving"])


async def recommendations(request: Request) -> Response:
    """Served in place of `read_recommendations`, without FastAPI's work on each parameter."""
    state, project_id, user = request.app.state, *request.path_params.values()
    digest = access.digest_of(secret_of(request))
    standing = await state.standings.ask((digest, project_id, user))
    access.admit(state.service, digest, address_of(request), is_known=standing.role is not None)
    access.authorize(standing, "read", project_id)
    query = _parse_query(request.scope["query_string"])
    with_base = access.holds(standing, "write")

    live = state.service.live.held(standing.project_number)
    if not (
        live
        and live.is_current(standing.live_run, standing.revision, standing.items_version)
        and standing.user_version is not None
    ):
        served = await run_in_threadpool(serving.recommend, state.service, project_id, user, query)
        return Response(_render(served, with_base), media_type="application/json")

    asked = user, standing.user_version, request.scope["query_string"], with_base
    reply = live.replies.get(asked)
    if reply is None:
        if not live.has_seen(standing.user_version):
            served = await run_in_threadpool(
                serving.recommend, state.service, project_id, user, query
            )
        elif live.list_seconds < _INLINE_SECONDS:
            served = _from_model(live, user, query)
        else:
            served = await run_in_threadpool(_from_model, live, user, query)
        reply = _render(served, with_base)
        if len(reply) + len(asked[2]) <= _LONGEST_HELD:
            live.replies[asked] = reply
            if len(live.replies) > _REPLIES_HELD:
                live.replies.popitem(last=False)
    return Response(reply, media_type="application/json")


@router.get(LIST_PATH, response_model=replies.Recommendations)
async def read_recommendations(
    request: Request, project_id: Readable, user: str, query: Annotated[ListQuery, Query()]
) -> Response:
    """The user's list. It never holds an item that they rated, or that is gone or unavailable."""
    return await recommendations(request)


@router.post("/v1/projects/{project}/predictions", response_model=replies.Predictions)
def predict(
    service: TheService,
    project_id: Readable,
    key: Caller,
    pairs: Annotated[
        list[Pair], Body(max_length=MAX_PAIRS, examples=[[{"user": "7", "item": "42"}]])
    ],
) -> Response:
    """One row for each pair, in order."""
    frame = pl.DataFrame(pairs, schema={"user": pl.String, "item": pl.String})
    served = serving.predict(service, project_id, frame)
    return Response(_render(served, access.holds(key, "write")), media_type="application/json")


@lru_cache(maxsize=256)
def _parse_query(text: bytes) -> ListQuery:
    given = QueryParams(text)
    values: dict[str, Any] = {**given, "exclude": given.getlist("exclude")}
    return parse(_QUERY, values)


def _from_model(live: Live, user: str, query: ListQuery) -> serving.Served:
    """A quick list is made on the event loop; a slow one must not hold up other requests."""
    started = time.thread_time()
    rows = serving.list_from(live, live.model.for_user(user), query)
    live.list_seconds = (live.list_seconds + time.thread_time() - started) / 2
    return serving.Served(rows, live.run.id)


def _render(served: serving.Served, with_base: bool) -> bytes:
    if not with_base:
        for row in served.data:
            del row["base"]
    return to_json({"data": served.data, "run": served.run})
