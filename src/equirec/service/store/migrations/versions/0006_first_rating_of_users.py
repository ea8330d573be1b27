"""Keep the version of each user's first rating. Those who exist may be in any run."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("users", sa.Column("first_rated", sa.BigInteger()))
    op.execute("UPDATE users SET first_rated = 0")
