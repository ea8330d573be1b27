"""Add items' versions, the previous live run, feedback's groups and the console's staged files."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table, name in (("items", "version"), ("projects", "items_deleted")):
        op.add_column(table, sa.Column(name, sa.BigInteger(), server_default="0", nullable=False))
    op.create_index("ix_items_version", "items", ["project", "version"])
    op.add_column("projects", sa.Column("previous_run", Id))
    op.add_column("feedback", sa.Column("groups", sa.Text()))
    old = sa.text('"groups" IS NULL AND run IS NOT NULL')
    op.create_index(
        "ix_feedback_ungrouped", "feedback", ["run"], sqlite_where=old, postgresql_where=old
    )
    op.create_table(
        "staged_uploads",
        sa.Column("sign_in", Id, nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("id", Id, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sign_in"], ["sign_ins.digest"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("sign_in", "part"),
    )
