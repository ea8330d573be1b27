"""Passwords, tokens, and limits on guessing."""

import hmac
import secrets
import time
import warnings
from functools import cache

import jwt
import sqlalchemy as sa
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from equirec.service.errors import Unauthorized
from equirec.service.srh.settings import MAX_OPEN_CALLS, TOKEN_SECONDS
from equirec.service.srh.tables import api_users, tokens
from equirec.service.throttle import Throttle

# Argon2id with 19 MiB and two passes: the routes that hash are open to anyone.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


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
        query = sa.select(api_users.c.is_admin).join(tokens)
        query = query.where(
            tokens.c.digest == self._digest(token), tokens.c.expires > int(time.time())
        )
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
