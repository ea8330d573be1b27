"""Routes for keys. A project's admin manages that project's keys, and sees no others."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from equirec.service import access
from equirec.service.api import replies
from equirec.service.api.callers import Caller, Cursor, Limit, TheService
from equirec.service.rows import STRICT, ProjectId, Text
from equirec.service.store import keys

router = APIRouter(prefix="/v1/keys", tags=["keys"])


class NewKey(BaseModel):
    model_config = STRICT | {
        "json_schema_extra": {"examples": [{"project": "music", "role": "read"}]}
    }

    project: ProjectId | None = Field(description="Null gives the role in every project.")
    role: keys.Role
    name: Text | None = None


@router.post("", status_code=201, response_model=replies.CreatedKey)
def create_key(service: TheService, caller: Caller, new: NewKey) -> Any:
    access.authorize(caller, "admin", new.project)
    with service.database.write() as connection:
        key, secret = keys.create_key(connection, new.project, new.role, new.name)
    return vars(key) | {"key": secret}


@router.get("", response_model=replies.Page[keys.Key])
def list_keys(
    service: TheService, caller: Caller, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    access.authorize(caller, "admin", caller.project)
    with service.database.read() as connection:
        return keys.list_keys(connection, limit, cursor, only=caller.project)


@router.delete("/{key}", status_code=204)
def revoke_key(service: TheService, caller: Caller, key: str) -> None:
    """By its `id`. It stops working at once, in every process."""
    access.authorize(caller, "admin", caller.project)
    with service.database.write() as connection:
        keys.revoke_key(connection, key, only=caller.project)
