"""The file that a person has chosen, kept in the database while they check how it is read."""

import secrets

import sqlalchemy as sa

from equirec.errors import InputError
from equirec.reading.formats.files import Upload
from equirec.service.console.visit import Visit
from equirec.service.errors import Conflict
from equirec.service.store.bulk import insert_parts
from equirec.service.store.keys import key_digest
from equirec.service.store.projects import lock_project
from equirec.service.store.tables import staged_uploads


def hold(visit: Visit, file: Upload) -> str:
    """Keep the file in place of this sign-in's last one, and return its id."""
    if not file.content:
        raise InputError(f"{file.name} is empty.")
    row = {"id": secrets.token_hex(8), "name": file.name.replace("\0", ""), **_own(visit)}
    with visit.service.database.write() as connection:
        number = lock_project(connection, visit.project_id).number
        connection.execute(staged_uploads.delete().filter_by(**_own(visit)))
        insert_parts(connection, staged_uploads, file.content, project=number, **row)
    return row["id"]


def fetch(visit: Visit, staged_id: str) -> Upload:
    with visit.reading() as (connection, project):
        query = sa.select(*staged_uploads.c["name", "content"]).order_by(staged_uploads.c.part)
        query = query.filter_by(id=staged_id, project=project.number, **_own(visit))
        parts = connection.execute(query).all() if staged_id.isalnum() else []
    if not parts:
        raise Conflict("That file is no longer held: it was stored or discarded. Choose it again.")
    return Upload(parts[0].name, b"".join(part.content for part in parts))


def discard(visit: Visit) -> None:
    with visit.service.database.write() as connection:
        connection.execute(staged_uploads.delete().filter_by(**_own(visit)))


def _own(visit: Visit) -> dict[str, str]:
    return {"sign_in": key_digest(visit.token)}
