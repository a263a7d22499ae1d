"""Retokenization: rendering rows with the target model's chat template, and encoding them with its tokenizer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from pairsift.core.trajectories.coordinates import get_model_coordinates
from pairsift.core.trajectories.prompts import TemplateRenderError, parse_messages
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.errors import UserError
from pairsift.formats.arrow.hashing import hash_arrays
from pairsift.formats.arrow.steps import decode_strings, get_step_fields, replace_step_fields
from pairsift.formats.tokenization.chat_template import ChatTemplate, detect_call_syntax
from pairsift.formats.tokenization.tokenizers import Tokenizer, reencode_steps
from pairsift.schemas.exports import TokenStatistics
from pairsift.services.exports.rows import ExportRow

# Pairs that share a trajectory are usually adjacent, so a small cache is enough.
TRAJECTORY_CACHE_SIZE = 128
UNITS = {"grid": "a 0 to 1000 grid", "pixels": "pixels"}


class Retokenizer:
    """The constructor raises `UserError` for an incompatible model. `responses` is a sample of the data."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        source: TemplateMarkers,
        coordinates: str,
        has_images: bool,
        responses: Sequence[str],
    ) -> None:
        self.tokenizer, self.markers, self._source_markers = tokenizer, source, source
        # Keyed by the fields of `TokenStatistics`.
        self._counts: Counter[str] = Counter()
        self._cache: dict[tuple[str, bool], tuple[pa.StructArray, Counter[str]]] = {}
        try:
            _check_coordinates(tokenizer, coordinates)
            self._template = ChatTemplate(tokenizer) if tokenizer.backend.chat_template else None
            if self._template:
                _check_template(self._template, has_images, responses)
                self.markers = _select_output_markers(source, self._template.markers, has_images)
            elif reason := tokenizer.find_incompatibility(source, has_images):
                raise TemplateRenderError(f"it has no chat template, and {reason}")
        except TemplateRenderError as error:
            message = f"The data cannot be rendered for {tokenizer.name}: {error}. Choose another model."
            raise UserError(message) from error
        # Inside a message, the target model would read these strings as special tokens.
        self._reserved_markers = sorted({self.markers.end, self.markers.image} - {source.end, source.image})

    @property
    def statistics(self) -> TokenStatistics:
        return TokenStatistics(tokenizer=self.tokenizer.name, **self._counts)

    def retokenize_row(self, row: ExportRow) -> ExportRow:
        """Return `row` itself if nothing changes. A malformed row is only encoded, which requires equal markers."""
        is_malformed = row.stored.record.malformed
        if is_malformed and self.markers != self._source_markers:
            raise TemplateRenderError("it is malformed")
        sides, row_counts = {}, Counter[str]()
        for side, trajectory in row.sides.items():
            content, template = trajectory.content, None if is_malformed else self._template
            key = hash_arrays([content.steps]), is_malformed
            if key not in self._cache:
                if len(self._cache) >= TRAJECTORY_CACHE_SIZE:
                    del self._cache[next(iter(self._cache))]
                self._cache[key] = self._retokenize_steps(content.steps, f"{side} " * row.is_pair, template)
            steps, counts = self._cache[key]
            row_counts.update(counts)
            if (corrected_step := trajectory.corrected_step) is not None:
                corrected_step, counts = self._retokenize_steps(corrected_step, "corrected ", template)
                row_counts.update(counts)
            content = replace(content, steps=steps)
            sides[side] = replace(trajectory, content=content, corrected_step=corrected_step, markers=self.markers)
        is_changed = any(row_counts[f"changed_{name}"] for name in ("texts", "responses", "prompts"))
        self._counts.update(row_counts, changed_rows=is_changed)
        return replace(row, sides=sides) if is_changed else row

    def _retokenize_steps(
        self, steps: pa.StructArray, side_label: str, template: ChatTemplate | None
    ) -> tuple[pa.StructArray, Counter[str]]:
        fields = get_step_fields(steps)
        counts = Counter(steps=len(steps), tokens_before=len(fields["response_tokens"].flatten()))
        prompts, responses = ([text or "" for text in decode_strings(fields[name])] for name in ("prompt", "response"))
        for index, texts in enumerate(zip(prompts, responses, strict=True)):
            try:
                prompts[index], responses[index] = self._render_step(*texts, template) if template else texts
            except TemplateRenderError as error:
                raise TemplateRenderError(f"at {side_label}step {index + 1}, {error}") from error
            counts["changed_texts"] += (prompts[index], responses[index]) != texts
        if counts["changed_texts"]:
            steps = replace_step_fields(steps, prompt=pa.array(prompts), response=pa.array(responses))
        steps, changed_steps = reencode_steps(steps, self.tokenizer)
        counts["changed_responses"] = len(changed_steps["response_tokens"])
        counts["changed_prompts"] = len(changed_steps["prompt_tokens"])
        counts["tokens_after"] = len(get_step_fields(steps)["response_tokens"].flatten())
        return steps, counts

    def _render_step(self, prompt: str, response: str, template: ChatTemplate) -> tuple[str, str]:
        source, text = self._source_markers, prompt + response
        if marker := next((marker for marker in self._reserved_markers if marker in text), None):
            raise TemplateRenderError(f"its text contains {marker}, which this model reads as a special token")
        try:
            messages = parse_messages(prompt, response, source)
        except TemplateRenderError:
            if self.markers == source:  # a model of the source's family can read the text unchanged
                return prompt, response
            raise
        # Equal text keeps its stored prompt/response boundary, and its trailing newline or the lack of one.
        equal_texts = text, text + source.between
        if (chat_text := template.render_chat(messages)) in equal_texts:
            return prompt, response
        rendered = template.render_step(messages, chat_text)
        if self.markers.end != source.end and any(source.end + "\n" in part for part in rendered):
            raise TemplateRenderError("it has a message whose role is not system, user, assistant or tool")
        return (prompt, response) if "".join(rendered) in equal_texts else rendered


def _check_coordinates(tokenizer: Tokenizer, coordinates: str) -> None:
    target = get_model_coordinates(tokenizer.name) or get_model_coordinates(tokenizer.model_type)
    if target and target != coordinates:
        raise TemplateRenderError(f"its coordinates are in {UNITS[target]} and the data's in {UNITS[coordinates]}")


def _check_template(template: ChatTemplate, has_images: bool, responses: Sequence[str]) -> None:
    if has_images and not template.supports_images:
        raise TemplateRenderError("its chat template does not support images")
    for syntax, _ in Counter(filter(None, map(detect_call_syntax, responses))).most_common(1):
        if (target := template.call_syntax) and target != syntax:
            raise TemplateRenderError(f"it writes tool calls in {target} and the data in {syntax}")


def _select_output_markers(source: TemplateMarkers, target: TemplateMarkers, has_images: bool) -> TemplateMarkers:
    """For data without images, return `source` if only the image markers differ."""
    text_markers = replace(target, image=source.image, image_open=source.image_open, image_close=source.image_close)
    return source if text_markers == source and not has_images else target
