"""Logging in an application or a person, and the first API user."""

import sqlalchemy as sa
from starlette.responses import Response

from equirec.errors import InputError, Option
from equirec.service.core import Service
from equirec.service.errors import Refusal, Unauthorized
from equirec.service.logs import log
from equirec.service.srh.access import hash_password, matches
from equirec.service.srh.bodies import Credentials, parse, validate
from equirec.service.srh.call import Call
from equirec.service.srh.envelopes import bare
from equirec.service.srh.errors import BrokenRules
from equirec.service.srh.settings import Settings
from equirec.service.srh.tables import api_users, counters, projects

_WRONG = "Usuário ou senha incorretos."


def authenticate(call: Call) -> Response:
    account = _account(api_users, call)
    with_lock = api_users.select().with_for_update(read=True)
    if account:
        with call.service.database.write() as connection:
            # A password that was changed while this one was checked must not earn a token.
            if connection.scalar(with_lock.filter_by(id=account.id, password=account.password)):
                token = call.gate.issue(connection, account.id)
                return bare(
                    {"token": token, "type": "Bearer"}, {"Authorization": f"Bearer {token}"}
                )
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
        try:
            first = validate(Credentials, {"login": settings.login, "password": settings.password})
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
