"""Signing in and out."""

import secrets

from fastapi import APIRouter, Response

from equirec.service.api.callers import address_of
from equirec.service.console.visit import COOKIE, LIFETIME, Anyone, Reader, go_to
from equirec.service.store.keys import key_digest
from equirec.service.store.tables import now, sign_ins

router = APIRouter()


@router.get("/")
@router.get("/console")
@router.get("/console/")
def show_entrance(visit: Anyone) -> Response:
    return go_to(_destination(visit)) if visit.key else visit.show("sign_in")


@router.post("/")
def sign_in(visit: Anyone) -> Response:
    with visit.keeping_refusal():
        key = visit.service.logins.authenticate(visit.fields.get("key"), address_of(visit.request))
        token = secrets.token_urlsafe(32)
        row = {"digest": key_digest(token), "key": key.id, "expires_at": now() + LIFETIME}
        ended = (sign_ins.c.digest == key_digest(visit.token)) | (sign_ins.c.expires_at < now())
        with visit.service.database.write() as connection:
            connection.execute(sign_ins.delete().where(ended))
            connection.execute(sign_ins.insert().values(row))
        response = go_to(_destination(visit))
        response.set_cookie(
            COOKIE,
            token,
            max_age=int(LIFETIME.total_seconds()),
            secure=visit.request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )
        return response
    return visit.show("sign_in")


@router.post("/console/sign-out")
def sign_out(visit: Reader) -> Response:
    with visit.service.database.write() as connection:
        connection.execute(sign_ins.delete().filter_by(digest=key_digest(visit.token)))
    response = go_to("/")
    response.delete_cookie(COOKIE)
    return response


def _destination(visit: Anyone) -> str:
    """The page that was asked for, if it is one of ours."""
    wanted = visit.fields.get("next", "")
    is_ours = wanted.startswith(("/console/projects", "/console/keys"))
    return wanted if is_ours else "/console/projects"
