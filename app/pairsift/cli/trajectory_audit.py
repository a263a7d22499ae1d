"""The text output of `audit` for a dataset of unpaired trajectories."""

from pairsift.cli.output import print_line, print_table
from pairsift.utils.text import format_count
lazy from pairsift.core.audit.findings import format_percent
lazy from pairsift.core.audit.trajectory_signals import TRAJECTORY_SIGNALS
lazy from pairsift.schemas.trajectory_audit import GroupOutcomes, OutcomeCounts, TrajectoryAudit

MAX_LISTED_GROUP_COUNT = 20


def print_trajectory_audit(audit: TrajectoryAudit) -> None:
    print_line(f"{audit.dataset}: {format_count(audit.runs, 'unpaired run')} of {format_count(audit.tasks, 'task')}")
    print_line(
        f"{audit.successes:,} succeed ({_format_rate(audit)}). Unscored: {audit.unscored:,}. "
        f"Duplicates: {audit.duplicates:,}. Malformed: {audit.malformed:,}. Reviewed: {audit.reviewed:,}."
    )
    for name, run_count in audit.signals.items():
        if run_count:
            print_line(f"signal:{name}, {format_count(run_count, 'run')}: {TRAJECTORY_SIGNALS[name].description}")
    for heading in ("model", "app", "task", "tag"):
        _print_groups(heading, getattr(audit, f"by_{heading}"))
    tasks = audit.task_outcomes
    print()
    print_line(
        f"Tasks that always succeed: {tasks.always_succeed:,}. Mixed: {tasks.mixed:,}. Never: {tasks.never_succeed:,}."
    )
    if audit.pairing:
        pairs, task_count = format_count(audit.pairing.pairs, "pair"), format_count(audit.pairing.tasks, "task")
        print_line(f"`pairsift pair NEW_NAME` would make {pairs} over {task_count}.")
        for group in audit.pairing.unpaired_tasks:
            print_line(f"No pair in {format_count(len(group.tasks), 'task')}: {group.reason}.")
    for skipped in audit.skipped[:MAX_LISTED_GROUP_COUNT]:
        print_line(f"Skipped {format_count(len(skipped.files), 'run')}, such as {skipped.files[0]}: {skipped.reason}")
    _print_omitted_count(len(audit.skipped))


def _print_groups(heading: str, groups: list[GroupOutcomes]) -> None:
    if any(group.name for group in groups):
        print()
        rows = [(group.name or "(none)", group.runs, group.successes, _format_rate(group)) for group in groups]
        print_table((heading, "runs", "successes", "rate"), rows[:MAX_LISTED_GROUP_COUNT])
        _print_omitted_count(len(groups))


def _print_omitted_count(group_count: int) -> None:
    if group_count > MAX_LISTED_GROUP_COUNT:
        print_line(f"… and {group_count - MAX_LISTED_GROUP_COUNT:,} more; --json lists them all.")


def _format_rate(counts: OutcomeCounts) -> str:
    return "–" if counts.success_rate is None else format_percent(counts.success_rate)
