"""The application that answers the protocol's paths, beside the service's own."""

from functools import partial
from pathlib import Path

from alembic.util import CommandError
from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI
from starlette import routing
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from equirec.errors import InputError
from equirec.service.app import add_extension
from equirec.service.core import Service
from equirec.service.errors import Forbidden, Unauthorized
from equirec.service.srh.access import Call, Gate, Settings, ensure_first_api_user
from equirec.service.srh.messages import reply_to
from equirec.service.srh.routes import (
    FOR_RATING_CLIENTS,
    MONITORING,
    OPEN,
    RATE_LIMITED,
    ROUTES,
    Route,
)
from equirec.service.srh.transaction import catch_up

MIGRATIONS = Path(__file__).parent / "migrations"
VERSION_TABLE = "srh_version"


def install(app: FastAPI, settings: Settings | None = None) -> None:
    """Add the protocol to the service's application. Settings default to the environment's."""
    service, settings = app.state.service, settings or Settings.from_environment()
    try:
        service.database.migrate(MIGRATIONS, VERSION_TABLE)
    except CommandError:
        raise InputError("The database's SRH tables belong to a later equirec.") from None
    ensure_first_api_user(service, settings)
    adapter = CORSMiddleware(
        _Adapter(service, Gate(settings.secret)),
        allow_origins=("*",),
        allow_methods=("GET", "POST", "PUT", "DELETE"),
        allow_headers=("*",),
        expose_headers=("Authorization", "Location", "Retry-After"),
    )
    claimed = {_root(route.path) for route in ROUTES + MONITORING}
    add_extension(app, adapter, lambda path: _root(path) in claimed)


def _root(path: str) -> str:
    return path[1:].partition("/")[0]


class _Adapter:
    def __init__(self, service: Service, gate: Gate) -> None:
        self._service = service
        self._gate = gate
        # Each kind of work has threads of its own, so that none queues behind a slower kind.
        reading, writing, hashing, running = map(CapacityLimiter, (4, 4, 2, 2))
        routes = []
        for route in ROUTES + MONITORING:
            usual = reading if route.method == "GET" else writing
            limiter = running if route.is_long else hashing if route.name in RATE_LIMITED else usual
            endpoint = partial(self._serve, route, limiter)
            routes.append(routing.Route(route.path, endpoint, methods=[route.method]))
        self._router = routing.Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        scope["path"] = path.removesuffix("/")
        try:
            await self._router(scope, receive, send)
        except ClientDisconnect:
            raise
        except Exception as error:
            await reply_to(error, path)(scope, receive, send)

    async def _serve(self, route: Route, limiter: CapacityLimiter, request: Request) -> Response:
        content = await request.body()
        return await to_thread.run_sync(self._answer, route, request, content, limiter=limiter)

    def _answer(self, route: Route, request: Request, content: bytes) -> Response:
        call = Call(self._service, self._gate, request, content, self._is_admin(route, request))
        if not call.by_admin:
            if route.name not in FOR_RATING_CLIENTS:
                raise Forbidden("This call needs an API user who is an admin.")
            if route.name in RATE_LIMITED:
                self._gate.count_call(call.address, route.name)
        if route.name not in OPEN:
            catch_up(self._service)
        return route.operation(call)

    def _is_admin(self, route: Route, request: Request) -> bool:
        try:
            with self._service.database.read() as connection:
                return self._gate.is_admin(connection, request.headers.get("authorization", ""))
        except Unauthorized:
            if route.name in OPEN:
                return False
            raise
