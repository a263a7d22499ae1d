"""Generating the demo dataset inside a workspace, as a source to import."""

import shutil

from pairsift.services.imports.sources import Source, open_local_source
from pairsift.store.workspace import Workspace
lazy from pairsift.demo import write_demo


def open_demo_source(workspace: Workspace) -> Source:
    directory = workspace.root / "demo"
    if not directory.is_dir():
        temporary_directory = workspace.root / ".demo.partial"
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir()
        write_demo(temporary_directory)
        temporary_directory.rename(directory)
    return open_local_source(directory)
