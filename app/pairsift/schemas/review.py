"""Response models of the pair list, a single pair with its steps, review queues and the review settings."""

from pydantic import ConfigDict, Field

from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.alignment import AlignmentColumn
from pairsift.schemas.base import ResponseModel
from pairsift.schemas.pairs import PairSummary, SideSummary


class PairPage(ResponseModel):
    total: int
    offset: int
    limit: int
    is_partial: bool = Field(alias="partial")
    notices: list[str]
    pairs: list[PairSummary]


class CallDetails(ResponseModel):
    kind: ActionKind
    label: str = Field(alias="phrase")
    raw_text: str = Field(alias="raw")


class StepDetails(ResponseModel):
    response: str
    text: str
    token_count: int = Field(alias="tokens")
    screenshot_url: str | None = Field(alias="screenshot")
    calls: list[CallDetails]


class SideDetails(SideSummary):
    metadata: str | None
    timeline: list[StepDetails]


class ProblemDetails(ResponseModel):
    check: str
    message: str
    is_malformed: bool = Field(alias="malformed")


class PairDetails(PairSummary):
    chosen: SideDetails
    rejected: SideDetails
    problems: list[ProblemDetails]
    alignment: list[AlignmentColumn]


class QueueRows(ResponseModel):
    rows: list[int]
    is_complete: bool = Field(alias="whole", description="False while the dataset is being imported.")


class UpcomingRows(ResponseModel):
    rows: list[int]


class SettledRows(ResponseModel):
    latest_decision_id: int = Field(alias="latest")
    rows: list[int]
    unsettled_rows: list[int] | None = Field(alias="open")
    blind_fraction: float = Field(alias="blind_share")


class LeasedRow(ResponseModel):
    row: int | None


class LatestDecision(ResponseModel):
    id: int


class ReviewSettings(ResponseModel):
    # Also a request body, for which FastAPI requires a built schema.
    model_config = ConfigDict(extra="forbid", defer_build=False)

    blind_percent: float = Field(ge=0, le=100, description="The percentage of pairs that two curators review blind.")
