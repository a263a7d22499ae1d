"""The overview page: a dataset's audit, with links to the pairs behind each number."""

from functools import partial

from fastapi import APIRouter, Request, Response

from pairsift.core.audit.defect_rate import MIN_SAMPLE_SIZE
from pairsift.core.audit.findings import Finding, format_percent
from pairsift.core.audit.shortcuts import TRAIT_LABELS, is_shortcut
from pairsift.core.audit.signals import SIGNALS
from pairsift.core.audit.trajectory_signals import TRAJECTORY_SIGNALS
from pairsift.core.exports.recipes import explain_cause
from pairsift.schemas.audit import AuditScope
from pairsift.services.audit import (
    IS_CHANGED,
    add_scope_filter,
    build_audit,
    build_page_bars,
    has_screenshots,
    select_scope_pairs,
)
from pairsift.services.judge.summary import summarize_judge
from pairsift.services.scores.charts import build_score_overview
from pairsift.services.screenshots.scan import is_scanned
from pairsift.services.trajectory_audit import build_trajectory_audit
from pairsift.web.dependencies import CurrentDataset, PairAssignment
from pairsift.web.templating import is_fragment_request, render_template
from pairsift.web.urls import build_dataset_path

router = APIRouter()


@router.get("/datasets/{name}")
def show_overview(request: Request, assignment: PairAssignment, scope: AuditScope = "all") -> Response:
    workspace, dataset = assignment.workspace, assignment.dataset
    context = {
        "judge": summarize_judge(assignment),
        "dataset": dataset,
        "api_path": f"/api{build_dataset_path(dataset.name)}",
        "format_percent": format_percent,
    }
    if not dataset.has_pairs:
        trajectory_audit = build_trajectory_audit(workspace, dataset, assignment.visible_ledger)
        return render_template(
            request, "runs/overview.html", audit=trajectory_audit, signals=TRAJECTORY_SIGNALS, **context
        )
    snapshot = assignment.load_visible_snapshot()
    pairs = select_scope_pairs(snapshot, scope)
    audit = build_audit(snapshot, scope, pairs)
    exclusion_counts = snapshot.pairs["left_out"].drop_nulls().value_counts().sort("count", "left_out").reverse()
    return render_template(
        request,
        "overview/body.html" if is_fragment_request(request) else "overview/page.html",
        **context,
        scope=scope,
        audit=audit,
        is_partial=audit.partial,
        bars=build_page_bars(audit, pairs),
        row_count=len(snapshot.pairs),
        changed_count=pairs.select(IS_CHANGED.sum()).item(),
        exclusion_counts=dict(exclusion_counts.iter_rows()),
        has_screenshots=has_screenshots(snapshot),
        scores=build_score_overview(snapshot) if scope == "all" else None,
        signals=SIGNALS,
        shortcut_labels=TRAIT_LABELS,
        min_sample_size=MIN_SAMPLE_SIZE,
        add_scope_filter=partial(add_scope_filter, scope),
        is_shortcut=is_shortcut,
        explain_cause=explain_cause,
        build_rule_query=_build_rule_query,
    )


@router.get("/datasets/{name}/scan")
def show_scan_progress(request: Request, dataset: CurrentDataset, scope: AuditScope = "all") -> Response:
    is_partial = not is_scanned(dataset)
    return render_template(request, "overview/progress.html", dataset=dataset, scope=scope, is_partial=is_partial)


def _build_rule_query(finding: Finding) -> dict[str, object]:
    return {key: "true" if value is True else value for key, value in finding.rule.items()}
