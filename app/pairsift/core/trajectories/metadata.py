"""Parse and update a trajectory's metadata JSON, and parse task ids."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

PERTURBED_TASK_PATTERN = re.compile(r"perturb_(?P<evaluation>osworld_(?P<app>.+)_[0-9a-f]{8})_[0-9a-f]{8}")
EVALUATION_TASK_PATTERN = re.compile(r"osworld_(?P<app>.+)_[0-9a-f]{8}")
# Keys under `others` that an export sets itself.
_MANAGED_KEYS = ("episode_return", "original_return", "shortened", "paired_task_id")
_MAX_DEPTH = 16


@dataclass(frozen=True, slots=True)
class TrajectoryMetadata:
    """A value that is missing or has an unexpected type is parsed as the field's default."""

    is_valid: bool = False
    model: str = ""
    environment: str = ""
    platform: str = ""
    terminated: bool | None = None
    tags: tuple[str, ...] = ()
    task_id: str = ""
    # The spelling of `task_id` that a pairing gave the row.
    paired_task_id: str = ""
    episode_return: float | None = None
    checker_reason: str = ""
    # From `others.fields`. It takes precedence over the app that the task id names.
    app: str = ""
    truncated: bool = False
    uses_later_format: bool = False
    # From `others.shortened`: the content identity after steps were removed, and the identity before that.
    truncated_identity: str = ""
    parent_identity: str = ""
    # The parent's index of each remaining step. Empty if only trailing steps were removed.
    kept_steps: tuple[int, ...] = ()


def parse_metadata(text: str | None) -> TrajectoryMetadata:
    metadata = parse_json_object(text)
    if metadata is None:
        return TrajectoryMetadata()
    others, dims = _get_object(metadata, "others"), metadata.get("dims")
    terminated, task_id, reasons = others.get("terminated"), others.get("task_id"), others.get("exclude_reason")
    shortened = _get_object(others, "shortened")
    kept_steps = shortened.get("kept_steps")
    has_kept_steps = isinstance(kept_steps, list) and all(type(step) is int and step >= 0 for step in kept_steps)
    tags = map(_coerce_text, reasons) if isinstance(reasons, list) else _coerce_text(reasons).split(",")
    return TrajectoryMetadata(
        is_valid=True,
        model=_coerce_text(others.get("model_id")),
        environment=_coerce_text(others.get("env_id")),
        platform=_coerce_text(dims[0] if isinstance(dims, list) and dims else metadata.get("platform")),
        terminated=terminated if isinstance(terminated, bool) else None,
        tags=tuple(tag.strip() for tag in tags if tag.strip()),
        task_id=str(task_id) if type(task_id) is int else _coerce_text(task_id),
        paired_task_id=_coerce_text(others.get("paired_task_id")),
        episode_return=_coerce_float(others.get("episode_return")),
        checker_reason=_coerce_text(others.get("checker_reason")),
        app=_coerce_text(_get_object(others, "fields").get("app")),
        truncated=others.get("truncated") is True,
        uses_later_format="dims" in metadata or "metadata_kind" in metadata,
        truncated_identity=_coerce_text(shortened.get("identity")),
        parent_identity=_coerce_text(shortened.get("parent")),
        kept_steps=tuple(shortened["kept_steps"]) if has_kept_steps else (),
    )


def parse_json_object(text: str | None) -> dict[str, Any] | None:
    try:
        value = json.loads(text or "")
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def parse_app_name(task_id: str) -> str:
    """Return the app of an OSWorld id or of an `app.task` id, otherwise ""."""
    if match := PERTURBED_TASK_PATTERN.fullmatch(task_id) or EVALUATION_TASK_PATTERN.fullmatch(task_id):
        return match["app"]
    app, dot, _ = task_id.partition(".")
    return app if dot else ""


def parse_evaluation_task_id(task_id: str) -> str:
    """Return the id of the evaluation task that a perturbed task was derived from, otherwise ""."""
    match = PERTURBED_TASK_PATTERN.fullmatch(task_id)
    return match["evaluation"] if match else ""


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON escapes allow but UTF-8 cannot encode, with "?"."""
    return text.encode(errors="replace").decode()


def update_metadata_others(text: str | None, **values: object) -> str:
    """Merge `values` into `others`, because the upstream loader rejects unknown top-level keys."""
    metadata = parse_json_object(text) or {}
    return json.dumps(metadata | {"others": _get_object(metadata, "others") | values})


def set_episode_return(text: str | None, episode_return: float) -> str | None:
    """Store the initial return as `others.original_return`. A `text` that is not a JSON object is unchanged."""
    metadata = parse_json_object(text)
    if metadata is None:
        return text
    others = _get_object(metadata, "others")
    original_return = others.get("original_return", others.get("episode_return"))
    return update_metadata_others(text, episode_return=episode_return, original_return=original_return)


def clear_stale_metadata(text: str | None, is_stale: Callable[[str, Any], bool]) -> str | None:
    """Set stale values to null. If there are none, `text` is returned byte for byte."""
    metadata = parse_json_object(text)
    if metadata is None:
        return text
    # Other nested values are configuration, such as tool schemas.
    cleared = metadata | {
        key: None for key, value in metadata.items() if isinstance(value, int | float) and is_stale(key, value)
    }
    if isinstance(others := metadata.get("others"), dict):
        user_values = {key: value for key, value in others.items() if key not in _MANAGED_KEYS}
        cleared["others"] = others | clear_stale_json(user_values, is_stale)
    return text if cleared == metadata else json.dumps(cleared)


def clear_stale_json(value: Any, is_stale: Callable[[str, Any], bool], name: str = "") -> Any:
    """Set stale values to null at any depth of objects. `is_stale` gets each value's dotted name, and the value."""
    if isinstance(value, dict) and name.count(".") < _MAX_DEPTH:
        return {key: clear_stale_json(child, is_stale, f"{name}.{key}") for key, child in value.items()}
    return None if is_stale(name, value) else value


def _get_object(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _coerce_float(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def _coerce_text(value: object) -> str:
    return replace_surrogates(value) if isinstance(value, str) else ""
