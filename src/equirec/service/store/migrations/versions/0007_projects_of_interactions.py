"""Add projects of interactions: their events, and the lists that were live when those came."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column(
        "projects", sa.Column("kind", sa.Text(), server_default="ratings", nullable=False)
    )
    op.create_table(
        "events",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("timestamp", sa.Double(), nullable=False),
        sa.Column("count", sa.Double(), nullable=False),
        sa.Column("version", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("project", "user", "item", "timestamp"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "live_lists",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("run", Id, nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("fair", "base", "groups")),
        sa.ForeignKeyConstraint(
            ["project", "user"], ["users.project", "users.user"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("project", "user", "version"),
        sqlite_with_rowid=False,
    )
