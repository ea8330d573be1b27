"""Create the first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "feedback",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("rating", sa.Double(), nullable=False),
        sa.Column("timestamp", sa.Double(), nullable=True),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("received", sa.BigInteger(), nullable=True),
        sa.Column("run", Id, nullable=True),
        sa.Column("base", sa.Double(), nullable=True),
        sa.Column("prediction", sa.Double(), nullable=True),
        sa.Column("unseen", sa.Boolean(), nullable=True),
        sa.PrimaryKeyConstraint("project", "user", "item"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "projects",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("items_version", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("live_run", Id, nullable=True),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "ratings",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("rating", sa.Double(), nullable=False),
        sa.Column("timestamp", sa.Double(), nullable=True),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("project", "user", "item"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "workers",
        sa.Column("id", Id, nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "deleted_users",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("digest", Id, nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project", "digest"),
    )
    op.create_table(
        "items",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("tags", sa.Text(), nullable=True),
        sa.Column("attributes", sa.Text(), nullable=True),
        sa.Column("available", sa.Boolean(), nullable=True),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project", "item"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "keys",
        sa.Column("id", Id, nullable=False),
        sa.Column("digest", Id, nullable=False),
        sa.Column("project", Id, nullable=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("configured", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("revoked_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["project"], ["projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "runs",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("id", Id, nullable=False),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("activate", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=True),
        sa.Column("progress", sa.Double(), server_default="0", nullable=False),
        sa.Column("attempt", sa.Integer(), server_default="0", nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("held", sa.Text(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("report", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("ratings", sa.BigInteger(), nullable=True),
        sa.Column("data_version", sa.BigInteger(), nullable=True),
        sa.Column("revision", sa.Integer(), server_default="0", nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_runs_project"), "runs", ["project"], unique=False)
    op.create_table(
        "users",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("attributes", sa.Text(), nullable=True),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project", "user"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "erasures",
        sa.Column("run", Id, nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "user"),
    )
    op.create_table(
        "models",
        sa.Column("run", Id, nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "part"),
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", Id, nullable=False),
        sa.Column("key", Id, nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["key"], ["keys.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index(op.f("ix_sign_ins_key"), "sign_ins", ["key"], unique=False)
