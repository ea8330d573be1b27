"""Templates, the headers that every page carries, and the labels of the forms' fields."""

import base64
import hashlib
import tomllib
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse, Response
from markupsafe import Markup

from equirec import __version__
from equirec.errors import Option
from equirec.report import words
from equirec.report.findings import VERDICTS
from equirec.report.layout import Page
from equirec.report.page import chart_html, marked_up, to_fragment
from equirec.service.api.problems import RUN_FIELDS, flattened, of_project
from equirec.service.settings import LAST_SECOND
from equirec.service.store.tables import metadata

FIELDS = tomllib.loads(files(__package__).joinpath("fields.toml").read_text("utf-8"))
_HELD = {
    name: name.replace("_", " ") for name, table in metadata.tables.items() if "user" in table.c
}
_HELD |= {
    "users": "record of attributes",
    "model_users": "entries in models",
    "report_patches": "entries in reports",
    "erasures": "notes for runs in progress",
}
"""What a user's rows in each table are called."""
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def as_entered(options: dict[str, Any]) -> dict[str, Any]:
    """A run's options, with several providers and any floors as the text of their fields."""
    entered = dict(options)
    if isinstance(providers := options.get("providers"), list):
        entered["providers"] = "; ".join(providers)
    if (floors := options.get("floors")) is not None:
        entered["floors"] = (
            "; ".join(f"{name}:{least:g}%" for name, least in floors.items()) or None
        )
    return entered


def as_label(option: Option) -> str:
    """Such as `“rating=0” under the upload's “Missing values”`: what to enter, and where."""
    values: dict[str, object] = {}
    for name, value in flattened(option):
        values[name] = f"{values[name]}; {value}" if name in values else value
    return of_project(option) or " and ".join(_entry(*entry) for entry in values.items())


def _entry(name: str, value: object) -> str:
    field = FIELDS.get(name, {"label": name})
    label = f"“{field['label']}”"
    if value is None:
        return label
    if isinstance(value, bool):
        return f"{label} {'ticked' if value else 'unticked'}"
    form = "" if name in RUN_FIELDS else "the upload's "
    return f"“{field.get('choices', {}).get(str(value), value)}” under {form}{label}"


_TEMPLATES.globals.update(
    words=words,
    verdicts=VERDICTS,
    fields=FIELDS,
    held_as=_HELD,
    as_label=as_label,
    version=__version__,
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
    plain_number="{:,.15g}".format,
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
