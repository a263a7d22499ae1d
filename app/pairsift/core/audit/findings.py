"""Audit findings: what is wrong, why it matters for training, and the recipe rule that fixes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from pairsift.core.audit.charts import Bar
from pairsift.core.audit.shortcuts import is_shortcut
from pairsift.core.audit.signals import SIGNALS, FindingLevel, FindingText, RecipeRule
from pairsift.core.audit.signals.margins import SMALL_MARGIN
from pairsift.core.audit.statistics import UNKNOWN, AuditStatistics
from pairsift.core.audit.suspicion import is_trait
from pairsift.core.filters.parser import quote_value
from pairsift.utils.text import format_count

# The suggested `cut_loops`: the fewest rounds that still show a loop.
SUGGESTED_LOOP_ROUND_COUNT = 2
MIN_LOOP_FRACTION = 0.05
MIN_TASK_COUNT = 200
DOMINANT_APP_FRACTION = 0.4
TRAIT_EXPLANATION = "Most pairs have it, so it is a trait of the set, and barely affects the review order."
EXCLUDE_LABEL = "Leave them out"

# By trait: the subject of `sentence`, `why` and `fix`.
_TRAIT_TEXTS = {
    "model": (
        "The author model alone",
        "The policy can win by copying one model's style instead of doing the task.",
        "Keep same-model pairs",
    ),
    "ending": (
        "The way of ending alone",
        "The policy can win by declaring success, whatever happened before.",
        "Keep pairs that end alike",
    ),
    "thought": (
        "A Thought: channel on one side alone",
        "The policy can win by writing or dropping a thought, whatever it does.",
        "Keep symmetric pairs",
    ),
}


@dataclass(frozen=True)
class Finding:
    name: str
    level: FindingLevel
    sentence: str
    why: str
    pairs: int
    filter: str | None
    # The recipe keys that fix it, and the button's label.
    rule: RecipeRule = field(default_factory=dict)
    fix: str = ""
    # How many of its pairs are in the default export, if computed.
    exported: int | None = None
    # Its signal holds for most pairs, so it barely affects their order.
    trait: bool = False


def list_findings(
    statistics: AuditStatistics, shortcut_bars: dict[str, list[Bar]], signal_filters: Mapping[str, str]
) -> list[Finding]:
    """Return the findings by descending severity."""
    if not statistics["pairs"]:
        return []
    findings = [
        *_list_shortcut_findings(statistics, shortcut_bars),
        *_list_signal_findings(statistics, signal_filters),
        *_list_coverage_findings(statistics),
    ]
    for index, finding in enumerate(findings):
        if finding.fix == EXCLUDE_LABEL and finding.pairs == statistics["pairs"]:  # the rule would exclude every pair
            findings[index] = replace(finding, rule={}, fix="")
    return sorted(findings, key=lambda finding: get_args(FindingLevel).index(finding.level))


def format_percent(fraction: float) -> str:
    """Only 0 gives "0%", and only 1 gives "100%"."""
    return "<1%" if 0 < fraction < 0.005 else ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def _list_signal_findings(statistics: AuditStatistics, filters: Mapping[str, str]) -> Iterator[Finding]:
    texts = {
        name: signal.finding if isinstance(signal.finding, FindingText) else signal.finding(statistics)
        for name, signal in SIGNALS.items()
        if signal.finding and statistics["signals"][name]
    }
    for name, text in sorted(texts.items(), key=lambda item: item[1].rank):
        pair_count = statistics["signals"][name]
        sentence = text.sentence.format(pairs=format_count(pair_count, "pair"))
        finding = Finding(name, text.level, sentence, text.why, pair_count, filters[name], text.rule or {}, text.fix)
        if SIGNALS[name].has_weight and is_trait(pair_count, statistics["pairs"]):
            finding = replace(finding, why=f"{text.why} {TRAIT_EXPLANATION}", trait=True)
        yield replace(finding, rule={"where": f"-signal:{name}"}, fix=EXCLUDE_LABEL) if text.rule is None else finding


def _list_shortcut_findings(statistics: AuditStatistics, bars: dict[str, list[Bar]]) -> Iterator[Finding]:
    scores, token_ratio = statistics["shortcuts"], statistics["token_ratio"]
    if is_shortcut(score := scores["length"]):
        behavior = "stopping early" if score["prefers"][0] == "shorter" else "running on"
        detail = f": rejected sides carry {token_ratio:.2f}× the tokens" if token_ratio else ""
        yield Finding(
            "length_shortcut",
            "bias",
            f"Length alone picks the chosen side {format_percent(score['accuracy'])} of the time{detail}.",
            f"DPO sums log-probabilities, so the policy can win by {behavior}.",
            score["right"],
            bars["length"][0].filter,
            {"balance_length": True},
            "Balance lengths",
        )
    for trait, (subject, why, fix) in _TRAIT_TEXTS.items():
        if is_shortcut(score := scores[trait]):
            sentence = f"{subject} picks the chosen side {format_percent(score['accuracy'])} of the time."
            finding = Finding(f"{trait}_shortcut", "bias", sentence, why, score["right"], bars[trait][0].filter)
            where = _build_same_trait_filter(statistics, trait) if score["tied"] else ""
            yield replace(finding, rule={"where": where}, fix=fix) if where else finding
    if (scores["rejected_loop_share"] or 0) >= MIN_LOOP_FRACTION:
        yield Finding(
            "rejected_loops",
            "bias",
            f"Loops take {format_percent(scores['rejected_loop_share'])} of the rejected side's tokens.",
            "Repeats are easy to push down, and they drown the step where the run went wrong.",
            scores["rejected_loop_pairs"],
            "rejected_loop_tokens>0",
            {"cut_loops": SUGGESTED_LOOP_ROUND_COUNT},
            "Cut the loops",
        )


def _build_same_trait_filter(statistics: AuditStatistics, trait: str) -> str:
    """Return the filter for pairs whose sides have the same value of `trait`, or "" if no pair can."""
    if trait == "ending":
        endings = [name for name in statistics["chosen_endings"] if name in statistics["rejected_endings"]]
        return " OR ".join(f"(chosen_ending:{name} rejected_ending:{name})" for name in endings if name != UNKNOWN)
    if trait == "model":
        return "is:same_model" if statistics["same_model_pairs"] else ""
    return "thought:both,none"


def _list_coverage_findings(statistics: AuditStatistics) -> Iterator[Finding]:
    if pair_count := statistics["derived_pairs"]:
        tasks = format_count(statistics["evaluation_tasks"], "evaluation task")
        sentence = f"The tasks of {format_count(pair_count, 'pair')} derive from {tasks}."
        why = "After training on these, a score on those evaluation tasks is inflated."
        rule: RecipeRule = {"where": "-is:derived"}
        yield Finding("leakage", "bias", sentence, why, pair_count, "is:derived", rule, EXCLUDE_LABEL)
    apps = [(app, count) for app, count in statistics["apps"].items() if app != UNKNOWN]
    if len(apps) > 2 and apps[0][1] >= max(DOMINANT_APP_FRACTION * statistics["pairs"], 2 * apps[1][1]):
        (app, pair_count), (_, second_count) = apps[:2]
        yield Finding(
            "crowded_app",
            "note",
            f"One app, {app}, holds {format_percent(pair_count / statistics['pairs'])} of the pairs.",
            "The policy will mostly learn that app.",
            pair_count,
            f"app:{quote_value(app)}",
            {"max_per_app": second_count},
            f"At most {second_count:,} an app",
        )
    min_margin = statistics["margin_min"] or 0
    if (pair_count := statistics["partial_credit_pairs"]) and min_margin > SMALL_MARGIN:
        yield Finding(
            "partial_credit",
            "note",
            f"Returns are fractional in {format_count(pair_count, 'pair')}, but no margin is below {min_margin:.3g}.",
            "Pairs of two partly right runs were probably dropped. Rebuild with a lower margin to get them.",
            pair_count,
            "((chosen_return>0 chosen_return<1) OR (rejected_return>0 rejected_return<1))",
        )
    if statistics["tasks"] < MIN_TASK_COUNT:
        sentence = f"The pairs cover only {format_count(statistics['tasks'], 'task')}."
        why = "So few can be memorised. Rebuild from several datasets to cover more."
        yield Finding("few_tasks", "note", sentence, why, statistics["pairs"], "")
