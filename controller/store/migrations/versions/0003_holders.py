"""A desktop's holder, and sealed inputs and frames."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for name, kind in (
        ("taken_over_at", sa.Double),
        ("holder", sa.Text),
        ("holder_id", sa.Text),
        ("input_key", sa.Text),
        ("frame_keys", sa.JSON),
    ):
        op.add_column("leases", sa.Column(name, kind))
    # Their rows were readable, and only ever in transit. With the columns renamed, an older
    # controller that is still up cannot add more.
    op.drop_table("inputs")
    op.drop_table("frames")
    op.create_table(
        "inputs",
        sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("ordinal", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "frames",
        sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
    )
