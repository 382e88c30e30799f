"""Alembic runs this, with the connection that `migrating.py` gives it."""

from alembic import context

from remit.fleet.control.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, version_table="fleet_version")
context.run_migrations()
