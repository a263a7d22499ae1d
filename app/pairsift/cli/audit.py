"""The `audit` and `leakage` commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import tomlkit

from pairsift.cli.options import DatasetOption, JsonOption, WorkspaceOption, app, open_dataset, open_existing_workspace
from pairsift.cli.output import print_json, print_line, print_table, print_warning, show_progress
from pairsift.cli.trajectory_audit import print_trajectory_audit
from pairsift.utils.text import format_count
lazy from pairsift.core.audit.defect_rate import DefectRateEstimate
lazy from pairsift.core.audit.findings import Finding, format_percent
lazy from pairsift.core.audit.shortcuts import TRAIT_LABELS
lazy from pairsift.core.exports.recipes import read_recipe
lazy from pairsift.schemas.audit import AuditResponse
lazy from pairsift.services.audit import build_audit, build_recipe_audit, count_evaluation_tasks
lazy from pairsift.services.exports.plan import plan_export
lazy from pairsift.services.exports.request import ExportRequest
lazy from pairsift.services.screenshots.scan import ensure_scanned
lazy from pairsift.services.snapshots import UNRENDERED_NOTICE, load_snapshot
lazy from pairsift.services.trajectory_audit import build_trajectory_audit
lazy from pairsift.store.datasets import find_dataset, require_pair_layout, require_ready_dataset

ExportedOption = Annotated[bool, typer.Option("--exported", help="Only the pairs in the default export.")]
RecipeOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Only the pairs that this recipe exports.")]
ScanOption = Annotated[bool, typer.Option("--scan", help="Scan all screenshots first, for complete signal counts.")]

MAX_LISTED_VALUE_COUNT = 20


@app.command("audit")
def audit_dataset(
    exported: ExportedOption = False,
    recipe: RecipeOption = None,
    scan: ScanOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Report a dataset's findings and statistics."""
    request = ExportRequest(recipe=read_recipe(recipe.read_bytes())) if recipe else None
    opened_workspace = open_existing_workspace(workspace)
    opened_dataset = require_ready_dataset(find_dataset(opened_workspace, dataset))
    if not (opened_dataset.has_pairs or exported or request):
        trajectory_audit = build_trajectory_audit(opened_workspace, opened_dataset)
        print_json(trajectory_audit) if json else print_trajectory_audit(trajectory_audit)
        return
    require_pair_layout(opened_dataset)
    if scan or (request and request.needs_screenshot_scan):
        with show_progress() as on_progress:
            opened_dataset = ensure_scanned(opened_workspace, opened_dataset, on_progress)
    snapshot = load_snapshot(opened_workspace, opened_dataset)
    if request:
        plan = plan_export(snapshot, request)
        for notice in plan.notices:
            print_warning(notice)
        audit = build_recipe_audit(snapshot, plan.pairs)
    else:
        audit = build_audit(snapshot, "exported" if exported else "all")
    is_upper_bound = exported and not (request or opened_dataset.has_tokens)
    print_json(audit) if json else _print_audit(audit, is_upper_bound)
    if is_upper_bound:
        print_warning(UNRENDERED_NOTICE)
    if audit.partial:
        scan_progress = f"{opened_dataset.scanned:,} of {format_count(opened_dataset.rows, 'pair')}"
        print_warning(f"Partial: the signals from screenshots cover {scan_progress}. Add --scan to scan the rest.")


