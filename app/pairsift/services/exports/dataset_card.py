"""The statistics in an export's dataset card, and the licence, recipe and trainer files that the card lists."""

import json
import re
from pathlib import Path
from typing import Any

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import IS_FAILURE, IS_SUCCESS
from pairsift.core.exports.step_pairs import CONTEXT_DESCRIPTIONS
from pairsift.core.trajectories.models import SIDES
from pairsift.formats.exports.dataset_card import CardTable, format_code_span, write_card
from pairsift.formats.sources.dataset_card import SourceCard
from pairsift.schemas.exports import ExportSummary, TokenStatistics
from pairsift.services.exports.exporters import Exporter
from pairsift.services.exports.plan import CHANGE_DESCRIPTIONS, ExportPlan
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.summary import ExportCounts, explain_exclusion

MAX_TABLE_ROW_COUNT = 30
# A name that is inert in the card's shell and Python code.
MODEL_NAME = re.compile(r"\w[\w./-]*")


def write_card_files(
    directory: Path, exporter: Exporter, summary: ExportSummary, counts: ExportCounts, tokens: TokenStatistics | None
) -> None:
    dataset = exporter.plan.dataset
    source = SourceCard(**dataset.card)
    extra_files = source.licence_files | exporter.render_extra_files(list(summary.splits))
    if recipe := _render_recipe(exporter.plan.request):
        extra_files["recipe.toml"] = recipe
    tokenized_for = tokens.tokenizer if tokens and tokens.changed_rows else source.tokenized_for
    model = tokenized_for or exporter.plan.source_model
    write_card(
        directory,
        source_name=dataset.source_name,
        source=source,
        record_counts=summary.records or {},
        data_paths={split: exporter.list_data_files(directory, split) for split in summary.splits},
        column_types=exporter.get_column_types(),
        has_pairs=dataset.has_pairs,
        tokenized_for=tokenized_for if exporter.writes_rendered_text else "",
        record_description=exporter.card_text,
        usage=exporter.render_card_usage(model if MODEL_NAME.fullmatch(model) else "MODEL"),
        tables=_build_tables(exporter.plan, summary, counts),
        extra_files=extra_files,
    )


def _render_recipe(request: ExportRequest) -> str:
    """Merge `request.where` into the recipe, so that the file alone selects the same rows."""
    filters = [text for text in (request.where.strip(), request.recipe.where.strip()) if text]
    where = " ".join(f"({text})" for text in filters) if len(filters) > 1 else "".join(filters)
    return request.recipe.model_copy(update={"where": where}).to_toml()


def _build_tables(plan: ExportPlan, summary: ExportSummary, counts: ExportCounts) -> list[CardTable]:
    rows, unit = plan.included.filter(~col("row").is_in(list(counts.dropped_rows))), plan.unit
    rows = rows.with_columns(col(f"{prefix}steps") - col(f"{prefix}omitted_steps") for prefix in plan.side_prefixes)
    exclusions = [[f"`{cause}`", explain_exclusion(cause, unit), count] for cause, count in summary.left_out.items()]
    split_title = f"Splits, by task with seed {summary.seed}" if summary.validation else "Rows"
    splits = [[split, counts.records_by_split[split], row_count] for split, row_count in summary.splits.items()]
    changes = [[f"`{change}`", CHANGE_DESCRIPTIONS[change], count] for change, count in sorted(summary.changed.items())]
    statistics = {f"{unit}s": len(rows), "source rows": len(plan.causes), "tasks": rows["task_id"].n_unique()}
    if plan.dataset.has_pairs:
        tables = _build_pair_tables(plan, rows, statistics, summary, counts)
        facets = {"Chosen runs by model": "chosen_model", "Rejected runs by model": "rejected_model"}
        facets["Rejected runs by tags"] = "rejected_tags"
    else:
        outcomes = rows.select(successes=IS_SUCCESS, failures=IS_FAILURE, unscored=col("return").is_null())
        statistics |= outcomes.sum().row(0, named=True) | rows.select("steps", "images").sum().row(0, named=True)
        statistics |= {"response tokens": counts.tokens_by_side.total()} if counts.tokens_by_side.total() else {}
        tables = [CardTable("Statistics", ["", "count"], list(statistics.items()))]
        facets = {"Runs by model": "model", "Runs by tags": "tags"}

    def count_values(title: str, column: str) -> CardTable:
        groups = rows.group_by(column).len().sort("len", column, descending=[True, False]).head(MAX_TABLE_ROW_COUNT)
        values = [[format_code_span(name), count] for name, count in groups.iter_rows()]
        return CardTable(title, ["", f"{unit}s"], values)

    return [
        CardTable(split_title, ["", "rows", f"from {unit}s"], splits),
        *tables,
        CardTable("Changed", ["change", "meaning", f"{unit}s"], changes),
        CardTable("Left out", ["cause", "meaning", "rows"], exclusions),
        *(count_values(title, column) for title, column in (facets | {"Apps": "app"}).items()),
    ]


def _build_pair_tables(
    plan: ExportPlan, pairs: pl.DataFrame, statistics: dict[str, Any], summary: ExportSummary, counts: ExportCounts
) -> list[CardTable]:
    def format_by_side(label: str, statistic: pl.Expr, format_spec: str = ",") -> list[str]:
        sides = (pairs.select(col(f"^{side}_.*$").name.replace(f"^{side}_", "")) for side in SIDES)
        return [label, *(format(side.select(statistic).item(), format_spec) for side in sides)]

    statistics = statistics | {
        "duplicate pairs": len(pairs) - pairs["pair_key"].n_unique(),
        "pairs that a curator kept": pairs["verdict"].eq("keep").sum(),
        "pairs with a shorter rejected side": pairs["signal_rejected_shorter"].sum(),
    }
    token_row = ["response tokens", *(f"{counts.tokens_by_side[side]:,}" for side in SIDES)]
    sides = [
        format_by_side("distinct runs", col("key").n_unique()),
        format_by_side("steps, mean", col("steps").mean(), ".1f"),
        format_by_side("steps, median", col("steps").median(), "g"),
        *([token_row] if counts.tokens_by_side.total() else []),
        format_by_side("images", col("images").sum()),
    ]
    step_pairs = [
        [f"`{context}`" + " (used)" * (context == summary.context), description, summary.step_pairs[context]]
        for context, description in CONTEXT_DESCRIPTIONS.items()
        if summary.step_pairs
    ]
    if correction_count := (summary.step_pairs or {}).get("corrections"):
        step_pairs.append(["corrections", "A run's own prompt, with a curator's response as chosen", correction_count])
    pairing = plan.dataset.notes.get("pairing", {})
    rules = [[f"`{rule}`", format_code_span(json.dumps(value, ensure_ascii=False))] for rule, value in pairing.items()]
    return [
        CardTable("Step pairs", ["context", "meaning", "yield"], step_pairs),
        CardTable("Statistics", ["", "count"], list(statistics.items())),
        CardTable("Sides", ["", *SIDES], sides),
        CardTable("Paired by", ["rule", "value"], rules),
    ]
