"""Store every id in Unicode's composed form, and merge the rows that this makes one."""

import json
from unicodedata import normalize

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    connection, schema = op.get_bind(), sa.MetaData()
    for key in ("user", "item"):
        ids = connection.execute(sa.text(f'SELECT project, "{key}" FROM {key}s')).all()
        for project, old in (row for row in ids if row[1] != normalize("NFC", row[1])):
            if not schema.tables:
                schema.reflect(connection)
            _rename(connection, schema, key, project, old)


def _rename(
    connection: sa.Connection, schema: sa.MetaData, key: str, project: int, old: str
) -> None:
    """Copy the rows under the new id, point SRH's rows at the copies, and delete the rest."""
    new = {key: normalize("NFC", old)}
    own = [schema.tables[name] for name in (f"{key}s", "ratings", "feedback")]
    for table in own:
        for row in connection.execute(
            table.select().filter_by(project=project, **{key: old})
        ).all():
            _merge(connection, table, row._asdict() | new)
    for table in schema.tables.values():
        if table.name.startswith("srh_") and key in table.c:
            try:
                with connection.begin_nested():
                    rows = table.update().filter_by(project=project, **{key: old})
                    connection.execute(rows.values(new))
            except sa.exc.IntegrityError:
                continue  # The other form has a record there already, which stays.
    for table in own:
        connection.execute(table.delete().filter_by(project=project, **{key: old}))


def _merge(connection: sa.Connection, table: sa.Table, row: dict) -> None:
    """The later rating wins. A user or item gets whatever either row gave it."""
    same = {column.name: row[column.name] for column in table.primary_key}
    twin = connection.execute(table.select().filter_by(**same)).mappings().first()
    if twin is None:
        connection.execute(table.insert().values(row))
        return
    are_dated = None not in (row.get("timestamp"), twin.get("timestamp"))
    order = ["timestamp"] * are_dated + ["version"]
    older, newer = sorted((row, dict(twin)), key=lambda each: [each[name] for name in order])
    if "attributes" in row:
        described = json.loads(older["attributes"] or "{}") | json.loads(
            newer["attributes"] or "{}"
        )
        newer = older | {name: value for name, value in newer.items() if value is not None}
        newer["attributes"] = json.dumps(described, ensure_ascii=False)
    connection.execute(table.update().filter_by(**same).values(newer))
