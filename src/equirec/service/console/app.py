"""The console as an application of its own, so that it shares no errors, CORS or schema."""

from typing import Any

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from equirec.service.api.problems import HANDLERS
from equirec.service.app import add_extension
from equirec.service.console.pages import (
    comparison,
    data,
    entrance,
    errors,
    fairness,
    keys,
    lists,
    projects,
    runs,
)

PAGES = (entrance, projects, data, runs, comparison, lists, fairness, keys)


def install(app: FastAPI) -> None:
    """Serve the console at `/`, with its other pages under `/console/`."""
    handlers: dict[Any, Any] = dict.fromkeys((*HANDLERS, Exception), errors.show_error)
    console = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers=handlers)
    console.state.service = app.state.service
    for module in PAGES:
        console.include_router(module.router)
    console.mount("/console/static", StaticFiles(packages=[(__package__, "static")]))
    add_extension(app, console, lambda path: path == "/" or path.split("/")[:2] == ["", "console"])
