"""Routes for users, items, ratings, feedback and events: the same operations on each."""

import re
from functools import partial
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import APIRouter, Body, Depends, Query, Request, Response
from starlette.datastructures import UploadFile

from equirec.errors import InputError
from equirec.reading.loading import Upload
from equirec.service.api import replies
from equirec.service.api.callers import Cursor, Limit, TheService, Uploadable, Writable
from equirec.service.api.edge import allow_upload
from equirec.service.api.openapi import upload_body
from equirec.service.data import erasure, exports, uploads
from equirec.service.rows import Id, ReadingQuery, for_reader
from equirec.service.settings import MAX_ERASED
from equirec.service.store import reading
from equirec.service.store.projects import Kind

router = APIRouter(prefix="/v1/projects/{project}", tags=["data"])

_JSON_ROWS = re.compile(rb"\s*\[\s*[{\]]")
_ROWS: dict[Kind, Any] = {
    "users": replies.User,
    "items": replies.Item,
    "ratings": replies.Rating,
    "feedback": replies.Feedback,
    "events": replies.Event,
}


async def _sent_rows(request: Request) -> bytes | Upload:
    """JSON, a form's file, or a file as the whole body."""
    allow_upload(request)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "multipart/form-data":
        async with request.form(max_files=1, max_fields=10) as form:
            parts = [part for _, part in form.multi_items()]
            if len(parts) == 1 and isinstance(file := parts[0], UploadFile):
                return Upload(file.filename or "upload", await file.read())
        raise InputError(
            "The form must hold one file and nothing else: with curl, -F file=@ratings.csv. "
            "Reading options go in the query."
        )
    body = await request.body()
    # Unless told otherwise, curl calls every body a form.
    is_json = media_type == "application/json" or _JSON_ROWS.match(body)
    return body if is_json else Upload("upload", body)


async def _no_filter() -> dict[str, str | None]:
    return {}


async def _pair_filter(user: str | None = None, item: str | None = None) -> dict[str, str | None]:
    return {"user": user, "item": item}


async def _user(user: str) -> dict[str, str]:
    return {"user": user}


async def _item(item: str) -> dict[str, str]:
    return {"item": item}


async def _pair(user: str, item: str) -> dict[str, str]:
    return {"user": user, "item": item}


def _add_routes(kind: Kind, one: str, key_of: Any, filter_of: Any) -> None:
    Key = Annotated[dict[str, str], Depends(key_of)]
    row, singular = _ROWS[kind], kind.removesuffix("s")

    @router.post(f"/{kind}", name=f"write_{kind}", openapi_extra=upload_body(kind))
    async def write(
        service: TheService,
        project_id: Uploadable,
        request: Request,
        options: Annotated[ReadingQuery, Query()],  # type: ignore[valid-type]
    ) -> uploads.Written:
        """Upsert a JSON array or a file, all or nothing. The parameters apply to files."""
        source = await _sent_rows(request)
        upload = partial(uploads.upload, service, project_id, kind, source, **for_reader(options))
        async with request.app.state.lanes.turn(project_id, "writing"):
            return await to_thread.run_sync(upload)

    @router.get(
        f"/{kind}",
        name=f"list_{kind}",
        response_model=replies.Page[row],  # type: ignore[valid-type]
        responses={200: {"content": {"text/csv": {}}}},
    )
    def list_all(
        service: TheService,
        project_id: Writable,
        request: Request,
        only: Annotated[dict[str, str | None], Depends(filter_of)],
        limit: Limit = 100,
        cursor: Cursor = None,
        format: Literal["json", "csv"] | None = None,
    ) -> Any:
        """A page; or every row as CSV, with `format=csv` or `Accept: text/csv`."""
        if format == "csv" or (not format and request.headers.get("accept") == "text/csv"):
            headers = {"Content-Disposition": f'attachment; filename="{kind}.csv"'}
            return Response(
                exports.export(service, project_id, kind, False, **only), 200, headers, "text/csv"
            )
        with service.reading(project_id) as (connection, project):
            return reading.list_rows(connection, project, kind, limit, cursor, None, **only)

    def read(service: TheService, project_id: Writable, key: Key) -> Any:
        with service.reading(project_id) as (connection, project):
            return reading.get_row(connection, project, kind, **key)

    if kind != "events":  # A pair can have many, which the list's filters give.
        router.get(f"/{kind}/{one}", name=f"read_{singular}", response_model=row)(read)

    @router.delete(f"/{kind}/{one}", name=f"delete_{singular}", status_code=204)
    def delete(service: TheService, project_id: Writable, key: Key) -> None:
        """A user or item takes its other rows along. A user also leaves every model."""
        erasure.delete_row(service, project_id, kind, **key)


@router.post("/erasures")
def erase_users(
    service: TheService,
    project_id: Writable,
    users: Annotated[list[Id], Body(max_length=MAX_ERASED, examples=[["7", "8"]])],
) -> replies.Erased:
    """Delete many users at once. Ids that name nobody are passed over."""
    return replies.Erased(erased=erasure.delete_users(service, project_id, users))


_add_routes("users", "{user:id}", _user, _no_filter)
_add_routes("items", "{item:id}", _item, _no_filter)
_add_routes("ratings", "{user:id}/{item:id}", _pair, _pair_filter)
_add_routes("feedback", "{user:id}/{item:id}", _pair, _pair_filter)
_add_routes("events", "{user:id}/{item:id}", _pair, _pair_filter)
