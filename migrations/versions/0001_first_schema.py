"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "documents",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("held_out", sa.Boolean(), nullable=False),
        sa.Column("source", sa.LargeBinary(), nullable=False),
        sa.Column("text", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "id", name=op.f("documents_pk")),
        sa.UniqueConstraint("run_id", "digest", name=op.f("documents_run_id_digest_unique")),
    )
    op.create_index("documents_by_split", "documents", ["run_id", "held_out", "id"], unique=False)
    op.create_table(
        "epochs",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("first_slot", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("last_document", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "number", name=op.f("epochs_pk")),
    )
    op.create_table(
        "guests",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("revoked", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "id", name=op.f("guests_pk")),
        sa.UniqueConstraint("run_id", "digest", name=op.f("guests_run_id_digest_unique")),
    )
    op.create_table(
        "pauses",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name=op.f("pauses_pk")),
    )
    op.create_table(
        "policies",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("since", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("checkpoint", sa.Integer(), nullable=False),
        sa.Column("phase", sa.String(length=16), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "version", name=op.f("policies_pk")),
    )
    op.create_table(
        "updates",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "step", name=op.f("updates_pk")),
    )
    op.create_table(
        "games",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=True),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("task", sa.LargeBinary(), nullable=False),
        sa.Column("on_request", sa.Boolean(), nullable=False),
        sa.Column("document_id", sa.Integer(), nullable=True),
        sa.Column("pasted", sa.LargeBinary(), nullable=True),
        sa.Column("seed", sa.BigInteger(), nullable=False),
        sa.Column("document_length", sa.Integer(), nullable=True),
        sa.Column("spy", sa.Integer(), nullable=True),
        sa.Column("hidden_start", sa.Integer(), nullable=True),
        sa.Column("hidden_end", sa.Integer(), nullable=True),
        sa.Column("caught", sa.Boolean(), nullable=True),
        sa.Column("policy_version", sa.Integer(), nullable=True),
        sa.Column("newest_version", sa.Integer(), nullable=True),
        sa.Column("failure", sa.LargeBinary(), nullable=True),
        sa.CheckConstraint("status <> 'failed' OR slot IS NULL", name="a_failed_game_has_no_slot"),
        sa.CheckConstraint("NOT on_request OR slot IS NULL", name="a_requested_game_has_no_slot"),
        sa.ForeignKeyConstraint(
            ["run_id", "document_id"],
            ["documents.run_id", "documents.id"],
            name=op.f("games_documents_fk"),
        ),
        sa.PrimaryKeyConstraint("run_id", "id", name=op.f("games_pk")),
        sa.UniqueConstraint("run_id", "slot", name=op.f("games_run_id_slot_unique")),
    )
    op.create_index("games_by_document", "games", ["run_id", "document_id", "id"], unique=False)
    op.create_index("games_by_origin", "games", ["run_id", "on_request", "id"], unique=False)
    op.create_index("games_by_status", "games", ["run_id", "status", "id"], unique=False)
    op.create_index("games_by_version", "games", ["run_id", "policy_version", "id"], unique=False)
    op.create_table(
        "places",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("game_id", sa.Integer(), nullable=False),
        sa.Column("voter", sa.Integer(), nullable=False),
        sa.Column("seat", sa.Integer(), nullable=True),
        sa.Column("guest_id", sa.Integer(), nullable=True),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.Column("replaced", sa.Boolean(), nullable=False),
        sa.Column("draft", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "game_id"], ["games.run_id", "games.id"], name=op.f("places_games_fk")
        ),
        sa.ForeignKeyConstraint(
            ["run_id", "guest_id"], ["guests.run_id", "guests.id"], name=op.f("places_guests_fk")
        ),
        sa.PrimaryKeyConstraint("run_id", "game_id", "voter", name=op.f("places_pk")),
        sa.UniqueConstraint("run_id", "digest", name=op.f("places_run_id_digest_unique")),
    )
    op.create_table(
        "rollouts",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("game_id", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "game_id"], ["games.run_id", "games.id"], name=op.f("rollouts_games_fk")
        ),
        sa.PrimaryKeyConstraint("run_id", "game_id", name=op.f("rollouts_pk")),
    )
    op.create_table(
        "seats",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("game_id", sa.Integer(), nullable=False),
        sa.Column("seat", sa.Integer(), nullable=False),
        sa.Column("human", sa.Boolean(), nullable=False),
        sa.Column("output", sa.LargeBinary(), nullable=False),
        sa.Column("thoughts", sa.LargeBinary(), nullable=False),
        sa.Column("votes", sa.Integer(), nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "game_id"], ["games.run_id", "games.id"], name=op.f("seats_games_fk")
        ),
        sa.PrimaryKeyConstraint("run_id", "game_id", "seat", name=op.f("seats_pk")),
    )
    op.create_table(
        "trainings",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("game_id", sa.Integer(), nullable=False),
        sa.Column("phase", sa.String(length=16), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "game_id"], ["games.run_id", "games.id"], name=op.f("trainings_games_fk")
        ),
        sa.PrimaryKeyConstraint("run_id", "game_id", "phase", name=op.f("trainings_pk")),
    )
    op.create_index("trainings_by_step", "trainings", ["run_id", "step"], unique=False)
    op.create_table(
        "votes",
        sa.Column("run_id", sa.String(length=32), nullable=False),
        sa.Column("game_id", sa.Integer(), nullable=False),
        sa.Column("voter", sa.Integer(), nullable=False),
        sa.Column("human", sa.Boolean(), nullable=False),
        sa.Column("choice", sa.Integer(), nullable=True),
        sa.Column("thoughts", sa.LargeBinary(), nullable=False),
        sa.Column("forced", sa.Boolean(), nullable=False),
        sa.Column("reward", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id", "game_id"], ["games.run_id", "games.id"], name=op.f("votes_games_fk")
        ),
        sa.PrimaryKeyConstraint("run_id", "game_id", "voter", name=op.f("votes_pk")),
    )
