"""One request for a page: who makes it, what they sent, and whether they may.

A sign-in's cookie holds a random token, and the database only that token's digest.
"""

import hmac
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict, UploadFile

from equirec.errors import EquirecError, InputError
from equirec.reading.loading import Upload
from equirec.service import access
from equirec.service.api.edge import allow_upload
from equirec.service.api.scheduling import workload_of
from equirec.service.console.rendering import render
from equirec.service.core import Service
from equirec.service.errors import Forbidden, Unauthorized, status_of
from equirec.service.rows import invalid
from equirec.service.store.keys import ACTIVE_KEYS, Key, Role, key_digest
from equirec.service.store.projects import Project
from equirec.service.store.tables import now, sign_ins

Model = TypeVar("Model", bound=BaseModel)

COOKIE = "equirec_console"
PAGE_SIZE = 25

_FORGED = "This form is out of date, or came from another site. Reload its page and try again."
LIFETIME = timedelta(hours=12)


@dataclass
class Visit:
    """`fields` holds the filled-in fields of the form that was posted, or else of the query."""

    request: Request
    token: str = ""
    key: Key | None = None
    project_id: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    sent: ImmutableMultiDict[str, Any] = field(default_factory=ImmutableMultiDict)
    file: Upload | None = None
    refusal: EquirecError | None = None

    @property
    def service(self) -> Service:
        return self.request.app.state.service

    @property
    def caller(self) -> Key:
        if self.key is None:
            raise Unauthorized("Sign in first.")
        return self.key

    @property
    def form_token(self) -> str:
        """The CSRF token of its sign-in. The cookie cannot be derived from it."""
        return hmac.new(self.token.encode(), b"form", "sha256").hexdigest()

    def several(self, name: str) -> list[str]:
        """The values of a field that was repeated, or that holds several with `;` between."""
        texts = (text for text in self.sent.getlist(name) if isinstance(text, str))
        return [part.strip() for text in texts for part in text.split(";") if part.strip()]

    def holds(self, role: Role) -> bool:
        return self.key is not None and access.holds(self.key, role)

    def reading(self) -> AbstractContextManager[tuple[sa.Connection, Project]]:
        return self.service.reading(self.project_id)

    @cached_property
    def project(self) -> Project:
        """As it was when this request first asked."""
        return self.service.project(self.project_id)

    def url(self, path: str = "", **query: Any) -> str:
        """A page of this project."""
        # As a form sends them, with nothing for an empty field or an unticked box.
        filled = {name: each for name, each in query.items() if not (each is None or each is False)}
        given = urlencode(filled, doseq=True)
        return f"/console/projects/{self.project_id}{path}{'?' * bool(given)}{given}"

    def parse(self, model: type[Model], **replaced: Any) -> Model:
        """The fields as one of the API's models, which a form can only fill with text."""
        given = {name: text for name, text in self.fields.items() if name in model.model_fields}
        try:
            return model.model_validate(given | replaced, strict=False)
        except ValidationError as error:
            raise invalid(error.errors()) from None

    @contextmanager
    def keeping_refusal(self) -> Iterator[None]:
        """Catch an error for `show`, which displays it above the form as it was filled in."""
        try:
            yield
        except Forbidden:
            raise
        except EquirecError as error:
            self.refusal = error

    def show(self, template: str, **context: Any) -> Response:
        status = status_of(self.refusal) if self.refusal else 200
        return render(template, status, visit=self, **context)


def go_to(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


def _identify(request: Request) -> Visit:
    visit = request.state.visit = Visit(request, request.cookies.get(COOKIE, ""))
    visit.sent, visit.fields = request.query_params, _filled(request.query_params.items())
    if visit.token:
        visit.key = _key_behind(visit.service, visit.token)
    if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
        raise InputError("An address cannot hold a NUL character.")
    return visit


def _key_behind(service: Service, token: str) -> Key | None:
    """None if the token has expired, or its key was revoked."""
    is_valid = sign_ins.c.digest == key_digest(token), sign_ins.c.expires_at > now()
    with service.database.autocommit() as connection:
        row = connection.execute(ACTIVE_KEYS.join(sign_ins).where(*is_valid)).one_or_none()
    return Key(*row) if row else None


async def _read_form(visit: Visit) -> None:
    _require_own_site(visit.request)
    async with visit.request.form(max_files=1, max_fields=50) as form:
        visit.sent, visit.fields = form, _filled(form.items())
        if isinstance(file := form.get("file"), UploadFile) and file.filename:
            visit.file = Upload(file.filename, await file.read())


def _filled(entries: Any) -> dict[str, str]:
    return {name: text.strip() for name, text in entries if isinstance(text, str) and text.strip()}


def _require_own_site(request: Request) -> None:
    """Also guards signing in, which has no token yet. Plain HTTP may carry `Origin` alone."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site:
        is_own = site in ("same-origin", "none")
    else:
        is_own = not origin or origin.partition("://")[2] == request.headers.get("host")
    if not is_own:
        raise Forbidden(_FORGED)


async def _anyone(request: Request) -> Visit:
    visit = await run_in_threadpool(_identify, request)
    if request.method == "POST":
        await _read_form(visit)
    return visit


def _holding(role: Role, *, uploading: bool = False) -> Any:
    """The role is needed in the path's project or, where there is none, in the key's own."""

    async def permitted(request: Request) -> AsyncIterator[Visit]:
        visit = await run_in_threadpool(_identify, request)
        project_id = request.path_params.get("project", "")
        access.authorize(visit.caller, role, project_id or visit.caller.project)
        visit.project_id = project_id
        if uploading:
            allow_upload(request)
        if request.method == "POST":
            await _read_form(visit)
            sent = visit.fields.get("form_token", "").encode(errors="replace")
            if not hmac.compare_digest(sent, visit.form_token.encode()):
                raise Forbidden(_FORGED)
        async with request.app.state.scheduler.slot(project_id, workload_of(role, request.method)):
            yield visit

    return Depends(permitted, scope="function")


Anyone = Annotated[Visit, Depends(_anyone)]
Reader = Annotated[Visit, _holding("read")]
Writer = Annotated[Visit, _holding("write")]
Uploader = Annotated[Visit, _holding("write", uploading=True)]
Admin = Annotated[Visit, _holding("admin")]
