"""The console as an application of its own, so that it shares no errors, CORS or schema."""

from typing import Any

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from equirec.service.api.lanes import Lanes
from equirec.service.api.problems import HANDLERS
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
from equirec.service.core import Service

PAGES = (entrance, projects, data, runs, comparison, lists, fairness, keys)


def create_app(service: Service, lanes: Lanes) -> FastAPI:
    handlers: dict[Any, Any] = dict.fromkeys((*HANDLERS, Exception), errors.show_error)
    console = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers=handlers)
    console.state.service, console.state.lanes = service, lanes
    for module in PAGES:
        console.include_router(module.router)
    console.mount("/console/static", StaticFiles(packages=[(__package__, "static")]))
    return console


def claims(path: str) -> bool:
    """The console is at `/`, with its other pages under `/console/`."""
    return path == "/" or path.split("/")[:2] == ["", "console"]
