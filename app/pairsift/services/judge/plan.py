"""The plan of a judge run: which runs are sent together, and which requests are already answered."""

import base64
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import polars as pl
from PIL import Image
from polars import col

from pairsift.core.filters.compiler import filter_needs_screenshots
from pairsift.core.judge.prompts import (
    MAX_RUNS_PER_REQUEST,
    JudgePrompt,
    PromptOptions,
    build_prompts,
    compute_image_size,
    split_evenly,
)
from pairsift.core.judge.replies import InvalidReplyError
from pairsift.core.judge.transcripts import JudgedRun
from pairsift.core.screenshots.thumbnails import decode_screenshot
from pairsift.core.trajectories.models import Screenshot
from pairsift.errors import ConflictError, UserError
from pairsift.schemas.judge import JudgePreview, JudgeRequest, TaskError
from pairsift.services.judge.endpoint import find_api_key, normalize_base_url
from pairsift.services.judge.rubric import get_rubric_field
from pairsift.services.screenshots.scan import is_scanned
from pairsift.services.snapshots import load_snapshot
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store.datasets import require_ready_dataset
from pairsift.store.judge import is_request_answered
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.judge import JudgeRequestRecord
from pairsift.store.pairs import load_parsed_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress

JPEG_QUALITY = 85
_REPLY_TOKENS_PER_REQUEST = 120
_REPLY_TOKENS_PER_RUN = 80


@dataclass(frozen=True)
class RunGroup:
    """Runs of one task that are sent together if they fit. Each has `id`, `identity`, `returns` and `is_selected`."""

    task_id: str
    runs: list[dict[str, Any]]


@dataclass
class JudgePlan:
    """It holds no prompts, which would not fit in memory for a large dataset. They are built again when sent."""

    workspace: Workspace
    dataset: Dataset
    request: JudgeRequest
    rubric_field: str
    pending_groups: list[RunGroup] = field(default_factory=list)
    cached_keys: list[str] = field(default_factory=list)
    preview: JudgePreview = field(init=False)

    def build_group_prompts(self, group: RunGroup) -> Iterator[JudgePrompt]:
        parsed = load_parsed_trajectories(self.workspace, self.dataset, [run["id"] for run in group.runs])
        runs = [JudgedRun(run["identity"], parsed[run["id"]], tuple(run["returns"])) for run in group.runs]
        request, selected = self.request, {run["identity"] for run in group.runs if run["is_selected"]}
        options = PromptOptions(request.model_id, request.rubric, request.context_tokens, request.max_screenshots)
        for prompt in build_prompts(group.task_id, runs, options):
            if any(identity in selected for identity, _ in prompt.runs.values()):
                yield prompt

    def iterate_pending_prompts(self) -> Iterator[JudgePrompt]:
        for group in self.pending_groups:
            for prompt in self.build_group_prompts(group):
                if prompt.fits_context and not is_request_answered(self.workspace, prompt.key):
                    yield prompt

    def build_record(self, prompt: JudgePrompt) -> JudgeRequestRecord:
        return JudgeRequestRecord(
            key=prompt.key,
            model=self.request.model_id,
            task_id=prompt.task_id,
            runs=prompt.runs,
            text_token_count=prompt.text_token_count,
            min_image_token_count=prompt.min_image_token_count,
            rubric_field=self.rubric_field,
            rubric_question=self.request.rubric,
        )

    def encode_screenshot(self, screenshot: Screenshot) -> str:
        """Return a JPEG data URL, which every endpoint accepts. Raises `InvalidReplyError` for an unreadable file."""
        encoded = BytesIO()
        try:
            image = decode_screenshot(self.workspace.screenshots.get_path(screenshot.key).read_bytes())
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InvalidReplyError(
                f"The screenshot {screenshot.key} is unreadable. Run `pairsift doctor`, or pass --max-screenshots 0."
            ) from error
        image.resize(compute_image_size(screenshot), Image.Resampling.HAMMING).save(
            encoded, "JPEG", quality=JPEG_QUALITY
        )
        return f"data:image/jpeg;base64,{base64.b64encode(encoded.getbuffer()).decode()}"


