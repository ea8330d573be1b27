"""The application: the API, the console, and whatever a caller adds to them."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from weakref import WeakValueDictionary

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from equirec import __version__
from equirec.service.api import problems, schemas
from equirec.service.api.edge import Claim, Edge, Extensions
from equirec.service.api.fast_path import FastPath
from equirec.service.api.metrics import Metrics
from equirec.service.api.routes import ROUTERS
from equirec.service.api.scheduling import Scheduler, provide_threads
from equirec.service.console import app as console
from equirec.service.core import Service
from equirec.service.store.lookups import open_lookups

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
    app.state.scheduler = Scheduler()
    app.state.refreshing = WeakValueDictionary()
    app.openapi = cache(partial(schemas.document, app))  # type: ignore[method-assign]

    for router in ROUTERS:
        app.include_router(router)

    add_extension(app, console.create_app(service, app.state.scheduler), console.claims)

    # The last one added is the outermost.
    app.add_middleware(FastPath)
    if origins := service.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=("GET", "POST", "PUT", "PATCH", "DELETE"),
            allow_headers=("Authorization", "X-Request-ID"),
            expose_headers=("Location", "Retry-After", "X-Request-ID"),
        )
    app.add_middleware(Extensions, extensions=app.state.extensions)
    app.add_middleware(Edge, metrics=app.state.metrics, access_log=service.settings.access_log)
    return app


def add_extension(app: FastAPI, extension: ASGIApp, claims: Claim) -> None:
    """Hand every path that `claims` accepts to another application.

    It has its own errors and CORS. Request ids, metrics and the body limit still apply.
    """
    app.state.extensions.append((claims, extension))


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    provide_threads()
    service, stop = app.state.service, threading.Event()
    app.state.lookups = open_lookups(service.database)
    if scrubber := service.database.scrubber:
        timing = stop, service.settings.scrub_every
        threading.Thread(target=scrubber.scrub_until, args=timing, daemon=True).start()
    threading.Thread(target=service.recorder.work_until, args=[stop], daemon=True).start()
    yield
    stop.set()
    service.recorder.flush()
    await app.state.lookups.close()
