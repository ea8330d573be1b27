"""Keys. A project's admin manages that project's keys, and sees no others."""

from fastapi import APIRouter, Response

from equirec.service import access
from equirec.service.console.visit import Admin, Visit, go_to
from equirec.service.rows import NewKey
from equirec.service.settings import MAX_PAGE
from equirec.service.store import keys
from equirec.service.store.projects import list_projects

_ALL_PROJECTS = "*"

router = APIRouter(prefix="/console/keys")


@router.get("")
def show_keys(visit: Admin) -> Response:
    return _page(visit)


@router.post("")
def create_key(visit: Admin) -> Response:
    with visit.keeping_refusal():
        # A field that was left out must not grant every project.
        scope = visit.fields.get("project", "")
        new = visit.parse(NewKey, project=None if scope == _ALL_PROJECTS else scope)
        access.authorize(visit.caller, "admin", new.project)
        with visit.service.database.write() as connection:
            _, secret = keys.create_key(connection, new.project, new.role, new.name)
        visit.fields.pop("name", None)
        return _page(visit, secret)
    return _page(visit)


@router.post("/{key}/revoke")
def revoke_key(visit: Admin, key: str) -> Response:
    with visit.keeping_refusal():
        with visit.service.database.write() as connection:
            keys.revoke_key(connection, key, only=visit.caller.project)
        return go_to("/" if key == visit.caller.id else "/console/keys?done=revoked")
    return _page(visit)


def _page(visit: Visit, secret: str | None = None) -> Response:
    only = visit.caller.project
    with visit.service.database.read() as connection:
        page = keys.list_keys(connection, 100, visit.fields.get("cursor"), only=only)
        projects = list_projects(connection, MAX_PAGE, only=only).data
    scopes = {project.id: project.id for project in projects}
    if only is None:
        scopes[_ALL_PROJECTS] = "All projects"
    return visit.show("keys", page=page, scopes=scopes, secret=secret)
