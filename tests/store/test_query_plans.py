import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event
from sqlalchemy.pool import Pool

from pairsift.store import decision_history, lookups, trajectories
from pairsift.store.cleanup import list_used_screenshots
from support import data

READS = {
    "models": trajectories.list_models,
    "text": lambda workspace, dataset: trajectories.search_trajectory_actions(workspace, dataset, "tap"),
    "open-ended": trajectories.list_open_ended_desktop_ids,
    "decisions": lambda workspace, dataset: decision_history.load_dataset_history(workspace, dataset, 10),
    "identities": lambda workspace, dataset: lookups.find_unknown_identities(workspace, ["a"], dataset),
    "screenshots": list_used_screenshots,
}


@pytest.fixture
def statements():
    traced_statements = []

    def trace_connection(connection, *_):
        connection.set_trace_callback(traced_statements.append)

    event.listen(Pool, "checkout", trace_connection)
    yield traced_statements
    event.remove(Pool, "checkout", trace_connection)


@pytest.mark.parametrize("last_index", ["trajectory_by_content", "ix_trajectory_dataset_id"])
@pytest.mark.parametrize("read", READS)
def test_trajectory_queries_use_the_dataset_index(import_dataset, workspace, statements, read, last_index):
    dataset = import_dataset(data.make_pairs(2))
    with closing(sqlite3.connect(workspace.database_path)) as database:
        (create_statement,) = database.execute("SELECT sql FROM sqlite_master WHERE name = ?", [last_index]).fetchone()
        database.executescript(f"DROP INDEX {last_index}; {create_statement}")
    statements.clear()
    READS[read](workspace, dataset)
    with closing(sqlite3.connect(workspace.database_path)) as database:
        plans = [database.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall() for sql in statements if "trajectory" in sql]
    assert "ix_trajectory_dataset_id" in str(plans) and "trajectory_by_content" not in str(plans)
