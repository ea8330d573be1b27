"""Errors as pages: the API's status and words, and what to do next."""

import re
from urllib.parse import urlencode

from fastapi import Request, Response

from equirec.service.api.problems import problem_for
from equirec.service.console.fields import as_label
from equirec.service.console.rendering import render
from equirec.service.console.visit import Visit, go_to
from equirec.service.errors import Unauthorized

_ACTION = re.compile(
    r"(?<!/projects)/(store|discard|delete|empty|sample|cancel|activate|\w+/revoke)$"
)
_PAGES = {
    403: ("Not allowed", "To do more, sign in with another key. An admin can create one."),
    404: ("Nothing here", "It may have been deleted, or the address may be mistyped."),
    413: ("Too large", "Files can be zipped, and whoever runs the service can raise the limit."),
    500: ("Something went wrong", ""),
    503: ("The database is unavailable", "The service reconnects by itself once it is back."),
}


def show_error(request: Request, error: Exception) -> Response:
    is_page = request.method == "GET"
    if isinstance(error, Unauthorized):
        ended = {} if is_page else {"done": "ended"}
        return go_to(f"/?{urlencode({'next': _page_behind(request), **ended})}")
    status, detail, headers, _ = problem_for(error, as_label)
    title, advice = _PAGES.get(status, ("That did not work", "Go back, and change the request."))
    page = render(
        "error",
        status,
        visit=getattr(request.state, "visit", Visit(request)),
        title=title,
        detail="" if status == 503 else detail,
        advice=advice,
        retries=status == 503 and is_page,
    )
    page.headers.update(headers or {})
    return page


def _page_behind(request: Request) -> str:
    """The page that was asked for, or the one that held the form."""
    if request.method == "GET":
        return request.url.path + "?" * bool(request.url.query) + request.url.query
    # A form is sent to its page's address, followed at most by the name of its action.
    return _ACTION.sub("", request.url.path)
