"""Templates, and the headers that every page carries."""

import base64
import hashlib
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse, Response
from markupsafe import Markup

from equirec import __version__
from equirec.report import words
from equirec.report.findings import VERDICTS
from equirec.report.layout import Page
from equirec.report.page import chart_html, marked_up, to_fragment
from equirec.service.console.fields import FIELDS, as_entered, as_label
from equirec.service.settings import LAST_SECOND

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    words=words, verdicts=VERDICTS, fields=FIELDS, as_label=as_label, version=__version__
)
_TEMPLATES.filters.update(
    chart=lambda chart: Markup(chart_html(chart)),
    fragment=lambda page: Markup(to_fragment(page)),
    # On Windows, `fromtimestamp` fails past the year 3000.
    instant=lambda seconds: (
        datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
        if 0 <= seconds <= LAST_SECOND
        else None
    ),
    entered=as_entered,
    marked_up=marked_up,
    thousands="{:,}".format,
    plain_number="{:g}".format,
)


def render(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    text = _TEMPLATES.get_template(f"{template}.html").render(context)
    return HTMLResponse(text.encode(errors="replace"), status, page_headers())


@cache
def page_headers() -> dict[str, str]:
    """No inline script, and no inline style but the report's own, which its digest admits."""
    style = to_fragment(Page(title="", verdict="")).partition("<style>")[2].partition("</style>")[0]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return {
        "Content-Security-Policy": (
            f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{digest}'; "
            "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
            "frame-ancestors 'none'"
        ),
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
    }


def download(content: bytes | str, name: str, media_type: str) -> Response:
    """A file to save. `name` is ours, never a user's text."""
    headers = page_headers() | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type)
