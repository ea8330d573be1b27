"""Store a failed run's error as a JSON array of its parts."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    array = "json_array" if op.get_bind().dialect.name == "sqlite" else "json_build_array"
    op.execute(f"UPDATE runs SET error = CAST({array}(error) AS TEXT) WHERE error IS NOT NULL")
