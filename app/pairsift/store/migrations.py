"""Migrates a workspace's database to the current schema."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, Engine, inspect
lazy from alembic import command
lazy from alembic.config import Config

from pairsift.errors import UserError
from pairsift.paths import ASSETS_DIRECTORY
from pairsift.store.models.datasets import Dataset
from pairsift.utils.files import replace_atomically
lazy from pairsift.store.recompute import recompute_derived_values

MIGRATIONS_DIRECTORY = ASSETS_DIRECTORY / "migrations"
# Beside the database: a subdirectory of cached tables for each dataset id.
CACHE_DIRECTORY_NAME = "index"
VERSION_QUERY = "SELECT version_num FROM alembic_version"


def list_revisions() -> list[str]:
    """Return the revisions, oldest first. A migration's file name starts with its revision."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS_DIRECTORY / "versions").glob("*.py"))


def is_schema_current(database: Path) -> bool:
    """Writes nothing. Raises `UserError` for a database of a newer version."""
    try:
        with closing(open_read_only(database)) as connection:
            (revision,) = connection.execute(VERSION_QUERY).fetchone()
    except sqlite3.Error, TypeError:  # missing, being created or damaged: `migrate_database` reports which
        return False
    return _require_supported_revision(revision, database) == list_revisions()[-1]


def open_read_only(database: Path) -> sqlite3.Connection:
    """`immutable=1` stops SQLite from creating -wal and -shm files, and is safe only while no WAL exists."""
    in_use = database.with_name(f"{database.name}-wal").exists()
    return sqlite3.connect(f"{database.as_uri()}?{'mode=ro' if in_use else 'mode=ro&immutable=1'}", uri=True)


def copy_database(source: sqlite3.Connection, target: Path) -> None:
    """Copy a consistent snapshot of `source` to `target`, atomically and durably."""
    with replace_atomically(target) as temporary_path:
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(mode=0o600)
        with closing(sqlite3.connect(temporary_path)) as target_connection:
            # A temporary file needs no journal, and a failure would leave one behind.
            target_connection.execute("PRAGMA journal_mode = OFF")
            source.backup(target_connection)


def migrate_database(engine: Engine, database: Path) -> None:
    """Migrate in one transaction, so that a failed or killed migration changes nothing."""
    latest = list_revisions()[-1]
    with engine.begin() as connection:
        tables = inspect(connection).get_table_names()
        if not tables:
            # 0.3 s quicker than running the migrations. A test checks that both give the same schema.
            Dataset.metadata.create_all(connection)
            connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
            connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (latest,))
        elif "alembic_version" not in tables:
            raise UserError(f"{database} is another program's database. Choose another directory with --workspace.")
        elif (
            revision := _require_supported_revision(connection.exec_driver_sql(VERSION_QUERY).scalar_one(), database)
        ) != latest:
            with closing(sqlite3.connect(database)) as source:
                copy_database(source, database.with_name(f"before-upgrade-from-{revision}.sqlite"))
            run_migrations(connection)
            shutil.rmtree(database.with_name(CACHE_DIRECTORY_NAME), ignore_errors=True)


def run_migrations(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, "head")
    recompute_derived_values(connection)


def _require_supported_revision(revision: str, database: Path) -> str:
    if revision not in list_revisions():
        raise UserError(f"{database.parent} was written by a newer pairsift. Upgrade pairsift to open it.")
    return revision
