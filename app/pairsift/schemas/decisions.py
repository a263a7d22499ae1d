"""Request and response models of decisions, their history and decision files."""

from typing import Self

from pydantic import Field, model_validator

from pairsift.core.decisions.ledger import MASK_ACTIONS, MAX_REASON_LENGTH, MAX_RETURN, PAIR_ACTIONS, DecisionAction
from pairsift.core.trajectories.models import Side
from pairsift.schemas.base import EncodableText, ResponseModel
from pairsift.schemas.steps import CorrectionInput
from pairsift.store.decision_history import HistoryEntry, Subject

_UNDOES_HELP = "The id of the decision to undo (default: your latest in this dataset) or to amend with another reason."
_VALUE_HELP = "For `correct`: the run's true return. Omit it to clear your correction."


class DecisionRequest(CorrectionInput):
    action: DecisionAction
    row: int | None = Field(None, strict=True, description="The 0-based row of a pair or of an unpaired run.")
    where: EncodableText | None = Field(None, description="Instead of `row`: a filter of pairs or, to mask, of steps.")
    run: EncodableText | None = Field(None, description="Instead of `row`: a run's identity, for a decision on a run.")
    side: Side = Field("chosen", description="The run to decide on. For an error mark, the default is rejected.")
    step: int | None = Field(None, strict=True, description="The 0-based step of a note, flag, mask or error.")
    value: float | None = Field(None, strict=True, ge=-MAX_RETURN, le=MAX_RETURN, description=_VALUE_HELP)
    replacement: EncodableText | None = Field(None, description="For `repair`: the new chosen run. Default: the best.")
    reason: EncodableText | None = Field(None, max_length=MAX_REASON_LENGTH, description="For a note, its text.")
    identity: EncodableText | None = Field(None, description="The expected pair identity. 409 if `row` has another.")
    request_id: EncodableText | None = Field(None, min_length=1, max_length=100, description="An idempotency key.")
    undoes: int | None = Field(None, ge=1, lt=1 << 63, description=_UNDOES_HELP)
    expect: int | None = Field(None, description="With `where`: the expected pair or step count. 409 if it differs.")

    @model_validator(mode="after")
    def _set_default_side(self) -> Self:
        if self.action in ("mark_error", "unmark_error") and "side" not in self.model_fields_set:
            self.side = "rejected"
        return self

    @property
    def has_step_filter(self) -> bool:
        return self.where is not None and self.action in MASK_ACTIONS

    @property
    def is_trajectory_action(self) -> bool:
        return self.action not in PAIR_ACTIONS

    @property
    def is_constant_time(self) -> bool:
        return self.row is not None and self.action not in ("repair", "correct")


class DecisionResponse(ResponseModel):
    """A stored decision. `identity`, `task_id`, `row` and `replacement` are null for a bulk decision."""

    id: int
    request_id: str | None
    curator: str
    decided_at: str
    action: str
    side: str | None
    step: int | None
    reason: str
    undoes: int | None
    value: float | None
    response: str = Field(description="For `mark_error`: the corrected response, if any.")
    dataset: str
    filter: str | None
    skipped: int
    subject_count: int = Field(alias="subjects")
    identity: str | None
    task_id: str | None
    row: int | None
    replacement: str | None
    undone: bool
    undid: str | None = Field(description="For an undo: the action that it reverts.")

    @classmethod
    def from_entry(cls, entry: HistoryEntry, **extra_fields: object) -> Self:
        values = {name: getattr(entry.decision, name) for name in type(entry.decision).model_fields}
        values |= entry.single_subject._asdict() if entry.single_subject else dict.fromkeys(Subject._fields)
        values |= {"subject_count": entry.original.subject_count, "undid": entry.target and entry.target.action}
        return cls(**values, undone=entry.undone, **extra_fields)


class DecisionResultResponse(DecisionResponse):
    affected_row_count: int = Field(alias="reaches", description="The number of the dataset's rows that it affects.")
    notices: list[str]


class DecisionPreview(ResponseModel):
    affected_row_count: int = Field(serialization_alias="pairs")
    skipped_count: int = Field(serialization_alias="skipped")
    notices: list[str] = Field(default=[], exclude_if=lambda notices: not notices)


class UnmatchedEntry(ResponseModel):
    identity: str
    task_id: str
    action: str


class DecisionImportResult(ResponseModel):
    new: int
    same: int
    older: int
    foreign: int = Field(description="Entries of other curators, which only the owner may import.")
    unmatched: list[UnmatchedEntry] = Field(description="Entries that match no dataset. They are recorded anyway.")
    notices: list[str] = Field(default=[], exclude_if=lambda notices: not notices)

    def describe_counts(self) -> list[str]:
        counts = {
            "Here already": self.same,
            "Skipped, since the curator has a later word here or the line has no time": self.older,
            "Skipped, since only the owner may read in other curators' decisions": self.foreign,
            "About no pair or run here, and kept for later imports": len(self.unmatched),
        }
        return [f"{label}: {count:,}." for label, count in counts.items() if count]
