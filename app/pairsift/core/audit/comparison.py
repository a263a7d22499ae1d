"""The before and after statistics that the export preview shows."""

from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from pairsift.core.audit.signals import SIGNALS
from pairsift.core.audit.statistics import AuditStatistics

# Label, key path and format string.
_COMPARED_STATISTICS = (
    ("Pairs", "pairs", "{:,}"),
    ("Tasks", "tasks", "{:,}"),
    ("Distinct chosen runs", "distinct_chosen", "{:,}"),
    ("Suspect pairs", "suspect_pairs", "{:,}"),
    ("Derived from evaluation tasks", "derived_pairs", "{:,}"),
    ("Rejected over chosen tokens", "token_ratio", "{:.2f}×"),
    ("Length alone picks the chosen", "shortcuts.length.accuracy", "{:.0%}"),
    ("The model alone does", "shortcuts.model.accuracy", "{:.0%}"),
    ("The ending alone does", "shortcuts.ending.accuracy", "{:.0%}"),
    ("A Thought: channel alone does", "shortcuts.thought.accuracy", "{:.0%}"),
    ("Rejected tokens in loops", "shortcuts.rejected_loop_share", "{:.0%}"),
)


class StatisticChange(NamedTuple):
    label: str
    before: str
    after: str
    # The value can grow until the screenshot scan ends.
    needs_screenshots: bool


def compare_statistics(before: AuditStatistics, after: AuditStatistics) -> list[StatisticChange]:
    changes = []
    for label, path, template in _COMPARED_STATISTICS:
        values: list[Any] = [reduce(getitem, path.split("."), statistics) for statistics in (before, after)]
        before_text, after_text = ("–" if value is None else template.format(value) for value in values)
        changes.append(StatisticChange(label, before_text, after_text, path == "suspect_pairs"))
    return changes


def compare_signal_counts(before: AuditStatistics, after: AuditStatistics) -> list[StatisticChange]:
    """Signals with a count of 0 in both are omitted."""
    return [
        StatisticChange(name, f"{count:,}", f"{after['signals'][name]:,}", SIGNALS[name].needs_screenshots)
        for name, count in before["signals"].items()
        if count or after["signals"][name]
    ]
