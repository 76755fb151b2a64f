"""Brings a database up to this release's tables."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import DBAPIError

from controller.errors import SetUpError
from controller.store.database import Database, unavailable


def migrate(database: Database) -> None:
    """Runs as one write, so controllers that start together migrate once."""
    try:
        _upgrade(database)
    except DBAPIError as error:
        # Such as a damaged file, or a role that may not create tables.
        raise unavailable(error) from None


def _upgrade(database: Database) -> None:
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.writing() as tx:
        found = MigrationContext.configure(tx.connection).get_current_revision()
        if found is not None and found not in known:
            raise SetUpError(
                f"The database was written by a newer deskfleet (format {found}); upgrade this one."
            )
        config.attributes["connection"] = tx.connection
        command.upgrade(config, "head")
