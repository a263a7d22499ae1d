"""The response model of `pairsift audit --json` and the audit route. docs/audit.md describes the keys."""

from typing import Literal

from pairsift.core.audit.charts import Bar
from pairsift.core.audit.defect_rate import DefectRateEstimate
from pairsift.core.audit.findings import Finding
from pairsift.core.audit.shortcuts import Shortcuts
from pairsift.core.learning.labels import ReviewPoint
from pairsift.schemas.base import ResponseModel

AuditScope = Literal["all", "exported"]


class AuditResponse(ResponseModel):
    dataset: str
    scope: AuditScope
    student: str
    partial: bool
    tokens_estimated: bool
    pairs: int
    tasks: int
    images: int
    duplicate_pairs: int
    cross_model_pairs: int
    same_model_pairs: int
    partial_credit_pairs: int
    thought_pairs: int
    suspect_pairs: int
    derived_pairs: int
    evaluation_tasks: int
    distinct_chosen: int
    distinct_rejected: int
    chosen_steps_mean: float | None
    rejected_steps_mean: float | None
    chosen_steps_median: float | None
    rejected_steps_median: float | None
    chosen_tokens: int
    rejected_tokens: int
    token_ratio: float | None
    token_ratio_median: float | None
    token_ratio_p90: float | None
    token_ratio_max: float | None
    shorter_rejected: int
    longer_rejected: int
    margin_min: float | None
    chosen_no_submit: int
    chosen_prose_ending: int
    instruction_mismatch: int
    malformed: int
    chosen_reuse: dict[str, int]
    rejected_reuse: dict[str, int]
    pairs_per_task: dict[str, int]
    apps: dict[str, int]
    chosen_models: dict[str, int]
    rejected_models: dict[str, int]
    chosen_tags: dict[str, int]
    rejected_tags: dict[str, int]
    chosen_endings: dict[str, int]
    rejected_endings: dict[str, int]
    margins: dict[str, int]
    signals: dict[str, int]
    task_lists: dict[str, int]
    shortcuts: Shortcuts
    findings: list[Finding]
    sample: DefectRateEstimate
    review_curve: list[ReviewPoint]
    charts: dict[str, list[Bar]]
