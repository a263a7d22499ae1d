"""Snapshots of a dataset's pair table, with filtering and sorting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import polars as pl

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.exports.recipes import Recipe, build_model_term, list_task_notices, split_recipe_names
from pairsift.core.filters.compiler import compile_filter, filter_refers_to_export, parse_sort_key
from pairsift.core.filters.fields import FIELDS, Field
from pairsift.core.filters.parser import parse_filter
from pairsift.core.filters.user_fields import build_filter_fields
from pairsift.services.filterable_table import FilterableTable
from pairsift.store.decision_columns import apply_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.pair_table import get_pair_table
from pairsift.store.workspace import Workspace
lazy from pairsift.store.pairs import require_row

# A row of the pair table, by column name.
PairRow = Mapping[str, Any]
UNRENDERED_NOTICE = (
    "These runs have no tokens, so an export also leaves out what its target model cannot express. "
    "Its preview or --dry-run gives the final count."
)


@dataclass(frozen=True)
class Snapshot(FilterableTable):
    """A dataset's pair table with the decisions up to `last_decision_id`."""

    workspace: Workspace
    dataset: Dataset
    pairs: pl.DataFrame
    last_decision_id: int

    @property
    def student(self) -> str:
        return get_pair_table(self.workspace, self.dataset).get_student(self.dataset)

    @cached_property
    def fields(self) -> dict[str, Field]:
        return FIELDS | build_filter_fields(self.pairs.schema)

    @property
    def frame(self) -> pl.DataFrame:
        return self.pairs

    def resolve_recipe(self, recipe: Recipe) -> Recipe:
        """Return `recipe` with one trimmed name per list entry. Raises `UserError` for a misspelled model."""
        recipe = split_recipe_names(recipe, self.pairs)
        if self.dataset.state == "ready":
            self._create_validator().validate_names(build_model_term(recipe))
        return recipe

    def list_notices(self, text: str, recipe: Recipe | None = None) -> list[str]:
        """Return a sentence for each name that matches nothing and each exclusion that excludes nothing."""
        is_export, recipe = recipe is not None, split_recipe_names(recipe or Recipe(), self.pairs)
        nodes = [parse_filter(text), parse_filter(recipe.where), build_model_term(recipe)]
        validator, compile_part = self._create_validator(), partial(compile_filter, context=self, fields=self.fields)
        notices = [notice for node in nodes for notice in validator.list_notices(node, compile_part)]
        notices += self.corrector.list_notices(text) + self.corrector.list_notices(recipe.where)
        # An export passes a recipe, and reports its own exclusions.
        if not (is_export or self.dataset.has_tokens) and filter_refers_to_export(text):
            notices.append(UNRENDERED_NOTICE)
        return list(dict.fromkeys(notices + list_task_notices(recipe.evaluation_tasks, self.pairs)))

    def compute_mask(self, text: str) -> pl.Series:
        return self.pairs.select(self.compile_filter(text)).to_series()

    def select_bulk_pairs(self, text: str) -> pl.LazyFrame:
        """Select pairs for a bulk decision. An unknown excluded name is an error, since it would select too many."""
        mask = self.pairs.select(self.compile_filter(text, strict_exclusions=True)).to_series()
        return self.pairs.lazy().filter(mask)

    def find_rows(self, text: str = "", sort: str = "") -> pl.Series:
        return self.sort_rows(self.compute_mask(text), sort)

    def sort_rows(self, mask: pl.Series, sort: str) -> pl.Series:
        column, descending = parse_sort_key(sort, self.fields)
        pairs = self.pairs.lazy().filter(mask).sort(column, descending=descending, nulls_last=True, maintain_order=True)
        return pairs.select("row").collect().to_series()

    def get_pair_rows(self, rows: Sequence[int] | pl.Series) -> list[dict[str, Any]]:
        return self.pairs[rows].to_dicts() if len(rows) else []

    def search_trajectories(self, text: str, actions_only: bool) -> pl.Series:
        return get_pair_table(self.workspace, self.dataset).search_trajectories(text, actions_only)


def load_snapshot(workspace: Workspace, dataset: Dataset, ledger: Ledger | None = None) -> Snapshot:
    """Apply the current decisions, or those of `ledger`."""
    table = get_pair_table(workspace, dataset)
    if ledger:
        pairs = apply_ledger(workspace, dataset, table.load_features(dataset), ledger)
        return Snapshot(workspace, dataset, pairs, ledger.last_id)
    return Snapshot(workspace, dataset, *table.load_all_columns(dataset))


def load_pair_row(workspace: Workspace, dataset: Dataset, row: int) -> PairRow:
    """Omits the decision columns, which are recomputed for the entire table after each decision."""
    require_row(dataset, row)
    return get_pair_table(workspace, dataset).load_features(dataset).row(row, named=True)
