"""Browse and curate DPO preference pairs of GUI-agent runs. Start with `open_workspace`; see docs/python.md."""

# Lazy, so that `import pairsift` and the command line start without Polars, SQLAlchemy and Pillow.
from pairsift.errors import NoticeWarning, UserError
lazy from pairsift.python_api.dataset import Dataset
lazy from pairsift.python_api.decisions import Decision
lazy from pairsift.python_api.records import Pair, Run, Step
lazy from pairsift.python_api.workspace import Workspace, open_workspace

__all__ = ["Dataset", "Decision", "NoticeWarning", "Pair", "Run", "Step", "UserError", "Workspace", "open_workspace"]
