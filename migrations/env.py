"""Alembic's entry point. `spyrl_server.store.database.migrate` supplies the connection."""

from alembic import context

from spyrl_server.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
