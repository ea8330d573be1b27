"""Uploading, searching, deleting and exporting a project's rows.

A chosen file is staged in the database while a person checks how it is read.
"""

import secrets
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from equirec.errors import InputError
from equirec.reading.formats.files import Upload
from equirec.service.console.rendering import download
from equirec.service.console.visit import PAGE_SIZE, Uploader, Visit, Writer, go_to
from equirec.service.data import erasure, exports, uploads
from equirec.service.errors import Conflict
from equirec.service.rows import Number, ReadingQuery, for_reader, parse
from equirec.service.store.bulk import insert_parts
from equirec.service.store.keys import key_digest
from equirec.service.store.projects import Kind, lock_project
from equirec.service.store.reading import count_rows, key_columns, list_rows
from equirec.service.store.tables import staged_uploads

_TIME = TypeAdapter(dict[str, Number])
router = APIRouter(prefix="/console/projects/{project}/data/{kind}")


@router.get("")
def show_rows(visit: Writer, kind: Kind) -> Response:
    return _rows_page(visit, kind)


@router.post("")
def preview_file(visit: Uploader, kind: Kind) -> Response:
    """Show how a file is read, whether it was just chosen or is to be read with other options."""
    with visit.keeping_refusal():
        if visit.file:
            visit.fields["staged"] = _stage(visit, visit.file)
        elif "staged" not in visit.fields:
            raise InputError("Choose a file first.")
        file, preview = visit.file or _staged(visit, visit.fields["staged"]), None
        with visit.keeping_refusal():
            asked = visit.service, visit.project_id, kind, file
            preview = uploads.preview(*asked, **_reading_options(visit))
        return visit.show("upload", kind=kind, name=file.name, preview=preview)
    return _rows_page(visit, kind)


@router.post("/store")
def store_file(visit: Writer, kind: Kind) -> Response:
    with visit.keeping_refusal():
        file, options = (
            _staged(visit, visit.fields.get("staged", "")),
            _reading_options(visit),
        )
        written = uploads.upload(visit.service, visit.project_id, kind, file, **options)
        _unstage(visit)
        visit.fields.clear()
        return _rows_page(visit, kind, written)
    return _rows_page(visit, kind)


@router.post("/discard")
def discard_file(visit: Writer, kind: Kind) -> Response:
    _unstage(visit)
    return go_to(visit.url(f"/data/{kind}", done="discarded"))


@router.post("/delete")
def delete_row(visit: Writer, kind: Kind) -> Response:
    """The row's ids are in the query, where a browser changes none of their characters."""
    query = visit.request.query_params
    with visit.keeping_refusal():
        key: dict[str, Any] = {
            name: query.get(name, "") for name in (column.name for column in key_columns(kind))
        }
        if "timestamp" in key:
            key |= parse(_TIME, {"timestamp": key["timestamp"]})
        erasure.delete_row(visit.service, visit.project_id, kind, **key)
        place = {name: query.get(name) for name in ("search", "cursor")}
        return go_to(visit.url(f"/data/{kind}", done="row", **place))
    return _rows_page(visit, kind)


@router.get("/export")
def export_rows(visit: Writer, kind: Kind) -> Response:
    content = exports.export(visit.service, visit.project_id, kind, with_dates=True)
    return download(content, f"{kind}.csv", "text/csv")


def _reading_options(visit: Visit) -> dict[str, Any]:
    return for_reader(visit.parse(ReadingQuery, missing=visit.several("missing")))


def _rows_page(visit: Visit, kind: Kind, written: uploads.Written | None = None) -> Response:
    query = visit.request.query_params
    search = query.get("search", "")
    with visit.reading() as (connection, project):
        counts = count_rows(connection, project)
        page = list_rows(connection, project, kind, PAGE_SIZE, query.get("cursor"), search)
    attributes = dict.fromkeys(name for row in page.data for name in row.get("attributes", ()))
    return visit.show(
        "data", kind=kind, counts=counts, page=page, attributes=attributes, written=written
    )


def _stage(visit: Visit, file: Upload) -> str:
    """Keep the file in place of this sign-in's last one, and return its id."""
    if not file.content:
        raise InputError(f"{file.name} is empty.")
    row = {"id": secrets.token_hex(8), "name": file.name.replace("\0", ""), **_own(visit)}
    with visit.service.database.write() as connection:
        number = lock_project(connection, visit.project_id).number
        connection.execute(staged_uploads.delete().filter_by(**_own(visit)))
        insert_parts(connection, staged_uploads, file.content, project=number, **row)
    return row["id"]


def _staged(visit: Visit, staged_id: str) -> Upload:
    with visit.reading() as (connection, project):
        query = sa.select(*staged_uploads.c["name", "content"]).order_by(staged_uploads.c.part)
        query = query.filter_by(id=staged_id, project=project.number, **_own(visit))
        parts = connection.execute(query).all() if staged_id.isalnum() else []
    if not parts:
        raise Conflict("That file is no longer held: it was stored or discarded. Choose it again.")
    return Upload(parts[0].name, b"".join(part.content for part in parts))


def _unstage(visit: Visit) -> None:
    with visit.service.database.write() as connection:
        connection.execute(staged_uploads.delete().filter_by(**_own(visit)))


def _own(visit: Visit) -> dict[str, str]:
    return {"sign_in": key_digest(visit.token)}
