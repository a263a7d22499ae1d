"""The `swift` export format: step pairs for ms-swift."""

from typing import Any

from pairsift.services.exports.exporters.base import register_exporter
from pairsift.services.exports.exporters.chat_base import ChatPairExporter
lazy from pairsift.core.exports.chat_pairs import TOOL_CLOSE, TOOL_OPEN, ChatPair
lazy from pairsift.core.exports.trainer_templates import TrainerTemplates


@register_exporter
class SwiftExporter(ChatPairExporter):
    name = "swift"
    description = "The step where the sides part, for ms-swift"
    card_text = """\
A row is the step at which a pair's two runs part, or a step that a curator corrected, as `messages` that end with the
chosen response, and a `rejected_response`. `swift.yaml` has the settings with which ms-swift leaves the text and the
screenshots unchanged. Check its `model` first: ms-swift runs the code in that repository."""
    sort_key = 60
    causes = ChatPairExporter.causes | {
        "not_swift": "its turns do not alternate, or its text holds a tag that ms-swift replaces"
    }
    config_name = "swift.yaml"
    train_command = "swift rlhf"
    reserved_tags = (
        *("<image>", "<video>", "<audio>", "<img>", "<bbox>", "<ref-object>", "<cot-process>", "<start-image>"),
        *("{{QUERY}}", "{{ROUND0}}", "{{ROUND1}}"),
    )

    def convert_messages(self, pair: ChatPair) -> dict[str, Any]:
        # `rejected_response` replaces all messages after the last user message, so tool responses are user messages.
        turns = [
            ("user", TOOL_OPEN + text + TOOL_CLOSE) if role == "tool" else (role, text) for role, text in pair.turns
        ]
        turns = [("system", pair.system)] * bool(pair.system) + turns + [("assistant", pair.chosen)]
        messages = [{"role": role, "content": text} for role, text in turns]
        return {"messages": messages, "rejected_response": pair.rejected}

    def build_config(self, splits: list[str], templates: TrainerTemplates) -> dict[str, Any]:
        return {
            "model": self.plan.source_model,
            "use_hf": True,
            # Otherwise ms-swift asks ModelScope whether the model is current, even with `use_hf`.
            "check_model": False,
            "template": templates.swift,
            "system": "",
            "add_non_thinking_prefix": False,
            "preserve_thinking": True,
            "max_length": self.max_length,
            # Otherwise ms-swift silently replaces a record that it cannot encode.
            "strict": True,
            "dataset": "data/train.jsonl",
            **({"val_dataset": "data/validation.jsonl"} if "validation" in splits else {}),
            "rlhf_type": "dpo",
            "tuner_type": "lora",
        }
