"""What routes depend on: the service, the caller's key, and paging."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from equirec.service import access
from equirec.service.api.lanes import lane_of
from equirec.service.core import Service
from equirec.service.settings import MAX_PAGE
from equirec.service.store.ids import stored_id
from equirec.service.store.keys import Key, Role
from equirec.service.store.standing import Standing

_scheme = HTTPBearer(auto_error=False, scheme_name="key", description="An API key.")


async def service_of(request: Request) -> Service:
    return request.app.state.service


def secret_of(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def address_of(request: Request) -> str:
    client = request.scope.get("client")
    return client[0] if client else ""


async def permitted_standing(request: Request, role: Role, project_id: str, user: str) -> Standing:
    """For the paths around FastAPI: one query says who calls, and what has changed."""
    state, digest = request.app.state, access.digest_of(secret_of(request))
    standing: Standing = await state.standings.ask((digest, project_id, stored_id(user)))
    access.admit(state.service, digest, address_of(request), is_known=standing.role is not None)
    access.authorize(standing, role, project_id)
    return standing


TheService = Annotated[Service, Depends(service_of)]


def _caller(request: Request, service: TheService, _: Annotated[Any, Depends(_scheme)]) -> Key:
    return access.authenticate(service, secret_of(request), address_of(request))


Caller = Annotated[Key, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most rows in the page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the previous page.")]


def _permitted(role: Role) -> Any:
    async def project_id(project: Annotated[str, Path(examples=["music"])], key: Caller) -> str:
        access.authorize(key, role, project)
        return project

    return Depends(project_id)


def _in_turn(role: Role) -> Any:
    async def project_id(
        request: Request, permitted: Annotated[str, _permitted(role)]
    ) -> AsyncIterator[str]:
        async with request.app.state.lanes.turn(permitted, lane_of(role, request.method)):
            yield permitted

    return Depends(project_id, scope="function")


# The id of the project in the path, once the caller holds that role in it, and has its turn.
Readable = Annotated[str, _in_turn("read")]
Writable = Annotated[str, _in_turn("write")]
Administered = Annotated[str, _in_turn("admin")]
# These take their turns themselves: a list if it is slow, and an upload once its body has come.
Listable = Annotated[str, _permitted("read")]
Uploadable = Annotated[str, _permitted("write")]
