"""Requests and responses of the model judge."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from pairsift.core.judge.options import (
    DEFAULT_CONCURRENCY,
    DEFAULT_CONTEXT_TOKENS,
    MAX_RUBRIC_LENGTH,
    MAX_SCREENSHOT_COUNT,
)
from pairsift.schemas.base import ResponseModel
from pairsift.schemas.jobs import Job

TrimmedText = Annotated[str, StringConstraints(strip_whitespace=True)]
# A form and Windows editors end lines with CRLF, which would change the cache key.
Question = Annotated[TrimmedText, AfterValidator(lambda text: "\n".join(text.splitlines()))]


class JudgeRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: TrimmedText = Field("", description="An OpenAI-compatible endpoint, such as http://localhost:8000/v1.")
    # Not `model`, which the server would check as a local path or a Hub id.
    model_id: TrimmedText = Field(min_length=1, max_length=300)
    where: TrimmedText = Field("", description="A filter. The other runs of a matching row's task are sent with it.")
    rubric: Question = Field("", max_length=MAX_RUBRIC_LENGTH, description="Your own question about each run.")
    rubric_name: TrimmedText = Field("rubric", max_length=100, description="The answer is the field judge_NAME.")
    context_tokens: int = Field(DEFAULT_CONTEXT_TOKENS, ge=2048, le=10_000_000)
    max_screenshots: int = Field(MAX_SCREENSHOT_COUNT, ge=0, le=MAX_SCREENSHOT_COUNT, description="For each run.")
    concurrency: int = Field(DEFAULT_CONCURRENCY, ge=1, le=256)


class TaskError(ResponseModel):
    task_id: str = Field(description="Empty for a line of a batch file that matches no request.")
    message: str


class JudgePreview(ResponseModel):
    base_url: str
    model: str
    key_variable: str | None = Field(description="The environment variable whose value is sent as the API key.")
    task_count: int = Field(alias="tasks")
    run_count: int = Field(alias="runs")
    request_count: int = Field(alias="requests", description="The requests to send, without the cached ones.")
    cached_count: int = Field(alias="cached", description="The requests whose reply is already stored.")
    screenshot_count: int = Field(alias="screenshots")
    estimated_tokens: int = Field(description="The input tokens of the requests to send.")
    estimated_reply_tokens: int = Field(description="Without a reasoning model's hidden tokens.")
    rubric_field: str | None
    errors: list[TaskError] = Field(description="The runs that do not fit in the context.")


class WrittenRequests(JudgePreview):
    files: list[str]


class JudgeResult(ResponseModel):
    answered_count: int = Field(alias="answered", description="The requests that got a valid reply.")
    cached_count: int = Field(alias="cached", description="The requests whose reply was already stored.")
    run_count: int = Field(alias="runs", description="The runs in the new replies.")
    abstention_count: int = Field(alias="abstained", description="Those of `runs` without a probability.")
    prompt_tokens: int = Field(description="As the server reports them.")
    reply_tokens: int
    rubric_fields: list[str]
    errors: list[TaskError]


class JudgeSummary(ResponseModel):
    models: list[str]
    judged_count: int = Field(alias="runs", description="The distinct runs that have an opinion.")
    abstention_count: int = Field(alias="abstained")
    doubted_count: int = Field(alias="doubted", description="The rows with a `judge_wrong` of at least 0.5.")
    wrong_count: int = Field(alias="wrong", description="The distinct judged rows that curators vetoed or flagged.")
    wrong_doubted_count: int = Field(alias="wrong_doubted")
    right_count: int = Field(alias="right", description="The distinct judged rows that curators kept.")
    right_doubted_count: int = Field(alias="right_doubted")
    auroc: float | None = Field(description="Of `judge_wrong` against those decisions; 0.5 is chance.")


@dataclass(kw_only=True)
class JudgeJob(Job):
    request: JudgeRequest
    result: JudgeResult | None
