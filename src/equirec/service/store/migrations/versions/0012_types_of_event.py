"""Give events a type, and projects the settings that say what the types mean."""

import logging

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("positive", "negative", "goal"):
        op.add_column("projects", sa.Column(name, sa.Text()))
    op.add_column("projects", sa.Column("min_rating", sa.Double()))

    # The type joins the key, which SQLite cannot change in place.
    op.execute("CREATE TABLE untyped AS SELECT * FROM events")
    op.drop_table("events")
    op.create_table(
        "events",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("timestamp", sa.Double(), nullable=False),
        sa.Column("type", Id, server_default="interaction", nullable=False),
        sa.Column("count", sa.Double(), nullable=False),
        sa.Column("effect", sa.Integer(), server_default="1", nullable=False),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("project", "user", "item", "timestamp", "type"),
        sqlite_with_rowid=False,
    )
    # One instant could be stored twice, with a different last bit for each way of writing it.
    key = 'project, "user", item, round("timestamp" * 1000000) / 1000000'
    op.execute(
        'INSERT INTO events (project, "user", item, "timestamp", "count", version) '
        f'SELECT {key}, max("count"), min(version) FROM untyped GROUP BY {key}'
    )
    fewer = sa.text("SELECT (SELECT count(*) FROM untyped) - (SELECT count(*) FROM events)")
    if merged := op.get_bind().scalar(fewer):
        logging.getLogger("equirec.service").warning(
            "%d event(s) were stored twice, within a microsecond, and are now stored once.", merged
        )
    op.drop_table("untyped")
    op.execute(
        "UPDATE projects SET n_events = (SELECT count(*) FROM events WHERE project = number)"
    )
