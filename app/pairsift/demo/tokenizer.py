"""The demo's tokenizer and chat template, saved in the format that `transformers` loads."""

import json
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Template
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from pairsift.core.rollouts.context_window import Message

END_OF_TURN = "<|im_end|>"
PADDING = "<|endoftext|>"
SPECIAL_TOKENS = [PADDING, "<|im_start|>", END_OF_TURN, "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]
_VOCABULARY_SIZE = 1024


def train_tokenizer(texts: Iterable[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    # One token per digit, as in Qwen, so that coordinates have realistic token counts.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY_SIZE,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def save_tokenizer(tokenizer: Tokenizer, directory: Path) -> None:
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": END_OF_TURN,
        "pad_token": PADDING,
        "clean_up_tokenization_spaces": False,
        "model_max_length": 32768,
    }
    directory.mkdir(exist_ok=True)
    (directory / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
    (directory / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
    (directory / "chat_template.jinja").write_text(_read_template_source(), encoding="utf-8")


def render_prompt(messages: list[Message]) -> str:
    return _load_template().render(messages=messages, add_generation_prompt=True)


def _read_template_source() -> str:
    return files("pairsift.demo").joinpath("chat_template.jinja").read_text(encoding="utf-8")


@cache
def _load_template() -> Template:
    template: Template = Template(_read_template_source())
    return template
