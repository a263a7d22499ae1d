"""The importer for ATIF trajectories, alone or in Harbor's trial directories."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pairsift.formats.harnesses.importer import UNSCORED_FIELD, HarnessImporter, PendingRun, build_runs, get_file_root
from pairsift.formats.importers.base import SkippedRow, SourceRun, register_importer
lazy from pairsift.core.harnesses.atif import convert_atif_call, get_tool_platform, infer_atif_coordinates
lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.runs.models import Run
lazy from pairsift.core.trajectories.models import compute_identity
lazy from pairsift.formats.harnesses import files
lazy from pairsift.formats.harnesses.harbor import find_field_tables, read_field_rows, read_trial_values
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.run_screenshots import load_screenshot
lazy from pairsift.formats.sources.split import Split

RUN_FILE = "trajectory.json"
# Continuations and subagents, such as trajectory.cont-1.json.
_AUXILIARY_FILE = re.compile(r"trajectory\.(cont|summarization)-.*\.json")


@register_importer
class AtifImporter(HarnessImporter):
    name = "atif"
    description = "ATIF trajectories, alone or in Harbor's TRIAL/agent/trajectory.json"
    signature = re.compile(rb'"schema_version"\s*:\s*"ATIF')
    accepts_any_file_name = True
    accepts_coordinates = True
    download_patterns = ("*verifier/reward.txt", "*agent/*.png", "*agent/*.jpg", "*agent/*.webp", "fields.*")

    def list_run_files(self, directory: Path, names: Sequence[str]) -> list[Path]:
        is_trial = "agent" in names and not {"verifier", "result.json", "trial.log"}.isdisjoint(names)
        return [directory / "agent" / RUN_FILE] if is_trial else []

    def complete_split(self, split: Split) -> Split:
        paths = [path for path in split.files if not _AUXILIARY_FILE.fullmatch(path.name)] or split.files
        names = ("result.json", "verifier/reward.txt", "verifier/reward.json")
        trial_files = [path.parent.parent / name for path in paths for name in names]
        return replace(split, files=paths, metadata_files=[*trial_files, *find_field_tables(split.directory)])

    def create_reader(self, split: Split, images: ImageReader) -> _Reader:
        return _Reader(split, images)

    def read_runs(self, split: Split, images: ImageReader) -> Iterator[SourceRun | SkippedRow]:
        reader = self.create_reader(split, images)
        yield from build_runs(split, reader)
        for run_id in sorted(reader.field_rows.keys() - reader.matched_ids):
            yield SkippedRow(f"run_id {run_id}", "it is in the table of fields, but matches no trajectory")


class _Reader:
    def __init__(self, split: Split, images: ImageReader) -> None:
        self.split, self.images, self.field_rows = split, images, read_field_rows(split.directory)
        self.matched_ids: set[str] = set()

    def __call__(self, path: Path) -> list[PendingRun]:
        return [("", partial(self.read_run, path))]

    def read_run(self, path: Path) -> Run:
        root = get_file_root(path.parent, self.split)
        values = read_trial_values(path.parent.parent) if path.parent.name == "agent" else {}
        if not path.exists() and values.get("error"):
            raise RolloutParseError(f"it crashed before it wrote {path.name} ({values['error'][:300]})")
        document = files.read_json(path, root, dict)
        records = list(_read_records(document, path, root))
        run_ids = [document.get("trajectory_id"), values.pop("run_id", None), document.get("session_id")]
        names = [*run_ids, str(path).removeprefix(f"{self.split.directory}/"), path.name, path.stem]
        if matched_id := next((name for name in names if name in self.field_rows), None):
            self.matched_ids.add(matched_id)
            values |= self.field_rows[matched_id]
        first_request = next((record for record in records if record["source"] == "user"), None)
        if not first_request or not (instruction := _join_text(first_request["message"])):
            raise RolloutParseError("it has no user step with an instruction")
        agent = document.get("agent") or {}
        model = next(filter(None, (entry.get("model_name") for entry in (*records, agent))), "")
        tools = {call["function_name"] for record in records for call in record.get("tool_calls") or ()}
        header = {
            "task_id": values.pop("task_id", None) or f"instruction-{compute_identity([instruction])[:12]}",
            "instruction": instruction,
            "model": values.pop("model", model),
            "return": values.pop("return", None),
            "checker_reason": values.pop("checker_reason", ""),
            "truncated": values.pop("truncated", False),
            "coordinates": str(self.split.options.coordinates or infer_atif_coordinates(tools, model)),
            "run_id": next(filter(None, run_ids), path.stem),
        }
        if platform := get_tool_platform(tools):
            header["platform"] = platform
        cause = values.pop(UNSCORED_FIELD, "no Harbor result or table of fields scores it")
        fields = {"agent": agent.get("name"), "session_id": document.get("session_id")}
        fields |= (document.get("final_metrics") or {}) | values
        if header["return"] is None:
            fields[UNSCORED_FIELD] = cause
        content = self._convert_records(records, first_request, path.parent, root)
        fields["scripted_step_count"] = sum(record.get("llm_call_count") == 0 for record in records) or None
        return Run.model_validate(header | content | {"fields": files.select_scalars(fields)})

    def _convert_records(
        self, records: list[dict[str, Any]], first_request: dict[str, Any], directory: Path, root: Path
    ) -> dict[str, Any]:
        """A step's screen is the last image since the previous step, and its observation is all the text after it."""
        steps: list[dict[str, Any]] = []
        image_path = None
        for record in records:
            contents = [result.get("content") for result in (record.get("observation") or {}).get("results") or ()]
            if record["source"] == "agent" and record.get("llm_call_count") != 0:
                steps.append(_build_step(record) | self._load_image("screenshot", image_path, directory, root))
                image_path = None
            elif record["source"] != "agent":
                contents.insert(0, record.get("message"))
            for content in contents:
                image_paths = [part["source"]["path"] for part in _list_parts(content) if part["type"] == "image"]
                image_path = image_paths[-1] if image_paths else image_path
                if steps and record is not first_request and record["source"] != "system":
                    steps[-1]["observation"] = "\n".join(filter(None, (steps[-1]["observation"], _join_text(content))))
        return {"steps": steps} | self._load_image("final_screenshot", image_path, directory, root)

    def _load_image(self, key: str, path: str | None, directory: Path, root: Path) -> dict[str, Any]:
        if path and "://" in path:
            raise RolloutParseError(f"its screenshot {path[:120]!r} is a URL, which pairsift does not download")
        return {key: load_screenshot(directory / path, root, self.images)} if path else {}


def _read_records(document: dict[str, Any], path: Path, root: Path) -> Iterator[dict[str, Any]]:
    """Yield the steps of `document` and of its continuations, which repeat earlier steps as copied context."""
    visited_names = {path.name}
    while True:
        yield from (record for record in document["steps"] if not record.get("is_copied_context"))
        if not (name := document.get("continued_trajectory_ref")) or name in visited_names:
            return
        visited_names.add(name)
        document = files.read_json(path.parent / name, root, dict)


def _build_step(record: dict[str, Any]) -> dict[str, Any]:
    message, calls = _join_text(record.get("message")), record.get("tool_calls") or ()
    step = {
        "text": message or record.get("reasoning_content") or "",
        "actions": [
            action for call in calls for action in convert_atif_call(call["function_name"], call.get("arguments") or {})
        ],
        "observation": "",
        "raw_reply": "\n".join(filter(None, (record.get("reasoning_content"), message))),
    }
    return step | {"raw_action": files.format_text(calls)} if calls else step


def _list_parts(content: Any) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _join_text(content: Any) -> str:
    return "\n".join(part["text"] for part in _list_parts(content) if part["type"] == "text").strip()
