"""Loading a tokenizer through `transformers`, and encoding steps with it."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
lazy from huggingface_hub import errors, hf_hub_download
lazy from transformers import AutoTokenizer
lazy from transformers.utils.chat_template_utils import render_jinja_template

from pairsift.core.trajectories.prompts import TemplateRenderError
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.errors import UserError
from pairsift.formats.arrow.arrays import get_list_lengths, to_int64_array
from pairsift.formats.arrow.schema import TOKEN_IDS
from pairsift.formats.arrow.steps import decode_strings, get_step_fields, replace_step_fields
from pairsift.formats.tokenization.model_paths import create_load_error, resolve_model_directory

TURN_CACHE_SIZE = 4096


@dataclass(frozen=True)
class Tokenizer:
    # Omits parent directories, which an export must not disclose.
    name: str
    backend: Any
    # From config.json, if it exists beside the tokenizer.
    model_type: str = ""
    _turn_cache: dict[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    def encode(self, strings: Sequence[str]) -> list[list[int]]:
        """Encode each distinct string once, without adding special tokens."""
        distinct = list(dict.fromkeys(strings))
        if not distinct:
            return []
        encoded = self.backend(distinct, add_special_tokens=False, return_attention_mask=False, verbose=False)
        by_string = dict(zip(distinct, encoded["input_ids"], strict=True))
        return [by_string[string] for string in strings]

    def encode_prompts(self, prompts: Sequence[str]) -> list[np.ndarray]:
        """Like `encode`, with a cache of turns, because prompts repeat their system turn and history."""
        boundary = max(self._boundary_tokens, key=prompts[-1].count, default=None) if prompts else None
        turns = [_split_before(prompt, boundary) if boundary else [prompt] for prompt in prompts]
        if len(self._turn_cache) > TURN_CACHE_SIZE:
            self._turn_cache.clear()
        # A local copy, because another thread may clear the cache.
        ids_by_turn: dict[str, Any] = {turn: self._turn_cache.get(turn) for turn in chain.from_iterable(turns)}
        new_turns = [turn for turn, ids in ids_by_turn.items() if ids is None]
        for turn, ids in zip(new_turns, self.encode(new_turns), strict=True):
            self._turn_cache[turn] = ids_by_turn[turn] = np.array(ids, np.int64)
        return [np.concatenate([ids_by_turn[turn] for turn in prompt]) for prompt in turns]

    @cached_property
    def added_tokens(self) -> list[str]:
        return list(self.backend.get_added_vocab())

    @cached_property
    def _boundary_tokens(self) -> list[str]:
        """The template's added tokens at which text can be split without changing its encoding."""
        template, boundaries = str(self.backend.chat_template or ""), []
        for token in self.backend.added_tokens_decoder.values():
            text = token.content
            is_isolated = not (token.lstrip or token.single_word or token.normalized)
            if is_isolated and text in template and sum(text in other for other in self.added_tokens) == 1:
                sample = f" a {text}\n{text} b{text}c"
                sample_ids, *parts = self.encode([sample, *_split_before(sample, text)])
                if sample_ids == list(chain.from_iterable(parts)):
                    boundaries.append(text)
        return boundaries

    def split_into_tokens(self, text: str) -> tuple[list[int], list[str]]:
        """Return the token ids, and `text` split at token boundaries, but never within a character."""
        encoded = self.backend(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        offsets = sorted({0, len(text), *(end for _, end in encoded["offset_mapping"])})
        return encoded["input_ids"], [text[start:end] for start, end in pairwise(offsets)]

    def render_chat(self, chat: list[dict[str, Any]], add_generation_prompt: bool) -> str:
        """Like `apply_chat_template`, without its deep copy of `chat`."""
        try:
            texts = render_jinja_template([chat], add_generation_prompt=add_generation_prompt, **self._template_inputs)
            return str(texts[0][0])
        except Exception as error:  # a Jinja template can raise any exception
            raise TemplateRenderError(f"its chat template fails with {str(error)[:120]!r}") from error

    @cached_property
    def _template_inputs(self) -> dict[str, Any]:
        return {**self.backend.special_tokens_map, "chat_template": self.backend.get_chat_template()}

    def find_incompatibility(self, markers: TemplateMarkers, has_images: bool) -> str | None:
        """Return why this tokenizer cannot encode prompts rendered with `markers`, or None."""
        for marker in (markers.end, *((markers.image, markers.image_open, markers.image_close) if has_images else ())):
            if marker and len(self.encode([marker])[0]) != 1:
                return f"it has no token for {marker}"
        if self.backend.chat_template:
            turn = [{"role": "user", "content": [{"type": "text", "text": ""}] if has_images else ""}]
            try:
                rendered = self.render_chat(turn, add_generation_prompt=True)
            except TemplateRenderError as error:
                return str(error)
            if markers.assistant not in rendered:
                return f"its chat template does not open a response with {markers.assistant!r}"
        return None

    def require_compatible(self, markers: TemplateMarkers, has_images: bool) -> None:
        if reason := self.find_incompatibility(markers, has_images):
            raise UserError(f"{self.name} does not fit the stored prompts: {reason}. Use a tokenizer of their family.")


@lru_cache(maxsize=4)
def load_tokenizer(id_or_directory: str) -> Tokenizer:
    directory = resolve_model_directory(id_or_directory, "tokenizer")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # suppresses the warning that torch is not installed
    read_config = partial(_read_config, directory, id_or_directory)
    try:
        backend = AutoTokenizer.from_pretrained(str(directory or id_or_directory), trust_remote_code=False)
        # The processor's template supports images, so it takes precedence over the tokenizer's.
        backend.chat_template = read_config("chat_template.json").get("chat_template", backend.chat_template)
        model_type = str(read_config("config.json").get("model_type", ""))
    except Exception as error:  # transformers, tokenizers and huggingface_hub have no common exception class
        raise create_load_error("tokenizer", id_or_directory, error) from error
    return Tokenizer(directory.name if directory else id_or_directory, backend, model_type)


def _read_config(directory: Path | None, hub_id: str, name: str) -> dict[str, Any]:
    """Return {} if the model has no file `name`."""
    try:
        return dict(json.loads((directory / name if directory else Path(hf_hub_download(hub_id, name))).read_bytes()))
    except FileNotFoundError, errors.EntryNotFoundError:
        return {}


def _split_before(text: str, token: str) -> list[str]:
    first, *rest = text.split(token)
    return [first, *(token + piece for piece in rest)]


def reencode_steps(steps: pa.StructArray, tokenizer: Tokenizer) -> tuple[pa.StructArray, dict[str, np.ndarray]]:
    """Return `steps` with new tokens, and the indices of the changed steps by token field.

    A prompt with images has no tokens, because its placeholders are expanded at training time.
    """
    fields = get_step_fields(steps)
    image_counts = get_list_lengths(fields["image_indices"]).tolist()
    prompts = [None if image_counts[index] else text for index, text in enumerate(decode_strings(fields["prompt"]))]
    responses = decode_strings(fields["response"])
    encoded = {
        "response_tokens": _build_token_column(responses, tokenizer.encode(list(filter(None, responses)))),
        "prompt_tokens": _build_token_column(prompts, tokenizer.encode_prompts(list(filter(None, prompts)))),
    }
    changed = {name: _find_changed_indices(fields[name], tokens) for name, tokens in encoded.items()}
    # An unchanged field keeps its stored values, including a null in place of an empty list.
    return replace_step_fields(steps, **{name: encoded[name] for name in encoded if len(changed[name])}), changed


def _build_token_column(strings: Sequence[str | None], encoded: Sequence[Sequence[int] | np.ndarray]) -> pa.ListArray:
    """`encoded` has an entry for each string that is not empty."""
    lengths = map(len, encoded)
    values = to_int64_array(np.concatenate(encoded) if encoded else [])
    offsets = to_int64_array([0, *accumulate(next(lengths) if string else 0 for string in strings)])
    absent = to_int64_array([string is None for string in strings]).cast(pa.bool_())
    return pa.ListArray.from_arrays(offsets, values, type=TOKEN_IDS, mask=absent)


def _find_changed_indices(stored: pa.ListArray, encoded: pa.ListArray) -> np.ndarray:
    lengths = get_list_lengths(encoded)
    if np.array_equal(get_list_lengths(stored), lengths) and stored.flatten().equals(encoded.flatten()):
        return np.empty(0, np.int64)
    slices = ((stored.slice(index, 1), encoded.slice(index, 1)) for index in range(len(encoded)))
    return np.flatnonzero([not old.flatten().equals(new.flatten()) for old, new in slices])
