"""Validating and storing replies, from an endpoint or a batch file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import batched

from pairsift.core.judge.replies import InvalidReplyError, parse_completion, parse_opinions, require_complete_prompt
from pairsift.errors import UserError
from pairsift.schemas.judge import JudgeResult, TaskError
from pairsift.services.judge.plan import JudgePlan
from pairsift.services.judge.rubric import save_rubric_field
from pairsift.store.judge import restore_replies, save_reply
from pairsift.store.models.judge import JudgeRequestRecord
from pairsift.store.workspace import Workspace

# Bounds the time for which decisions wait for the write lock.
_RESTORE_BATCH_SIZE = 200


@dataclass
class ReplyRecorder:
    workspace: Workspace
    answered_count: int = 0
    cached_count: int = 0
    run_count: int = 0
    abstention_count: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    errors: list[TaskError] = field(default_factory=list)
    # (question, model) by field name.
    rubrics: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def rubric_fields(self) -> list[str]:
        return list(self.rubrics)

    def record_error(self, task_id: str, message: str) -> None:
        self.errors.append(TaskError(task_id=task_id, message=message))

    def record_response(self, record: JudgeRequestRecord, body: str) -> None:
        """Store the opinions in the chat completion `body`, or record why there are none."""
        try:
            completion = parse_completion(body)
            self.prompt_tokens += completion.prompt_token_count
            self.reply_tokens += completion.reply_token_count
            require_complete_prompt(completion, record.text_token_count, record.min_image_token_count)
            step_counts = {label: step_count for label, (_, step_count) in record.runs.items()}
            opinions = parse_opinions(completion, step_counts, has_rubric=bool(record.rubric_field))
        except InvalidReplyError as error:
            self.record_error(record.task_id, str(error))
            return
        save_reply(self.workspace, record, {record.runs[label][0]: opinion for label, opinion in opinions.items()})
        self.answered_count += 1
        self.run_count += len(opinions)
        self.abstention_count += sum(opinion.success_probability is None for opinion in opinions.values())
        if record.rubric_field:
            self.rubrics[record.rubric_field] = record.rubric_question, record.model

    def restore_cached_replies(self, plan: JudgePlan) -> None:
        for keys in batched(plan.cached_keys, _RESTORE_BATCH_SIZE, strict=False):
            restore_replies(self.workspace, keys, plan.rubric_field)
        self.cached_count += len(plan.cached_keys)
        self.errors += plan.preview.errors
        if plan.rubric_field and plan.cached_keys:
            self.rubrics[plan.rubric_field] = plan.request.rubric, plan.request.model_id

    def build_result(self) -> JudgeResult:
        """Raises `UserError` if nothing was judged."""
        if self.answered_count or self.cached_count:
            return JudgeResult.model_validate(self)
        if not self.errors:
            raise UserError("Nothing was judged, since there is no response to read.")
        first = self.errors[0]
        subject = f", for the task {first.task_id}" if first.task_id else ""
        raise UserError(f"Nothing was judged. Error 1 of {len(self.errors):,}{subject}: {first.message}")


@contextmanager
def open_reply_recorder(workspace: Workspace) -> Iterator[ReplyRecorder]:
    """The rubric fields are saved on exit, also after an error or a cancellation."""
    recorder = ReplyRecorder(workspace)
    try:
        yield recorder
    finally:
        for name, (question, model) in recorder.rubrics.items():
            save_rubric_field(workspace, name, question, model)
