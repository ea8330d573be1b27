"""Add algorithm 6, and what its recommendations keep of the run that served them."""

import sqlalchemy as sa
from alembic import op

revision = "srh0002"
down_revision = "srh0001"


def upgrade() -> None:
    op.add_column("srh_matrices", sa.Column("run", sa.Text()))
    op.add_column("srh_recommendations", sa.Column("base", sa.Double()))
    op.add_column("srh_recommendations", sa.Column("groups", sa.Text()))
    op.execute(
        "INSERT INTO srh_algorithms (id, name, type_recommendation) "
        "VALUES (6, 'Live fair run', 'COLLABORATIVE') ON CONFLICT DO NOTHING"
    )
    if op.get_bind().dialect.name == "postgresql":
        sequence = "srh_algorithms_id_seq"
        op.execute(f"SELECT setval('{sequence}', greatest(6, last_value)) FROM {sequence}")
