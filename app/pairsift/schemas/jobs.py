"""The state of a background job, as the server tracks it and the API returns it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Job:
    id: int
    # "import", "pairing", "export", "comparison", "judge" or "chore"
    kind: str
    title: str
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str = ""
    done: int = 0
    total: int = 0
    error: str = ""
    # The names of the datasets that the job created.
    datasets: list[str] = field(default_factory=list)
    cancel_requested: bool = False
