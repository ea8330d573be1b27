"""What every request passes through: its id, its limits, its line in the log and its metrics."""

import asyncio
import os
import re
import time
from collections.abc import Callable
from urllib.parse import unquote

from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from equirec.service.api.metrics import Metrics
from equirec.service.api.problems import Problem, problem_for
from equirec.service.errors import FAILURES, log, log_failure
from equirec.service.settings import MAX_BODY, STALL_SECONDS

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_LIMIT = "equirec.body_limit"
_UPLOADS_IN_MEMORY = 2
"""All uploads in progress may together be this many times the largest one allowed."""
Claim = Callable[[str], bool]


class _IdConvertor(StringConvertor):
    def convert(self, value: str) -> str:
        return unquote(value)


# `{user:id}` in a route matches any id, with `/` and `%` too.
register_url_convertor("id", _IdConvertor())


def allow_upload(request: Request) -> None:
    """Raise this request's limit to that of an upload. Call it once the caller is known."""
    request.scope[_LIMIT] = request.app.state.service.settings.max_upload


class Edge:
    def __init__(self, app: ASGIApp, metrics: Metrics, access_log: bool) -> None:
        self._app = app
        self._metrics = metrics
        self._access_log = access_log
        self._reserved = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = os.urandom(8).hex().encode()
        status = received = reserved = 0

        async def receive_within_limit() -> Message:
            nonlocal received, reserved
            _require_within(scope, int(headers.get(b"content-length", 0)))
            # Once the reply has begun, a receive only listens for the caller to leave.
            message = await (receive() if status else _in_time(receive))
            size = len(message.get("body", b""))
            received += size
            _require_within(scope, received)
            if _LIMIT in scope:
                reserved += size
                self._reserve(size, _UPLOADS_IN_MEMORY * scope[_LIMIT])
            return message

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                ours = (b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message.get("headers", ()), *ours]
            await send(message)

        if b"%" in scope["raw_path"]:
            scope["path"] = _path_with_ids_intact(scope["raw_path"])
        try:
            await self._app(scope, receive_within_limit, send_with_id)
        except ClientDisconnect:
            status = 499
        except FAILURES as error:
            log_failure(f"request={request_id.decode()}", error)
            if not status:
                await problem_for(error).response()(scope, receive, send_with_id)
        finally:
            self._reserved -= reserved

        # The route's pattern, never the path or query, which hold ids.
        route = getattr(scope.get("route"), "path_format", "other")
        method, seconds = scope["method"], time.perf_counter() - started
        self._metrics.observe(method, route, status, seconds)
        if self._access_log or status >= 400:
            line = "request=%s %s %s %d %.1fms"
            log.info(line, request_id.decode(), method, route, status, seconds * 1e3)
        return None

    def _reserve(self, size: int, most: int) -> None:
        self._reserved += size
        if self._reserved > most:
            busy = "Other uploads take all the memory that is set aside for them. Try again."
            raise HTTPException(503, busy, {"Retry-After": "10"})


async def _in_time(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await receive()
    except TimeoutError:
        stalled = f"Nothing more of the body came for {STALL_SECONDS} seconds."
        raise HTTPException(408, stalled, {"Connection": "close"}) from None


def _require_within(scope: Scope, size: int) -> None:
    if size > (limit := scope.get(_LIMIT, MAX_BODY)):
        too_large = f"The body is over the limit of {limit:,} bytes. Send it in parts."
        raise HTTPException(413, too_large)


def _path_with_ids_intact(raw: bytes) -> str:
    """The decoded path, but for `%2F` and `%25`, which `{name:id}` decodes after routing."""
    parts = (unquote(part) for part in raw.split(b"/"))
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


class Extensions:
    """Hands a path to the application that claims it, such as the console."""

    def __init__(self, app: ASGIApp, extensions: list[tuple[Claim, ASGIApp]]) -> None:
        self._app = app
        self._extensions = extensions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for claims, extension in self._extensions:
            if scope["type"] == "http" and claims(scope["path"]):
                return await extension(scope, receive, send)
        if scope["type"] == "http" and ("\0" in scope["path"] or b"%00" in scope["query_string"]):
            refusal = Problem(422, "A URL cannot hold a NUL character.").response()
            return await refusal(scope, receive, send)
        return await self._app(scope, receive, send)
