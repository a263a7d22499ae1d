"""Recipes: the saved filter and cap rules of an export, as TOML."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Self

import polars as pl
from polars import col
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
lazy import tomlkit

from pairsift.core.audit.suspicion import JUDGE_COLUMN
from pairsift.core.exports.selection import EXCLUSION_CAUSES, CapRule
from pairsift.core.filters.compiler import format_suggestion, match_field_values, match_task_ids
from pairsift.core.filters.name_validation import MAX_NOTICE_COUNT
from pairsift.core.filters.parser import Term
from pairsift.core.filters.spelling import NameIndex, split_names
from pairsift.core.filters.task_ids import extract_task_ids, list_task_ids
from pairsift.errors import UserError
from pairsift.utils.error_messages import describe_violation
from pairsift.utils.text import decode_utf8, format_count

MAX_RECIPE_LENGTH = 4_000_000
# Unmatched evaluation task ids beyond this count are not checked for misspellings.
MAX_SPELL_CHECK_COUNT = 1000
# A threshold on `suspicion` is valid for one definition of the score, which a recipe file must name.
SUSPICION_VERSION_KEY, SUSPICION_VERSION = "suspicion_version", 2
_SUSPICION_TERM = re.compile(r"\bsuspicion\s*[:<>=!]", re.IGNORECASE)
_HAS_KEEP_VERDICT = col("verdict").eq_missing("keep")


def _coerce_integer(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _coerce_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


PositiveCount = Annotated[int, Field(ge=1, lt=1 << 31), BeforeValidator(_coerce_integer)]
NameList = Annotated[list[Annotated[str, Field(pattern=r"\S")]], BeforeValidator(_coerce_list)]
Ratio = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Recipe(BaseModel):
    """Export rules. A rule's key is the cause of the rows that it excludes, and its description explains the cause."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    where: str = Field("", description="it does not match the recipe's filter")
    only_kept: bool = Field(False, description="no curator kept it")
    chosen_models: NameList = Field([], description="another model made its chosen run")
    evaluation_tasks: NameList = Field([], description="it touches an evaluation task")
    min_length_ratio: Ratio | None = Field(None, description="its rejected side is too short")
    max_length_ratio: Ratio | None = Field(None, description="its rejected side is too long")
    cut_loops: PositiveCount | None = Field(None, description="with its loop cut, an earlier row holds the same pair")
    max_uses: PositiveCount | None = Field(None, description="one of its runs is used often enough")
    max_per_task: PositiveCount | None = Field(None, description="its task has enough pairs")
    max_per_app: PositiveCount | None = Field(None, description="its app has enough pairs")
    balance_length: bool = Field(False, description="it would let length predict the chosen side")

    @model_validator(mode="after")
    def _validate_ratio_bounds(self) -> Self:
        if self.min_length_ratio and self.max_length_ratio and self.min_length_ratio > self.max_length_ratio:
            raise ValueError("min_length_ratio is above max_length_ratio")
        return self

    def to_toml(self) -> str:
        version = {SUSPICION_VERSION_KEY: SUSPICION_VERSION} if _SUSPICION_TERM.search(self.where) else {}
        return tomlkit.dumps(self.model_dump(exclude_defaults=True) | version)


def read_recipe(data: bytes) -> Recipe:
    return parse_recipe(decode_utf8(data, "The recipe"))


