"""Saved plans and their versions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "plans",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("folded_name", sa.String, nullable=False),
        sa.Column("deleted", sa.Boolean, nullable=False),
    )
    op.create_index("plans_by_age", "plans", ["deleted", "id"])
    op.create_table(
        "plan_versions",
        sa.Column("plan_id", sa.Integer, sa.ForeignKey("plans.id"), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("saved_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("start_month", sa.String, nullable=False),
        sa.Column("months", sa.Integer, nullable=False),
        sa.Column("developers", sa.Integer, nullable=False),
        sa.Column("total_usd", sa.Double, nullable=False),
        sa.Column("price_book", sa.String, nullable=False),
        sa.Column("snapshot", sa.String, nullable=False),
    )
