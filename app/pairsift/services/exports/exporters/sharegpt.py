"""The `sharegpt` export format: step pairs for LLaMA-Factory."""

import json
from typing import Any

from pairsift.services.exports.exporters.base import register_exporter
from pairsift.services.exports.exporters.chat_base import ChatPairExporter
lazy from pairsift.core.exports.chat_pairs import ChatPair
lazy from pairsift.core.exports.trainer_templates import TrainerTemplates

SPEAKERS = {"user": "human", "assistant": "gpt", "tool": "observation"}


@register_exporter
class ShareGptExporter(ChatPairExporter):
    name = "sharegpt"
    description = "The step where the sides part, for LLaMA-Factory"
    card_text = """\
A row is the step at which a pair's two runs part, or a step that a curator corrected, as `conversations` with a
`chosen` and a `rejected` reply. `llamafactory.yaml` sets the `template`, `cutoff_len` and `image_max_pixels` with
which LLaMA-Factory leaves the text and the screenshots unchanged. `dataset_info.json` names the splits."""
    sort_key = 50
    causes = ChatPairExporter.causes | {
        "not_sharegpt": "its turns do not alternate, or its text holds a tag that LLaMA-Factory replaces"
    }
    config_name = "llamafactory.yaml"
    train_command = "llamafactory-cli train"
    reserved_tags = ("<image>", "<video>", "<audio>", "{{idx}}")

    def convert_messages(self, pair: ChatPair) -> dict[str, Any]:
        return {
            "system": pair.system,
            "conversations": [{"from": SPEAKERS[role], "value": text} for role, text in pair.turns],
            "chosen": {"from": "gpt", "value": pair.chosen},
            "rejected": {"from": "gpt", "value": pair.rejected},
        }

    def build_config(self, splits: list[str], templates: TrainerTemplates) -> dict[str, Any]:
        # LLaMA-Factory enlarges an image below `image_min_pixels`, and rejects a maximum below that.
        image_limits = {"image_max_pixels": self.max_pixel_count, "image_min_pixels": 1}
        return {
            "model_name_or_path": self.plan.source_model,
            "template": templates.llama_factory,
            "default_system": "",
            "cutoff_len": self.max_length,
            **(image_limits if self.max_pixel_count else {}),
            "dataset_dir": ".",
            "dataset": "pairsift_train",
            **({"eval_dataset": "pairsift_validation"} if "validation" in splits else {}),
            "stage": "dpo",
            "do_train": True,
            "finetuning_type": "lora",
            "bf16": True,
        }

    def render_extra_files(self, splits: list[str]) -> dict[str, str]:
        columns = {"messages": "conversations", "chosen": "chosen", "rejected": "rejected", "system": "system"}
        columns |= {"images": "images"} if self.plan.has_images else {}
        entry = {"formatting": "sharegpt", "ranking": True, "columns": columns}
        info = {f"pairsift_{split}": {"file_name": f"data/{split}.jsonl", **entry} for split in splits}
        return {"dataset_info.json": json.dumps(info, indent=2) + "\n"} | super().render_extra_files(splits)
