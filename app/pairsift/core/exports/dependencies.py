"""Stale value detection: which part of a pair a user-defined value depends on, inferred from its name."""

import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from pairsift.core.trajectories.models import SIDES, Side

# A repair changes all three, a loop truncation "steps", and a corrected return "return".
Aspect = Literal["origin", "steps", "return"]
ChangedAspects = Mapping[Side, Set[Aspect]]
ALL_ASPECTS: frozenset[Aspect] = frozenset(("origin", "steps", "return"))


def _compile_terms(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})s?\b")


_SIDE_TERMS: dict[Side, re.Pattern[str]] = {
    "chosen": _compile_terms("chosen|pos|positive|winner|winning|win|preferred|accepted|better"),
    "rejected": _compile_terms("rejected|reject|neg|negative|loser|losing|lose|dispreferred|worse"),
}
_PAIR_TERMS = _compile_terms("margin|gap|diff|delta|pair|shared|diverges|divergence|fork")
_STEP_TERMS = _compile_terms(
    "logp|logprob|log prob|logit|nll|ppl|perplexity|entropy|kl|token|step|turn|action|response|len|length"
    "|screenshot|duration|elapsed|latency|cost|loop|diverges|divergence|fork"
)
_RETURN_TERMS = _compile_terms("return|success|successful|succeeded|outcome|passed|solved|correct")
_SCORE_TERMS = _compile_terms(
    "score|reward|margin|gap|diff|delta|ratio|advantage|loss|judge|rationale"
    "|result|verdict|grade|reached|achieved|completed"
)
_ORIGIN_TERMS = _compile_terms("model|agent|policy|file|path|uri|url|source|dataset|row|id|seed|env|rollout|sample")
_TASK_TERMS = _compile_terms(
    "task id|instruction|goal|difficulty|^\\w+ (?:limit|budget)|"
    "(?:max|min|optimal|expected|human) (?:new )?(?:step|turn|token)"
)
# Anchored at the last term: `instruction_following` describes a trajectory.
_TASK_NAME = re.compile(rf"{_TASK_TERMS.pattern}(?: (?:score|level|text))?$")
_LIKELY_TASK_TERMS = _compile_terms(
    "task|app|site|website|domain|category|topic|platform|language|lang|benchmark|env|split|subset|source|dataset"
    "|batch|license|licence|version|annotator"
)
_ROW_ID = re.compile(r"(?:(?:source|pair|row|example) )?(?:id|uid|uuid|idx|index|row)(?: level \d+)?")
# In a step field's name: the value depends on later steps, or on the trajectory's return.
_STEP_FIELD_TERMS: dict[Aspect, re.Pattern[str]] = {
    "steps": _compile_terms("last|done|final|terminal|remaining|total|to go|advantage|progress|(?:n|num) step"),
    "return": _compile_terms("return|advantage"),
}


@dataclass(frozen=True)
class Dependency:
    # Empty if the name refers to neither side.
    sides: tuple[Side, ...]
    # None if the name does not identify them. Empty for a row id.
    aspects: frozenset[Aspect] | None
    is_likely_task_property: bool = False


@lru_cache(maxsize=4096)
def infer_dependency(name: str) -> Dependency:
    """`name` is a column name or key. Nested names are joined with dots."""
    terms = _split_terms(name)
    sides = SIDES if _PAIR_TERMS.search(terms) else tuple(side for side in SIDES if _SIDE_TERMS[side].search(terms))
    # `difficulty_score` describes the task, while `goal_score` and `chosen_goal` describe a trajectory.
    is_result = _RETURN_TERMS.search(terms) or (_SCORE_TERMS.search(terms) and "difficulty" not in terms)
    if _ROW_ID.fullmatch(terms):
        return Dependency((), frozenset())
    if _TASK_TERMS.search(terms) and not sides and not is_result:
        # The name is inconclusive: the column must also be constant within each task.
        return Dependency((), None, bool(_TASK_NAME.search(terms)))
    aspects: set[Aspect] = set()
    if _STEP_TERMS.search(terms):
        aspects.add("steps")
    if _RETURN_TERMS.search(terms):
        aspects.add("return")
    if not aspects and _SCORE_TERMS.search(terms):
        aspects = {"steps", "return"}
    if not aspects and sides and _ORIGIN_TERMS.search(terms):
        aspects = {"origin"}
    return Dependency(sides, frozenset(aspects) or None, not sides and bool(_LIKELY_TASK_TERMS.search(terms)))


def is_stale(name: str, changed: ChangedAspects) -> bool | None:
    """Return whether `changed` invalidates the row's value called `name`, or None if the name does not determine it."""
    dependency = infer_dependency(name)
    aspects = {aspect for side in dependency.sides or SIDES for aspect in changed[side]}
    if dependency.aspects is not None:
        return bool(dependency.aspects & aspects)
    return bool(aspects) if dependency.sides else None


def is_stale_in_metadata(name: str, trajectory_aspects: Set[Aspect], changed: ChangedAspects) -> bool:
    """A key describes its trajectory, of which `trajectory_aspects` changed, unless it names a side or the pair."""
    dependency = infer_dependency(name)
    if dependency.sides:
        return bool(is_stale(name, changed))
    return bool(dependency.aspects and dependency.aspects & trajectory_aspects)


def is_stale_step_field(name: str, trajectory_aspects: Set[Aspect]) -> bool:
    """A step field depends only on its own step, unless its name refers to the pair, later steps or the return."""
    patterns = (pattern for aspect, pattern in _STEP_FIELD_TERMS.items() if aspect in trajectory_aspects)
    return any(pattern.search(_split_terms(name)) for pattern in (_PAIR_TERMS, *patterns))


def _split_terms(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
