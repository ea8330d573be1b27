"""Uploading, browsing and exporting a project's rows."""

from fastapi import APIRouter, Response

from equirec.errors import InputError
from equirec.service import uploads
from equirec.service.console.rendering import download
from equirec.service.console.visit import PAGE_SIZE, Uploader, Writer, go_to
from equirec.service.rows import ReadingQuery, for_reader
from equirec.service.store.reading import Kind, count_rows, list_rows

router = APIRouter(prefix="/console/projects/{project}/data/{kind}")


@router.get("")
def show_rows(visit: Writer, kind: Kind) -> Response:
    with visit.reading() as (connection, project):
        counts = count_rows(connection, project)
        page = list_rows(connection, project, kind, PAGE_SIZE, visit.fields.get("cursor"))
    attributes = dict.fromkeys(name for row in page.data for name in row.get("attributes", ()))
    return visit.show("data", kind=kind, counts=counts, page=page, attributes=attributes)


@router.post("")
def upload_file(visit: Uploader, kind: Kind) -> Response:
    with visit.keeping_refusal():
        if visit.file is None:
            raise InputError("Choose a file first.")
        codes = visit.fields.get("missing", "").split(";")
        options = visit.parse(ReadingQuery, missing=[code for code in codes if code.strip()])
        counts = uploads.upload(
            visit.service, visit.project_id, kind, visit.file, **for_reader(options)
        )
        return go_to(visit.url(f"/data/{kind}", done="upload", **counts))
    return show_rows(visit, kind)


@router.get("/export")
def export_rows(visit: Writer, kind: Kind) -> Response:
    return download(
        uploads.export(visit.service, visit.project_id, kind), f"{kind}.csv", "text/csv"
    )
