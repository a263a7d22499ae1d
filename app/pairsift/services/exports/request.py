"""`ExportRequest`: the options of an export, as the command line, the form and the API pass them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidatorFunctionWrapHandler, field_validator
from pydantic_core import PydanticKnownError

from pairsift.core.exports.recipes import Recipe, parse_recipe, validate_recipe
from pairsift.core.exports.step_pairs import StepContext
from pairsift.core.filters.compiler import filter_needs_screenshots
from pairsift.core.rollouts.context_window import DEFAULT_WINDOW
from pairsift.errors import UserError
from pairsift.schemas.base import EncodableText
from pairsift.store.models.datasets import Dataset
from pairsift.utils.text import normalize_decimal
lazy from pairsift.services.exports.exporters import EXPORTERS, Exporter, list_exporters


def _add_format_enum(schema: dict[str, Any]) -> None:
    names = [exporter_class.name for exporter_class in list_exporters()]
    schema["enum"], schema["anyOf"][0]["enum"] = [None, *names], names


class ExportRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    all: bool = Field(False, description="Export every row, ignoring decisions and validation errors.")
    where: EncodableText = Field("", description="A filter that rows must match.")
    recipe: Recipe = Field(Recipe(), description="A recipe, as an object or as TOML text.")
    tokenizer: EncodableText | None = Field(None, description="The directory or Hub id of a model to tokenize for.")
    system_prompt: EncodableText | None = Field(None, description="For runs without tokens: the system prompt's text.")
    like: EncodableText | None = Field(None, description="Or a dataset to take the system prompt and tokenizer from.")
    window: int = Field(DEFAULT_WINDOW, ge=1, description="For runs without tokens: the screenshots in a prompt.")
    format: str | None = Field(
        None, description="The export format. The default depends on the dataset.", json_schema_extra=_add_format_enum
    )
    context: StepContext = Field("strict", description="The context that a step pair requires, in a step pair format.")
    validation: float = Field(0, ge=0, lt=1, description="The fraction of rows in the validation split, by task.")
    seed: int = Field(0, ge=0, lt=1 << 63, description="The seed of the validation split and of a shuffle.")

    @field_validator("recipe", mode="before")
    @classmethod
    def _parse_recipe(cls, value: Any) -> Any:
        if isinstance(value, str):
            return parse_recipe(value)
        return validate_recipe(value) if isinstance(value, dict) else value

    @field_validator("validation", mode="wrap")
    @classmethod
    def _parse_fraction(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(normalize_decimal(value) if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError(f"it must be from 0 to below 1, such as 0.1 or 10%, not {str(value)[:40]}") from None

    @field_validator("format")
    @classmethod
    def _validate_format(cls, name: str | None) -> str | None:
        if name is not None and name not in EXPORTERS:
            names = ", ".join(repr(exporter_class.name) for exporter_class in list_exporters())
            raise PydanticKnownError("literal_error", {"expected": f"one of {names}"})
        return name

    def select_exporter(self, dataset: Dataset) -> type[Exporter]:
        """By default `pairs`, or for unpaired runs `pool`, or `runs` if they cannot be rendered."""
        is_pool = dataset.has_tokens or self.has_render_options or self.tokenizer
        exporter_class = EXPORTERS[self.format or ("pairs" if dataset.has_pairs else "pool" if is_pool else "runs")]
        if exporter_class not in (exporter_classes := list_exporters(dataset.has_pairs)):
            names = ", ".join(other.name for other in exporter_classes)
            raise UserError(
                f"Format {self.format} needs pairs, and {dataset.name} holds unpaired runs. "
                f"Pair them first with `pairsift pair`, or choose one of {names}."
            )
        return exporter_class

    @property
    def has_system_prompt(self) -> bool:
        return self.system_prompt is not None or self.like is not None

    @property
    def has_render_options(self) -> bool:
        return self.has_system_prompt or self.window != DEFAULT_WINDOW

    @property
    def needs_screenshot_scan(self) -> bool:
        return filter_needs_screenshots(self.where) or filter_needs_screenshots(self.recipe.where)
