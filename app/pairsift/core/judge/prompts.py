"""Building the chat completion requests for one task's runs, within the model's context."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any

from pairsift.core.judge.instructions import build_system_message
from pairsift.core.judge.replies import build_reply_schema
from pairsift.core.judge.transcripts import (
    DETAIL_LEVELS,
    DetailLevel,
    JudgedRun,
    build_run_records,
    encode_record,
    select_screenshots,
)
from pairsift.core.trajectories.models import Screenshot, compute_identity
from pairsift.core.trajectories.token_estimate import estimate_token_count

# With 3 screenshots a run, a request stays below every endpoint's image limit.
MAX_RUNS_PER_REQUEST = 6
MAX_IMAGE_SIDE = 1024
# Qwen2.5-VL's rate, which is close to that of OpenAI's and Anthropic's models.
_PIXELS_PER_TOKEN = 28 * 28
# Gemma's rate, which is the same for any size.
_FIXED_IMAGE_TOKEN_COUNT = 256
_MAX_REPLY_TOKEN_COUNT = 16_384
# Other tokenizers need more tokens than the estimate.
_ESTIMATE_MARGIN = 1.15
# More than 2 runs are split into two requests instead of omitting steps.
_COMPLETE_LEVEL_COUNT = 3


@dataclass(frozen=True)
class PromptOptions:
    model: str
    rubric_question: str
    context_tokens: int
    max_screenshots: int

    @property
    def reply_token_count(self) -> int:
        """The part of the context that is reserved for the reply, which includes a model's reasoning."""
        return min(self.context_tokens // 4, _MAX_REPLY_TOKEN_COUNT)


@dataclass(frozen=True)
class JudgePrompt:
    options: PromptOptions
    task_id: str
    # (identity, step count) by the run's letter.
    runs: dict[str, tuple[str, int]]
    captioned_screenshots: list[tuple[str, Screenshot]]
    text: str

    @cached_property
    def key(self) -> str:
        """The cache key and batch `custom_id`: a hash of the runs, the model and everything that the model reads."""
        body = self.build_body(lambda screenshot: screenshot.key)
        return compute_identity([json.dumps(self.runs), body["model"], json.dumps(body["messages"])])

    @cached_property
    def text_token_count(self) -> int:
        captions = (caption for caption, _ in self.captioned_screenshots)
        return sum(
            map(estimate_token_count, (build_system_message(self.options.rubric_question), *captions, self.text))
        )

    @property
    def image_token_counts(self) -> list[int]:
        sizes = (compute_image_size(screenshot) for _, screenshot in self.captioned_screenshots)
        return [math.ceil(width * height / _PIXELS_PER_TOKEN) for width, height in sizes]

    @property
    def min_image_token_count(self) -> int:
        return sum(min(count, _FIXED_IMAGE_TOKEN_COUNT) for count in self.image_token_counts)

    @property
    def token_count(self) -> int:
        return self.text_token_count + sum(self.image_token_counts)

    @property
    def fits_context(self) -> bool:
        return self.token_count * _ESTIMATE_MARGIN <= self.options.context_tokens - self.options.reply_token_count

    def build_body(self, get_image_url: Callable[[Screenshot], str]) -> dict[str, Any]:
        """There is no `temperature` or `seed`, since some hosted models reject them."""
        parts: list[dict[str, Any]] = []
        for caption, screenshot in self.captioned_screenshots:
            parts.append({"type": "text", "text": caption})
            parts.append({"type": "image_url", "image_url": {"url": get_image_url(screenshot)}})
        # The text is one part and comes last, because Ollama drops the oldest parts that exceed its context.
        content = [*parts, {"type": "text", "text": self.text}] if parts else self.text
        schema = build_reply_schema(list(self.runs), has_rubric=bool(self.options.rubric_question))
        return {
            "model": self.options.model,
            "messages": [
                {"role": "system", "content": build_system_message(self.options.rubric_question)},
                {"role": "user", "content": content},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "judgement", "strict": True, "schema": schema},
            },
            "max_completion_tokens": self.options.reply_token_count,
        }


def compute_image_size(screenshot: Screenshot) -> tuple[int, int]:
    scale = min(1, MAX_IMAGE_SIDE / max(screenshot.size))
    return max(1, round(screenshot.width * scale)), max(1, round(screenshot.height * scale))


def split_evenly[T](items: Sequence[T], group_count: int) -> list[Sequence[T]]:
    """If `items` are sorted by return, each group gets both high and low returns to compare."""
    return [items[offset::group_count] for offset in range(group_count)]


def build_prompts(task_id: str, runs: Sequence[JudgedRun], options: PromptOptions) -> Iterator[JudgePrompt]:
    """Yield prompts that hold each of `runs` once. If one run alone is too long, `fits_context` is false."""
    for level in DETAIL_LEVELS[: _COMPLETE_LEVEL_COUNT if len(runs) > 2 else None]:
        prompt = _build_prompt(task_id, runs, options, level)
        if prompt.fits_context:
            break
    if prompt.fits_context or len(runs) == 1:
        yield prompt
        return
    for group in split_evenly(runs, 2):
        yield from build_prompts(task_id, group, options)


def _build_prompt(task_id: str, runs: Sequence[JudgedRun], options: PromptOptions, level: DetailLevel) -> JudgePrompt:
    # Ordered by identity, so that a run's position says nothing about its return.
    labelled = dict(zip(ascii_uppercase, sorted(runs, key=lambda run: run.identity), strict=False))
    instruction = labelled["A"].trajectory.instruction
    records: list[dict[str, Any]] = [{"instruction": instruction}]
    screenshots = []
    for label, run in labelled.items():
        records += build_run_records(label, run, level, instruction)
        selected = select_screenshots(run.trajectory, min(level.screenshot_count, options.max_screenshots))
        screenshots += [(f"Run {label}, {caption}:", screenshot) for caption, screenshot in selected]
    text = "\n".join((*map(encode_record, records), f"End of the data. Reply for the runs {', '.join(labelled)}."))
    step_counts = {label: (run.identity, run.original_step_count) for label, run in labelled.items()}
    return JudgePrompt(options, task_id, step_counts, screenshots, text)
