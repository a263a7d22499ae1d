"""Write a small workspace of the current schema to workspaces/REVISION.zip.

Run `PYTHONPATH=tests python tests/store/make_fixture.py` once for each released schema.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.services.maintenance.backups import create_backup
from pairsift.store import datasets, team
from pairsift.store.migrations import list_revisions
from pairsift.store.workspace import DATABASE_FILE, Workspace
from support import data

FIXTURES = Path(__file__).parent.resolve() / "workspaces"
DECISIONS = [
    ("Ada", {"row": 0, "action": "veto", "reason": "打开了错误的应用"}),
    ("Bo", {"row": 0, "action": "keep"}),
    ("Ada", {"row": 1, "action": "flag"}),
    ("Ada", {"row": 2, "action": "keep"}),
    ("Bo", {"row": 3, "action": "veto"}),
    ("Bo", {"action": "undo"}),
]


def write_fixture(directory):
    """The archive holds the workspace, its source, and the values that later versions must read."""
    source = data.write_pairs(
        directory / "source.parquet", [*data.make_pairs(4), data.make_pair(task="app.Broken") | {"n_chosen_steps": 99}]
    )
    with tempfile.TemporaryDirectory() as scratch, closing(Workspace(Path(scratch))) as workspace:
        dataset = import_source(workspace, open_local_source(source), ImportOptions("set"))[0].dataset
        datasets.update_dataset(workspace, dataset, source=source.name)
        for curator, decision in DECISIONS:
            record_decision(workspace, dataset, curator, DecisionRequest(**decision))
        team.add_member(workspace, "Ada", "curator", "owner")
        create_backup(workspace, directory / "workspace")
    with closing(sqlite3.connect(directory / "workspace" / DATABASE_FILE)) as database:
        database.execute("VACUUM")
    expected = {
        "verdicts": ["veto", None, "keep", None, None],
        "decisions": [[curator, entry["action"], entry.get("reason", "")] for curator, entry in DECISIONS],
        "exported": ["app2.Task2", "app0.Task3"],
        "members": ["Ada"],
    }
    (directory / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_fixture(Path(temporary_directory))
        print(shutil.make_archive(str(FIXTURES / list_revisions()[-1]), "zip", temporary_directory))
