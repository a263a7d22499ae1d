"""A pass over several steps that computes each shared prefix, and encodes each screenshot, once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pairsift.training.encoding import Encoder, ModelStep, Tensors, map_in_workers
from pairsift.training.layers import KeysAndValues, compute_token_logps, replace_vision_layers, run_decoder_layer
from pairsift.training.memory import LOGIT_CHUNK_SIZE, ActivationBudget, call_without_saving
from pairsift.training.prefix_tree import Segment, build_segments, iterate_segments

MODEL_TYPES = ("qwen3_vl", "qwen3", "qwen2", "llama")
# The other types rotate a prefix differently for each sequence length.
ROPE_TYPES = ("default", "linear", "llama3", "yarn")

# Each step with its log-probability.
StepResults = Iterator[tuple[ModelStep, float]]


def supports_shared_pass(model: Any, encoder: Encoder) -> bool:
    """Whether `layers.py` computes the same function as the `forward` of `model`."""
    config, adapters = model.config.get_text_config(), getattr(model, "peft_config", {}).values()
    return (
        model.config.model_type in MODEL_TYPES
        and config.rope_parameters["rope_type"] in ROPE_TYPES
        and not getattr(config, "sliding_window", None)
        and all(adapter.peft_type == "LORA" and not adapter.alora_invocation_tokens for adapter in adapters)
        and len({weight.device for weight in model.parameters()}) == 1
        and (
            not encoder.supports_images
            or (encoder.has_patch_grid and type(model.get_encoder("image").patch_embed.proj) is torch.nn.Conv3d)
        )
    )


@dataclass(frozen=True)
class _Prefix:
    """What a segment needs of its ancestors."""

    # Lower than the token count after an image, which advances M-RoPE positions only by its longer side.
    next_position: int = 0
    # For each ancestor and layer. Detached, so that they collect the gradients of all descendants.
    states: list[list[KeysAndValues]] = field(default_factory=list)


@dataclass(frozen=True)
class _Screenshot:
    patches: Tensors
    # The input embeddings, then the DeepStack features that are added after the first layers. Detached likewise.
    features: Tensor


class SharedPass:
    """Walks the steps' prefix tree depth first, so that memory holds the activations of one step at most.

    A segment's backward pass follows those of its children, and a screenshot's follows those of its segments.
    """

    def __init__(self, model: Any, steps: Sequence[ModelStep]) -> None:
        self._model = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._steps = {step.key: step for step in steps}
        # A screenshot's tokens have a negative id of its own, so equal tokens mean equal inputs.
        self._image_tokens: dict[str, tuple[int, int]] = {}
        self._image_sources: dict[int, tuple[ModelStep, str]] = {}
        sequences = {key: self._build_sequence(step) for key, step in self._steps.items()}
        self._lengths = {key: len(sequence) for key, sequence in sequences.items()}
        self._roots = build_segments(sequences)
        segments = iterate_segments(self._roots)
        self._use_counts = Counter(image_id for segment in segments for image_id in _list_image_ids(segment))
        self._patches = map_in_workers(self._load_patches, list(self._use_counts))
        self._screenshots: dict[int, _Screenshot] = {}
        self._logps = dict.fromkeys(self._steps, 0.0)

    def run(self, coefficients: Mapping[str, float], recompute: bool | None = None) -> StepResults:
        self._coefficients, self._device = coefficients, self._model.device
        self._budget = ActivationBudget(self._model, max(self._lengths.values()), recompute)
        self._dtype = self._model.get_input_embeddings().weight.dtype
        if torch.is_autocast_enabled(self._device.type):
            self._dtype = torch.get_autocast_dtype(self._device.type)
        for root in self._roots:
            yield from self._visit_segment(root, _Prefix())

    def _build_sequence(self, step: ModelStep) -> np.ndarray:
        with step.translate_image_errors():
            for image in step.content.images:
                if image not in self._image_tokens:
                    image_id = -1 - len(self._image_tokens)
                    self._image_tokens[image] = (
                        image_id,
                        step.encoder.count_image_tokens(step.get_screenshot_path(image)),
                    )
                    self._image_sources[image_id] = step, image
            image_tokens = [self._image_tokens[image] for image in step.content.images]
            return step.encoder.build_sequence(step.content, image_tokens, step.location)

    def _load_patches(self, image_id: int) -> Tensors:
        step, image = self._image_sources[image_id]
        with step.translate_image_errors():
            patches = step.encoder.compute_patches(step.get_screenshot_path(image))
        if self._model.device.type == "cuda":
            with torch.cuda.device(self._model.device):  # a new thread's current device is the first
                patches["pixel_values"] = patches["pixel_values"].pin_memory()
        return patches

    def _visit_segment(self, segment: Segment, prefix: _Prefix) -> StepResults:
        image_ids = _list_image_ids(segment)
        screenshots = list(map(self._acquire_screenshot, image_ids))
        with torch.set_grad_enabled(any(map(self._coefficients.get, segment.keys))), self._create_autocast():
            logps, states, next_position = self._forward_segment(segment, prefix, screenshots)
            loss = (logps * logps.new_tensor([self._coefficients.get(key, 0.0) for key in segment.keys])).sum()
        for key, logp in zip(segment.keys, logps.tolist(), strict=True):
            self._logps[key] += logp
            if self._lengths[key] <= segment.end:
                yield self._steps[key], self._logps[key]
        detached = [(_detach_tensor(keys), _detach_tensor(values)) for keys, values in states]
        for child in segment.children:
            yield from self._visit_segment(child, _Prefix(next_position, [*prefix.states, detached]))
        gradients = [
            (state, leaf.grad)
            for layer_states, leaves in zip(states, detached, strict=True)
            for state, leaf in zip(layer_states, leaves, strict=True)
            if leaf.grad is not None
        ]
        if loss.requires_grad:
            self._run_backward([(loss, None), *gradients])
        for image_id in image_ids:
            self._release_screenshot(image_id)

    def _forward_segment(
        self, segment: Segment, prefix: _Prefix, screenshots: list[_Screenshot]
    ) -> tuple[Tensor, list[KeysAndValues], int]:
        """Return this segment's part of each step's log-probability, the states for its children and their position."""
        decoder, tokens = self._model.get_decoder(), torch.from_numpy(segment.tokens)
        positions = self._compute_positions(tokens, screenshots) + prefix.next_position
        rows, targets, target_counts = self._select_targets(segment)
        image_rows = (tokens < 0).nonzero()[:, 0].to(self._device)
        hidden = decoder.get_input_embeddings()(tokens.clamp(min=0).to(self._device)).float()
        deepstack_features: Sequence[Tensor] = ()
        if screenshots:
            embeddings, *deepstack_features = torch.cat([screenshot.features for screenshot in screenshots], dim=1)
            hidden = hidden.index_copy(0, image_rows, embeddings.float())
        with torch.autocast(self._device.type, enabled=False):
            rotation = tuple(part[0].clone() for part in decoder.rotary_emb(hidden, positions.to(self._device)))
        states = []
        for index, layer in enumerate(decoder.layers):
            layer_prefix = [ancestor[index] for ancestor in prefix.states]
            # Of the last layer's output, only the rows that predict a response token are used.
            is_trimmed = index == len(decoder.layers) - 1 >= len(deepstack_features)
            arguments = layer, hidden, rotation, layer_prefix, rows if is_trimmed else None
            hidden, keys, values = self._budget.call_layer(run_decoder_layer, *arguments)
            if segment.children:
                states.append((keys, values))
            if index < len(deepstack_features):
                hidden = hidden.index_add(0, image_rows, deepstack_features[index].float())
        hidden, head = decoder.norm(hidden if is_trimmed else hidden[rows]), self._model.get_output_embeddings()
        chunks = zip(torch.split(hidden, LOGIT_CHUNK_SIZE), torch.split(targets, LOGIT_CHUNK_SIZE), strict=True)
        token_logps = torch.cat([call_without_saving(compute_token_logps, head, *chunk) for chunk in chunks])
        logps = torch.stack([part.sum() for part in torch.split(token_logps, target_counts)])
        return logps, states, int(positions.max()) + 1

    def _compute_positions(self, tokens: Tensor, screenshots: list[_Screenshot]) -> Tensor:
        """Return positions from 0. A segment never starts inside an image, so an offset makes them the step's."""
        if screenshots:
            grids = torch.cat([screenshot.patches["image_grid_thw"] for screenshot in screenshots])
            positions: Tensor = self._model.model.get_rope_index(tokens[None], (tokens < 0).long()[None], grids)[0]
            return positions
        positions = torch.arange(len(tokens))[None]
        return positions.expand(3, 1, -1) if self._model.config.model_type == "qwen3_vl" else positions

    def _select_targets(self, segment: Segment) -> tuple[Tensor, Tensor, list[int]]:
        """Return the segment's rows that predict a response token, those tokens, and their count for each step."""
        rows, targets = [], []
        for key in segment.keys:
            response = self._steps[key].content.response_tokens
            positions = np.arange(self._lengths[key] - len(response), self._lengths[key])
            is_inside = (segment.start <= positions) & (positions < segment.end)
            rows.append(positions[is_inside] - segment.start)
            targets.append(response[is_inside])
        all_rows, all_targets = (torch.tensor(np.concatenate(parts), device=self._device) for parts in (rows, targets))
        return all_rows, all_targets.long(), list(map(len, rows))

    def _acquire_screenshot(self, image_id: int) -> _Screenshot:
        if image_id not in self._screenshots:
            patches = next(self._patches)
            with torch.no_grad():
                features = self._encode_patches(patches)
            is_trained = any(weight.requires_grad for weight in self._model.get_encoder("image").parameters())
            self._screenshots[image_id] = _Screenshot(patches, features.requires_grad_(is_trained))
        return self._screenshots[image_id]

    def _release_screenshot(self, image_id: int) -> None:
        self._use_counts[image_id] -= 1
        if not self._use_counts[image_id]:
            screenshot = self._screenshots.pop(image_id)
            if screenshot.features.grad is not None:
                self._run_backward([(self._encode_patches(screenshot.patches), screenshot.features.grad)])

    def _encode_patches(self, patches: Tensors) -> Tensor:
        tower, grid = self._model.get_encoder("image"), patches["image_grid_thw"].to(self._device)
        with self._create_autocast(), replace_vision_layers(tower, self._budget.call_layer):
            output = tower(patches["pixel_values"].to(self._device, non_blocking=True), grid_thw=grid)
        return torch.stack([output.pooler_output, *output.deepstack_features])

    def _run_backward(self, outputs_and_gradients: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        outputs, gradients = zip(*outputs_and_gradients, strict=True)
        with torch.autocast(self._device.type, enabled=False):
            torch.autograd.backward(outputs, gradients)

    def _create_autocast(self) -> torch.autocast:
        return create_autocast(self._device, self._dtype)


def create_autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # cache_enabled=False: a weight cast under no_grad must not be reused in a pass with gradients.
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)


def _list_image_ids(segment: Segment) -> list[int]:
    return [token for token, _ in groupby(segment.tokens.tolist()) if token < 0]


def _detach_tensor(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)
