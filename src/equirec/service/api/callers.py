"""What routes depend on: the service, the caller's key, and paging."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from equirec.service import access
from equirec.service.api.scheduling import workload_of
from equirec.service.core import Service
from equirec.service.settings import MAX_PAGE
from equirec.service.store.keys import Key, Role

_scheme = HTTPBearer(auto_error=False, scheme_name="key", description="An API key.")


async def service_of(request: Request) -> Service:
    return request.app.state.service


def secret_of(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def address_of(request: Request) -> str:
    client = request.scope.get("client")
    return client[0] if client else ""


TheService = Annotated[Service, Depends(service_of)]


def _caller(request: Request, service: TheService, _: Annotated[Any, Depends(_scheme)]) -> Key:
    return service.logins.authenticate(secret_of(request), address_of(request))


Caller = Annotated[Key, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most rows in the page.")]
Cursor = Annotated[str | None, Query(description="The `next` of the previous page.")]


def _permitted(role: Role) -> Any:
    async def project_id(project: Annotated[str, Path(examples=["music"])], key: Caller) -> str:
        access.authorize(key, role, project)
        return project

    return Depends(project_id)


def _in_slot(role: Role) -> Any:
    async def project_id(
        request: Request, permitted: Annotated[str, _permitted(role)]
    ) -> AsyncIterator[str]:
        async with request.app.state.scheduler.slot(permitted, workload_of(role, request.method)):
            yield permitted

    return Depends(project_id, scope="function")


# The id of the project in the path, once the caller holds that role in it, and has a slot.
Readable = Annotated[str, _in_slot("read")]
Writable = Annotated[str, _in_slot("write")]
Administered = Annotated[str, _in_slot("admin")]
# These take their slots themselves: a list if it is slow, and an upload once its body has come.
Listable = Annotated[str, _permitted("read")]
Uploadable = Annotated[str, _permitted("write")]
