"""Export summaries: the counts of a plan or a finished export, and their description for users."""

from collections import Counter
from dataclasses import dataclass, field

from pairsift.core.exports.recipes import explain_cause
from pairsift.core.exports.unpaired_selection import UNPAIRED_CAUSES, UNPAIRED_RULES
from pairsift.core.rollouts.render_checks import RENDER_CAUSES
from pairsift.errors import UserError
from pairsift.schemas.exports import ExportResponse, ExportSummary, RowUnit, TokenStatistics
from pairsift.services.exports.exporters import EXPORTERS
from pairsift.services.exports.plan import ExportPlan
from pairsift.services.exports.render_plan import MISSING_PROMPT_MESSAGE
from pairsift.services.exports.step_plan import STEP_CAUSES


@dataclass
class ExportCounts:
    """The counts that depend on the exporter."""

    records_by_split: Counter[str] = field(default_factory=Counter)
    tokens_by_side: Counter[str] = field(default_factory=Counter)
    # The cause for each included row that produced no record.
    dropped_rows: dict[int, str] = field(default_factory=dict)
    step_pairs_by_context: dict[str, int] = field(default_factory=dict)


def summarize_export(plan: ExportPlan, counts: ExportCounts | None = None) -> ExportSummary:
    """Without `counts`, `records` is None and the pair counts are upper bounds."""
    dropped_causes = counts.dropped_rows if counts else {}
    dropped_rows, step_pair_counts = list(dropped_causes), counts.step_pairs_by_context if counts else {}
    return ExportSummary(
        unit=plan.unit,
        format=plan.exporter_class.name,
        rows=len(plan.rows) - len(dropped_rows),
        left_out=plan.count_exclusions() | dict(sorted(Counter(dropped_causes.values()).items())),
        changed=plan.count_changes(dropped_rows),
        splits={split: int((~rows.is_in(dropped_rows)).sum()) for split, rows in plan.split_rows.items()},
        notices=plan.notices,
        records={split: counts.records_by_split[split] for split in plan.split_rows} if counts else None,
        step_pairs=step_pair_counts | {"of": len(plan.rows)} if step_pair_counts else None,
        **{name: getattr(plan.request, name) for name in ("context", "validation", "seed")},
    )


def require_records(summary: ExportSummary) -> None:
    if problem := describe_empty_split(summary):
        raise UserError(" ".join([problem, *describe_export(summary)]))


def find_problem(plan: ExportPlan, summary: ExportSummary) -> str | None:
    """Return the error with which the previewed export would be rejected."""
    return MISSING_PROMPT_MESSAGE if plan.lacks_system_prompt else describe_empty_split(summary)


def describe_empty_split(summary: ExportSummary) -> str | None:
    """Return the error message for a split without records, which `datasets` cannot load."""
    empty_splits = [split for split, record_count in (summary.records or {}).items() if not record_count]
    if not empty_splits:
        return None
    options = ["another seed", "another validation fraction"] if summary.rows else ["another filter"]
    if summary.step_pairs and summary.step_pairs["chosen"] > summary.rows:
        options.append("the context chosen")
    return f"No record would go into the {empty_splits[0]} split. Try {' or '.join(options)}."


def explain_exclusion(cause: str, unit: RowUnit) -> str:
    """Return the explanation of a key of `ExportSummary.left_out`."""
    if explanation := (RENDER_CAUSES | STEP_CAUSES | (UNPAIRED_CAUSES | UNPAIRED_RULES if unit == "run" else {})).get(
        cause
    ):
        return explanation
    explanations = (exporter.causes[cause] for exporter in EXPORTERS.values() if cause in exporter.causes)
    return next(explanations, None) or explain_cause(cause)


def has_row_records(summary: ExportSummary) -> bool:
    """Whether records and source rows are the same. A past export's format may no longer be registered."""
    if summary.unit == "run":
        return summary.record_count == summary.rows
    return summary.format in EXPORTERS and EXPORTERS[summary.format].writes_entire_pairs


def describe_export(summary: ExportSummary) -> list[str]:
    lines = []
    if summary.records and not has_row_records(summary):
        lines.append(f"Records in {summary.format}: {_format_split_counts(summary.records)}.")
    elif len(summary.splits) > 1:
        split_counts = _format_split_counts(summary.splits)
        lines.append(f"{summary.unit.capitalize()}s, split by task with seed {summary.seed}: {split_counts}.")
    if counts := summary.step_pairs:
        lines.append(
            f"Step pairs from {counts['of']:,} pairs: {counts['strict']:,} with the strict context, "
            f"{counts['chosen']:,} with the chosen side's."
        )
        lines += [f"Step pairs from corrections: {counts['corrections']:,}."] if "corrections" in counts else []
    if isinstance(summary, ExportResponse) and summary.tokens:
        lines.append(_describe_tokens(summary.tokens))
    return lines


def _describe_tokens(tokens: TokenStatistics) -> str:
    if not tokens.tokens_before:
        return f"Tokenized for {tokens.tokenizer}."
    if not tokens.changed_rows:
        return f"{tokens.tokenizer} reproduced every stored token of {tokens.steps:,} steps."
    return (
        f"{tokens.tokenizer} changed the text of {tokens.changed_texts:,} steps, and the tokens of "
        f"{tokens.changed_responses:,} responses and {tokens.changed_prompts:,} prompts, in {tokens.changed_rows:,} "
        f"rows ({tokens.tokens_before:,} response tokens before, {tokens.tokens_after:,} after)."
    )


def _format_split_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {split}" for split, count in counts.items())