@app.command("leakage")
def list_leaked_tasks(
    exported: ExportedOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """List the evaluation tasks that the training tasks were derived from."""
    tasks = count_evaluation_tasks(load_snapshot(*open_dataset(workspace, dataset)), "exported" if exported else "all")
    if json:
        print_json(tasks)
        return
    for task_id in tasks:
        print_line(task_id)
    if not tasks:
        print_warning("No task id names an evaluation task that it was derived from.")


def _print_audit(audit: AuditResponse, is_upper_bound: bool) -> None:
    suffix = " eligible for export" if is_upper_bound else " would be exported" if audit.scope == "exported" else ""
    print_line(f"{audit.dataset}: {format_count(audit.pairs, 'pair')} of {format_count(audit.tasks, 'task')}{suffix}")
    if audit.tokens_estimated:
        print_line("The runs have no tokens, so token counts are estimates.")
    if audit.pairs:
        statistics = dict(audit)
        _print_findings(audit.findings)
        print_shortcuts(statistics["shortcuts"])
        _print_side_statistics(statistics)
        _print_pair_statistics(statistics)
        _print_defect_rate(audit.sample)


def _print_findings(findings: list[Finding]) -> None:
    print("\nFindings")
    for finding in findings:
        print_line(f"  {finding.level:<5}  {finding.sentence}")
        print_line(f"         {finding.why}")
        if finding.filter:
            print_line(f"         filter: {finding.filter}")
        if finding.exported == 0:
            print_line("         The default export leaves them out.")
        elif finding.rule:
            print_line(f"         recipe: {tomlkit.dumps(finding.rule).strip()}")
    if not findings:
        print_line("  None.")


def print_shortcuts(scores: Mapping[str, Any]) -> None:
    print("\nShortcuts: how often one trait alone picks the chosen side (50% is chance)")
    rows = []
    for trait, label in TRAIT_LABELS.items():
        score = scores[trait]
        counts = (f"{score[outcome]:,}" for outcome in ("right", "tied", "wrong"))
        rows.append(("", label, format_percent(score["accuracy"]), *counts, " > ".join(score["prefers"])))
    print_table(("", "trait", "accuracy", "right", "tied", "wrong", "prefers"), rows)
    print_line(f"  Loops take {format_percent(scores['rejected_loop_share'] or 0)} of the rejected side's tokens.")


def _print_side_statistics(statistics: dict[str, Any]) -> None:
    print("\nSides")
    keys = {
        "distinct runs": "distinct_{}",
        "runs by uses": "{}_reuse",
        "steps, mean": "{}_steps_mean",
        "steps, median": "{}_steps_median",
        "response tokens": "{}_tokens",
    }
    rows = [
        ("", label, *(_format_value(statistics[key.format(side)]) for side in ("chosen", "rejected")))
        for label, key in keys.items()
    ]
    print_table(("", "", "chosen", "rejected"), rows)


def _print_pair_statistics(statistics: dict[str, Any]) -> None:
    print("\nPairs")
    ratios = {key: statistics[f"token_ratio_{key}"] for key in ("median", "p90", "max")}
    self_labeled_keys = "margins", "chosen_models", "rejected_models", "rejected_tags", "apps", "evaluation_tasks"
    values = {
        "duplicates": statistics["duplicate_pairs"],
        "cross-model": statistics["cross_model_pairs"],
        "same-model": statistics["same_model_pairs"],
        "length ratio": {"overall": statistics["token_ratio"], **ratios},
        "shorter rejected": statistics["shorter_rejected"],
        "images": statistics["images"],
        "tasks by pairs": statistics["pairs_per_task"],
        **{key.replace("_", " "): statistics[key] for key in self_labeled_keys},
        **{f"touching {name}": pair_count for name, pair_count in statistics["task_lists"].items()},
    }
    for label, value in values.items():
        print_line(f"  {label:<16}  {_format_value(value)}")


def _print_defect_rate(sample: DefectRateEstimate) -> None:
    print("\nRandom sample")
    if sample.share is None:
        print_line("  Too few are decided for an estimate. `pairsift list --sort random` gives the order.")
        return
    rate, low, high = (format_percent(value or 0) for value in (sample.share, sample.low, sample.high))
    print_line(f"  {sample.sampled_bad:,} of {sample.sampled:,} are bad: {rate} of all (95% interval {low} to {high}).")
    print_line(f"  {sample.found:,} are found, and {sample.left_low:,} to {sample.left_high:,} may be left.")


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        entries = [f"{key}: {_format_value(item)}" for key, item in value.items()]
        if len(entries) > MAX_LISTED_VALUE_COUNT:
            entries[MAX_LISTED_VALUE_COUNT:] = [f"{len(entries) - MAX_LISTED_VALUE_COUNT:,} more"]
        return "; ".join(entries)
    return "–" if value is None else f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
