"""`RenderPlan`: how an export renders runs that are stored without tokens, and which of them it cannot render."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import polars as pl
from polars import col

from pairsift.core.rollouts.render_checks import (
    RENDER_CAUSES,
    RenderProblem,
    drop_declared_problems,
    find_render_problems,
    find_screenless_steps,
)
from pairsift.core.rollouts.rendering import PromptConfig
from pairsift.core.runs.unrendered import extract_rollout
from pairsift.core.trajectories.models import Trajectory
from pairsift.errors import UserError
from pairsift.services.exports.request import ExportRequest
from pairsift.services.imports.rollout_config import RolloutOptions, get_default_tokenizer, resolve_rollout_options
from pairsift.store.disk_cache import get_disk_cache_path, read_disk_cache, write_disk_cache
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import load_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_count
lazy from pairsift.services.exports.exporters import Exporter
lazy from pairsift.services.exports.plan import ExportPlan

TRAJECTORY_BATCH_SIZE = 256
MAX_LISTED_ACTION_COUNT = 5
# Increment it when a check changes, to invalidate the disk cache.
CHECKS_VERSION = 3
MISSING_PROMPT_MESSAGE = (
    "These runs have no tokens, so the export needs the system prompt that the model is run with. Give it "
    "(--system-prompt FILE), take it from a dataset (--like DATASET), or export them as they are (--format runs)."
)
# A replacement's id can be reused after its dataset is removed, so the identity is part of the key.
_KEY = ("id", "identity")
_CHECK_SCHEMA = pl.Schema(
    {"id": pl.Int64, "identity": pl.String, "platform": pl.String, "problems": pl.String}
    | {"screenless_steps": pl.List(pl.Int64)}
)
_PROBLEM_SCHEMA = pl.Schema(
    {"id": pl.Int64, "cause": pl.String, "step": pl.Int64, "subject": pl.String, "message": pl.String}
)


@dataclass(frozen=True)
class RenderPlan:
    # Without system prompts, the plan can be previewed but not written.
    config: PromptConfig
    tokenizer: str
    # The `row`, `cause`, `subject` and `message` of the first problem of each row that cannot be rendered.
    problems: pl.DataFrame
    omits_screenless_steps: bool
    # The `id` and `step` of each omitted step.
    screenless_steps: pl.DataFrame

    def build_filter_rules(self) -> dict[str, pl.Expr]:
        rows = {cause: self.problems.filter(cause=cause)["row"] for cause in RENDER_CAUSES}
        return {cause: ~col("row").is_in(rows[cause].implode()) for cause in RENDER_CAUSES if len(rows[cause])}

    def list_omitted_steps(self, trajectory: Trajectory) -> list[int]:
        return _find_screenless_steps(trajectory) if self.omits_screenless_steps else []

    def find_last_step_problem(self, trajectory: Trajectory) -> str | None:
        """Return why the last step of `trajectory`, after its history, cannot be trained on, or None."""
        transcript = extract_rollout(trajectory).transcript
        problems = find_render_problems(transcript, check_actions=_is_converted_run(trajectory))
        for problem in drop_declared_problems(problems, self.config.system_prompts.get(transcript.platform, "")):
            return f"{problem.message}, which the target model cannot express"
        return (
            RENDER_CAUSES["no_screenshot"] if len(trajectory.steps) - 1 in _find_screenless_steps(trajectory) else None
        )

    def list_notices(self, plan: ExportPlan) -> list[str]:
        notices, rows = [], (plan.causes == "unsupported_action").arg_true()
        if counts := Counter(self.problems.filter(col("row").is_in(rows.implode()))["subject"]):
            actions = counts.most_common(MAX_LISTED_ACTION_COUNT)
            listed = "; ".join(f"{subject} ({format_count(count, plan.unit)})" for subject, count in actions)
            notices.append(
                f"Qwen3-VL cannot express {listed}{'; …' * (len(counts) > len(actions))}. "
                "A system prompt adds a tool, action or argument by naming it in quotes."
            )
        has_no_images = pl.any_horizontal(col(f"{prefix}images") == 0 for prefix in plan.side_prefixes)
        if row_count := plan.included.select(has_no_images.sum()).item():
            notices.append(f"Without screenshots, the prompts of {format_count(row_count, plan.unit)} are text only.")
        return notices


def plan_rendering(
    workspace: Workspace, dataset: Dataset, request: ExportRequest, table: pl.DataFrame, side_prefixes: Sequence[str]
) -> tuple[pl.DataFrame, RenderPlan | None]:
    """Return `table` with `omitted_steps` for each side, and the plan if the export renders its rows."""
    exporter_class = request.select_exporter(dataset)
    table = table.with_columns(pl.lit(0, pl.Int64).alias(f"{prefix}omitted_steps") for prefix in side_prefixes)
    if dataset.has_tokens or not exporter_class.writes_prompts:
        if request.has_render_options:
            reason = "is rendered already" if exporter_class.writes_prompts else "is exported without prompts"
            raise UserError(f"{dataset.name} {reason}. Export it without --system-prompt, --like and --window.")
        return table, None
    config, like = PromptConfig({}, request.window), None
    if request.has_system_prompt:
        options = RolloutOptions(request.system_prompt, request.like, request.window)
        config, like = resolve_rollout_options(workspace, options)
    keys = pl.concat(table.select(id=f"{prefix}id", identity=f"{prefix}identity") for prefix in side_prefixes)
    checks = _load_checks(workspace, dataset, keys.unique(maintain_order=True))
    problems = _list_problems(checks, config, request.all)
    row_problems: list[pl.DataFrame] = []
    screenless_steps = checks.select("id", step="screenless_steps").filter(col("step").list.len() > 0, not request.all)
    screenless_steps = screenless_steps.explode("step")
    # A correction is a step pair of its own, so the exporter omits only the divergence step of such a row.
    is_corrected = pl.any_horizontal(f"{prefix}step_corrected" for prefix in side_prefixes)
    corrected_rows = table.filter(is_corrected & exporter_class.uses_context).select("row")
    for prefix in side_prefixes:
        sides = _select_trained_steps(table, prefix, exporter_class)
        screenless_counts = _count_screenless_steps(sides, screenless_steps)
        counts = col("row").replace_strict(*screenless_counts["row", "count"], default=0, return_dtype=pl.Int64)
        table = table.with_columns(counts.alias(f"{prefix}omitted_steps"))
        screenless_rows = _list_screenless_rows(screenless_counts).join(corrected_rows, on="row", how="anti")
        row_problems += _match_problems(sides, problems, prefix), screenless_rows
    tokenizer = request.tokenizer or dataset.tokenizer or get_default_tokenizer(like)
    first_problems = pl.concat(row_problems).unique("row", keep="first", maintain_order=True)
    return table, RenderPlan(config, tokenizer, first_problems, not request.all, screenless_steps)


def _select_trained_steps(table: pl.DataFrame, prefix: str, exporter_class: type[Exporter]) -> pl.DataFrame:
    """Return one side's `id` and `steps` by `row`, and the `first` and `last` step to train on, or null."""
    first, last = pl.lit(0, pl.Int64), col(f"{prefix}steps") - 1
    if exporter_class.uses_context:
        first = last = col("diverges_at")
    elif prefix and prefix.removesuffix("_") not in exporter_class.exported_sides:
        first = last = pl.lit(None, pl.Int64)
    return table.select("row", id=f"{prefix}id", steps=f"{prefix}steps", first=first, last=last)


