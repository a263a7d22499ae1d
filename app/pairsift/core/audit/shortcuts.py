"""Shortcut detection: how well length, model, ending or a thought channel alone predicts the chosen side."""

from collections import Counter
from typing import TypedDict

import polars as pl
from polars import col

from pairsift.core.audit.defect_rate import compute_wilson_interval

MIN_SHORTCUT_ACCURACY = 0.6
TRAIT_LABELS = {"length": "Length", "model": "Author model", "ending": "Way of ending", "thought": "Thought: channel"}


class ShortcutScore(TypedDict):
    """The pair counts of a rule that picks the side whose value comes first in `prefers`. A tie counts half."""

    prefers: list[str]
    right: int
    wrong: int
    tied: int
    accuracy: float | None


class Shortcuts(TypedDict):
    length: ShortcutScore
    model: ShortcutScore
    ending: ShortcutScore
    thought: ShortcutScore
    rejected_loop_pairs: int
    rejected_loop_tokens: int
    rejected_loop_share: float | None


def score_shortcuts(pairs: pl.DataFrame) -> Shortcuts:
    """`pairs` needs each side's stored features, and no computed column."""
    chosen_length, rejected_length = col("chosen_tokens"), col("rejected_tokens")
    is_shorter, is_longer = (chosen_length > 0) & (chosen_length < rejected_length), chosen_length > rejected_length
    length_counts = pairs.select(shorter=is_shorter.sum(), longer=is_longer.sum()).row(0)
    thoughts = col("chosen_has_thought", "rejected_has_thought").replace_strict({True: "with", False: "without"})
    loop_tokens, token_count = pairs["rejected_loop_tokens"], pairs["rejected_tokens"].sum()
    return Shortcuts(
        length=_build_score(["shorter", "longer"], length_counts[0], length_counts[1], len(pairs)),
        model=_score_trait(pairs.select("chosen_model", "rejected_model")),
        ending=_score_trait(pairs.select("chosen_ending", "rejected_ending")),
        thought=_score_trait(pairs.select(thoughts)),
        rejected_loop_pairs=int((loop_tokens > 0).sum()),
        rejected_loop_tokens=int(loop_tokens.sum()),
        rejected_loop_share=int(loop_tokens.sum()) / int(token_count) if token_count else None,
    )


def is_shortcut(score: ShortcutScore) -> bool:
    """Return whether the accuracy reaches `MIN_SHORTCUT_ACCURACY` and is significantly above chance."""
    is_accurate = (score["accuracy"] or 0) >= MIN_SHORTCUT_ACCURACY
    return is_accurate and compute_wilson_interval(score["right"], score["right"] + score["wrong"])[0] > 0.5


def _score_trait(values: pl.DataFrame) -> ShortcutScore:
    """Rank a trait's values by win rate. `values` has a chosen and a rejected column, where "" is unknown."""
    matchups = [row for row in values.group_by(pl.all()).len().iter_rows() if row[0] != row[1] and "" not in row]
    wins, totals = Counter[str](), Counter[str]()
    for chosen, rejected, count in matchups:
        wins[chosen] += count
        totals.update({chosen: count, rejected: count})
    order = sorted(totals, key=lambda value: (-wins[value] / totals[value], value))
    ranks = {value: index for index, value in enumerate(order)}
    right_count = sum(count for chosen, rejected, count in matchups if ranks[chosen] < ranks[rejected])
    return _build_score(order, right_count, wins.total() - right_count, len(values))


def _build_score(order: list[str], right_count: int, wrong_count: int, pair_count: int) -> ShortcutScore:
    """Use the reverse of `order` if that is more accurate, which few matchups can cause."""
    if wrong_count > right_count:
        order, right_count, wrong_count = order[::-1], wrong_count, right_count
    tied_count = pair_count - right_count - wrong_count
    accuracy = (right_count + tied_count / 2) / pair_count if pair_count else None
    return ShortcutScore(prefers=order, right=right_count, wrong=wrong_count, tied=tied_count, accuracy=accuracy)
