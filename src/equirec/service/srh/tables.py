"""What the protocol needs beyond the service's tables. A change here needs a migration.

Names, tags, ratings and feedback stay in the service's rows. The rows here hang from those by
cascading keys, so a deletion reaches them even while the adapter is switched off.
"""

from typing import Any

import sqlalchemy as sa

from equirec.service.store import tables as core
from equirec.service.store.tables import required

metadata = sa.MetaData()

# SQLite counts only in a column that is called INTEGER.
Number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _numbered(name: str, *parts: Any) -> sa.Table:
    key = sa.Column("id", Number, primary_key=True)
    return sa.Table(f"srh_{name}", metadata, key, *parts, sqlite_autoincrement=True)


def _counted(name: str, *parts: Any) -> sa.Table:
    """Its ids come from `take_ids`, because they are needed before the rows are written."""
    key = sa.Column("id", Number, primary_key=True, autoincrement=False)
    return sa.Table(f"srh_{name}", metadata, key, *parts)


def _owner(name: str, table: sa.Table, index: bool = True, **options: Any) -> sa.Column[Any]:
    key = sa.ForeignKey(table.c.id, ondelete="CASCADE")
    return sa.Column(name, Number, key, nullable=False, index=index, **options)


def _part_of(table: sa.Table, *, unique: bool = True, nullable: bool = False) -> list[Any]:
    """The key of one of the service's rows, under the same column names."""
    key = list(table.primary_key)
    names = [column.name for column in key]
    return [
        *(
            sa.Column(c.name, sa.Integer if c is key[0] else core.Id, nullable=nullable)
            for c in key
        ),
        sa.ForeignKeyConstraint(names, key, ondelete="CASCADE"),
        sa.Index(None, *names, unique=unique),
    ]


def _account(*, nullable: bool = False) -> list[sa.Column[Any]]:
    return [
        sa.Column(name, sa.Text, nullable=nullable, unique=name == "login")
        for name in ("name", "login", "email", "password")
    ]


def _pairs(name: str, *parts: Any, **sides: sa.Table) -> sa.Table:
    key = (
        _owner(column, table, primary_key=True, index=place > 0)
        for place, (column, table) in enumerate(sides.items())
    )
    return sa.Table(f"srh_{name}", metadata, *key, *parts)


api_users = _numbered("api_users", *_account(), required("is_admin", sa.Boolean))
admins = _numbered("admins", *_account())

# An evaluator who stands for a user that came through /v1 has no account, and goes with that user.
evaluators = _numbered("evaluators", *_account(nullable=True), *_part_of(core.users, nullable=True))

tokens = sa.Table(
    "srh_tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    _owner("api_user_id", api_users),
    required("expires", sa.BigInteger, index=True),
)

projects = _counted(
    "projects",
    required("project", sa.Integer, unique=True),
    sa.ForeignKeyConstraint(["project"], [core.projects.c.number], ondelete="CASCADE"),
    _owner("admin_id", admins),
    required("description"),
    required("situation"),
    required("visible", sa.Boolean),
    required("adopted_version", sa.BigInteger, server_default="0"),
)

# An evaluator as a user of a project. One who has left is no member, but keeps their ratings.
raters = _pairs(
    "raters",
    *_part_of(core.users),
    required("member", sa.Boolean),
    project_id=projects,
    evaluator_id=evaluators,
)

tags = _numbered("tags", required("name", unique=True))
item_types = _numbered("item_types", required("name", unique=True))
attributes = _numbered("attributes", required("name"), required("value"), required("type"))
algorithms = _numbered("algorithms", required("name"), required("type_recommendation"))

items = _counted(
    "items",
    _owner("project_id", projects),
    *_part_of(core.items),
    sa.Column("description", sa.Text),
    sa.Column("type_item_id", Number, sa.ForeignKey(item_types.c.id), index=True),
)

item_tags = _pairs("item_tags", item_id=items, tag_id=tags)
item_attributes = _pairs("item_attributes", item_id=items, attribute_id=attributes)
type_attributes = _pairs("type_attributes", type_item_id=item_types, attribute_id=attributes)
skips = _pairs("skips", item_id=items, evaluator_id=evaluators)

# The last id of each `_counted` table.
counters = sa.Table(
    "srh_counters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    required("last_id", Number),
)

# A matrix holds the recommendations from `first_id` to `last_id`. Algorithm 6 has them from `run`.
matrices = _counted(
    "matrices",
    _owner("project_id", projects),
    required("algorithm_id", Number),
    required("as_published", sa.Boolean),
    required("date", core.Instant),
    required("milliseconds", sa.Integer),
    required("first_id", Number),
    required("last_id", Number),
    sa.Column("run", sa.Text),
)

# Checking foreign keys would take most of a run's time, so triggers on `items` and `raters`
# delete in their place. The one on `raters` also deletes the evaluator's skips in that project.
recommendations = _counted(
    "recommendations",
    required("matrix_id", Number),
    required("evaluator_id", Number, index=True),
    required("item_id", Number, index=True),
    required("weight", sa.Double),
    required("fallback", sa.Boolean),
    # Where a run under /v1 gave the weight: what its feedback will keep.
    sa.Column("base", sa.Double),
    sa.Column("groups", sa.Text),
)

feedback = _numbered(
    "feedback",
    _owner("recommendation_id", recommendations, unique=True),
    *_part_of(core.feedback, unique=False),
    required("date", core.Instant),
)


def take_ids(connection: sa.Connection, table: sa.Table, count: int = 1) -> int:
    """The first of `count` new ids. Others who want some wait until the transaction ends."""
    take = counters.update().filter_by(name=table.name).values(last_id=counters.c.last_id + count)
    return connection.execute(take.returning(counters.c.last_id)).scalar_one() - count + 1
