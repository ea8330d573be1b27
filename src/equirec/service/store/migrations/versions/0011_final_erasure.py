"""Date the marks of erased users, and stop the processes of earlier versions from writing."""

import hashlib
import time
from datetime import UTC

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_GONE = '["Its message is gone, as it may have named a user who was deleted."]'


def upgrade() -> None:
    _let_a_sign_in_stage_several_files()
    # Earlier versions check no schema as they write, but each write names one of these columns.
    op.execute("ALTER TABLE projects RENAME COLUMN synthetic TO is_synthetic")
    op.execute("ALTER TABLE keys RENAME COLUMN digest TO secret_digest")
    op.execute("ALTER TABLE workers RENAME COLUMN seen_at TO last_beat")

    for table, name in (
        ("projects", "last_erasure"),
        ("projects", "last_spelling"),
        ("deleted_users", "version"),
    ):
        op.add_column(table, sa.Column(name, sa.BigInteger(), server_default="0", nullable=False))
    op.add_column("deleted_users", sa.Column("until", sa.Double()))
    erasing = "(SELECT project FROM deleted_users)"
    spelling = " UNION ".join(
        f"SELECT project FROM {table} WHERE spelling IS NOT NULL" for table in ("users", "items")
    )
    op.execute(f"UPDATE projects SET last_erasure = version + 1 WHERE number IN {erasing}")
    op.execute(f"UPDATE projects SET last_spelling = version + 1 WHERE number IN ({spelling})")
    op.execute(f"UPDATE runs SET error = '{_GONE}' WHERE error <> '' AND project IN {erasing}")
    op.execute(f'UPDATE deleted_users SET "until" = {time.time()}')

    connection = op.get_bind()
    present = sa.text(
        'SELECT created_at, "user" FROM projects JOIN users ON project = number '
        "WHERE last_erasure > 0"
    ).columns(created_at=sa.DateTime)
    marked = set(connection.scalars(sa.text("SELECT digest FROM deleted_users")))
    for created, user in connection.execute(present).all():
        text = f"{created.replace(tzinfo=UTC).isoformat()} {user}"
        if (digest := hashlib.sha256(text.encode()).hexdigest()) in marked:  # They are back.
            op.execute(f"UPDATE deleted_users SET \"until\" = NULL WHERE digest = '{digest}'")
    if marked and connection.dialect.name == "sqlite":
        op.execute("PRAGMA user_version = 1")  # Asks for the tables to be rewritten.


def _let_a_sign_in_stage_several_files() -> None:
    op.create_table(
        "staged_files",
        sa.Column("sign_in", Id, primary_key=True),
        sa.Column("id", Id, primary_key=True),
        sa.Column("part", sa.Integer(), primary_key=True),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("is_stored", sa.Boolean(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sign_in"], ["sign_ins.digest"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
    )
    columns = "sign_in, id, part, project, false, name, content"
    op.execute(f"INSERT INTO staged_files SELECT {columns} FROM staged_uploads")
    op.drop_table("staged_uploads")
