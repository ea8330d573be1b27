"""Who is calling: passwords, tokens, log-ins and limits on guessing."""

import base64
import hmac
import os
import re
import secrets
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import jwt
import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from starlette.requests import Request
from starlette.responses import Response

from equirec.errors import InputError, Option
from equirec.service.access import Throttle
from equirec.service.api.callers import address_of
from equirec.service.core import Service
from equirec.service.errors import Refusal, Unauthorized, log
from equirec.service.srh import messages
from equirec.service.srh.messages import BrokenRules, Credentials, Paging, WrongType, bare, parse
from equirec.service.srh.tables import api_users, counters, projects, tokens

TOKEN_SECONDS = 24 * 3600
MAX_OPEN_CALLS = 60
"""From one address, to one route that hashes a password, in a minute."""
# Argon2id with 19 MiB and two passes: the routes that hash are open to anyone.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_WRONG = "Usuário ou senha incorretos."


@dataclass(frozen=True)
class Settings:
    """`login` and `password` are those of the first API user."""

    secret: bytes = field(repr=False)
    login: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> "Settings":
        try:
            secret = base64.b64decode(os.getenv("EQUIREC_SRH_SECRET", "").strip(), validate=True)
        except ValueError:
            secret = b""
        if not secret:
            raise InputError(
                Option("srh"),
                " needs EQUIREC_SRH_SECRET: the Base64 signing secret that the clients were "
                "built with. To make one, run: openssl rand -base64 32",
            )
        return cls(secret, os.getenv("EQUIREC_SRH_LOGIN"), os.getenv("EQUIREC_SRH_PASSWORD"))


def hash_password(password: str) -> str:
    return _HASHER.hash(password)


def matches(hashed: str | None, password: str) -> bool:
    """As slow without a hash as with one, so that the time tells nobody which logins exist."""
    try:
        return _HASHER.verify(hashed or _decoy(), password)
    except VerifyMismatchError:
        return False


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex())


class Gate:
    """The clients hold the signing secret, so a token counts only if its issue is on record."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._pepper = secrets.token_bytes()
        self._guesses = Throttle()
        self._calls = Throttle(MAX_OPEN_CALLS)

    def issue(self, connection: sa.Connection, api_user_id: int) -> str:
        now = int(time.time())
        expires = now + TOKEN_SECONDS
        claims = {"iss": "equirec", "sub": str(api_user_id), "iat": now, "exp": expires}
        # The warning is of a short secret. Without the random `jti`, a token could be rebuilt.
        with warnings.catch_warnings(action="ignore"):
            token = jwt.encode(claims | {"jti": secrets.token_urlsafe()}, self._secret, "HS256")
        connection.execute(tokens.delete().where(tokens.c.expires <= now))
        record = {"digest": self._digest(token), "api_user_id": api_user_id, "expires": expires}
        connection.execute(tokens.insert().values(record))
        return token

    def is_admin(self, connection: sa.Connection, authorization: str) -> bool:
        """Raises unless the header holds a token that is still good."""
        scheme, _, token = authorization.partition(" ")
        is_valid = tokens.c.digest == self._digest(token), tokens.c.expires > int(time.time())
        query = sa.select(api_users.c.is_admin).join(tokens).where(*is_valid)
        if scheme.lower() != "bearer" or (is_admin := connection.scalar(query)) is None:
            raise Unauthorized("Send a token from POST /auth as 'Authorization: Bearer TOKEN'.")
        return is_admin

    def count_call(self, address: str, route: str) -> None:
        self._calls.record(f"{address} {route}", secrets.token_hex(8), right=False)

    def first_match(self, address: str, who: str, hashed: str | None, *tried: str) -> str | None:
        """The first of the passwords that is right. It is one guess, of the few an address has."""
        guess = hmac.digest(self._pepper, repr((who, hashed, tried)).encode(), "sha256").hex()
        self._guesses.check(address, guess)
        right = next((password for password in tried if matches(hashed, password)), None)
        self._guesses.record(address, guess, right=right is not None)
        return right

    def _digest(self, token: str) -> str:
        # Keyed, so that a new secret ends every token.
        return hmac.digest(self._secret, token.encode(), "sha256").hex()


@dataclass(frozen=True)
class Call:
    service: Service
    gate: Gate
    request: Request
    content: bytes
    by_admin: bool

    @property
    def ids(self) -> tuple[int, ...]:
        """Those in the path, in order."""
        for name, text in self.request.path_params.items():
            if not re.fullmatch("-?[0-9]{1,18}", text):
                raise WrongType(f"The path's {name} must be a whole number of at most 18 digits.")
        return tuple(map(int, self.request.path_params.values()))

    @property
    def paging(self) -> Paging:
        return Paging.of(self.request.query_params)

    @property
    def address(self) -> str:
        return address_of(self.request)

    def url(self, path: str | None = None) -> str:
        """The absolute form of a path, or of the request's own."""
        return str(self.request.base_url).rstrip("/") + (path or self.request.scope["path"])


Operation = Callable[[Call], Response]


def authenticate(call: Call) -> Response:
    account = _account(api_users, call)
    with_lock = api_users.select().with_for_update(read=True)
    if account:
        with call.service.database.write() as connection:
            # A password that was changed while this one was checked must not earn a token.
            if connection.scalar(with_lock.filter_by(id=account.id, password=account.password)):
                token = call.gate.issue(connection, account.id)
                header = {"Authorization": f"Bearer {token}"}
                return bare({"token": token, "type": "Bearer"}, header)
    raise Unauthorized(_WRONG)


def log_in(table: sa.Table, call: Call) -> Response:
    if not (account := _account(table, call)):
        raise Refusal(_WRONG)
    return bare({"validUser": True, "userId": account.id})


def ensure_first_api_user(service: Service, settings: Settings) -> None:
    with service.database.write() as connection:
        # Servers that start together take turns.
        connection.execute(counters.select().filter_by(name=projects.name).with_for_update())
        known = {user.login: user.password for user in connection.execute(api_users.select())}
        if known:
            if settings.password and not matches(known.get(settings.login), settings.password):
                log.warning("EQUIREC_SRH_LOGIN and _PASSWORD are ignored, because API users exist.")
            return
        given = {"login": settings.login, "password": settings.password}
        try:
            first = messages.validate(Credentials, given)
        except BrokenRules:
            raise InputError(
                Option("srh"),
                " needs a first API user. Set EQUIREC_SRH_LOGIN (3 characters or more) and "
                "EQUIREC_SRH_PASSWORD (6 or more).",
            ) from None
        account = {"name": first.login, "login": first.login, "email": "admin@localhost"}
        hashed = hash_password(first.password)
        connection.execute(api_users.insert().values(**account, password=hashed, is_admin=True))


def _account(table: sa.Table, call: Call) -> sa.Row | None:
    sent = parse(Credentials, call.content)
    with call.service.database.read() as connection:
        account = connection.execute(table.select().filter_by(login=sent.login)).first()
    hashed = account.password if account else None
    right = call.gate.first_match(call.address, f"{table.name} {sent.login}", hashed, sent.password)
    return account if right else None
