"""The filter logic that the pair table and the trajectory table share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial

import polars as pl

from pairsift.core.filters.compiler import compile_filter
from pairsift.core.filters.corrections import FilterCorrector
from pairsift.core.filters.fields import Field
from pairsift.core.filters.name_validation import NameValidator
from pairsift.core.filters.parser import parse_filter
from pairsift.store.dataset_values import load_workspace_values
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.saved_filters import TaskList
from pairsift.store.saved_filters import list_saved_filters
from pairsift.store.workspace import Workspace


class FilterableTable(ABC):
    workspace: Workspace
    dataset: Dataset

    @property
    @abstractmethod
    def fields(self) -> Mapping[str, Field]:
        """The filter fields and sort keys, the user's own included."""

    @property
    @abstractmethod
    def frame(self) -> pl.DataFrame: ...

    @abstractmethod
    def search_trajectories(self, text: str, actions_only: bool) -> pl.Series: ...

    @property
    def corrector(self) -> FilterCorrector:
        return FilterCorrector(self.frame, self.fields, self, self._create_validator())

    def compile_filter(self, text: str, strict_exclusions: bool = False) -> pl.Expr:
        """Once the dataset is ready, also raises `UserError` as `NameValidator.validate_names` does."""
        expression = compile_filter(text, self, self.fields)
        if self.dataset.state == "ready":
            self._create_validator().validate_names(parse_filter(text), strict_exclusions)
        return expression

    def load_task_lists(self) -> dict[str, list[str]]:
        return {task_list.name: task_list.task_ids for task_list in list_saved_filters(self.workspace, TaskList)}

    def _create_validator(self) -> NameValidator:
        noun = "pair" if self.dataset.has_pairs else "run"
        return NameValidator(self.frame, self.fields, noun, partial(load_workspace_values, self.workspace))
