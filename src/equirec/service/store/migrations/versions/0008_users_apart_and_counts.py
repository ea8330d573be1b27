"""Add tables for users' parts of models and reports, which `upgrade` fills; and count rows."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table in ("ratings", "feedback", "events"):
        counter = sa.Column(f"n_{table}", sa.BigInteger(), server_default="0", nullable=False)
        op.add_column("projects", counter)
        counting = f"SELECT count(*) FROM {table} WHERE {table}.project = projects.number"
        op.execute(f"UPDATE projects SET n_{table} = ({counting})")

    _of_runs("reports", (), is_split=sa.Boolean(), content=sa.JSON())
    _of_runs("report_patches", ("user",), user=Id, content=sa.LargeBinary())
    _of_runs("model_users", ("user",), user=Id, position=sa.Integer(), content=sa.LargeBinary())
    _of_runs("model_gaps", ("position",), position=sa.Integer())
    op.execute("INSERT INTO reports SELECT id, false, report FROM runs WHERE report IS NOT NULL")
    # PostgreSQL would only hide a dropped column's values.
    op.execute("UPDATE runs SET report = NULL")
    op.execute("ALTER TABLE runs DROP COLUMN report")


def _of_runs(name: str, key: tuple[str, ...], **columns: sa.types.TypeEngine) -> None:
    op.create_table(
        name,
        sa.Column("run", Id, nullable=False),
        *(sa.Column(column, kind, nullable=False) for column, kind in columns.items()),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", *key),
    )
