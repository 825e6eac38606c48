"""Imported usage."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    state = op.create_table(
        "usage_state",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("salt", sa.String, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.bulk_insert(state, [{"id": 1, "salt": secrets.token_hex(16), "revision": 0}])
    op.create_table(
        "usage_imports",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("squad", sa.String, nullable=False),
        sa.Column("signature", sa.String, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("outcome", sa.String, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "usage_files",
        sa.Column("import_id", sa.Integer, sa.ForeignKey("usage_imports.id"), primary_key=True),
        sa.Column("fingerprint", sa.String, primary_key=True, index=True),
    )
    op.create_table(
        "usage_parts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("fingerprint", sa.String, nullable=False, index=True),
        sa.Column("subject", sa.String, nullable=False, index=True),
        sa.Column("month", sa.String, nullable=False, index=True),
        sa.Column("models", sa.String, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "usage_spend",
        sa.Column("month", sa.String, primary_key=True),
        sa.Column("subject", sa.String, primary_key=True, index=True),
        sa.Column("stamp", sa.String, nullable=False, index=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "usage_months",
        sa.Column("month", sa.String, primary_key=True),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("days", sa.String, nullable=False),
        sa.Column("links", sa.String, nullable=False),
        sa.Column("loops", sa.String, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "usage_reports",
        sa.Column("month", sa.String, primary_key=True),
        sa.Column("source", sa.String, primary_key=True),
        sa.Column("report", sa.String, nullable=False),
    )
