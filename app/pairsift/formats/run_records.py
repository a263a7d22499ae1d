"""Parsing one object of `runs.jsonl` into a `Run`, and loading its screenshots."""

from collections.abc import Callable, Set
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pairsift.core.rollouts.tool_calls import RolloutParseError
from pairsift.core.runs.models import Run, RunStep
from pairsift.core.trajectories.models import Screenshot
from pairsift.formats.images import ImageReader
from pairsift.formats.run_screenshots import load_screenshot

_RUN_KEYS = frozenset({*Run.model_fields, "return"})
_STEP_KEYS = frozenset(RunStep.model_fields)
# Without the key on the right, the key on the left is taken for a misspelling: the step would lose its meaning.
_MISNAMED_STEP_KEYS = {
    **dict.fromkeys(("action", "tool_calls"), "actions"),
    **dict.fromkeys(("image", "screenshots", "screenshot_path", "screenshot_file"), "screenshot"),
}


def parse_run_record(record: object, directory: Path, root: Path, images: ImageReader) -> Run:
    """Screenshot paths are relative to `directory`, and must stay inside `root`. Raises `RolloutParseError`."""

    def load_path(path: object) -> Screenshot | None:
        if not isinstance(path, str):
            raise RolloutParseError(f"a screenshot must be a path, not {type(path).__name__}")
        return load_screenshot(directory / path.replace("\\", "/"), root, images) if path else None

    if not isinstance(record, dict):
        raise RolloutParseError("it is not a JSON object")
    values = _normalize_keys(record, _RUN_KEYS)
    for key in ("platform", "coordinates"):
        if isinstance(values.get(key), str):
            values[key] = values[key].strip().lower()
    # Spreadsheets and pandas write a missing value as "" or NaN.
    for key in ("return", "platform", "coordinates", "truncated", "screen_size"):
        if key in values and values[key] == "":
            del values[key]
    if isinstance(values.get("steps"), list):
        values["steps"] = [_parse_step(step, load_path) for step in values["steps"]]
    if "final_screenshot" in values:
        values["final_screenshot"] = load_path(values["final_screenshot"])
    try:
        return Run.model_validate(values)
    except ValidationError as error:
        raise RolloutParseError(describe_validation_error(error)) from None


def _parse_step(step: object, load_path: Callable[[object], Screenshot | None]) -> object:
    if not isinstance(step, dict):
        return step
    values = _normalize_keys(step, _STEP_KEYS)
    for key in sorted(values.keys() & _MISNAMED_STEP_KEYS.keys()):
        if _MISNAMED_STEP_KEYS[key] not in values:
            raise RolloutParseError(f"a step has the key {key!r}, but no {_MISNAMED_STEP_KEYS[key]!r}")
    if "screenshot" in values:
        values["screenshot"] = load_path(values["screenshot"])
    return values


def _normalize_keys(record: dict[str, Any], known_keys: Set[str]) -> dict[str, Any]:
    """Match `known_keys` in any letter case, and drop those whose value is null or NaN."""
    values = {}
    for key, value in record.items():
        if (known_key := key.strip().lower()) not in known_keys:
            values[key] = value
        elif value is not None and value == value:
            if known_key in values:
                raise RolloutParseError(f"it has the key {known_key!r} twice")
            values[known_key] = value
    return values


def describe_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    location = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in details["loc"]).lstrip(".")
    if details["type"] == "missing":
        return f"it has no {location}"
    message = details["msg"].removeprefix("Value error, ").removesuffix(" or instance of RunStep")
    return f"its {location} is {details['input']!r:.60} ({message[:1].lower()}{message[1:]})"
