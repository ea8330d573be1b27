"""The console as an application of its own, so that it shares no errors, CORS or schema."""

import re
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from equirec.service.api.problems import HANDLERS, problem_for
from equirec.service.api.scheduling import Scheduler
from equirec.service.console import (
    data,
    experiments,
    fairness,
    keys,
    lists,
    projects,
    runs,
    sign_in,
    users,
)
from equirec.service.console.rendering import as_label, render
from equirec.service.console.visit import Visit, go_to
from equirec.service.core import Service
from equirec.service.errors import Unauthorized

PAGES = (sign_in, projects, data, users, runs, lists, fairness, experiments, keys)
_ACTION = re.compile(
    r"(?<!/projects)/(store|discard|delete|empty|sample|cancel|activate|stop|\w+/revoke)$"
)
_PAGES = {
    403: ("Not allowed", "To do more, sign in with another key. An admin can create one."),
    404: ("Nothing here", "It may have been deleted, or the address may be mistyped."),
    413: ("Too large", "Files can be zipped, and whoever runs the service can raise the limit."),
    500: ("Something went wrong", ""),
    503: ("The database is unavailable", "The service reconnects by itself once it is back."),
}


def create_app(service: Service, scheduler: Scheduler) -> FastAPI:
    handlers: dict[Any, Any] = dict.fromkeys((*HANDLERS, Exception), show_error)
    console = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers=handlers)
    console.state.service, console.state.scheduler = service, scheduler
    for module in PAGES:
        console.include_router(module.router)
    console.mount("/console/static", StaticFiles(packages=[(__package__, "static")]))
    return console


def claims(path: str) -> bool:
    """The console is at `/`, with its other pages under `/console/`."""
    return path == "/" or path.split("/")[:2] == ["", "console"]


def show_error(request: Request, error: Exception) -> Response:
    is_page = request.method == "GET"
    if isinstance(error, Unauthorized):
        ended = {} if is_page else {"done": "ended"}
        return go_to(f"/?{urlencode({'next': _page_behind(request), **ended})}")
    status, detail, headers, _ = problem_for(error, as_label)
    title, advice = _PAGES.get(status, ("That did not work", "Go back, and change the request."))
    visit, is_down = getattr(request.state, "visit", Visit(request)), status == 503
    said = {"title": title, "detail": "" if is_down else detail, "advice": advice}
    page = render("error", status, visit=visit, retries=is_down and is_page, **said)
    page.headers.update(headers or {})
    return page


def _page_behind(request: Request) -> str:
    """The page that was asked for, or the one that held the form."""
    if request.method == "GET":
        return request.url.path + "?" * bool(request.url.query) + request.url.query
    # A form is sent to its page's address, followed at most by the name of its action.
    return _ACTION.sub("", request.url.path)
