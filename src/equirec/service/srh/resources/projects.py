"""Projects, each of which is also one of the service's."""

from functools import partial

import sqlalchemy as sa

from equirec.service.errors import NotFound, Refusal
from equirec.service.srh import adoption, bodies
from equirec.service.srh.envelopes import Record
from equirec.service.srh.resources import blockers
from equirec.service.srh.resources.base import Key, Resource, view
from equirec.service.srh.settings import SCALE
from equirec.service.srh.tables import admins, matrices, projects, take_ids
from equirec.service.srh.transaction import Transaction, free_key
from equirec.service.store import projects as store
from equirec.service.store import tables as core


class Projects(Resource):
    def show(self, row: Record) -> Record:
        return row | {"date": row["date"].astimezone().date()}

    def lock(self, transaction: Transaction, *key: int) -> None:
        transaction.lock(*key)

    def insert(self, transaction: Transaction, values: Record) -> Key:
        connection = transaction.connection
        if not connection.scalar(sa.select(admins.c.id).filter_by(id=values["admin_id"])):
            raise NotFound(f"There is no admin with id {values['admin_id']}.")
        project_id = take_ids(connection, projects)
        key = free_key(connection, core.projects.c.id, f"srh-{project_id}")
        number = store.create_project(connection, key, SCALE, values.pop("name")).number
        return super().insert(transaction, values | {"id": project_id, "project": number})

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        if values["admin_id"] != old["adminId"]:
            raise Refusal("A project's admin cannot change.")
        project = transaction.lock(old["id"])
        store.lock_project(transaction.connection, project.key, name=values.pop("name"))
        super().update(transaction, old, values)

    def delete(self, transaction: Transaction, old: Record) -> None:
        delete_project(transaction, old["id"])


def delete_project(transaction: Transaction, project_id: int) -> None:
    project, service = transaction.lock(project_id), transaction.service
    store.delete_project(transaction.connection, project.key)
    forget = partial(service.live.forget, project.number)
    transaction.afterwards += [forget, service.database.flush_deleted]


PROJECTS = Projects(
    noun="project",
    path="/projects",
    embedded="projects",
    table=projects,
    view=view(
        adoption.PROJECTS,
        *projects.c["id", "description", "situation", "visible", "admin_id"],
        core.projects.c.name,
        date=core.projects.c.created_at,
        last_matrix_id=sa.select(sa.func.coalesce(sa.func.max(matrices.c.id), 0))
        .where(matrices.c.project_id == projects.c.id)
        .scalar_subquery(),
        equirec_id=core.projects.c.id,
    ),
    body=bodies.Project,
    relations={
        "projects": "/projects",
        "admin": "/users/admins/{adminId}",
        "evaluators": "/projects/{id}/evaluators",
        "itens": "/projects/{id}/itens",
    },
    blockers=lambda project_id: blockers.of_projects(projects.c.id == project_id),
)
