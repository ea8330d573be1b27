"""Deleting rows and projects. A user leaves stored models and reports too."""

from typing import Any

from equirec.service.core import Service
from equirec.service.errors import NotFound
from equirec.service.store import deleting, projects
from equirec.service.store.projects import Kind


def delete_row(service: Service, project_id: str, kind: Kind, **key: Any) -> None:
    if kind == "users":
        if not delete_users(service, project_id, [key["user"]]):
            raise NotFound("The project's users have no such row.")
        return
    with service.database.write() as connection:
        if kind == "items":
            deleting.delete_item(connection, project_id, **key)
        else:
            deleting.delete_rating(connection, project_id, kind, **key)


def delete_users(service: Service, project_id: str, users: list[str]) -> int:
    """Delete those who exist, in one transaction, and count them."""
    service.recorder.flush(project_id)
    with service.database.write() as connection:
        deleted = deleting.delete_users(connection, project_id, users)
    # Also for nobody, so that a retry finishes what an earlier request left.
    service.database.flush_deleted()
    return deleted


def delete_project(service: Service, project_id: str, *, keep_empty: bool = False) -> None:
    """With `keep_empty`, its rows, runs and models go, and the project and its keys stay."""
    service.recorder.flush(project_id)
    delete = projects.empty_project if keep_empty else projects.delete_project
    with service.database.write() as connection:
        number = delete(connection, project_id)
    service.forget(number)
