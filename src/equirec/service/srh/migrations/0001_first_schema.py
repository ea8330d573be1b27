"""Create the adapter's first schema."""

import sqlalchemy as sa
from alembic import op

revision = "srh0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_ON_DELETE = {
    "srh_items": "DELETE FROM srh_recommendations WHERE item_id = OLD.id;",
    "srh_raters": """
        DELETE FROM srh_recommendations WHERE evaluator_id = OLD.evaluator_id
            AND OLD.project_id = (SELECT project_id FROM srh_matrices WHERE id = matrix_id);
        DELETE FROM srh_skips WHERE evaluator_id = OLD.evaluator_id
            AND OLD.project_id = (SELECT project_id FROM srh_items WHERE id = item_id);
    """,
}


def upgrade() -> None:
    _create_tables()
    for table, statements in _ON_DELETE.items():
        action = f"BEGIN {statements} END"
        if op.get_bind().dialect.name == "postgresql":
            op.execute(
                f"CREATE FUNCTION {table}_deleted() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN {statements} RETURN NULL; END $$"
            )
            action = f"EXECUTE FUNCTION {table}_deleted()"
        op.execute(f"CREATE TRIGGER {table}_deleted AFTER DELETE ON {table} FOR EACH ROW {action}")
    op.execute(
        "INSERT INTO srh_counters (name, last_id) VALUES "
        "('srh_projects', 0), ('srh_items', 0), ('srh_matrices', 0), ('srh_recommendations', 0)"
    )
    op.execute(
        "INSERT INTO srh_algorithms (name, type_recommendation) VALUES "
        "('Collaborative', 'COLLABORATIVE'), ('Content', 'CONTENT'), "
        "('Weighted hybrid', 'HYBRID'), ('Mixed hybrid', 'HYBRID'), ('Cascade hybrid', 'HYBRID')"
    )


