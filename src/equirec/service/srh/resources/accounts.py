"""API users, admins and evaluators, and the projects that admins own and evaluators join."""

from functools import partial

import sqlalchemy as sa

from equirec.service.errors import Conflict, NotFound, Refusal
from equirec.service.srh import messages, tables
from equirec.service.srh.access import Call, hash_password
from equirec.service.srh.messages import SCALE, Record
from equirec.service.srh.resources.base import Key, Link, Pair, Resource, of_projects, view
from equirec.service.srh.tables import admins, api_users, evaluators, matrices, projects, raters
from equirec.service.srh.transaction import JOINED_PROJECTS, Transaction, free_key, require_open
from equirec.service.store import projects as store
from equirec.service.store import tables as core
from equirec.service.store.deleting import delete_users


class Projects(Resource):
    def show(self, row: Record) -> Record:
        return row | {"date": row["date"].astimezone().date()}

    def lock(self, transaction: Transaction, *key: int) -> None:
        transaction.lock(*key)

    def insert(self, transaction: Transaction, values: Record) -> Key:
        connection = transaction.connection
        if not connection.scalar(sa.select(admins.c.id).filter_by(id=values["admin_id"])):
            raise NotFound(f"There is no admin with id {values['admin_id']}.")
        project_id = tables.take_ids(connection, projects)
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
    key = transaction.lock(project_id).key
    number = store.delete_project(transaction.connection, key)
    transaction.afterwards.append(partial(transaction.service.forget, number))


PROJECTS = Projects(
    noun="project",
    path="/projects",
    embedded="projects",
    table=projects,
    view=view(
        JOINED_PROJECTS,
        *projects.c["id", "description", "situation", "visible", "admin_id"],
        core.projects.c.name,
        date=core.projects.c.created_at,
        last_matrix_id=sa.select(sa.func.coalesce(sa.func.max(matrices.c.id), 0))
        .where(matrices.c.project_id == projects.c.id)
        .scalar_subquery(),
        equirec_id=core.projects.c.id,
    ),
    body=messages.Project,
    relations={
        "projects": "/projects",
        "admin": "/users/admins/{adminId}",
        "evaluators": "/projects/{id}/evaluators",
        "itens": "/projects/{id}/itens",
    },
    blockers=lambda project_id: of_projects(projects.c.id == project_id),
)


class Accounts(Resource):
    def prepare(self, call: Call, values: Record, *key: int) -> Record:
        """An update must prove the stored password, as `password` or as `oldPassword`."""
        password, old_password = values.pop("password"), values.pop("old_password")
        if key:
            with call.service.database.read() as connection:
                self.find(connection, *key)
                stored = connection.scalar(sa.select(self.table.c.password).filter_by(id=key[0]))
            if stored or not call.by_admin:
                tried = filter(None, (password, old_password))
                right = call.gate.first_match(call.address, f"{self.noun} {key}", stored, *tried)
                if right is None:
                    raise Refusal("Senha incorreta. Para trocá-la, informe também a senha atual.")
                if right == password:
                    return values
        return values | {"password": hash_password(password)}


class ApiUsers(Accounts):
    def lock(self, transaction: Transaction, *key: int) -> None:
        # All of them, or two admins could each remove the other.
        transaction.connection.execute(api_users.select().order_by("id").with_for_update())

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        super().update(transaction, old, values)
        if "password" in values:
            transaction.connection.execute(tables.tokens.delete().filter_by(api_user_id=old["id"]))
        self._require_an_admin(transaction.connection)

    def delete(self, transaction: Transaction, old: Record) -> None:
        super().delete(transaction, old)
        self._require_an_admin(transaction.connection)

    def _require_an_admin(self, connection: sa.Connection) -> None:
        if not connection.scalar(sa.exists().where(api_users.c.is_admin).select()):
            raise Conflict("This is the last API user who is an admin. Add another first.")


class _InProjects(Accounts):
    """Deleting one of these reaches into any project."""

    def lock(self, transaction: Transaction, *key: int) -> None:
        transaction.lock_all()
        super().lock(transaction, *key)


