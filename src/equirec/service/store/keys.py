"""API keys. Only their digests are stored."""

import hashlib
import secrets
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from equirec.service.errors import Conflict, NotFound, log
from equirec.service.store.paging import Page, page_of
from equirec.service.store.projects import lock_project
from equirec.service.store.tables import keys, now

Role = Literal["read", "write", "admin"]


@dataclass(frozen=True)
class Key:
    """A key without a project holds its role in every project."""

    id: str
    project: str | None
    role: Role
    name: str | None
    created_at: datetime


ACTIVE_KEYS = sa.select(*(keys.c[field.name] for field in fields(Key))).where(
    keys.c.revoked_at.is_(None)
)
_OWNERS = ACTIVE_KEYS.where(keys.c.project.is_(None), keys.c.role == "admin")


def key_digest(secret: str) -> str:
    # A generated key has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_key(
    connection: sa.Connection,
    project_id: str | None,
    role: Role,
    name: str | None = None,
    *,
    chosen: str | None = None,
) -> tuple[Key, str]:
    """A new key and its secret, which cannot be read again."""
    if project_id is not None:
        lock_project(connection, project_id)
    secret = chosen or f"eqr_{secrets.token_urlsafe(32)}"
    key = Key(secrets.token_hex(8), project_id, role, name, now())
    row = vars(key) | {"secret_digest": key_digest(secret), "configured": chosen is not None}
    connection.execute(keys.insert().values(row))
    return key, secret


def find_key(connection: sa.Connection, digest: str) -> Key | None:
    row = connection.execute(ACTIVE_KEYS.where(keys.c.secret_digest == digest)).one_or_none()
    return Key(*row) if row else None


def list_keys(
    connection: sa.Connection, limit: int, cursor: str | None = None, *, only: str | None = None
) -> Page:
    query = ACTIVE_KEYS if only is None else ACTIVE_KEYS.where(keys.c.project == only)
    return page_of(connection, query.order_by(keys.c.id), (str,), limit, cursor, Key)


def revoke_key(connection: sa.Connection, key_id: str, *, only: str | None = None) -> None:
    """Revoke a key, if it belongs to the project `only`."""
    owners = connection.scalars(_OWNERS.order_by(keys.c.id).with_for_update()).all()
    if only is None and owners == [key_id]:
        raise Conflict("This is the last admin key for all projects. Create another first.")
    revoke = keys.update().where(keys.c.id == key_id, keys.c.revoked_at.is_(None))
    if only is not None:
        revoke = revoke.where(keys.c.project == only)
    if not connection.execute(revoke.values(revoked_at=now())).rowcount:
        raise NotFound(f"There is no key {key_id!r}.")


def ensure_admin_key(connection: sa.Connection, chosen: str | None) -> str | None:
    """Store the operator's key in place of their last one; or, lacking any, return a new one."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE keys IN SHARE ROW EXCLUSIVE MODE")
    if chosen is None:
        has_owner = connection.execute(_OWNERS).first()
        return None if has_owner else create_key(connection, None, "admin", "first admin key")[1]
    if not connection.execute(keys.select().filter_by(secret_digest=key_digest(chosen))).first():
        replaced = keys.update().where(keys.c.configured, keys.c.revoked_at.is_(None))
        connection.execute(replaced.values(revoked_at=now()))
        create_key(connection, None, "admin", "EQUIREC_ADMIN_KEY", chosen=chosen)
    elif not find_key(connection, key_digest(chosen)):
        log.warning("EQUIREC_ADMIN_KEY was revoked, so it lets nobody in. Set a new value.")
    return None
