"""Note which items were deleted, and when a project last lost any ratings or events."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.execute("ALTER TABLE projects RENAME COLUMN items_deleted TO last_deletion")
    op.create_table(
        "deleted_items",
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project", "version"),
    )
