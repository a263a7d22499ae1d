"""The importer for MobileWorld's results directories and published bundles."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pairsift.formats.harnesses.importer import UNSCORED_FIELD, HarnessImporter, PendingRun, get_file_root
from pairsift.formats.importers.base import register_importer
lazy from pairsift.core.harnesses.mobileworld import ENDING_ACTIONS, convert_mobileworld_action
lazy from pairsift.core.harnesses.replies import extract_agent_text
lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.runs.models import Run
lazy from pairsift.formats.harnesses import files
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.run_screenshots import load_screenshot
lazy from pairsift.formats.sources.split import Split

RUN_FILE = "traj.json"
RESULT_FILE = "result.txt"
# The benchmark's emulator.
SCREEN_SIZE = (1080, 2400)
_BACKUP_SUFFIX = r"_backup_(\d[\d_]*)"
_RUN_FILE_NAME = re.compile(rf"traj({_BACKUP_SUFFIX})?\.json")
_RESULT = re.compile(r"\s*score:([^\n]*)(?:\s*reason:(.*))?", re.DOTALL | re.IGNORECASE)


@register_importer
class MobileworldImporter(HarnessImporter):
    name = "mobileworld"
    description = "MobileWorld results as TASK/traj.json, or its published MODEL.json.gz bundles"
    signature = re.compile(rb'"traj"\s*:\s*\[\s*\{[^\0]*?"task_goal"\s*:')
    accepts_any_file_name = True
    download_patterns = ("*.json.gz", "*result.txt", "*screenshots*/*-0-*.png")

    def list_run_files(self, directory: Path, names: Sequence[str]) -> list[Path]:
        if RUN_FILE not in names and "marked_screenshots" not in names:
            return []
        return [directory / name for name in sorted({RUN_FILE, *filter(_RUN_FILE_NAME.fullmatch, names)})[::-1]]

    def complete_split(self, split: Split) -> Split:
        result_files = [file.with_name(RESULT_FILE) for file in split.files]
        return replace(split, metadata_files=result_files, estimated_row_count=sum(map(_count_runs, split.files)))

    def create_reader(self, split: Split, images: ImageReader) -> Callable[[Path], Iterable[PendingRun]]:
        return _Reader(split, images).read_file


class _Reader:
    def __init__(self, split: Split, images: ImageReader) -> None:
        self.split, self.images = split, images

    def read_file(self, path: Path) -> Iterator[PendingRun]:
        if _RUN_FILE_NAME.fullmatch(path.name):
            yield "", partial(self._read_directory_run, path)
            return
        bundle = files.read_json(path, path.resolve().parent, dict)
        meta = bundle.pop("_meta", None) or {}
        screen_size = meta.get("original_width", SCREEN_SIZE[0]), meta.get("original_height", SCREEN_SIZE[1])
        name = re.sub(r"\.json(\.gz)?$", "", path.name, flags=re.IGNORECASE)
        for task_name, entry in bundle.items():
            header = {"model": name, "screen_size": screen_size}
            yield task_name, partial(_build_bundle_run, task_name, entry, header)

    def _read_directory_run(self, path: Path) -> Run:
        directory, root = path.parent, get_file_root(path.parent, self.split)
        log = files.read_json(path, root, dict)
        entry = log.get("0") or {}
        # `traj_backup_TIME.json` goes with `screenshots_backup_TIME`, and was never scored.
        backup_suffix = path.stem.removeprefix("traj")
        screenshot_directory = directory / f"screenshots{backup_suffix}"
        header: dict[str, Any] = {"model": files.derive_model_id(directory.parent, self.split)}
        task_name, steps = directory.name, _build_steps(entry)
        # The task's name is in its screenshots' names, which a renamed directory keeps.
        if first_screenshot := next(screenshot_directory.glob("*-0-*.png"), None):
            prefix = first_screenshot.name.rpartition("-0-")[0]
            task_name = prefix if not task_name.startswith(f"{prefix}_backup_") else task_name
            for step, record in zip(steps, entry["traj"], strict=True):
                screenshot_path = screenshot_directory / f"{prefix}-0-{record['step']}.png"
                step["screenshot"] = load_screenshot(screenshot_path, root, self.images)
        else:
            header["screen_size"] = SCREEN_SIZE
        try:
            if backup_suffix:
                raise RolloutParseError("the harness restarted this attempt")
            result: str | RolloutParseError = files.read_text(directory / RESULT_FILE, root)
        except RolloutParseError as error:
            result = error
        entry["token_usage"] = entry.get("token_usage") or log.get("token_usage")
        return _build_run(task_name + backup_suffix, entry, steps, result, header)


def _count_runs(path: Path) -> int:
    with suppress(RolloutParseError):
        return (
            1 if _RUN_FILE_NAME.fullmatch(path.name) else files.read_text(path, path.resolve().parent).count('"traj"')
        )
    return 1


def _build_bundle_run(task_name: str, entry: dict[str, Any], header: dict[str, Any]) -> Run:
    result = entry.get("result") or RolloutParseError("the bundle has no result for it")
    return _build_run(task_name, entry, _build_steps(entry), result, header)


def _build_run(
    task_name: str,
    entry: dict[str, Any],
    steps: list[dict[str, Any]],
    result: str | RolloutParseError,
    header: dict[str, Any],
) -> Run:
    """`result` is the text of result.txt, or the reason that there is none."""
    task_id, *backup_times = re.split(_BACKUP_SUFFIX, task_name)
    fields = (entry.get("token_usage") or {}) | {"backup": "".join(backup_times[-2:])}
    last_action = entry["traj"][-1].get("action") or {}
    if last_action.get("action_type") in ("unknown", "error_env"):
        fields["error"] = last_action.get("text")
    score, reason = None, ""
    try:
        if isinstance(result, RolloutParseError):
            raise result
        score_text, reason = match.groups("") if (match := _RESULT.match(result)) else (result, "")
        score = files.parse_score(score_text, RESULT_FILE)
    except RolloutParseError as error:
        fields[UNSCORED_FIELD] = str(error)
    return Run.model_validate(
        header
        | {
            "task_id": task_id,
            "instruction": entry["traj"][0]["task_goal"],
            "return": score,
            "checker_reason": reason.strip(),
            "platform": "mobile",
            "environment": "mobileworld",
            "truncated": score is not None and last_action.get("action_type") not in ENDING_ACTIONS,
            "coordinates": "pixels",
            "fields": files.select_scalars(fields),
            "steps": steps,
        }
    )


def _build_steps(entry: dict[str, Any]) -> list[dict[str, Any]]:
    if not (records := entry.get("traj")):
        raise RolloutParseError("it has no steps")
    steps = []
    # A record's `ask_user_response` and `tool_call` answer the previous action.
    successors: list[dict[str, Any]] = [*records[1:], {}]
    for record, successor in zip(records, successors, strict=True):
        reply, action = files.format_text(record.get("prediction")), record.get("action")
        results = (files.format_text(successor.get(key)) for key in ("ask_user_response", "tool_call"))
        steps.append(
            {
                "text": extract_agent_text(reply),
                "actions": [convert_mobileworld_action(action, reply)] if action else [],
                "observation": "\n".join(filter(None, results)),
                "raw_reply": reply,
                "raw_action": files.format_text(action),
            }
        )
    return steps
