"""Who is calling, what they may do, and the limit on failed log-ins."""

import math
import threading
import time
from collections import OrderedDict
from typing import get_args

from equirec.service.errors import Forbidden, TooManyAttempts, Unauthorized
from equirec.service.settings import LOGIN_WINDOW_SECONDS, MAX_FAILED_LOGINS
from equirec.service.store.database import Database
from equirec.service.store.keys import Key, Role, find_key, key_digest
from equirec.service.store.lookups import Versions

_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}
_REMEMBERED = 10_000

Grant = Key | Versions


def digest_of(secret: str | None) -> str:
    if not secret:
        raise Unauthorized("Send a key, as the header `Authorization: Bearer KEY`.")
    return key_digest(secret)


def holds(grant: Grant, role: Role) -> bool:
    return _RANKS[grant.role] >= _RANKS[role]


def authorize(grant: Grant, role: Role, project_id: str | None) -> None:
    """Require `role` in the project; or, with None for it, in every project."""
    if grant.project not in (None, project_id):
        raise Forbidden(f"This key is for the project {grant.project!r} only.")
    if not holds(grant, role):
        raise Forbidden(f"This needs a key with the role {role!r}, not {grant.role!r}.")


class Throttle:
    """Counts different wrong credentials, so that a client with a stale key locks nobody out.

    Past the limit a right guess is refused like a wrong one. Only credentials that have already
    worked from that address still pass. `credential` is a digest, never the secret itself.
    """

    def __init__(self, limit: int = MAX_FAILED_LOGINS, seconds: float = LOGIN_WINDOW_SECONDS):
        self._limit = limit
        self._seconds = seconds
        self._lock = threading.Lock()
        self._failures: OrderedDict[str, tuple[float, set[str]]] = OrderedDict()
        self._proven: OrderedDict[tuple[str, str], None] = OrderedDict()

    def check(self, address: str, credential: str) -> None:
        """Raise if this attempt may not be judged."""
        if (address, credential) not in self._proven:
            ends, wrong = self._window(address)
            if len(wrong) >= self._limit:
                raise TooManyAttempts(math.ceil(ends - time.monotonic()))

    def record(self, address: str, credential: str, *, right: bool) -> None:
        """Note how an attempt went; or raise, if its outcome must not be told."""
        if (address, credential) in self._proven:
            return
        with self._lock:
            self.check(address, credential)
            if right:
                self._proven[address, credential] = None
            else:
                ends, wrong = self._window(address)
                self._failures[address] = ends, wrong | {credential}
            for memory in (self._proven, self._failures):
                if len(memory) > _REMEMBERED:
                    memory.popitem(last=False)

    def _window(self, address: str) -> tuple[float, set[str]]:
        now = time.monotonic()
        ends, wrong = self._failures.get(address, (now, set()))
        return (ends, wrong) if ends > now else (now + self._seconds, set())


class Logins(Throttle):
    """Keys, within the limit on failed log-ins that each process keeps for an address."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    def authenticate(self, secret: str | None, address: str) -> Key:
        with self._database.autocommit() as connection:
            key = find_key(connection, digest := digest_of(secret))
        self.admit(digest, address, is_known=key is not None)
        assert key
        return key

    def admit(self, digest: str, address: str, *, is_known: bool) -> None:
        self.record(address, digest, right=is_known)
        if not is_known:
            raise Unauthorized("This key is unknown, or was revoked.")
