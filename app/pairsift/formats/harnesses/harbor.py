"""Reading what ATIF does not record, the task id and the score, from Harbor's files or from a table of fields."""

from pathlib import Path
from typing import Any

from pairsift.core.rollouts.tool_calls import RolloutParseError
from pairsift.errors import UserError
from pairsift.formats.harnesses.files import parse_score, read_json, read_text
from pairsift.formats.harnesses.importer import UNSCORED_FIELD
lazy from pairsift.formats.field_tables import read_field_table

FIELD_TABLE_NAMES = ("fields.csv", "fields.tsv", "fields.jsonl", "fields.parquet")


def read_trial_values(directory: Path) -> dict[str, Any]:
    """Return the `task_id`, `run_id` and `return` of the trial in `directory`, where it has them, and its fields."""
    result = read_json(directory / "result.json", directory, dict) if (directory / "result.json").exists() else {}
    values = {"task_id": result.get("task_name") or _read_task_name(directory), "run_id": result.get("trial_name")}
    if exception := result.get("exception_info"):
        values["error"] = f"{exception.get('exception_type')}: {exception.get('exception_message')}"
        values["truncated"] = exception.get("exception_type") == "AgentTimeoutError"
    try:
        rewards = (result.get("verifier_result") or {}).get("rewards") or _read_rewards(directory)
        if len(rewards) > 1:
            values |= {f"reward_{name}": value for name, value in rewards.items() if name != "reward"}
            if "reward" not in rewards:
                raise RolloutParseError("the trial has several rewards, and none is named reward")
        values["return"] = parse_score(str(rewards.get("reward", *list(rewards.values())[:1])), "the trial")
    except RolloutParseError as error:
        values[UNSCORED_FIELD] = str(error)
    return values


def find_field_tables(directory: Path) -> list[Path]:
    return [directory / name for name in FIELD_TABLE_NAMES if (directory / name).is_file()]


def read_field_rows(directory: Path) -> dict[str, dict[str, Any]]:
    """Return the non-null values of the tables of fields in `directory`, by `run_id`."""
    rows: dict[str, dict[str, Any]] = {}
    for path in find_field_tables(directory):
        try:
            table = read_field_table(path.read_bytes())
        except UserError as error:
            raise UserError(f"{path.name}: {error}") from error
        if "run_id" not in table.columns:
            raise UserError(f"{path.name} has no run_id column. Add one with each trajectory's session_id.")
        for row in table.iter_rows(named=True):
            run_id, values = row.pop("run_id"), {name: value for name, value in row.items() if value is not None}
            if run_id is not None and rows.setdefault(str(run_id), values) != values:
                raise UserError(f"{path.name} has different values for the run_id {run_id!r}. Keep one row.")
    return rows


def _read_task_name(directory: Path) -> str:
    """An interrupted trial has no result.json, but it has its configuration."""
    if not (directory / "config.json").exists():
        return ""
    task = read_json(directory / "config.json", directory, dict).get("task") or {}
    return str(task.get("name") or Path(task.get("path") or "").name)


def _read_rewards(directory: Path) -> dict[str, Any]:
    if (path := directory / "verifier/reward.json").exists():
        return read_json(path, directory, dict)
    return {"reward": read_text(directory / "verifier/reward.txt", directory)}
