"""The audit of a dataset, of its default export, or of an export with a recipe."""

from dataclasses import replace

import polars as pl
from polars import col

from pairsift.core.audit.charts import Bar, build_charts, build_shortcut_bars
from pairsift.core.audit.defect_rate import estimate_defect_rate, find_bulk_kept_pairs
from pairsift.core.audit.findings import Finding, list_findings
from pairsift.core.audit.signals import SIGNALS
from pairsift.core.audit.statistics import compute_statistics
from pairsift.core.filters.compiler import match_task_ids
from pairsift.core.filters.fields import STATES
from pairsift.core.filters.parser import quote_value
from pairsift.schemas.audit import AuditResponse, AuditScope
from pairsift.services.exports.plan import plan_export
from pairsift.services.exports.request import ExportRequest
from pairsift.services.review.learning import load_review_curve
from pairsift.services.screenshots.scan import is_scanned
from pairsift.services.snapshots import Snapshot
from pairsift.store.decisions import lock_ledger

# The pair is exported with another chosen trajectory or other returns.
IS_CHANGED = col("repaired") | col("corrected")
# Bounds the length of a `row:` filter.
_MAX_LISTED_ROW_COUNT = 500


def build_audit(snapshot: Snapshot, scope: AuditScope = "all", pairs: pl.DataFrame | None = None) -> AuditResponse:
    """Audit `pairs`, by default those of `scope`. Each filter in the result includes the scope's own filter."""
    pairs = select_scope_pairs(snapshot, scope) if pairs is None else pairs
    statistics = compute_statistics(pairs)
    shortcut_bars = build_shortcut_bars(statistics["shortcuts"])
    findings = list_findings(statistics, shortcut_bars, _build_signal_filters(pairs, scope))
    for index, finding in enumerate(findings):
        if scope == "all" and finding.name in SIGNALS:
            exported_count = pairs.select((col(f"signal_{finding.name}") & STATES["exported"]).sum()).item()
            findings[index] = replace(finding, exported=exported_count)
    charts = build_charts(pairs, statistics, scope == "exported")
    task_lists = snapshot.load_task_lists()
    with lock_ledger(snapshot.workspace) as ledger:
        bulk_kept = find_bulk_kept_pairs(ledger)
    return AuditResponse(
        **statistics,
        dataset=str(snapshot.dataset.name),
        scope=scope,
        student=snapshot.student,
        tokens_estimated=not snapshot.dataset.has_tokens,
        partial=snapshot.dataset.state != "ready" or (has_screenshots(snapshot) and not is_scanned(snapshot.dataset)),
        findings=_restrict_to_scope(findings, scope),
        charts={name: _restrict_to_scope(bars, scope) for name, bars in charts.items()},
        task_lists={name: pairs.select(match_task_ids(ids).sum()).item() for name, ids in task_lists.items()},
        sample=estimate_defect_rate(snapshot.pairs, bulk_kept),
        review_curve=load_review_curve(snapshot.workspace, snapshot.pairs),
    )


def build_recipe_audit(snapshot: Snapshot, pairs: pl.DataFrame) -> AuditResponse:
    """Audit the `pairs` that a recipe selects. No filter expresses that set, so filters and charts are omitted."""
    audit = build_audit(snapshot, "exported", pairs)
    findings = [replace(finding, filter=None) for finding in audit.findings]
    return audit.model_copy(update={"findings": findings, "charts": {}})


def build_page_bars(audit: AuditResponse, pairs: pl.DataFrame) -> dict[str, list[Bar]]:
    """Return the bars that only the overview page shows: by shortcut trait, "signals" and "task_lists"."""
    filters = _build_signal_filters(pairs, audit.scope)
    groups = build_shortcut_bars(audit.shortcuts) | {
        "signals": [Bar(name, count, filters[name]) for name, count in audit.signals.items()],
        "task_lists": [Bar(name, count, f"touches:{quote_value(name)}") for name, count in audit.task_lists.items()],
    }
    return {name: _restrict_to_scope(bars, audit.scope) for name, bars in groups.items()}


def select_scope_pairs(snapshot: Snapshot, scope: AuditScope) -> pl.DataFrame:
    """In the scope "exported", repaired and corrected pairs have the values that the export writes."""
    if scope == "all":
        return snapshot.pairs
    pairs = snapshot.pairs.filter(STATES["exported"])
    if not pairs.select(IS_CHANGED.any()).item():
        return pairs
    # `is:exported` does not depend on a target model, so runs without tokens are not rendered.
    return plan_export(snapshot, ExportRequest(format="pairs" if snapshot.dataset.has_tokens else "runs")).pairs


def count_evaluation_tasks(snapshot: Snapshot, scope: AuditScope = "all") -> dict[str, int]:
    """Return the pair count of each evaluation task that a training task derives from, sorted by task id."""
    derived_pairs = select_scope_pairs(snapshot, scope).lazy().filter(STATES["derived"])
    return dict(derived_pairs.group_by("evaluation_task").len().sort("evaluation_task").collect().iter_rows())


def has_screenshots(snapshot: Snapshot) -> bool:
    return bool(snapshot.pairs["chosen_images"].sum() or snapshot.pairs["rejected_images"].sum())


def _build_signal_filters(pairs: pl.DataFrame, scope: AuditScope) -> dict[str, str]:
    """Return the filter for each signal as it is counted within `pairs`."""
    filters = {name: f"signal:{name}" for name in SIGNALS}
    if scope == "exported":
        filters["chosen_reused"] = "exported_chosen_uses>1"
        # A contradiction is exported only if a curator kept both pairs, so there are few.
        rows = pairs.select(col("row").filter(col("reverse_key").is_in(col("pair_key").implode()))).to_series()
        if 0 < len(rows) < _MAX_LISTED_ROW_COUNT:
            filters["contradiction"] = f"row:{','.join(map(str, rows))}"
    return filters


def add_scope_filter(scope: AuditScope, text: str = "") -> str:
    return f"is:exported {text}".strip() if scope == "exported" else text


def _restrict_to_scope[Item: (Bar, Finding)](items: list[Item], scope: AuditScope) -> list[Item]:
    return [
        item if item.filter is None else replace(item, filter=add_scope_filter(scope, item.filter)) for item in items
    ]
