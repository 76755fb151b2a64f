"""Permits, paces, daily spending and batches' histories."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    zero = sa.text("0")
    op.create_table(
        "permits",
        sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("rate_group", sa.Text, nullable=False),
        sa.Column("asked_at", sa.Double, nullable=False),
        sa.Column("seen_at", sa.Double, nullable=False),
        sa.Column("granted_at", sa.Double),
        sa.Column("max_tokens", sa.BigInteger, nullable=False),
        sa.Column("uncached_tokens", sa.BigInteger, nullable=False),
        sa.Column("prompt_usd", sa.Double, nullable=False),
        sa.Column("token_usd", sa.Double, nullable=False),
        sa.Column("input_estimate", sa.Double, nullable=False),
        sa.Column("output_estimate", sa.Double, nullable=False),
    )
    waiting = sa.text("state = 'waiting'")
    op.create_index(
        "permits_waiting", "permits", ["seen_at"], sqlite_where=waiting, postgresql_where=waiting
    )
    op.create_table(
        "paces",
        sa.Column("rate_group", sa.Text, primary_key=True),
        sa.Column("pace", sa.Text, nullable=False),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("cost_usd", sa.Double, nullable=False, server_default=zero),
        sa.Column("unconfirmed_usd", sa.Double, nullable=False, server_default=zero),
    )
    op.create_table(
        "histories",
        sa.Column("batch", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("finished", sa.BigInteger, nullable=False, server_default=zero),
        sa.Column("sum_usd", sa.Double, nullable=False, server_default=zero),
        sa.Column("sum_of_squares", sa.Double, nullable=False, server_default=zero),
        sa.Column("call_usd", sa.Double, nullable=False, server_default=zero),
        sa.Column("failures_in_a_row", sa.Integer, nullable=False, server_default=zero),
        sa.Column("hold_kind", sa.Text),
        sa.Column("hold_message", sa.Text),
    )
