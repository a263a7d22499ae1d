"""An upgraded workspace has the derived values of a fresh import."""

import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from pairsift.store.datasets import find_dataset
from pairsift.store.disk_cache import get_disk_cache_path
from pairsift.store.models.saved_filters import SavedView
from pairsift.store.saved_filters import get_saved_filter, upsert_saved_filter
from pairsift.store.workspace import Workspace
from support import data
from support.unpaired import make_scored_pool_row, write_pool

TABLES = ("dataset", "trajectory", "trajectory_content", "pair", "pair_screens", "run")
SOURCE_TABLES = ("pair_content", "derived_screenshot", "saved_view")
RELEASED_WORKSPACE = Path(__file__).parent / "workspaces/0001.zip"
STALE_VALUES = """
    UPDATE dataset SET coordinates = 'grid';
    UPDATE pair SET diverges_at = 99;
    UPDATE pair_screens SET same_ending = NOT same_ending, no_effect_count = 99;
    UPDATE trajectory SET ending = 'stale', loop_tokens = 99, gates = 'stale', bad_call_step = 99, actions_hash = '';
    UPDATE trajectory_content SET searchable_actions = '';
"""
# Killed once the first dataset's updates are written, before the commit.
KILLED_UPGRADE = """
import os, pathlib, signal, sys
from pairsift.store import recompute, workspace
update_pairs = recompute._update_pairs
def update_and_kill(session, *arguments):
    update_pairs(session, *arguments)
    session.flush()
    os.kill(os.getpid(), signal.SIGKILL)
recompute._update_pairs = update_and_kill
workspace.Workspace(pathlib.Path(sys.argv[1]))
"""


def list_columns(connection, table):
    return [f'"{name}"' for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def dump_tables(root, tables=TABLES):
    with closing(sqlite3.connect(root / "pairsift.sqlite")) as connection:
        # A migration appends its columns, so their order differs from a new database's.
        columns = {table: ", ".join(sorted(list_columns(connection, table))) for table in tables}
        return {table: connection.execute(f"SELECT {columns[table]} FROM {table}").fetchall() for table in tables}


def make_values_stale(root):
    """Copy the rows into a database of schema 0001, and overwrite their derived values."""
    database, current_database = root / "pairsift.sqlite", root / "current.sqlite"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM INTO ?", (str(current_database),))
    for path in root.glob("pairsift.sqlite*"):
        path.unlink()
    with zipfile.ZipFile(RELEASED_WORKSPACE) as archive:
        database.write_bytes(archive.read("workspace/pairsift.sqlite"))
    with closing(sqlite3.connect(database)) as connection:
        columns = {table: ", ".join(list_columns(connection, table)) for table in (*TABLES, *SOURCE_TABLES)}
        connection.execute("ATTACH ? AS current", (str(current_database),))
        for table, names in columns.items():
            connection.execute(f"DELETE FROM main.{table}")
            connection.execute(f"INSERT INTO main.{table} ({names}) SELECT {names} FROM current.{table}")
        connection.executescript(STALE_VALUES)


@pytest.fixture
def expected_tables(workspace, import_dataset, run_cli, tmp_path):
    """The tables of a workspace with scanned pairs, a pool in pixels and a pairing of it."""
    clicks = [data.make_tool_call("click", tool="computer_use", element=f"a{index}") for index in range(4)]
    import_dataset(
        [
            *data.make_pairs(70),
            data.make_pair(
                data.make_trajectory(*clicks, "Action: finished()"), data.make_trajectory(*clicks[::-1], score=0.0)
            ),
        ]
    )
    assert run_cli("scan").status == 0
    trajectories = [
        make_scored_pool_row(10, 1.0, model="microsoft/Fara-7B"),
        make_scored_pool_row(80, 0.0, model="microsoft/Fara-7B"),
    ]
    assert import_dataset(write_pool(tmp_path / "pool.parquet", trajectories), "pool").coordinates == "pixels"
    assert run_cli("pair", "paired", "--dataset", "pool").status == 0
    workspace.close()
    return dump_tables(workspace.root)


def test_upgrade_recomputes_derived_values_and_deletes_caches(expected_tables, workspace):
    make_values_stale(workspace.root)
    cache_directory = workspace.cache_directory / "1"
    cache_directory.mkdir(parents=True, exist_ok=True)
    Workspace(workspace.root).close()
    assert dump_tables(workspace.root) == expected_tables
    assert not cache_directory.exists()


def test_killed_upgrade_changes_nothing_and_runs_again(expected_tables, workspace):
    make_values_stale(workspace.root)
    stale_tables = dump_tables(workspace.root, (*TABLES, "alembic_version"))
    process = subprocess.run([sys.executable, "-c", KILLED_UPGRADE, workspace.root], check=False)
    assert process.returncode == -signal.SIGKILL
    assert dump_tables(workspace.root, (*TABLES, "alembic_version")) == stale_tables
    Workspace(workspace.root).close()
    assert dump_tables(workspace.root) == expected_tables


def test_upgrade_keeps_coordinates_that_the_user_gave(workspace, run_cli, tmp_path):
    source = write_pool(tmp_path / "pool.parquet", [make_scored_pool_row(10, 1.0, model="microsoft/Fara-7B")])
    assert run_cli("import", source, "--coordinates", "grid").status == 0
    workspace.close()
    make_values_stale(workspace.root)
    with closing(Workspace(workspace.root)) as upgraded:
        assert find_dataset(upgraded, None).coordinates == "grid"


def test_upgrade_keeps_the_meaning_of_a_saved_view_on_suspicion(workspace):
    upsert_saved_filter(workspace, SavedView(name="worst", filter="Suspicion>=3 suspicion", sort="row"))
    workspace.close()
    make_values_stale(workspace.root)
    with closing(Workspace(workspace.root)) as upgraded:
        assert get_saved_filter(upgraded, SavedView, "worst").filter == "signal_weight>=3 suspicion"


def test_cache_of_another_revision_is_not_read(workspace, import_dataset, monkeypatch):
    dataset = import_dataset(data.make_pairs(1))
    path = get_disk_cache_path(workspace, dataset, "query", 0)
    monkeypatch.setattr("pairsift.store.disk_cache.list_revisions", lambda: ["9999"])
    assert get_disk_cache_path(workspace, dataset, "query", 0) != path


def test_released_workspace_equals_a_fresh_import(run_cli, tmp_path):
    shutil.unpack_archive(RELEASED_WORKSPACE, tmp_path)
    assert run_cli("list").status == 0
    assert run_cli("import", tmp_path / "source.parquet", "--workspace", tmp_path / "fresh").status == 0
    tables = ("trajectory", "pair")
    assert dump_tables(tmp_path / "workspace", tables) == dump_tables(tmp_path / "fresh", tables)