def _count_screenless_steps(sides: pl.DataFrame, screenless_steps: pl.DataFrame) -> pl.DataFrame:
    """Return the `count` of screenless steps among those to train on, by `row`, and whether that `is_all` of them."""
    steps = sides.join(screenless_steps, on="id").filter(col("step").is_between("first", "last"))
    return steps.group_by("row").agg(count=pl.len(), is_all=pl.len() > (col("last") - col("first")).first())


def _list_screenless_rows(screenless_counts: pl.DataFrame) -> pl.DataFrame:
    rows = screenless_counts.filter("is_all").select("row")
    return rows.with_columns(cause=pl.lit("no_screenshot"), subject=pl.lit(""), message=pl.lit(""))


def _match_problems(sides: pl.DataFrame, problems: pl.DataFrame, prefix: str) -> pl.DataFrame:
    """Every step is rendered, but only those to train on and their history need to be expressible."""
    is_relevant = (col("cause") != "unsupported_action") | (col("step") <= col("last"))
    matches = sides.join(problems, on="id").filter(col("step") < col("steps"), is_relevant).sort("row", "step")
    return matches.select("row", "cause", "subject", message=pl.lit(prefix.replace("_", " ")) + col("message"))


def _list_problems(checks: pl.DataFrame, config: PromptConfig, allows_any_action: bool) -> pl.DataFrame:
    rows = []
    for trajectory_id, platform, text in checks.select("id", "platform", "problems").iter_rows():
        problems = [RenderProblem(*values) for values in json.loads(text)]
        if config.system_prompts and platform not in config.system_prompts:
            problems = [RenderProblem("no_system_prompt", 0, f"no system prompt for the platform {platform}")]
        rows += [
            (trajectory_id, problem.cause, problem.step, problem.subject, problem.message)
            for problem in drop_declared_problems(problems, config.system_prompts.get(platform, ""))
            if not (allows_any_action and problem.cause == "unsupported_action")
        ]
    return pl.DataFrame(rows, _PROBLEM_SCHEMA, orient="row")


def _load_checks(workspace: Workspace, dataset: Dataset, keys: pl.DataFrame) -> pl.DataFrame:
    """Return `_CHECK_SCHEMA` for each of `keys`. The checks read every step, so their results are cached on disk."""
    path = get_disk_cache_path(workspace, dataset, "render checks", CHECKS_VERSION)
    cached = read_disk_cache(path)
    tables = [cached if cached.width else pl.DataFrame(schema=_CHECK_SCHEMA)]
    missing_ids = keys.join(tables[0], on=_KEY, how="anti", maintain_order="left")["id"]
    for ids in batched(missing_ids, TRAJECTORY_BATCH_SIZE, strict=False):
        rows = [
            (id, stored.record.identity, *_check_trajectory(stored.parse_trajectory(dataset)))
            for id, stored in load_trajectories(workspace, dataset, ids).items()
        ]
        tables.append(pl.DataFrame(rows, _CHECK_SCHEMA, orient="row"))
    checks = pl.concat(tables, rechunk=True)
    if len(missing_ids):
        write_disk_cache(path, checks)
    return checks.join(keys, on=_KEY, how="semi")


def _check_trajectory(trajectory: Trajectory) -> tuple[str, str, list[int]]:
    transcript, is_converted_run = extract_rollout(trajectory).transcript, _is_converted_run(trajectory)
    problems = find_render_problems(transcript, check_actions=is_converted_run)
    return transcript.platform, json.dumps(problems), find_screenless_steps(transcript) if is_converted_run else []


def _find_screenless_steps(trajectory: Trajectory) -> list[int]:
    return find_screenless_steps(extract_rollout(trajectory).transcript) if _is_converted_run(trajectory) else []


def _is_converted_run(trajectory: Trajectory) -> bool:
    """Upstream's rollouts are rendered as upstream renders them, with their own tools and all of their steps."""
    return "run" in trajectory.step_sources[0]
