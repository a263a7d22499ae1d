"""The inputs of a pairing: its rules, the quality gates' tags and the curators' decisions."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cache

from pydantic import BaseModel, ConfigDict, Field

NO_SUBMIT = "footgun:no_submit"
# In the order in which tags are joined.
GATES = (
    "complex_shell",
    "dependency_install",
    "incomplete",
    "self_reported_failure",
    "footgun:loop",
    "footgun:undo_storm",
    NO_SUBMIT,
)
# Maps upstream's names to the gates' tags.
TAG_SYNONYMS = {"teacher_gave_up": "self_reported_failure"}
# Margins are rounded before they are compared, because returns such as 2/3 may have been stored as float32.
MARGIN_DECIMALS = 6


class Rules(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    margin: float = Field(0.5, ge=0, allow_inf_nan=False, description="Returns must differ by more than this.")
    per_task: int = Field(4, ge=1, description="The maximum number of pairs per task.")
    chosen_models: tuple[str, ...] = Field((), description="Empty: any model.")
    rejected_models: tuple[str, ...] = Field((), description="Empty: any model.")
    ignore_gates: tuple[str, ...] = Field((), description="Tags that do not prevent a run from being chosen.")
    require_submit: bool = Field(False, description="Also run the desktop gate footgun:no_submit.")
    same_model: bool = Field(False, description="Pair only runs of one model.")
    prefer_efficient: bool = Field(False, description="Choose only the best runs that have the fewest steps.")
    exact_task_ids: bool = Field(False, description="Do not match task ids that are spelled differently.")


@dataclass(frozen=True)
class PairingDecisions:
    """The effective flags, vetoes and corrected returns, by identity."""

    flagged_chosen: Set[str] = frozenset()
    flagged_rejected: Set[str] = frozenset()
    vetoed: Set[str] = frozenset()
    returns: Mapping[str, float] = field(default_factory=dict)


@cache
def merge_tags(tags: str, gates: str, waived: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Add the `gates` that are not `waived` to the source's `tags`. Both strings are comma-separated."""
    source_tags = [tag for tag in tags.split(",") if tag]
    skipped_tags = set(map(normalize_tag, (*source_tags, *waived)))
    new_tags = [tag for tag in gates.split(",") if tag and tag not in skipped_tags]
    return tuple(sorted(source_tags + new_tags, key=get_tag_order) if new_tags else source_tags)


def normalize_tag(tag: str) -> str:
    return TAG_SYNONYMS.get(tag, tag)


def get_tag_order(tag: str) -> int:
    """Return a sort key that puts the gates' tags first, in the order of `GATES`."""
    return GATES.index(gate) if (gate := normalize_tag(tag)) in GATES else len(GATES)
