"""Uploading, searching, deleting and exporting a project's rows.

A chosen file is staged in the database while a person checks how it is read.
"""

import secrets
import time
from codecs import BOM_UTF8
from typing import Any
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from equirec.errors import InputError
from equirec.reading.formats.files import Upload
from equirec.service.console.rendering import download
from equirec.service.console.visit import PAGE_SIZE, Uploader, Visit, Writer, go_to
from equirec.service.data import erasure, exports, uploads
from equirec.service.data.uploads import Written
from equirec.service.rows import Number, ReadingQuery, for_reader, parse
from equirec.service.store.bulk import insert_parts
from equirec.service.store.deleting import count_held
from equirec.service.store.ids import stored_id
from equirec.service.store.keys import key_digest
from equirec.service.store.projects import Kind
from equirec.service.store.reading import count_rows, key_columns, list_rows
from equirec.service.store.tables import staged_files

_MOST_STAGED = 5
_TIME = TypeAdapter(dict[str, Number])
router = APIRouter(prefix="/console/projects/{project}/data/{kind}")


@router.get("")
def show_rows(visit: Writer, kind: Kind) -> Response:
    """With `stored`, it also says what became of that file's rows."""
    query = visit.request.query_params
    search = query.get("search", "")
    with visit.reading() as (connection, project):
        counts = count_rows(connection, project)
        own = {"user": query.get("of")} if kind != "items" else {}
        page = list_rows(connection, project, kind, PAGE_SIZE, query.get("cursor"), search, **own)
        is_user = bool(search and count_held(connection, project, stored_id(search)))
    stored = _staged(visit, query.get("stored", ""))
    written = stored if isinstance(stored, Written) else None
    return visit.show("data", kind=kind, counts=counts, page=page, is_user=is_user, written=written)


@router.post("")
def choose_file(visit: Uploader, kind: Kind) -> Response:
    """Go to the preview of a file that was just chosen, or is to be read with other options."""
    with visit.keeping_refusal():
        if not visit.file and "staged" not in visit.fields:
            raise InputError("Choose a file first.")
        staged = _stage(visit, visit.file) if visit.file else visit.fields["staged"]
        return _to_preview(visit, kind, staged)
    return show_rows(visit, kind)


@router.get("/preview")
def preview_file(visit: Writer, kind: Kind) -> Response:
    file, preview = _staged(visit, staged := visit.fields.get("staged", "")), None
    if not isinstance(file, Upload):
        return _to_outcome(visit, kind, staged, is_stored=bool(file))
    with visit.keeping_refusal():
        asked = visit.service, visit.project_id, kind, file
        preview = uploads.preview(*asked, **_reading_options(visit))
    return visit.show("upload", kind=kind, name=file.name, preview=preview, read_by=_typed(visit))


@router.post("/store")
def store_file(visit: Writer, kind: Kind) -> Response:
    """Only with the options of the preview. Sent twice, it stores once and says the same."""
    file = _staged(visit, staged := visit.fields.get("staged", ""))
    if not isinstance(file, Upload):
        return _to_outcome(visit, kind, staged, is_stored=bool(file))
    if visit.fields.get("read_by", "") != _typed(visit):
        return _to_preview(visit, kind, staged, done="changed")
    with visit.keeping_refusal():
        asked = visit.service, visit.project_id, kind, file
        written = uploads.upload(*asked, **_reading_options(visit))
        _stage(visit, Upload(file.name, written.model_dump_json().encode()), outcome_of=staged)
        return _to_outcome(visit, kind, staged, is_stored=True)
    return show_rows(visit, kind)


@router.post("/discard")
def discard_file(visit: Writer, kind: Kind) -> Response:
    if isinstance(_staged(visit, staged := visit.fields.get("staged", "")), Upload):
        with visit.service.database.write() as connection:
            connection.execute(staged_files.delete().filter_by(id=staged, **_own(visit)))
        return go_to(visit.url(f"/data/{kind}", done="discarded"))
    return _to_preview(visit, kind, staged)


@router.post("/delete")
def delete_row(visit: Writer, kind: Kind) -> Response:
    """The row's ids are in the query, where a browser changes none of their characters."""
    query = visit.request.query_params
    with visit.keeping_refusal():
        key: Any = {column.name: query.get(column.name, "") for column in key_columns(kind)}
        if "timestamp" in key:
            key |= parse(_TIME, {"timestamp": key["timestamp"]})
        erasure.delete_row(visit.service, visit.project_id, kind, **key)
        place = {name: query.get(name) for name in ("search", "of", "cursor")}
        return go_to(visit.url(f"/data/{kind}", done="row", **place))
    return show_rows(visit, kind)


@router.get("/export")
def export_rows(visit: Writer, kind: Kind) -> Response:
    content = exports.export(visit.service, visit.project_id, kind, with_dates=True)
    # Without the mark, Excel takes the file for one in the system's code page.
    return download(BOM_UTF8 + content, f"{kind}.csv", "text/csv")


def _reading_options(visit: Visit) -> dict[str, Any]:
    return for_reader(visit.parse(ReadingQuery, missing=visit.several("missing")))


def _typed(visit: Visit) -> str:
    """The reading options as they were typed, as a query."""
    return urlencode(sorted(f for f in visit.fields.items() if f[0] in ReadingQuery.model_fields))


def _to_preview(visit: Visit, kind: Kind, staged: str, **more: str) -> Response:
    return go_to(f"{visit.url(f'/data/{kind}/preview', staged=staged, **more)}&{_typed(visit)}")


def _to_outcome(visit: Visit, kind: Kind, staged: str, is_stored: bool) -> Response:
    said = {"stored": staged} if is_stored else {"done": "unstaged"}
    return go_to(visit.url(f"/data/{kind}", **said))


def _stage(visit: Visit, file: Upload, outcome_of: str | None = None) -> str:
    """Keep a file among this sign-in's last few, or its outcome in its place, and return its id."""
    if not file.content:
        raise InputError(f"{file.name} is empty.")
    staged, own = outcome_of or f"{time.time_ns():x}{secrets.token_hex(4)}", _own(visit)
    row = {"id": staged, "name": file.name.replace("\0", ""), "is_stored": bool(outcome_of), **own}
    others = sa.select(staged_files.c.id).filter_by(part=0, **own)
    others = others.where(staged_files.c.id != staged).order_by(staged_files.c.id.desc())
    with visit.service.writing(visit.project_id) as (connection, project):
        replaced = [staged, *connection.scalars(others.offset(_MOST_STAGED - 1))]
        theirs = staged_files.delete().filter_by(**own)
        connection.execute(theirs.where(staged_files.c.id.in_(replaced)))
        insert_parts(connection, staged_files, file.content, project=project.number, **row)
    return staged


def _staged(visit: Visit, staged: str) -> Upload | Written | None:
    """The file; or what became of its rows, if it was stored."""
    if not staged.isalnum():
        return None
    with visit.reading() as (connection, project):
        query = staged_files.select().filter_by(id=staged, project=project.number, **_own(visit))
        if not (parts := connection.execute(query.order_by(staged_files.c.part)).all()):
            return None
    content = b"".join(part.content for part in parts)
    is_stored, name = parts[0].is_stored, parts[0].name
    return Written.model_validate_json(content) if is_stored else Upload(name, content)


def _own(visit: Visit) -> dict[str, str]:
    return {"sign_in": key_digest(visit.token)}
