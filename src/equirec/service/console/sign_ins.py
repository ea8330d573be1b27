"""Who is signed in. A cookie holds a random token, and the database only that token's digest."""

import hmac
import secrets
from datetime import timedelta

from equirec.service.core import Service
from equirec.service.store.keys import ACTIVE_KEYS, Key, key_digest
from equirec.service.store.tables import keys, now, sign_ins

LIFETIME = timedelta(hours=12)


def begin(service: Service, key: Key) -> str:
    """The token for a new cookie."""
    token = secrets.token_urlsafe(32)
    row = {"digest": key_digest(token), "key": key.id, "expires_at": now() + LIFETIME}
    with service.database.write() as connection:
        connection.execute(sign_ins.delete().where(sign_ins.c.expires_at < now()))
        connection.execute(sign_ins.insert().values(row))
    return token


def key_of(service: Service, token: str) -> Key | None:
    """The key behind a token, unless the token has expired or the key was revoked."""
    query = ACTIVE_KEYS.where(
        sign_ins.c.digest == key_digest(token),
        sign_ins.c.expires_at > now(),
        sign_ins.c.key == keys.c.id,
    )
    with service.database.read() as connection:
        row = connection.execute(query).one_or_none()
    return Key(*row) if row else None


def end(service: Service, token: str) -> None:
    with service.database.write() as connection:
        connection.execute(sign_ins.delete().where(sign_ins.c.digest == key_digest(token)))


def form_token(token: str) -> str:
    """The CSRF token of a sign-in. The cookie cannot be derived from it."""
    return hmac.new(token.encode(), b"form", "sha256").hexdigest()
