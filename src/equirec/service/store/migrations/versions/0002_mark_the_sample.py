"""Mark the projects that were loaded with the sample."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("projects", sa.Column("synthetic", sa.Boolean(), nullable=True))
