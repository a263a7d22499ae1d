"""The audit's bar charts and histograms. Each bar has a filter that matches exactly its pairs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import polars as pl
from polars import col

from pairsift.core.audit.statistics import CLEAN, UNKNOWN, AuditStatistics
from pairsift.core.filters.parser import MAX_FILTER_LENGTH, quote_value
from pairsift.core.trajectories.models import SIDES

MAX_BAR_COUNT = 200
MAX_MARGIN_BAR_COUNT = 8
RATIO_EDGES = (0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 4, 6)
MARGIN_EDGES = (0, 0.25, 0.5, 0.75, 1)
STEP_BIN_COUNT = 12
# 40 characters are reserved for the scope's filter.
_MAX_BAR_FILTER_LENGTH = MAX_FILTER_LENGTH - 40


@dataclass(frozen=True)
class Bar:
    label: str
    pairs: int
    # None if the filter would exceed `_MAX_BAR_FILTER_LENGTH`.
    filter: str | None
    # The number of trajectories or tasks, in charts of group sizes.
    things: int | None = None


def build_charts(pairs: pl.DataFrame, statistics: AuditStatistics, is_exported_scope: bool) -> dict[str, list[Bar]]:
    prefix = "exported_" if is_exported_scope else ""
    charts = {
        "length_ratio": _build_histogram(pairs, "length_ratio", RATIO_EDGES),
        "apps": _build_name_bars("app", statistics["apps"]),
        "margins": _build_margin_bars(pairs, statistics["margins"]),
        "pairs_per_task": _build_group_size_bars(f"{prefix}task_pairs", statistics["pairs_per_task"]),
        "rejected_tags": [
            Bar(tags, count, "rejected_tag:clean" if tags == CLEAN else f"rejected_tags:{quote_value(tags)}")
            for tags, count in list(statistics["rejected_tags"].items())[:MAX_BAR_COUNT]
        ],
        **_build_step_histograms(pairs),
    }
    for side in SIDES:
        charts[f"{side}_models"] = _build_name_bars(f"{side}_model", statistics[f"{side}_models"])
        charts[f"{side}_reuse"] = _build_group_size_bars(f"{prefix}{side}_uses", statistics[f"{side}_reuse"])
        charts[f"{side}_endings"] = [
            Bar(ending, count, f"{side}_steps:0" if ending == UNKNOWN else f"{side}_ending:{ending}")
            for ending, count in statistics[f"{side}_endings"].items()
        ]
    return charts


def build_shortcut_bars(shortcuts: Mapping[str, Any]) -> dict[str, list[Bar]]:
    """Return, for each trait, the bars of the pairs where its rule is right, tied and wrong."""
    longer, shorter = "length_ratio>1", "signal:rejected_shorter"
    filters = {
        "length": (longer, shorter) if shortcuts["length"]["prefers"][0] == "shorter" else (shorter, longer),
        **{trait: _build_ranking_filters(trait, shortcuts[trait]["prefers"]) for trait in ("model", "ending")},
        "thought": ("thought:rejected", "thought:chosen")
        if shortcuts["thought"]["prefers"][:1] == ["without"]
        else ("thought:chosen", "thought:rejected"),
    }
    return {
        trait: [
            Bar(outcome, shortcuts[trait][outcome], text if len(text) <= _MAX_BAR_FILTER_LENGTH else None)
            for outcome, text in (("right", right), ("tied", f"-({right}) -({wrong})"), ("wrong", wrong))
        ]
        for trait, (right, wrong) in filters.items()
    }


def _build_ranking_filters(trait: str, order: Sequence[str]) -> tuple[str, str]:
    def build_win_filter(winner: str, loser: str) -> str:
        terms = [
            f"({_build_exact_filter(f'{winner}_{trait}', [value], order)} "
            f"{_build_exact_filter(f'{loser}_{trait}', order[index:], order)})"
            for index, value in enumerate(order[:-1], 1)
        ]
        return f"({' OR '.join(terms)})" if len(terms) > 1 else terms[0] if terms else "row<0"

    return build_win_filter("chosen", "rejected"), build_win_filter("rejected", "chosen")


def _build_exact_filter(field: str, values: Sequence[str], all_values: Collection[str]) -> str:
    """Match only `values`: `model:gpt` also matches `openai/gpt`, so such ids in `all_values` are excluded."""
    suffixes = tuple(f"/{value}" for value in values if field.endswith("model"))
    qualified_names = [other for other in all_values if other.endswith(suffixes) and other not in values]
    term = f"{field}:{','.join(map(quote_value, values))}"
    return f"{term} -{field}:{','.join(map(quote_value, qualified_names))}" if qualified_names else term


def _build_name_bars(field: str, counts: dict[str, int]) -> list[Bar]:
    return [
        Bar(name, count, _build_exact_filter(field, ["", name] if name == UNKNOWN else [name], counts))
        for name, count in list(counts.items())[:MAX_BAR_COUNT]
    ]


def _build_group_size_bars(field: str, counts: dict[str, int]) -> list[Bar]:
    return [Bar(size, int(size) * count, f"{field}:{size}", count) for size, count in counts.items()][:MAX_BAR_COUNT]


def _build_margin_bars(pairs: pl.DataFrame, counts: dict[str, int]) -> list[Bar]:
    bars = [Bar(margin, count, f"margin:{margin}") for margin, count in counts.items() if margin != UNKNOWN]
    if len(bars) > MAX_MARGIN_BAR_COUNT:
        bars = [bar for bar in reversed(_build_histogram(pairs, "margin", MARGIN_EDGES)) if bar.pairs]
    return bars + ([Bar(UNKNOWN, counts[UNKNOWN], "-margin:..")] if UNKNOWN in counts else [])


def _build_histogram(pairs: pl.DataFrame, field: str, edges: Sequence[float]) -> list[Bar]:
    """Each bin includes its lower edge."""
    cumulative_counts = pairs.select((col(field) < edge).sum().alias(str(edge)) for edge in edges).row(0)
    return [
        Bar(f"under {edges[0]}", cumulative_counts[0], f"{field}<{edges[0]}"),
        *(
            Bar(f"{low} to {high}", high_count - low_count, f"{field}>={low} {field}<{high}")
            for (low, high), (low_count, high_count) in zip(pairwise(edges), pairwise(cumulative_counts), strict=True)
        ),
        Bar(f"{edges[-1]} or more", pairs[field].count() - cumulative_counts[-1], f"{field}>={edges[-1]}"),
    ]


def _build_step_histograms(pairs: pl.DataFrame) -> dict[str, list[Bar]]:
    """Both sides have the same bins, up to the 99th percentile. The last bin is unbounded."""
    max_step_count = int(max(pairs[f"{side}_steps"].quantile(0.99) or 0 for side in SIDES))
    width = max_step_count // STEP_BIN_COUNT + 1
    last_index = max_step_count // width
    charts = {}
    for field in (f"{side}_steps" for side in SIDES):
        counts = dict((pairs[field] // width).clip(upper_bound=last_index).value_counts().iter_rows())
        bars = []
        for index in range(last_index):
            low, high = index * width, (index + 1) * width - 1
            label = f"{low} to {high}" if width > 1 else str(low)
            bars.append(Bar(label, counts.get(index, 0), f"{field}:{low}..{high}"))
        low = last_index * width
        charts[field] = [*bars, Bar(f"{low} or more", counts.get(last_index, 0), f"{field}>={low}")]
    return charts
