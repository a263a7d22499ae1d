import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine
from sqlmodel import SQLModel

from pairsift.store import migrations
from pairsift.store.workspace import Workspace
from support import data
from support.files import read_tree_state

NEXT_REVISION = """
import sqlalchemy as sa
from alembic import op

revision = "9998"
down_revision = "{latest}"


def upgrade():
    op.add_column("decision", sa.Column("mood", sa.String()))
    {statement}
"""


def run_query(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def read_storage_options(database):
    """Return the table options that Alembic's comparison ignores."""
    tables = run_query(database, "SELECT name, sql FROM sqlite_schema WHERE type = 'table'")
    return {name: ("AUTOINCREMENT" in sql, "WITHOUT ROWID" in sql) for name, sql in tables}


@pytest.fixture
def workspace_with_veto(workspace, import_dataset, run_cli):
    import_dataset(data.make_pairs(2))
    assert run_cli("veto", "--row", 0).status == 0
    workspace.close()
    return workspace


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    def write_migration(final_statement=""):
        latest = migrations.list_revisions()[-1]
        monkeypatch.setattr(
            migrations,
            "MIGRATIONS_DIRECTORY",
            shutil.copytree(migrations.MIGRATIONS_DIRECTORY, tmp_path / "migrations"),
        )
        (tmp_path / "migrations/versions/9998_later.py").write_text(
            NEXT_REVISION.format(latest=latest, statement=final_statement)
        )
        return latest

    return write_migration


def test_the_migrations_give_the_same_schema_as_the_tables(workspace, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path / 'migrated.sqlite'}")
    with engine.begin() as connection:
        migrations.run_migrations(connection)
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []
    engine.dispose()
    assert read_storage_options(tmp_path / "migrated.sqlite") == read_storage_options(workspace.database_path)


@pytest.mark.parametrize("revision", migrations.list_revisions())
def test_each_released_schema_opens_without_loss(revision, tmp_path, run_cli):
    shutil.unpack_archive(Path(__file__).parent / f"workspaces/{revision}.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert [pair["verdict"] for pair in run_cli("list", "--json").json] == expected["verdicts"]
    stored = run_query(
        tmp_path / "workspace/pairsift.sqlite", "SELECT curator, action, reason FROM decision ORDER BY id"
    )
    assert list(map(list, stored)) == expected["decisions"]
    assert [member["name"] for member in run_cli("team", "list", "--json").json] == expected["members"]
    assert run_cli("doctor", "--no-mend").status == 0
    assert run_cli("export", tmp_path / "curated").status == 0
    assert [row["task_id"] for row in data.read_export(tmp_path / "curated")] == expected["exported"]
    assert run_cli("export", tmp_path / "all", "--all").status == 0
    assert data.read_export(tmp_path / "all") == data.pq.read_table(tmp_path / "source.parquet").to_pylist()


def test_migration_backs_up_the_database(workspace_with_veto, add_migration):
    earlier = add_migration()
    Workspace(workspace_with_veto.root).close()
    assert run_query(workspace_with_veto.database_path, "SELECT action, mood FROM decision") == [("veto", None)]
    backup_path = workspace_with_veto.root / f"before-upgrade-from-{earlier}.sqlite"
    assert run_query(backup_path, "SELECT version_num, action FROM alembic_version, decision") == [(earlier, "veto")]


def test_failed_migration_changes_nothing(workspace_with_veto, add_migration):
    before = run_query(workspace_with_veto.database_path, "SELECT * FROM decision, alembic_version")
    add_migration(final_statement="raise OSError(28, 'No space left on device')")
    with pytest.raises(OSError, match="No space"):
        Workspace(workspace_with_veto.root)
    assert run_query(workspace_with_veto.database_path, "SELECT * FROM decision, alembic_version") == before


def test_newer_workspace_is_rejected_unmodified(workspace_with_veto, run_cli, tmp_path):
    newer = tmp_path / "newer"
    run_cli("backup", newer)
    run_query(newer / "pairsift.sqlite", "UPDATE alembic_version SET version_num = '9999'")
    before = read_tree_state(newer)
    for command in (["list"], ["doctor"], ["serve", "--port", 0, "--public-url", "https://lab.example"]):
        assert "newer pairsift" in run_cli(*command, "--workspace", newer).error_line
    assert "newer pairsift" in run_cli("restore", newer, "--workspace", tmp_path / "restored").error_line
    assert read_tree_state(newer) == before


def test_killed_newer_workspace_retains_database_and_wal(workspace_with_veto, run_cli, tmp_path):
    with closing(sqlite3.connect(workspace_with_veto.database_path)) as connection:
        with connection:
            connection.execute("UPDATE alembic_version SET version_num = '9999'")
        killed = shutil.copytree(workspace_with_veto.root, tmp_path / "killed")
    files = killed / "pairsift.sqlite", killed / "pairsift.sqlite-wal"
    before = [path.read_bytes() for path in files]
    assert "newer pairsift" in run_cli("list", "--workspace", killed).error_line
    assert [path.read_bytes() for path in files] == before
