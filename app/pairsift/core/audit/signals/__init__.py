"""The signal registry.

A signal is a boolean expression over the pair table. To add one, decorate a function with `register_signal` in any
module of this package. Filters, completions, facets, the audit and the pages read `SIGNALS` at call time.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Literal, NamedTuple

import polars as pl
from polars import col

from pairsift.core.trajectories.models import Side

# From this weight on, a signal is evidence that the pair is wrong, and not only a property of it.
STRONG_WEIGHT = 3

# fault: the pair teaches something wrong. bias: the dataset does. note: informational.
FindingLevel = Literal["fault", "bias", "note"]
# Recipe keys and their values.
RecipeRule = dict[str, bool | int | str]


class FindingText(NamedTuple):
    """What the audit reports if any pair has the signal. In `sentence`, `{pairs}` becomes, for example, "3 pairs"."""

    level: FindingLevel
    # Position among the signals' findings of that level, from 1.
    rank: int
    sentence: str
    why: str
    # The rule that fixes it, and the button's label. None excludes the pairs by filter; {} offers no fix.
    rule: RecipeRule | None = None
    fix: str = ""


type FindingSource = FindingText | Callable[[Mapping[str, Any]], FindingText] | None


@dataclass(frozen=True)
class Signal:
    label: str
    description: str
    condition: pl.Expr
    weight: float | pl.Expr
    finding: FindingSource
    side: Side | None
    side_column: str | None
    step: pl.Expr | None
    needs_screenshots: bool

    @property
    def has_weight(self) -> bool:
        return isinstance(self.weight, pl.Expr) or self.weight > 0


class SignalMatch(NamedTuple):
    """A signal on one pair."""

    name: str
    label: str
    reason: str
    weight: float
    side: Side | None
    step: int | None
    # Most pairs of the dataset have the signal.
    is_trait: bool

    @property
    def is_strong(self) -> bool:
        return self.weight >= STRONG_WEIGHT and not self.is_trait


SIGNALS: dict[str, Signal] = {}


def register_signal(
    *,
    name: str,
    label: str,
    description: str,
    weight: float | pl.Expr,
    finding: FindingSource = None,
    side: Side | None = None,
    side_column: str | None = None,
    step: pl.Expr | None = None,
    needs_screenshots: bool = False,
) -> Callable[[Callable[[], pl.Expr]], None]:
    """Register the decorated function's expression as `signal:NAME`. Null counts as false.

    `label` is the chip's text, a format string over the pair's columns. `weight` adds to the suspicion score.
    `finding` may be a function of the audit statistics. `side_column` replaces `side` if the side varies by pair.
    """

    def add_signal(build_condition: Callable[[], pl.Expr]) -> None:
        if name in SIGNALS:
            raise ValueError(f"A signal with name={name!r} is already registered.")
        condition = build_condition().fill_null(False)
        SIGNALS[name] = Signal(
            label, description, condition, weight, finding, side, side_column, step, needs_screenshots
        )

    return add_signal


def build_signal_columns() -> list[pl.Expr]:
    """Return `signal_NAME`, `weight_NAME` (0 where the signal is false) and `step_NAME` for each signal."""
    columns = []
    for name, signal in SIGNALS.items():
        columns.append(signal.condition.alias(f"signal_{name}"))
        columns.append(
            pl.when(signal.condition).then(signal.weight).otherwise(0).cast(pl.Float32).alias(f"weight_{name}")
        )
        if signal.step is not None:
            columns.append(signal.step.cast(pl.Int32).alias(f"step_{name}"))
    return columns


def compute_impact_multiplier(side: Side | None) -> pl.Expr:
    """Return 1 to 2, according to how many rows one decision about a signal on `side` would affect."""
    return 2 - 1 / col("chosen_uses" if side == "chosen" else "copies").sqrt()


def compute_signal_weight() -> pl.Expr:
    """Sum the signals' weights, each with its impact multiplier, however common the signal is.

    Weak signals sum to less than `STRONG_WEIGHT`, so that no number of them outranks one strong signal.
    """
    strong_terms, weak_terms = [], [0.1 * (1 - 1 / col("chosen_uses"))]
    for is_chosen in (True, False):
        weights = [col(f"weight_{name}") for name, signal in SIGNALS.items() if (signal.side == "chosen") == is_chosen]
        multiplier = compute_impact_multiplier("chosen" if is_chosen else None)
        strong_terms.append(multiplier * pl.sum_horizontal(weight * (weight >= STRONG_WEIGHT) for weight in weights))
        weak_terms.append(multiplier * pl.sum_horizontal(weight * (weight < STRONG_WEIGHT) for weight in weights))
    weak_sum = pl.sum_horizontal(weak_terms)
    return (pl.sum_horizontal(strong_terms) + STRONG_WEIGHT * weak_sum / (weak_sum + STRONG_WEIGHT)).round(3)


def list_signal_matches(pair_row: Mapping[str, Any]) -> list[SignalMatch]:
    """Return the signals on `pair_row`, by descending weight."""
    matches = [
        SignalMatch(
            name,
            signal.label.format_map(pair_row),
            signal.description,
            pair_row[f"weight_{name}"],
            pair_row[signal.side_column] if signal.side_column else signal.side,
            pair_row.get(f"step_{name}"),
            name in pair_row["traits"].split(","),
        )
        for name, signal in SIGNALS.items()
        if pair_row[f"signal_{name}"]
    ]
    return sorted(matches, key=lambda match: -match.weight)


def list_signal_names(pairs: pl.DataFrame) -> pl.Series:
    """Return a list of signal names for each of `pairs`, in the order of `list_signal_matches`."""
    matches = pl.concat(
        pairs.lazy().filter(f"signal_{name}").select("row", name=pl.lit(name), weight=f"weight_{name}")
        for name in SIGNALS
    )
    names = matches.sort("weight", descending=True, maintain_order=True).group_by("row").agg("name").collect()
    return pairs.select("row").join(names, on="row", how="left", maintain_order="left")["name"].fill_null([])


# Signals are listed in registration order, so these modules load first and any others follow.
for _name in ("consistency", "chosen_side", "margins", "screenshots", *(info.name for info in iter_modules(__path__))):
    import_module(f"{__name__}.{_name}")
