"""Who is calling, and what they may do."""

from typing import Protocol, get_args

from equirec.service.core import Service
from equirec.service.errors import Forbidden, Unauthorized
from equirec.service.store.keys import Key, Role, find_key, key_digest

_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}


class Grant(Protocol):
    @property
    def role(self) -> Role: ...

    @property
    def project(self) -> str | None: ...


def authenticate(service: Service, secret: str | None, address: str) -> Key:
    """The key that `secret` is, within the limit on failed log-ins from `address`."""
    digest = digest_of(secret)
    with service.database.glance() as connection:
        key = find_key(connection, digest)
    admit(service, digest, address, is_known=key is not None)
    assert key
    return key


def digest_of(secret: str | None) -> str:
    if not secret:
        raise Unauthorized("Send a key, as the header `Authorization: Bearer KEY`.")
    return key_digest(secret)


def admit(service: Service, digest: str, address: str, *, is_known: bool) -> None:
    service.logins.record(address, digest, right=is_known)
    if not is_known:
        raise Unauthorized("This key is unknown, or was revoked.")


def holds(grant: Grant, role: Role) -> bool:
    return _RANKS[grant.role] >= _RANKS[role]


def authorize(grant: Grant, role: Role, project_id: str | None) -> None:
    """Require `role` in the project; or, with None for it, in every project."""
    if grant.project not in (None, project_id):
        raise Forbidden(f"This key is for the project {grant.project!r} only.")
    if not holds(grant, role):
        raise Forbidden(f"This needs a key with the role {role!r}, not {grant.role!r}.")