def plan_judging(
    workspace: Workspace, dataset: Dataset, request: JudgeRequest, on_progress: ProgressCallback = ignore_progress
) -> JudgePlan:
    """Sends and stores nothing."""
    base_url = request.base_url and normalize_base_url(request.base_url)
    api_key = find_api_key(base_url) if base_url else None
    plan = JudgePlan(workspace, dataset, request, get_rubric_field(workspace, request))
    groups, errors = select_run_groups(workspace, dataset, request.where), []
    run_count = request_count = screenshot_count = token_count = reply_token_count = 0
    for index, group in enumerate(groups):
        on_progress("Preparing requests", index, len(groups))
        previous_request_count = request_count
        for prompt in plan.build_group_prompts(group):
            run_count += len(prompt.runs)
            if is_request_answered(workspace, prompt.key):
                plan.cached_keys.append(prompt.key)
            elif prompt.fits_context:
                request_count += 1
                screenshot_count += len(prompt.captioned_screenshots)
                token_count += prompt.token_count
                reply_token_count += _REPLY_TOKENS_PER_REQUEST + _REPLY_TOKENS_PER_RUN * len(prompt.runs)
            else:
                message = f"A run needs {prompt.token_count:,} tokens even when shortened. Raise --context-tokens."
                errors.append(TaskError(task_id=group.task_id, message=message))
        if request_count > previous_request_count:
            plan.pending_groups.append(group)
    plan.preview = JudgePreview(
        base_url=base_url,
        model=request.model_id,
        key_variable=api_key.variable if api_key else None,
        task_count=len({group.task_id for group in groups}),
        run_count=run_count,
        request_count=request_count,
        cached_count=len(plan.cached_keys),
        screenshot_count=screenshot_count,
        estimated_tokens=token_count,
        estimated_reply_tokens=reply_token_count,
        rubric_field=plan.rubric_field or None,
        errors=errors,
    )
    return plan


def _load_runs(workspace: Workspace, dataset: Dataset, where: str) -> pl.DataFrame:
    """Return each distinct run of the rows that are not malformed, with the source's returns."""
    if filter_needs_screenshots(where) and not is_scanned(dataset):
        raise ConflictError("The filter depends on screenshots that are still being read. Retry later.")
    if dataset.has_pairs:
        snapshot = load_snapshot(workspace, dataset)
        pairs = snapshot.pairs.with_columns(is_selected=snapshot.compile_filter(where, strict_exclusions=True))
        runs = pl.concat(
            pairs.select(
                "task_id", "malformed", "is_selected", id=f"{side}_id", identity=f"{side}_identity", returns=name
            )
            for side, name in (("chosen", "pos_return"), ("rejected", "neg_return"))
        )
    else:
        table = TrajectoryTable(workspace, dataset)
        is_selected = table.compile_filter(where, strict_exclusions=True)
        runs = table.trajectories.with_columns(is_selected=is_selected, returns="episode_return")
    runs = (
        runs.filter(~col("malformed"))
        .group_by("identity")
        .agg(col("task_id", "id").min(), col("is_selected").any(), col("returns").drop_nulls().unique().sort())
    )
    if not runs["is_selected"].any():
        raise UserError(f"No well-formed row of {dataset.name} matches the filter, so there is nothing to judge.")
    return runs


def select_run_groups(workspace: Workspace, dataset: Dataset, where: str) -> list[RunGroup]:
    """The groups do not depend on the filter or the row order, so their cached replies serve any later selection."""
    runs = _load_runs(workspace, require_ready_dataset(dataset), where)
    runs = runs.filter(col("is_selected").any().over("task_id")).sort("task_id", col("returns").list.max(), "identity")
    tasks = runs.group_by("task_id", maintain_order=True).agg(pl.struct("id", "identity", "returns", "is_selected"))
    return [
        RunGroup(task_id, list(group))
        for task_id, task_runs in tasks.iter_rows()
        for group in split_evenly(task_runs, math.ceil(len(task_runs) / MAX_RUNS_PER_REQUEST))
        if any(run["is_selected"] for run in group)
    ]
