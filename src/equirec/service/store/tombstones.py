"""What tells a deleted user from one who was never seen: a salted hash of the id."""

import hashlib

import sqlalchemy as sa

from equirec.service.store.among import for_ids, is_asked
from equirec.service.store.ids import spelt, stored_id
from equirec.service.store.projects import Project
from equirec.service.store.standing import Standings
from equirec.service.store.tables import deleted_users

_MARKS = sa.select(deleted_users.c.digest).where(
    deleted_users.c.project == sa.bindparam("number"), is_asked(deleted_users.c.digest)
)


def any_deleted(connection: sa.Connection, project: Project, absent: list[str]) -> str | None:
    """One of these users who was deleted."""
    digests = _digests(project, absent)
    found = for_ids(connection, _MARKS, list(digests), number=project.number)
    return next((digests[row.digest] for row in found), None)


async def is_deleted(standings: Standings, project: Project, absent: str) -> bool:
    digests = list(_digests(project, [absent]))
    return bool(await standings.look_up(_MARKS, digests, number=project.number))


def user_digest(project: Project, user: str) -> str:
    return hashlib.sha256(f"{project.created_at.isoformat()} {user}".encode()).hexdigest()


def _digests(project: Project, users: list[str]) -> dict[str, str]:
    # An earlier version took the digest of the spelling, which nothing can convert.
    return {user_digest(project, form(u)): u for u in users for form in (stored_id, spelt)}
