"""The model judge's methods of `Dataset`."""

import os
from pathlib import Path
from typing import TypedDict, Unpack

from pairsift.errors import UserError
from pairsift.python_api.arguments import StrPath, require_known_keywords
from pairsift.python_api.errors import translate_errors, warn_notices
from pairsift.python_api.session import DatasetHandle
from pairsift.schemas.base import validate_model
from pairsift.schemas.judge import JudgePreview, JudgeRequest, JudgeResult, JudgeSummary, TaskError, WrittenRequests
from pairsift.utils.text import format_count
lazy from pairsift.services.judge import batch_files
lazy from pairsift.services.judge.plan import JudgePlan, plan_judging
lazy from pairsift.services.judge.rubric import read_rubric_file
lazy from pairsift.services.judge.sending import require_base_url, send_requests
lazy from pairsift.services.judge.summary import summarize_judge
lazy from pairsift.services.review.assignment import QueueAssignment


class JudgeOptions(TypedDict, total=False):
    where: str
    # The question's text, or a `Path` to its file, whose stem is then the default of `rubric_name`.
    rubric: StrPath
    rubric_name: str
    context_tokens: int
    max_screenshots: int
    concurrency: int


class JudgeMethods(DatasetHandle):
    @translate_errors
    def preview_judge(self, *, model: str, base_url: str = "", **options: Unpack[JudgeOptions]) -> JudgePreview:
        """Count the requests and estimate their tokens. Nothing is sent."""
        return self._plan_judging(_build_request(base_url, model, options)).preview

    @translate_errors
    def judge_runs(self, *, model: str, base_url: str, **options: Unpack[JudgeOptions]) -> JudgeResult:
        """Send the unanswered requests, and store the opinions. The API key is read from PAIRSIFT_JUDGE_API_KEY."""
        request = _build_request(base_url, model, options)
        require_base_url(request)
        plan = self._plan_judging(request)
        with self._session.show_progress() as on_progress:
            result = send_requests(plan, on_progress)
        _warn_errors(result.errors)
        return result

    @translate_errors
    def write_judge_requests(self, path: StrPath, *, model: str, **options: Unpack[JudgeOptions]) -> WrittenRequests:
        """Write the unanswered requests in OpenAI's batch format."""
        plan = self._plan_judging(_build_request("", model, options))
        with self._session.show_progress() as on_progress:
            written = batch_files.write_requests(plan, Path(path).expanduser(), on_progress)
        _warn_errors(written.errors)
        return written

    @translate_errors
    def read_judge_responses(self, path: StrPath) -> JudgeResult:
        """Store the opinions in a batch's output file."""
        with Path(path).expanduser().open("rb") as lines:
            result = batch_files.read_responses(self._session.workspace, lines)
        _warn_errors(result.errors)
        return result

    @translate_errors
    def get_judge_summary(self) -> JudgeSummary:
        """Return the number of judged runs, and the judge's agreement with the curators."""
        workspace, record = self._session.workspace, self._load_ready_record()
        return summarize_judge(QueueAssignment(workspace, record, self._session.curator, "pair", is_team_member=False))

    def _plan_judging(self, request: JudgeRequest) -> JudgePlan:
        record = self._load_record_for_filter(request.where)
        with self._session.show_progress() as on_progress:
            return plan_judging(self._session.workspace, record, request, on_progress)


def _build_request(base_url: str, model: str, options: JudgeOptions) -> JudgeRequest:
    require_known_keywords(options, JudgeOptions)
    values: dict[str, object] = {"base_url": base_url, "model_id": model, **options}
    rubric = options.get("rubric")
    if isinstance(rubric, os.PathLike):
        del values["rubric"]
        values = read_rubric_file(Path(rubric).expanduser()) | values
    elif rubric and len(rubric.split()) == 1 and Path(rubric).suffix:
        raise UserError(f"rubric={rubric!r} looks like a file name, but a str is the question. Pass Path({rubric!r}).")
    return validate_model(JudgeRequest, values)


def _warn_errors(errors: list[TaskError]) -> None:
    if errors:
        warn_notices([f"The result's `errors` lists {format_count(len(errors), 'error')}, first: {errors[0].message}"])
