"""The importer for OSWorld's results."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pairsift.formats.harnesses.importer import UNSCORED_FIELD, HarnessImporter, PendingRun, get_file_root
from pairsift.formats.importers.base import register_importer
lazy from pairsift.core.harnesses.osworld import Attempt, convert_osworld_action, find_scored_attempt, split_attempts
lazy from pairsift.core.harnesses.replies import extract_agent_text
lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.runs.models import Run
lazy from pairsift.errors import UserError
lazy from pairsift.formats.harnesses import files
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.run_screenshots import load_screenshot
lazy from pairsift.formats.sources.split import Split

RUN_FILE = "traj.jsonl"
RESULT_FILE = "result.txt"
OBSERVATION_TYPES = ("screenshot", "a11y_tree", "screenshot_a11y_tree", "som")
TASKS_DIRECTORY = "evaluation_examples/examples"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@register_importer
class OsworldImporter(HarnessImporter):
    name = "osworld"
    description = "OSWorld results as MODEL/DOMAIN/TASK/traj.jsonl, with the benchmark's task files"
    signature = re.compile(rb'"screenshot_file"\s*:|^\{"Error"\s*:')
    accepts_tasks = True
    download_patterns = ("*traj.jsonl", "*result.txt", "*step_*_*.png")

    def list_run_files(self, directory: Path, names: Sequence[str]) -> list[Path]:
        has_crashed = _UUID.fullmatch(directory.name) and all(name.endswith((".log", ".png", ".txt")) for name in names)
        return [directory / RUN_FILE] if RUN_FILE in names or has_crashed else []

    def complete_split(self, split: Split) -> Split:
        if (tasks := split.options.tasks) and not tasks.is_dir():
            raise UserError(f"--tasks {tasks} is not a directory. Give OSWorld's {TASKS_DIRECTORY}.")
        task_files = _index_task_files(split)
        if not any(file.parent.name in task_files or b'"instruction"' in files.read_head(file) for file in split.files):
            cause = f"{tasks} has no task file of these runs" if tasks else "OSWorld's results hold no instructions"
            raise UserError(
                f"{cause}, such as {split.files[0].parent.name}.json. Give OSWorld's {TASKS_DIRECTORY} with --tasks, "
                f"or put {TASKS_DIRECTORY} beside the results directory and import the directory of both."
            )
        result_files = [file.with_name(RESULT_FILE) for file in split.files]
        return replace(split, metadata_files=[*result_files, *task_files.values()])

    def create_reader(self, split: Split, images: ImageReader) -> Callable[[Path], Iterable[PendingRun]]:
        return _Reader(split, images).read_file


class _Reader:
    def __init__(self, split: Split, images: ImageReader) -> None:
        self.split, self.images, self.task_files = split, images, _index_task_files(split)

    def read_file(self, path: Path) -> Iterator[PendingRun]:
        root = get_file_root(path.parent, self.split)
        records = _read_records(path, root)
        attempts = split_attempts(records)
        scored_attempt = find_scored_attempt(attempts)
        instruction = next((record["instruction"] for record in records if record.get("instruction")), None)
        for number, attempt in enumerate(attempts, 1):
            fields: dict[str, Any] = {"attempt": number} if len(attempts) > 1 else {}
            if attempt is not scored_attempt:
                fields[UNSCORED_FIELD] = f"the task was rerun, and {RESULT_FILE} can belong to another attempt"
            name = f"attempt-{number}" if len(attempts) > 1 else ""
            yield name, partial(self._build_run, path.parent, root, attempt, instruction, fields)

    def _build_run(
        self, directory: Path, root: Path, attempt: Attempt, instruction: str | None, fields: dict[str, Any]
    ) -> Run:
        if not attempt.turns:
            raise RolloutParseError(
                f"it crashed before its first step ({attempt.error[:300]})" if attempt.error else "it has no steps"
            )
        domain = directory.parent.name
        task_file = self.task_files.get(f"{domain}/{directory.name}") or self.task_files.get(directory.name)
        if task_file:
            instruction = files.read_json(task_file, task_file.parent, dict)["instruction"]
            domain = task_file.parent.name if task_file.parent != self.split.options.tasks else domain
        elif not instruction:
            raise RolloutParseError(f"its task file {directory.name}.json was not found")
        score = None
        if UNSCORED_FIELD not in fields:
            try:
                score = files.parse_score(files.read_text(directory / RESULT_FILE, root), RESULT_FILE)
            except RolloutParseError as error:
                fields[UNSCORED_FIELD] = str(error)
        # Each record's screenshot shows the result of its action, so it is the screen of the next turn.
        names = [attempt.first_screenshot, *(turn[-1]["screenshot_file"] for turn in attempt.turns)]
        *screenshots, final_screenshot = (
            load_screenshot(directory / name, root, self.images) if name else None for name in names
        )
        steps: list[dict[str, Any]] = [
            _build_step(turn) | {"screenshot": screenshot}
            for turn, screenshot in zip(attempt.turns, screenshots, strict=True)
        ]
        has_ended = attempt.turns[-1][-1].get("done") or steps[-1]["actions"][-1].get("action") == "terminate"
        return Run.model_validate(
            {
                "task_id": directory.name,
                "instruction": instruction,
                "model": _parse_model_id(directory, self.split),
                "return": score,
                "platform": "desktop",
                "environment": "osworld",
                "truncated": score is not None and not has_ended,
                "coordinates": "pixels",
                "fields": files.select_scalars({"app": domain, "error": attempt.error} | fields),
                "final_screenshot": final_screenshot,
                "steps": steps,
            }
        )


def _read_records(path: Path, root: Path) -> list[dict[str, Any]]:
    """A line that is not JSON was being written when the runner was killed, and so ends its attempt."""
    records = []
    lines = [line for line in files.read_text(path, root).split("\n") if line.strip()]
    for line in lines:
        try:
            records.append(files.parse_json(line, f"a line of {RUN_FILE}", dict))
        except RolloutParseError:
            # After it, the steps of two attempts cannot be told apart.
            if line is not lines[-1] or path.with_name(RESULT_FILE).exists():
                raise
            records.append({"Error": f"the last line of {RUN_FILE} is truncated"})
    return records


def _build_step(turn: list[dict[str, Any]]) -> dict[str, Any]:
    reply = turn[0].get("response")
    return {
        "text": extract_agent_text(reply),
        "actions": [action for record in turn for action in convert_osworld_action(record["action"])],
        "raw_reply": files.format_text(reply),
        "raw_action": "\n".join(files.format_text(record["action"]) for record in turn),
    }


def _index_task_files(split: Split) -> dict[str, Path]:
    """Return the task files by id and by DOMAIN/id, from `--tasks` or else from beside the results."""
    if tasks := split.options.tasks:
        directories = [tasks, tasks / "examples", tasks / TASKS_DIRECTORY]
    else:
        model_directories = {file.parent.parent.parent for file in split.files}
        parents = {split.directory, *(parent for path in model_directories for parent in _list_results_parents(path))}
        directories = [parent / TASKS_DIRECTORY for parent in sorted(parents)]
    task_ids = {file.parent.name for file in split.files}
    paths = [path for directory in directories for glob in ("*.json", "*/*.json") for path in directory.glob(glob)]
    return {
        key: path
        for path in sorted(paths)
        if path.stem in task_ids
        for key in (path.stem, f"{path.parent.name}/{path.stem}")
    }


def _find_observation_directory(model_directory: Path) -> Path | None:
    """A model id has at most three parts, as in openrouter/OWNER/NAME."""
    return next((parent for parent in model_directory.parents[:3] if parent.name in OBSERVATION_TYPES), None)


def _list_results_parents(model_directory: Path) -> Sequence[Path]:
    """Return RESULTS and its parent, for RESULTS/ACTION_SPACE/OBSERVATION_TYPE/MODEL."""
    observation_directory = _find_observation_directory(model_directory)
    return observation_directory.parents[1:3] if observation_directory else ()


def _parse_model_id(directory: Path, split: Split) -> str:
    model_directory = directory.parent.parent
    if observation_directory := _find_observation_directory(model_directory):
        return model_directory.relative_to(observation_directory).as_posix()
    return files.derive_model_id(model_directory, split)