class Admins(_InProjects):
    def links(self, connection: sa.Connection, record: Record) -> dict[str, list[str]]:
        owned = [f"/projects/{project_id}" for project_id in _projects_of(connection, record)]
        return super().links(connection, record) | {"projects": owned}

    def delete(self, transaction: Transaction, old: Record) -> None:
        for project_id in _projects_of(transaction.connection, old):
            delete_project(transaction, project_id)
        super().delete(transaction, old)


class Evaluators(_InProjects):
    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        # With an account of their own, they outlive the /v1 user whom they stood for.
        super().update(transaction, old, values | {"project": None, "user": None})

    def delete(self, transaction: Transaction, old: Record) -> None:
        """Erases them from each project as /v1 does, stored models included."""
        connection, service = transaction.connection, transaction.service
        for rater in connection.execute(raters.select().filter_by(evaluator_id=old["id"])).all():
            project = transaction.lock(rater.project_id)
            delete_users(connection, project.key, [rater.user])
        super().delete(transaction, old)
        transaction.afterwards.append(service.database.flush_deleted)


class Membership(Link):
    def targets(self, owner_id: int) -> sa.Select:
        return super().targets(owner_id).where(self.table.c.member)

    def add(self, transaction: Transaction, pair: Pair) -> None:
        connection, project = transaction.connection, transaction.lock(pair["project_id"])
        require_open(project)
        if connection.execute(self.table.update().filter_by(**pair).values(member=True)).rowcount:
            return
        user = str(pair["evaluator_id"])
        if not _claim(connection, project, user):
            in_project = core.users.c.project == project.number
            user = free_key(connection, core.users.c.user, user, in_project)
        transaction.put(project, "users", [{"user": user}])
        rater = {"project": project.number, "user": user, "member": True}
        connection.execute(self.table.insert().values(pair | rater))

    def remove(self, transaction: Transaction, pair: Pair) -> None:
        transaction.connection.execute(self.table.update().filter_by(**pair).values(member=False))


def _claim(connection: sa.Connection, project: sa.Row, user: str) -> bool:
    """Take over a /v1 user who has attributes alone: they were uploaded for this evaluator.

    One who has rated anything is a person in their own right, such as from an earlier system.
    """
    own = {"project": project.number, "user": user}
    scored = (table.select().filter_by(**own).exists() for table in (core.ratings, core.feedback))
    stand_in = evaluators.delete().filter_by(**own).where(~sa.or_(*scored))
    return bool(connection.execute(stand_in).rowcount)


def _projects_of(connection: sa.Connection, admin: Record) -> list[int]:
    owned = sa.select(projects.c.id).filter_by(admin_id=admin["id"]).order_by("id")
    return list(connection.scalars(owned))


API_USERS = ApiUsers(
    noun="API user",
    path="/users/apis",
    embedded="apiUsers",
    table=api_users,
    view=view(api_users, *api_users.c["id", "name", "login", "email", "is_admin"]),
    body=messages.ApiUser,
    relations={"apis": "/users/apis"},
)
ADMINS = Admins(
    noun="admin",
    path="/users/admins",
    embedded="admins",
    table=admins,
    view=view(admins, *admins.c["id", "name", "login", "email"]),
    body=messages.Account,
    relations={"admins": "/users/admins"},
    blockers=lambda admin_id: {
        f"projects with {obstacle}": query
        for obstacle, query in of_projects(projects.c.admin_id == admin_id).items()
    },
)
EVALUATORS = Evaluators(
    noun="evaluator",
    path="/users/evaluators",
    embedded="evaluators",
    table=evaluators,
    view=view(
        evaluators.outerjoin(core.users),
        evaluators.c.id,
        name=sa.func.coalesce(evaluators.c.name, core.users.c.spelling, evaluators.c.user),
        login=sa.func.coalesce(evaluators.c.login, core.users.c.spelling, evaluators.c.user),
        email=evaluators.c.email,
    ),
    body=messages.Account,
    relations={"evaluators": "/users/evaluators"},
    taken="Este nome de usuário já está em uso.",
)
MEMBERS = Membership(
    PROJECTS, EVALUATORS, raters, ("recommenders in project", "project", "recommender")
)
RESOURCES = API_USERS, ADMINS, EVALUATORS, PROJECTS
