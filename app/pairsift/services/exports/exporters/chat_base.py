"""`ChatPairExporter`: the base of formats with step pairs as JSON Lines of messages, and a trainer's YAML file."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

lazy import yaml

from pairsift.services.exports.exporters.base import RecordSelector, SplitTarget, StepPairExporter
lazy from pairsift.core.exports.chat_pairs import ChatPair, build_chat_pair
lazy from pairsift.core.exports.trainer_templates import TrainerTemplates, select_trainer_templates
lazy from pairsift.core.trajectories.prompts import TemplateRenderError
lazy from pairsift.formats.exports.json_lines import write_json_lines
lazy from pairsift.formats.exports.screenshots import copy_screenshot, get_image_path
lazy from pairsift.services.exports.plan import ExportPlan
lazy from pairsift.services.exports.rows import ExportRow

LENGTH_MULTIPLE = 1024
# Both trainers pass these to transformers' `TrainingArguments`.
TRAINING_ARGUMENTS = {
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    "gradient_accumulation_steps": 8,
    "learning_rate": 5.0e-6,
    "num_train_epochs": 1,
    "logging_steps": 1,
}


class ChatPairExporter(StepPairExporter):
    # The trainer's configuration file, and the command that takes it.
    config_name: ClassVar[str]
    train_command: ClassVar[str]
    # Text that the trainer would replace.
    reserved_tags: ClassVar[tuple[str, ...]]
    writes_rendered_text = False
    outcomes = "corrections"
    writes_corrections = True

    def __init__(self, plan: ExportPlan) -> None:
        super().__init__(plan)
        # Over the written records.
        self.max_length = self.max_pixel_count = 0
        self._digest = hashlib.sha256()

    @abstractmethod
    def convert_messages(self, pair: ChatPair) -> dict[str, Any]:
        """Return the record's columns of text."""

    @abstractmethod
    def build_config(self, splits: list[str], templates: TrainerTemplates) -> dict[str, Any]:
        """Return the trainer's own settings. Paths are relative to the export."""

    def find_incompatibility(self, row: ExportRow, selector: RecordSelector) -> str | None:
        try:
            self.build_record(row, selector)
        except TemplateRenderError:
            return f"not_{self.name}"
        return None

    def build_record(self, row: ExportRow, selector: RecordSelector) -> ChatPair:
        return build_chat_pair(*row.get_step_pair(selector.side), selector.step or 0, self.reserved_tags)

    def write_split(self, records: Iterator[ChatPair], target: SplitTarget) -> None:
        path = target.output_directory / "data" / f"{target.split}.jsonl"
        write_json_lines(path, (self._convert_pair(pair, target) for pair in records))
        with path.open("rb") as file:
            self._digest.update(hashlib.file_digest(file, "sha256").digest())

    def _convert_pair(self, pair: ChatPair, target: SplitTarget) -> dict[str, Any]:
        """Return the JSON record. Also copies its screenshots, and updates the maxima."""
        self.max_length = max(self.max_length, (pair.compute_token_bound() // LENGTH_MULTIPLE + 1) * LENGTH_MULTIPLE)
        for image in pair.screenshots:
            self.max_pixel_count = max(self.max_pixel_count, image.width * image.height)
            copy_screenshot(self.get_screenshot_path(image.key), target.output_directory / get_image_path(image.key))
        images = {"images": [get_image_path(image.key) for image in pair.screenshots]} if self.plan.has_images else {}
        return self.convert_messages(pair) | images | {"task_id": pair.task_id, "step": pair.step}

    def render_extra_files(self, splits: list[str]) -> dict[str, str]:
        plan = self.plan
        templates = select_trainer_templates(plan.source_model, plan.dataset.coordinates, plan.has_images)
        config = self.build_config(splits, templates) | TRAINING_ARGUMENTS
        config |= {"eval_strategy": "epoch"} if "validation" in splits else {}
        # Outside the export, which must stay unedited, and unique to its data: LLaMA-Factory resumes from any
        # checkpoint that it finds there.
        config["output_dir"] = f"../dpo-{self._digest.hexdigest()[:8]}"
        header = f"# In this directory, run: {self.train_command} {self.config_name}\n"
        return {self.config_name: header + yaml.safe_dump(config, sort_keys=False)}

    def render_card_usage(self, model: str) -> str:
        return f"```sh\ncd path/of/this/dataset\n{self.train_command} {self.config_name}\n```"
