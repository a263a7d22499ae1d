"""The importer for MobileGym's run directories."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pairsift.formats.harnesses.importer import UNSCORED_FIELD, HarnessImporter, PendingRun, get_file_root
from pairsift.formats.importers.base import register_importer
lazy from pairsift.core.harnesses.mobilegym import convert_mobilegym_action, describe_judge_findings
lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.runs.models import Run
lazy from pairsift.formats.harnesses import files
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.run_screenshots import load_screenshot
lazy from pairsift.formats.sources.file_listing import is_inside_source, is_visible
lazy from pairsift.formats.sources.split import Split

RUN_FILE = "trajectory.json"
META_FILE = "meta.json"
RESULTS_FILE = "results.jsonl"
# The simulator's default.
SCREEN_SIZE = (1080, 2400)
_RESULT_FIELDS = ("suite", "trial_id", "progress", "false_complete", "overdue_termination", "difficulty")


@register_importer
class MobilegymImporter(HarnessImporter):
    name = "mobilegym"
    description = "MobileGym runs with meta.json, results.jsonl and trajectory/"
    signature = re.compile(rb'"action_data"\s*:|"is_success"\s*:')
    download_patterns = ("*results.jsonl", "*trajectory/*/step_*")

    def list_run_files(self, directory: Path, names: Sequence[str]) -> list[Path]:
        """results.jsonl comes last, and stands for the results that have no episode directory."""
        if META_FILE not in names:
            return []
        if RESULTS_FILE in names:
            episodes = sorted(path for path in directory.glob("trajectory/*/") if is_visible(path.name))
            return [*(episode / RUN_FILE for episode in episodes), directory / RESULTS_FILE]
        return [directory / RUN_FILE] if directory.parent.name == "trajectory" else []

    def complete_split(self, split: Split) -> Split:
        directories = sorted({_get_run_directory(file) for file in split.files})
        return replace(
            split, metadata_files=[path / name for path in directories for name in (META_FILE, RESULTS_FILE)]
        )

    def create_reader(self, split: Split, images: ImageReader) -> Callable[[Path], Iterable[PendingRun]]:
        return _Reader(split, images).read_file


@dataclass
class _Result:
    """The part of a line of results.jsonl that is imported."""

    episode_key: str | None
    step_count: int | None
    error: str
    values: dict[str, Any]
    has_episode: bool = False


class _Reader:
    def __init__(self, split: Split, images: ImageReader) -> None:
        self.split, self.images = split, images
        # The current run directory, its meta.json, and its results by task id and trial.
        self.directory: Path | None = None
        self.meta: dict[str, Any] = {}
        self.results: dict[tuple[str, int], list[_Result]] = {}
        self.damaged_line_numbers: list[int] = []

    def read_file(self, path: Path) -> Iterator[PendingRun]:
        if (directory := _get_run_directory(path)) != self.directory:
            self._load_run_directory(directory)
        if path.name == RUN_FILE:
            root = get_file_root(path.parent, self.split)
            episode = files.read_json(path.with_name(META_FILE), root, dict)
            yield "", partial(self._read_episode, path.parent, root, self.meta, episode, self._find_result(episode))
            return
        for number in self.damaged_line_numbers:
            yield f"line-{number}", partial(_raise_parse_error, "it is truncated or not a result")
        for (task_id, trial), results in self.results.items():
            for result in results:
                if not result.has_episode:
                    cause = f" ({result.error[:300]})" if result.error else ""
                    yield f"{task_id}-t{trial}", partial(_raise_parse_error, f"it has no recorded steps{cause}")

    def _load_run_directory(self, directory: Path) -> None:
        self.directory, self.results, self.damaged_line_numbers = None, defaultdict(list), []
        root, path = get_file_root(directory, self.split), directory / RESULTS_FILE
        if not (directory / META_FILE).is_file():
            raise RolloutParseError(f"the {META_FILE} above trajectory/, which declares the coordinates, is missing")
        self.meta = files.read_json(directory / META_FILE, root, dict)
        if path.is_file() and is_inside_source(path, root):
            with path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    try:
                        if line.strip():
                            record = files.parse_json(line, RESULTS_FILE, dict)
                            self.results[record["id"], record.get("trial_id", 0)].append(_parse_result(record))
                    except RolloutParseError, KeyError, TypeError, AttributeError:
                        self.damaged_line_numbers.append(number)
        self.directory = directory

    def _read_episode(
        self, directory: Path, root: Path, meta: dict[str, Any], episode: dict[str, Any], result: _Result | None
    ) -> Run:
        records = files.read_json(directory / RUN_FILE, root, list)
        if not records:
            raise RolloutParseError(
                f"it has no steps ({result.error[:300]})" if result and result.error else "it has no steps"
            )
        if result and result.step_count in (None, len(records)):
            values = result.values
        else:
            cause = "its result has another number of steps" if result else f"{RESULTS_FILE} has no result for it"
            values = {"fields": {UNSCORED_FIELD: cause}}
        coordinate_space = meta.get("coord_space", "norm_0_1000")
        # Physical points refer to the screen before the recorder scales its screenshots.
        screenshot_scale = meta.get("screenshot_scale") or 1
        scales = {"norm_0_1000": 1, "norm_0_1": 1000, "physical": screenshot_scale}
        if coordinate_space not in scales:
            raise RolloutParseError(f"its coord_space {coordinate_space!s:.40} is none of {', '.join(scales)}")
        steps = [self._build_step(record, directory, root, scales[coordinate_space]) for record in records]
        header: dict[str, Any] = {"coordinates": "pixels" if coordinate_space == "physical" else "grid"}
        if coordinate_space == "physical" and not any("screenshot" in step for step in steps):
            screen_size = meta.get("physical_size") or SCREEN_SIZE
            header["screen_size"] = [round(length * screenshot_scale) for length in screen_size]
        header |= {
            "task_id": episode["task_id"],
            "instruction": episode["task_name"],
            "model": meta.get("model_name") or meta.get("agent") or "",
            "platform": "mobile",
            "environment": "mobilegym",
        }
        return Run.model_validate(header | values | {"steps": steps})

    def _find_result(self, episode: dict[str, Any]) -> _Result | None:
        """A rerun overwrites the episode's directory, so the last result is its own."""
        results = self.results.get((episode["task_id"], episode.get("trial_id", 0)), [])
        key = episode.get("episode_key")
        results = [result for result in results if not (key and result.episode_key) or result.episode_key == key]
        # Episodes with a key have separate directories, which results without one cannot be matched to.
        if not results or (key and len(results) > 1 and not results[-1].episode_key):
            return None
        results[-1].has_episode = True
        return results[-1]

    def _build_step(self, record: dict[str, Any], directory: Path, root: Path, scale: float) -> dict[str, Any]:
        name, data = record["action_type"], record.get("action_data") or {}
        step: dict[str, Any] = {
            "text": "\n".join(dict.fromkeys(filter(None, (record.get("thought"), record.get("explain"))))),
            "actions": convert_mobilegym_action(name, data, scale),
            "raw_action": files.format_text({"action_type": name, "action_data": data}),
        }
        if record.get("summary"):
            step["summary"] = record["summary"]
        if (reply_name := record.get("model_response_path")) and (directory / reply_name).exists():
            step["raw_reply"] = files.read_text(directory / reply_name, root)
        if record.get("screenshot"):
            step["screenshot"] = load_screenshot(directory / record["screenshot"], root, self.images)
        return step


def _parse_result(record: dict[str, Any]) -> _Result:
    execution, judge = record.get("execution") or {}, record.get("judge") or {}
    error = files.format_text(execution.get("error") or judge.get("judge_error"))
    fields = {key: record.get(key) for key in _RESULT_FIELDS} | {"stop_reason": execution.get("stop_reason")}
    values = {"truncated": bool(execution.get("truncated")), "checker_reason": describe_judge_findings(record)}
    # The harness reports an error as no success, though the agent was not judged.
    if error or record.get("is_error"):
        fields |= {"error": error, UNSCORED_FIELD: "the environment or the judge failed"}
    else:
        values["return"] = float(record["is_success"])
    values["fields"] = files.select_scalars(fields)
    return _Result(record.get("episode_key"), execution.get("steps"), error, values)


def _get_run_directory(path: Path) -> Path:
    return path.parent if path.name == RESULTS_FILE else path.parent.parent.parent


def _raise_parse_error(reason: str) -> Run:
    raise RolloutParseError(reason)