def _create_tables() -> None:
    op.create_table(
        "srh_admins",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("password", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("login"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "srh_algorithms",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type_recommendation", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "srh_api_users",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("login", sa.Text(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("password", sa.Text(), nullable=False),
        sa.Column("is_admin", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("login"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "srh_attributes",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "srh_counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("last_id", Number, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "srh_evaluators",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("login", sa.Text()),
        sa.Column("email", sa.Text()),
        sa.Column("password", sa.Text()),
        sa.Column("project", sa.Integer()),
        sa.Column("user", Id),
        sa.ForeignKeyConstraint(
            ["project", "user"], ["users.project", "users.user"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("login"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_srh_evaluators_project", "srh_evaluators", ["project", "user"], unique=True)
    op.create_table(
        "srh_item_types",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "srh_recommendations",
        sa.Column("id", Number, autoincrement=False, nullable=False),
        sa.Column("matrix_id", Number, nullable=False),
        sa.Column("evaluator_id", Number, nullable=False),
        sa.Column("item_id", Number, nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("fallback", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_srh_recommendations_evaluator_id", "srh_recommendations", ["evaluator_id"])
    op.create_index("ix_srh_recommendations_item_id", "srh_recommendations", ["item_id"])
    op.create_table(
        "srh_tags",
        sa.Column("id", Number, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "srh_feedback",
        sa.Column("id", Number, nullable=False),
        sa.Column("recommendation_id", Number, nullable=False),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("date", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["project", "user", "item"],
            ["feedback.project", "feedback.user", "feedback.item"],
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["recommendation_id"], ["srh_recommendations.id"], ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_srh_feedback_project", "srh_feedback", ["project", "user", "item"])
    op.create_index(
        "ix_srh_feedback_recommendation_id", "srh_feedback", ["recommendation_id"], unique=True
    )
    op.create_table(
        "srh_projects",
        sa.Column("id", Number, autoincrement=False, nullable=False),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("admin_id", Number, nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("situation", sa.Text(), nullable=False),
        sa.Column("visible", sa.Boolean(), nullable=False),
        sa.Column("adopted_version", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["admin_id"], ["srh_admins.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["project"], ["projects.number"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("project"),
    )
    op.create_index("ix_srh_projects_admin_id", "srh_projects", ["admin_id"])
    op.create_table(
        "srh_tokens",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("api_user_id", Number, nullable=False),
        sa.Column("expires", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["api_user_id"], ["srh_api_users.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("ix_srh_tokens_api_user_id", "srh_tokens", ["api_user_id"])
    op.create_index("ix_srh_tokens_expires", "srh_tokens", ["expires"])
    op.create_table(
        "srh_type_attributes",
        sa.Column("type_item_id", Number, nullable=False),
        sa.Column("attribute_id", Number, nullable=False),
        sa.ForeignKeyConstraint(["attribute_id"], ["srh_attributes.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["type_item_id"], ["srh_item_types.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("type_item_id", "attribute_id"),
    )
    op.create_index("ix_srh_type_attributes_attribute_id", "srh_type_attributes", ["attribute_id"])
    op.create_table(
        "srh_items",
        sa.Column("id", Number, autoincrement=False, nullable=False),
        sa.Column("project_id", Number, nullable=False),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("item", Id, nullable=False),
        sa.Column("description", sa.Text()),
        sa.Column("type_item_id", Number),
        sa.ForeignKeyConstraint(
            ["project", "item"], ["items.project", "items.item"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["project_id"], ["srh_projects.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["type_item_id"], ["srh_item_types.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_srh_items_project", "srh_items", ["project", "item"], unique=True)
    op.create_index("ix_srh_items_project_id", "srh_items", ["project_id"])
    op.create_index("ix_srh_items_type_item_id", "srh_items", ["type_item_id"])
    op.create_table(
        "srh_matrices",
        sa.Column("id", Number, autoincrement=False, nullable=False),
        sa.Column("project_id", Number, nullable=False),
        sa.Column("algorithm_id", Number, nullable=False),
        sa.Column("as_published", sa.Boolean(), nullable=False),
        sa.Column("date", sa.DateTime(), nullable=False),
        sa.Column("milliseconds", sa.Integer(), nullable=False),
        sa.Column("first_id", Number, nullable=False),
        sa.Column("last_id", Number, nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["srh_projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_srh_matrices_project_id", "srh_matrices", ["project_id"])
    op.create_table(
        "srh_raters",
        sa.Column("project_id", Number, nullable=False),
        sa.Column("evaluator_id", Number, nullable=False),
        sa.Column("project", sa.Integer(), nullable=False),
        sa.Column("user", Id, nullable=False),
        sa.Column("member", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["evaluator_id"], ["srh_evaluators.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["project", "user"], ["users.project", "users.user"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["project_id"], ["srh_projects.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "evaluator_id"),
    )
    op.create_index("ix_srh_raters_evaluator_id", "srh_raters", ["evaluator_id"])
    op.create_index("ix_srh_raters_project", "srh_raters", ["project", "user"], unique=True)
    op.create_table(
        "srh_item_attributes",
        sa.Column("item_id", Number, nullable=False),
        sa.Column("attribute_id", Number, nullable=False),
        sa.ForeignKeyConstraint(["attribute_id"], ["srh_attributes.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["item_id"], ["srh_items.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("item_id", "attribute_id"),
    )
    op.create_index("ix_srh_item_attributes_attribute_id", "srh_item_attributes", ["attribute_id"])
    op.create_table(
        "srh_item_tags",
        sa.Column("item_id", Number, nullable=False),
        sa.Column("tag_id", Number, nullable=False),
        sa.ForeignKeyConstraint(["item_id"], ["srh_items.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["tag_id"], ["srh_tags.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("item_id", "tag_id"),
    )
    op.create_index("ix_srh_item_tags_tag_id", "srh_item_tags", ["tag_id"])
    op.create_table(
        "srh_skips",
        sa.Column("item_id", Number, nullable=False),
        sa.Column("evaluator_id", Number, nullable=False),
        sa.ForeignKeyConstraint(["evaluator_id"], ["srh_evaluators.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["item_id"], ["srh_items.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("item_id", "evaluator_id"),
    )
    op.create_index("ix_srh_skips_evaluator_id", "srh_skips", ["evaluator_id"])
