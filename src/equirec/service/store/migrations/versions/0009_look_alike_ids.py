"""Store every id in its plain form, keep its spelling, and merge the rows that this makes one."""

import json
import zlib
from collections import defaultdict
from typing import Any
from unicodedata import normalize

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}
)
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in "\x1c\x1d\x1e\x1f")
_LATER = """DO UPDATE SET {all} WHERE excluded."timestamp" > {table}."timestamp"
    OR ((excluded."timestamp" < {table}."timestamp") IS NOT TRUE
        AND excluded.version > {table}.version)"""
# Where both spellings have a row. Runs added up the events of both, and so does this.
_MERGES = {
    "ratings": _LATER,
    "feedback": _LATER,
    "events": 'DO UPDATE SET "count" = events."count" + excluded."count"',
    "live_lists": "DO NOTHING",
}
# SRH's table that numbers a user or an item, its number, and the tables of what it says of that.
_SRH = {
    "user": ("srh_raters", "evaluator_id", "evaluator_id", ("srh_skips",)),
    "item": ("srh_items", "id", "item_id", ("srh_skips", "srh_item_attributes")),
}


def plain(text: str) -> str:
    return normalize("NFC", text.translate(_PLAIN).strip(_SPACES)) or "\u200b"


def upgrade() -> None:
    for role in ("user", "item"):
        op.add_column(f"{role}s", sa.Column("spelling", sa.Text()))
    _let_positions_share_a_user()
    connection, schema = op.get_bind(), sa.MetaData()
    schema.reflect(connection)
    for role in ("user", "item"):
        if renames := _add_plain_rows(connection, schema.tables[f"{role}s"], role):
            _move(connection, schema, role, renames)
    _rename_in_results(connection, schema.tables["model_users"], schema.tables["report_patches"])


def _let_positions_share_a_user() -> None:
    """An early model can hold two spellings of a user apart, and an erasure must find both."""
    op.rename_table("model_users", "earlier_model_users")
    op.create_table(
        "model_users",
        sa.Column("run", Id, nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "user", "position"),
    )
    op.execute("INSERT INTO model_users SELECT * FROM earlier_model_users")
    op.drop_table("earlier_model_users")


def _add_plain_rows(connection: sa.Connection, table: sa.Table, role: str) -> list[dict[str, Any]]:
    """Give the renames. Spellings of one id have different turns, so no statement meets two."""
    twins: dict[tuple[int, str], list[dict[str, Any]]] = defaultdict(list)
    for row in connection.execute(table.select()).mappings():
        twins[row["project"], plain(row[role])].append(dict(row))
    renames, added = [], []
    for (project, new), rows in twins.items():
        if not (olds := sorted(row[role] for row in rows if row[role] != new)):
            continue
        rename = {"owner": project, "now": new, "has_twin": len(rows) > 1}
        renames += [rename | {"was": old, "turn": turn} for turn, old in enumerate(olds)]
        merged = _merged(rows) | {role: new}
        # The spelling is the one that lists have had: the plain one, if there is such a row.
        if len(olds) < len(rows):
            same = table.update().filter_by(project=project, **{role: new})
            connection.execute(same.values(merged))
        else:
            added.append(merged | {"spelling": olds[-1]})
    if added:
        connection.execute(table.insert(), added)
    return renames


