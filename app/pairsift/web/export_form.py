"""The export form: parsing its fields into an `ExportRequest`, and formatting a recipe as field values."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData

from pairsift.core.exports.recipes import MAX_RECIPE_LENGTH, Recipe, validate_recipe
from pairsift.core.filters.parser import join_filters
from pairsift.errors import UserError
from pairsift.schemas.base import validate_model
from pairsift.services.exports.exporters import EXPORTERS
from pairsift.services.exports.request import ExportRequest
from pairsift.store.models.saved_filters import TaskList
from pairsift.store.saved_filters import get_saved_filter
from pairsift.store.workspace import Workspace
from pairsift.utils.text import normalize_decimal

# The text of each field, by recipe key. A list has one item per line.
FormFields = dict[str, str]

_DEFAULTS = Recipe().model_dump()
_LIST_KEYS = {key for key, value in _DEFAULTS.items() if isinstance(value, list)}


async def _read_form(request: Request) -> FormData:
    return await request.form(max_part_size=MAX_RECIPE_LENGTH)


PostedForm = Annotated[FormData, Depends(_read_form)]


def parse_export_form(form: FormData) -> ExportRequest:
    options = {key: text for key in ("tokenizer", "format", "validation", "seed") if (text := _get_text(form, key))}
    if (exporter := EXPORTERS.get(options.get("format", ""))) and exporter.uses_context and "context" in form:
        options["context"] = _get_text(form, "context")
    # The form hides the fields that the format does not take, but they retain their remembered values.
    if exporter and not exporter.writes_rendered_text:
        options.pop("tokenizer", None)
    if not exporter or exporter.writes_prompts:
        options |= {key: text for key in ("like", "window") if (text := _get_text(form, key))}
        if "like" not in options and _get_text(form, "system_prompt"):
            options["system_prompt"] = str(form["system_prompt"])
    return validate_model(ExportRequest, {"all": "all" in form, "recipe": parse_recipe_form(form), **options})


def parse_recipe_form(form: FormData) -> Recipe:
    return validate_recipe({key: _parse_value(key, text) for key in _DEFAULTS if (text := _get_text(form, key))})


def format_recipe_fields(recipe: Recipe) -> FormFields:
    return {key: _format_value(value) for key, value in recipe.model_dump().items()}


def merge_recipe_fields(workspace: Workspace, rules: Iterable[tuple[str, object]]) -> FormFields:
    """Combine filters with AND and concatenate lists. For other keys the last value wins.

    The key `task_list` names a saved list, whose ids are copied so that the recipe is self-contained.
    """
    fields = dict.fromkeys(_DEFAULTS, "")
    for key, value in rules:
        text = str(value).strip()
        if key == "task_list" and text:
            key, text = "evaluation_tasks", _format_value(get_saved_filter(workspace, TaskList, text).task_ids)
        if key not in fields or not text:
            continue
        if key == "where":
            fields[key] = _join_filters(fields[key], text)
        elif key in _LIST_KEYS:
            fields[key] = _format_value(_split_items(f"{fields[key]}\n{text}"))
        else:
            fields[key] = _format_value(_parse_value(key, text)) if _DEFAULTS[key] is False else text
    return fields


def _join_filters(first: str, second: str) -> str:
    try:
        return join_filters(first, second)
    except UserError:  # the preview reports the syntax error, and the form retains both filters for editing
        return f"({first}) ({second})"


def _get_text(form: FormData, key: str) -> str:
    return str(form.get(key, "")).strip()


def _split_items(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, re.split(r"[\r\n\t,;]", text)))))


def _parse_value(key: str, text: str) -> Any:
    """Return `text` unchanged if it does not have the key's type, so that `validate_recipe` reports the error."""
    if key in _LIST_KEYS:
        return _split_items(text)
    # Only the type is checked here: a number outside its range must reach `validate_recipe` as a number.
    is_number = _DEFAULTS[key] is None
    value_type: Any = int | float if is_number else type(_DEFAULTS[key])
    try:
        return TypeAdapter(value_type).validate_python(normalize_decimal(text) if is_number else text)
    except ValidationError:
        return text


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(value)
    return "true" if value is True else str(value or "")
