"""Signing in and out."""

from fastapi import APIRouter, Response

from equirec.service.api.callers import address_of
from equirec.service.console.visit import (
    COOKIE,
    LIFETIME,
    Anyone,
    Reader,
    begin_sign_in,
    end_sign_in,
    go_to,
)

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
        if visit.key:
            end_sign_in(visit.service, visit.token)
        response = go_to(_destination(visit))
        response.set_cookie(
            COOKIE,
            begin_sign_in(visit.service, key),
            max_age=int(LIFETIME.total_seconds()),
            secure=visit.request.url.scheme == "https",
            httponly=True,
            samesite="lax",
        )
        return response
    return visit.show("sign_in")


@router.post("/console/sign-out")
def sign_out(visit: Reader) -> Response:
    end_sign_in(visit.service, visit.token)
    response = go_to("/")
    response.delete_cookie(COOKIE)
    return response


def _destination(visit: Anyone) -> str:
    """The page that was asked for, if it is one of ours."""
    wanted = visit.fields.get("next", "")
    return (
        wanted if wanted.startswith(("/console/projects", "/console/keys")) else "/console/projects"
    )
