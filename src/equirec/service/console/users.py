"""One user: their attributes, rows and list, and their erasure."""

from fastapi import APIRouter, Response

from equirec.service import answers
from equirec.service.console.visit import Writer, go_to
from equirec.service.data.impressions import list_impressions
from equirec.service.errors import NotFound
from equirec.service.rows import ListQuery
from equirec.service.store.deleting import count_held, delete_users
from equirec.service.store.ids import stored_id
from equirec.service.store.reading import get_row, list_rows

_ROWS_SHOWN = 10

router = APIRouter(prefix="/console/projects/{project}/user")


@router.get("")
def show_user(visit: Writer) -> Response:
    """The id is in the query, where a browser changes none of its characters."""
    user, served = visit.request.query_params.get("user", ""), None
    shown = list_impressions(visit.service, visit.project_id, _ROWS_SHOWN, None, user).data
    with visit.reading() as (connection, project):
        held = count_held(connection, project, stored_id(user))
        # A visitor can have been shown lists, and have no row.
        is_visitor = bool(user and shown) and "users" not in held
        row = {"user": user} if is_visitor else get_row(connection, project, "users", user=user)
        pages = {
            kind: list_rows(connection, project, kind, _ROWS_SHOWN, user=user)
            for kind in project.tables
            if kind in held and kind != "users"
        }
    if project.live_run and not is_visitor:
        live = visit.service.live_model(project.id).arm_for(user)
        recent = answers.read_recent(visit.service, live, user)
        served = answers.recommend(live, recent, visit.parse(ListQuery).of(user))
    return visit.show("user", row=row, held=held, pages=pages, served=served, shown=shown)


@router.post("/delete")
def erase_user(visit: Writer) -> Response:
    user = visit.request.query_params.get("user", "")
    visit.service.recorder.catch_up(visit.project_id)
    with visit.service.writing(visit.project_id) as (connection, project):
        held = count_held(connection, project, stored_id(user))
        if not delete_users(connection, visit.project_id, [user]):
            raise NotFound("The project has no such user. They may have been erased already.")
    visit.service.database.flush_deleted()
    return go_to(visit.url("/data/users", done="erased", **held))