def parse_recipe(text: str) -> Recipe:
    if len(text) > MAX_RECIPE_LENGTH:
        raise UserError(f"The recipe is longer than {MAX_RECIPE_LENGTH} characters. Check that it is the right file.")
    try:
        values = tomllib.loads(re.sub("\r\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        hint = " Use straight ASCII quotes." if re.search(r"[=,\[] *[“‘„]", text) else ""
        raise UserError(f"The recipe is not valid TOML: {error}.{hint}") from error
    version = values.pop(SUSPICION_VERSION_KEY, None)
    recipe = validate_recipe(values)
    if version != SUSPICION_VERSION and _SUSPICION_TERM.search(recipe.where):
        raise UserError(
            "The recipe filters on suspicion, whose scale changed when it gained the evidence. For the former score, "
            f"write signal_weight. For the current one, add the line {SUSPICION_VERSION_KEY} = {SUSPICION_VERSION}."
        )
    return recipe


def validate_recipe(values: Mapping[str, Any]) -> Recipe:
    rules = {key.lower().replace("-", "_"): value for key, value in values.items()}
    if len(rules) < len(values):
        raise UserError("The recipe has the same key twice, with different case or hyphens. Remove one.")
    for key in sorted(rules.keys() - Recipe.model_fields.keys()):
        raise UserError(f"The recipe has an unknown key {key}. {format_suggestion(key, Recipe.model_fields)}")
    try:
        return Recipe.model_validate(rules)
    except ValidationError as error:
        detail = error.errors()[0]
        subject = f"recipe's {detail['loc'][0]}" if detail["loc"] else "recipe"
        raise UserError(f"The {subject} is wrong: {describe_violation(detail)}.") from error


def split_recipe_names(recipe: Recipe, pairs: pl.DataFrame) -> Recipe:
    """Return `recipe` with one trimmed name per list entry. An entry that `pairs` has as a name is not split."""
    names = {}
    if recipe.chosen_models:
        models = set(pairs["chosen_model"].unique().str.to_lowercase())
        names["chosen_models"] = split_names(recipe.chosen_models, models) or recipe.chosen_models
    if recipe.evaluation_tasks:
        task_ids = {task_id.lower() for task_id in list_task_ids(pairs)}
        entries = split_names(recipe.evaluation_tasks, task_ids)
        names["evaluation_tasks"] = [name for entry in entries for name in extract_task_ids(entry, task_ids) or [entry]]
    return recipe.model_copy(update=names)


def build_model_term(recipe: Recipe) -> Term:
    return Term("chosen_model", ":", tuple(recipe.chosen_models))


def list_judge_notices(filters: str, table: pl.DataFrame, unit: str) -> list[str]:
    """A threshold on `suspicion` selects other rows once a judge has run, although `filters` do not name the judge."""
    if not (_SUSPICION_TERM.search(filters) and (judged_count := table[JUDGE_COLUMN].count())):
        return []
    judged = format_count(judged_count, unit)
    return [f"suspicion includes a model judge's opinion on {judged}, so each judge run can change this export."]


def list_task_notices(task_ids: Sequence[str], pairs: pl.DataFrame, noun: str = "pair") -> list[str]:
    """Most ids of an evaluation list match nothing, so report only a list that excludes nothing, and misspellings."""
    if not task_ids:
        return []
    existing_ids = list_task_ids(pairs)
    existing_keys = {task_id.lower() for task_id in existing_ids}
    unmatched_ids = [task_id for task_id in task_ids if task_id.lower() not in existing_keys]
    notices = []
    if len(unmatched_ids) == len(task_ids):
        notices.append(f"The evaluation tasks exclude nothing: no {noun} touches any of them.")
    if unmatched_ids:
        listed_keys = {task_id.lower() for task_id in task_ids}
        index = NameIndex(task_id for task_id in existing_ids if task_id.lower() not in listed_keys)
        for task_id in unmatched_ids[:MAX_SPELL_CHECK_COUNT]:
            if name := index.find_misspelled(task_id):
                notices.append(f"The evaluation task {task_id} matches nothing. Did you mean {name}?")
    return notices[:MAX_NOTICE_COUNT]


def explain_cause(cause: str) -> str:
    return EXCLUSION_CAUSES.get(cause) or Recipe.model_fields[cause].description or cause


def build_filter_rules(recipe: Recipe, compile_filter: Callable[[str], pl.Expr]) -> dict[str, pl.Expr]:
    """Return the predicate of each filter rule that `recipe` sets, by key."""
    rules: dict[str, Callable[[], pl.Expr]] = {
        "where": lambda: compile_filter(recipe.where),
        "only_kept": lambda: col("verdict") == "keep",
        "chosen_models": lambda: match_field_values("chosen_model", recipe.chosen_models),
        "evaluation_tasks": lambda: ~match_task_ids(recipe.evaluation_tasks),
        "min_length_ratio": lambda: col("length_ratio") >= recipe.min_length_ratio,
        "max_length_ratio": lambda: col("length_ratio") <= recipe.max_length_ratio,
    }
    return {key: build_predicate() for key, build_predicate in rules.items() if getattr(recipe, key)}


def build_cap_rules(recipe: Recipe) -> dict[str, CapRule]:
    """`balance_length` is last, because any later rule would unbalance the result."""
    rules: dict[str, CapRule] = {
        "max_uses": partial(_find_rows_over_use_cap, recipe.max_uses),
        "max_per_task": partial(_find_rows_over_group_cap, "task_id", recipe.max_per_task),
        "max_per_app": partial(_find_rows_over_group_cap, "app", recipe.max_per_app),
        "balance_length": _find_length_imbalance_rows,
    }
    return {key: rule for key, rule in rules.items() if getattr(recipe, key)}


def _rank_pairs(pairs: pl.LazyFrame, *columns: str) -> pl.DataFrame:
    """Sort by priority under a cap: keep verdict first, then descending margin, then row index."""
    ranked = pairs.sort(_HAS_KEEP_VERDICT, "margin", descending=True, nulls_last=True, maintain_order=True)
    return ranked.select("row", *columns).collect()


def _find_rows_over_group_cap(column: str, max_count: int | None, pairs: pl.LazyFrame) -> pl.Series:
    """An empty `column` value, such as an unknown app, is not a group and has no cap."""
    is_over_cap = (pl.int_range(pl.len()).over(column) >= max_count) & (col(column) != "")
    return _rank_pairs(pairs, column).filter(is_over_cap)["row"]


def _find_rows_over_use_cap(max_uses: int | None, pairs: pl.LazyFrame) -> pl.Series:
    """Sequential, so that a pair excluded for one trajectory does not count as a use of the other."""
    use_counts, excluded_rows = Counter[int](), []
    for row, chosen_key, rejected_key in _rank_pairs(pairs, "chosen_key", "rejected_key").iter_rows():
        if max_uses in (use_counts.get(chosen_key), use_counts.get(rejected_key)):
            excluded_rows.append(row)
        else:
            use_counts[chosen_key] += 1
            use_counts[rejected_key] += 1
    return pl.Series(excluded_rows, dtype=pl.Int64)


def _find_length_imbalance_rows(pairs: pl.LazyFrame) -> pl.Series:
    """Equalize the counts of longer and shorter rejected sides, excluding the most extreme ratios first."""
    log_ratio = ((col("rejected_tokens") + 1) / (col("chosen_tokens") + 1)).log()
    ranked = pairs.sort(_HAS_KEEP_VERDICT, log_ratio.abs(), descending=[True, False], maintain_order=True)
    ratios = ranked.select("row", log_ratio=log_ratio).collect()
    longer, shorter = ratios.filter(col("log_ratio") > 0)["row"], ratios.filter(col("log_ratio") < 0)["row"]
    return pl.concat([longer[len(shorter) :], shorter[len(longer) :]])