def _merged(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """A user or item gets whatever any row gave it, and the later row wins."""
    merged = dict.fromkeys(rows[0])
    described: dict[str, Any] = {}
    for row in sorted(rows, key=lambda row: row["version"]):
        merged |= {name: value for name, value in row.items() if value is not None}
        described |= json.loads(row["attributes"] or "{}")
    if described:
        merged["attributes"] = json.dumps(described, ensure_ascii=False, separators=(",", ":"))
    if rated := [row["first_rated"] for row in rows if row.get("first_rated") is not None]:
        merged["first_rated"] = min(rated)
    return merged


def _move(
    connection: sa.Connection, schema: sa.MetaData, role: str, renames: list[dict[str, Any]]
) -> None:
    """Copy the rows under the new ids, point SRH's rows at the copies, and delete the rest."""
    renamed = op.create_table(
        "renamed",
        sa.Column("owner", sa.Integer(), primary_key=True),
        sa.Column("was", Id, primary_key=True),
        sa.Column("now", Id),
        sa.Column("turn", sa.Integer()),
        sa.Column("has_twin", sa.Boolean()),
    )
    connection.execute(renamed.insert(), renames)
    tables = [schema.tables[name] for name in _MERGES if role in schema.tables[name].c]
    for turn in range(1 + max(each["turn"] for each in renames)):
        for table in tables:
            _copy_rows(table, role, turn)
        if "srh_items" in schema.tables:
            _point_srh(schema, role, turn)
    for name in (*(table.name for table in tables), f"{role}s"):
        op.execute(
            f"DELETE FROM {name} WHERE EXISTS (SELECT 1 FROM renamed WHERE {_of(name, role)})"
        )
    # A stored model has seen only one twin's ratings, so these users must count as changed.
    for name in ("ratings", "feedback"):
        op.execute(
            "UPDATE users SET version = (SELECT version + 1 FROM projects WHERE number = project) "
            f'WHERE (project, "user") IN (SELECT project, "user" FROM {name}, renamed '
            f'WHERE has_twin AND owner = project AND now = "{role}")'
        )
    counts = (
        f"n_{name} = (SELECT count(*) FROM {name} WHERE project = projects.number)"
        for name in ("ratings", "feedback", "events")
    )
    # The new version makes SRH look at the merged rows.
    op.execute(
        f"UPDATE projects SET {', '.join(counts)}, version = version + 1, "
        "items_version = version + 1 WHERE number IN (SELECT owner FROM renamed)"
    )
    op.drop_table("renamed")


def _of(table: str, role: str) -> str:
    return f'renamed.owner = {table}.project AND renamed.was = {table}."{role}"'


def _listed(table: sa.Table, **instead: str) -> str:
    return ", ".join(instead.get(c.name, f'{table.name}."{c.name}"') for c in table.c)


def _copy_rows(table: sa.Table, role: str, turn: int) -> None:
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    others = ", ".join(f'"{c.name}" = excluded."{c.name}"' for c in table.c if not c.primary_key)
    op.execute(
        f"INSERT INTO {table.name} SELECT {_listed(table, **{role: 'renamed.now'})} "
        f"FROM {table.name} CROSS JOIN renamed WHERE {_of(table.name, role)} AND turn = {turn} "
        f"ON CONFLICT ({key}) {_MERGES[table.name].format(all=others, table=table.name)}"
    )


def _point_srh(schema: sa.MetaData, role: str, turn: int) -> None:
    """Where SRH has numbered both spellings, one number stays, and gets what the other had."""
    numbered, number, reference, links = _SRH[role]
    is_twin = f'twin.project = renamed.owner AND twin."{role}" = renamed.now'
    for link in links:
        columns = _listed(schema.tables[link], **{reference: f"twin.{number}"})
        op.execute(
            f"INSERT INTO {link} SELECT {columns} "
            f"FROM {link}, {numbered}, renamed, {numbered} AS twin "
            f"WHERE {link}.{reference} = {numbered}.{number} AND {_of(numbered, role)} "
            f"AND turn = {turn} AND {is_twin} ON CONFLICT DO NOTHING"
        )
    twins = f"{numbered}, renamed, {numbered} AS twin"
    twins += f" WHERE {_of(numbered, role)} AND turn = {turn} AND {is_twin}"
    theirs = (
        f"FROM {twins} AND {numbered}.{number} = srh_recommendations.{reference} AND owner = "
        "(SELECT project FROM srh_items AS listed WHERE listed.id = srh_recommendations.item_id)"
    )
    op.execute(
        f"UPDATE srh_recommendations SET {reference} = (SELECT twin.{number} {theirs}) "
        f"WHERE EXISTS (SELECT 1 {theirs})"
    )
    for name in ("description", "type_item_id") if role == "item" else ():
        given = f"SELECT srh_items.{name} FROM {twins} AND twin.id = kept.id"
        op.execute(f"UPDATE srh_items AS kept SET {name} = ({given}) WHERE {name} IS NULL")
    is_alone = f"NOT EXISTS (SELECT 1 FROM {numbered} AS twin WHERE {is_twin})"
    pointing = {"srh_evaluators": is_alone, numbered: is_alone, "srh_feedback": "true"}
    for name, condition in pointing.items():
        if role in schema.tables[name].c:
            which = f"FROM renamed WHERE {_of(name, role)} AND turn = {turn} AND {condition}"
            op.execute(
                f'UPDATE {name} SET "{role}" = (SELECT now {which}) WHERE EXISTS (SELECT 1 {which})'
            )


def _rename_in_results(connection: sa.Connection, records: sa.Table, patches: sa.Table) -> None:
    for run, old in connection.execute(sa.select(records.c.run, records.c.user)).all():
        if old != plain(old):
            connection.execute(records.update().filter_by(run=run, user=old), {"user": plain(old)})
    for run, old in connection.execute(sa.select(patches.c.run, patches.c.user)).all():
        if old and old != plain(old):
            both = patches.delete().where(
                patches.c.run == run, patches.c.user.in_((old, plain(old)))
            )
            contents = connection.scalars(both.returning(patches.c.content)).all()
            edits = [edit for each in contents for edit in json.loads(zlib.decompress(each))]
            content = zlib.compress(json.dumps(edits).encode())
            connection.execute(patches.insert().values(run=run, user=plain(old), content=content))
