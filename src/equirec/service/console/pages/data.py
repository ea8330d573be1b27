"""Uploading, searching, deleting and exporting a project's rows."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from equirec.errors import InputError
from equirec.service.console import staging
from equirec.service.console.rendering import download
from equirec.service.console.visit import PAGE_SIZE, Uploader, Visit, Writer, go_to
from equirec.service.data import erasure, exports, uploads
from equirec.service.rows import Number, ReadingQuery, for_reader, parse
from equirec.service.store.projects import Kind
from equirec.service.store.reading import count_rows, key_columns, list_rows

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
            visit.fields["staged"] = staging.hold(visit, visit.file)
        elif "staged" not in visit.fields:
            raise InputError("Choose a file first.")
        file, preview = visit.file or staging.fetch(visit, visit.fields["staged"]), None
        with visit.keeping_refusal():
            asked = visit.service, visit.project_id, kind, file
            preview = uploads.preview(*asked, **_reading_options(visit))
        return visit.show("upload", kind=kind, name=file.name, preview=preview)
    return _rows_page(visit, kind)


@router.post("/store")
def store_file(visit: Writer, kind: Kind) -> Response:
    with visit.keeping_refusal():
        file, options = (
            staging.fetch(visit, visit.fields.get("staged", "")),
            _reading_options(visit),
        )
        written = uploads.upload(visit.service, visit.project_id, kind, file, **options)
        staging.discard(visit)
        visit.fields.clear()
        return _rows_page(visit, kind, written)
    return _rows_page(visit, kind)


@router.post("/discard")
def discard_file(visit: Writer, kind: Kind) -> Response:
    staging.discard(visit)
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
