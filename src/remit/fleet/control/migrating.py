"""Brings a database up to this version."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from remit.automation.databases import Database, Tx
from remit.core.errors import UPGRADE, RemitError


def configuration(tx: Tx) -> Config:
    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """In one transaction, and one process at a time."""
    with database.setting_up() as tx:
        try:
            command.upgrade(configuration(tx), "head")
        except CommandError:
            raise RemitError("The fleet's database was written by a newer remit", UPGRADE) from None
