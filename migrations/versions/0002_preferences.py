"""People's choices in the blind comparison."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "preferences",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("document_id", sa.Integer(), nullable=False),
        sa.Column("guest", sa.Integer(), nullable=False),
        sa.Column("person", sa.Double(), nullable=False),
        sa.Column("judge", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint(
            "run_id", "step", "document_id", "guest", name=op.f("preferences_pk")
        ),
    )
