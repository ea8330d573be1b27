"""The application: the API, the console, and whatever a caller adds to them."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from weakref import WeakValueDictionary

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from equirec import __version__
from equirec.service.api import openapi, problems
from equirec.service.api.edge import Edge
from equirec.service.api.lanes import Lanes, provide_threads
from equirec.service.api.lists import ListsFirst
from equirec.service.api.metrics import Metrics
from equirec.service.api.routes import keys, operations, projects, rows, runs, serving
from equirec.service.api.small_writes import SmallWritesFirst
from equirec.service.console import app as console
from equirec.service.core import Service
from equirec.service.store.standing import standings

Claim = Callable[[str], bool]

_DESCRIPTION = (
    "Fair recommendations: upload ratings, start a run, and serve lists from its model. "
    "A `read` key gets lists and predictions; `write` adds data, runs and fairness; "
    "`admin` adds keys, activation and the deletion of projects."
)


def create_app(service: Service) -> FastAPI:
    """`service` must be migrated. Routes find it as `app.state.service`."""
    app = FastAPIOffline(
        title="equirec",
        version=__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        lifespan=_lifespan,
        exception_handlers=problems.HANDLERS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.metrics = Metrics(service)
    app.state.extensions = []
    app.state.lanes = Lanes()
    app.state.refreshing = WeakValueDictionary()
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]

    for module in (serving, projects, rows, runs, keys, operations):
        app.include_router(module.router)

    add_extension(app, console.create_app(service, app.state.lanes), console.claims)

    # The last one added is the outermost.
    app.add_middleware(SmallWritesFirst)
    app.add_middleware(ListsFirst)
    if origins := service.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("Authorization", "X-Request-ID"),
            expose_headers=("Location", "Retry-After", "X-Request-ID"),
        )
    app.add_middleware(_Extensions, extensions=app.state.extensions)
    app.add_middleware(Edge, metrics=app.state.metrics, access_log=service.settings.access_log)
    return app


def add_extension(app: FastAPI, extension: ASGIApp, claims: Claim) -> None:
    """Hand every path that `claims` accepts to another application.

    It has its own errors and CORS. Request ids, metrics and the body limit still apply.
    """
    app.state.extensions.append((claims, extension))


class _Extensions:
    def __init__(self, app: ASGIApp, extensions: list[tuple[Claim, ASGIApp]]) -> None:
        self._app = app
        self._extensions = extensions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for claims, extension in self._extensions:
            if scope["type"] == "http" and claims(scope["path"]):
                return await extension(scope, receive, send)
        if scope["type"] == "http" and ("\0" in scope["path"] or b"%00" in scope["query_string"]):
            refusal = problems.Problem(422, "A URL cannot hold a NUL character.").response()
            return await refusal(scope, receive, send)
        return await self._app(scope, receive, send)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    provide_threads()
    app.state.standings = standings(app.state.service.database)
    yield
    await app.state.standings.close()
