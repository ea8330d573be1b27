"""Routes for projects."""

from typing import Any

from fastapi import APIRouter

from equirec.service import access
from equirec.service.api import replies
from equirec.service.api.callers import Administered, Caller, Cursor, Limit, TheService, Writable
from equirec.service.data import erasure
from equirec.service.rows import NewProject
from equirec.service.store import projects
from equirec.service.store.reading import count_rows

router = APIRouter(prefix="/v1/projects", tags=["projects"])


@router.post("", status_code=201, response_model=replies.Project)
def create_project(service: TheService, key: Caller, new: NewProject) -> Any:
    """Needs an admin key for all projects."""
    access.authorize(key, "admin", None)
    with service.database.write() as connection:
        return projects.create_project(connection, new.id, new.scale, new.name, new.kind)


@router.get("", response_model=replies.Page[replies.Project])
def list_projects(
    service: TheService, key: Caller, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Those that the key reaches."""
    access.authorize(key, "write", key.project)
    with service.database.read() as connection:
        return projects.list_projects(connection, limit, cursor, only=key.project)


@router.get("/{project}", response_model=replies.CountedProject)
def read_project(service: TheService, project_id: Writable) -> Any:
    with service.reading(project_id) as (connection, project):
        return vars(project) | {"scale": project.scale, "counts": count_rows(connection, project)}


@router.delete("/{project}", status_code=204)
def delete_project(service: TheService, project_id: Administered) -> None:
    """With its rows, runs, models and keys."""
    erasure.delete_project(service, project_id)
