"""Trading speed for memory only where the device has too little."""

from collections.abc import Callable
from typing import Any, Self

import psutil  # type: ignore[import-untyped]
import torch
from torch.utils.checkpoint import checkpoint

# Left free for fragmentation on a GPU, and for other programs and container limits on a CPU.
GPU_RESERVE_FRACTION = 0.06
CPU_RESERVE_FRACTION = 0.6
# Logits take 0.6 MB per token with Qwen's vocabulary.
LOGIT_CHUNK_SIZE = 512


class ActivationBudget:
    """Keeps a layer's activations while memory is free, and otherwise recomputes them in the backward pass.

    `token_count` is the length of the longest step. `recompute` overrides the choice for all layers.
    """

    def __init__(self, model: Any, token_count: int, recompute: bool | None) -> None:
        config = model.config.get_text_config()
        self._recompute, self._device = recompute, model.device
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        # What recomputing still takes: each layer's float32 input, its 16-bit keys and values with their gradients,
        # one layer's activations with their gradients, and the float32 output matrix with a chunk of logits.
        key_size = config.num_key_value_heads * model.get_decoder().layers[0].self_attn.head_dim
        token_bytes = config.num_hidden_layers * (4 * config.hidden_size + 8 * key_size) + 24 * config.intermediate_size
        head_bytes = 4 * config.vocab_size * (config.hidden_size + 3 * LOGIT_CHUNK_SIZE)
        self._minimum_bytes: int = token_count * token_bytes + head_bytes

    def call_layer(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if torch.is_grad_enabled() and (self._is_exhausted() if self._recompute is None else self._recompute):
            return call_without_saving(function, *arguments)
        return function(*arguments)

    def _is_exhausted(self) -> bool:
        gradient_bytes: int = sum(weight.nbytes for weight in self._weights if weight.grad is None)
        return get_spare_bytes(self._device) < self._minimum_bytes + gradient_bytes


def call_without_saving(function: Callable[..., Any], *arguments: Any) -> Any:
    """The backward pass calls `function` again, in place of saved activations."""
    if not torch.is_grad_enabled():
        return function(*arguments)
    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=False)


def get_spare_bytes(device: torch.device) -> float:
    if device.type != "cuda":
        memory = psutil.virtual_memory()
        return float(memory.available - CPU_RESERVE_FRACTION * memory.total)
    free_bytes, total_bytes = torch.cuda.mem_get_info(device)
    statistics = torch.cuda.memory_stats_as_nested_dict(device)
    cached_bytes = statistics["reserved_bytes"]["all"]["current"] - statistics["allocated_bytes"]["all"]["current"]
    return float(free_bytes + cached_bytes - GPU_RESERVE_FRACTION * total_bytes)


class GradientBuffer:
    """A context in which the weights' `grad` starts empty, so that it can be scaled after the backward passes.

    On exit, `grad` is what it was before plus what `add_gradients` added.
    """

    def __init__(self, model: Any) -> None:
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._totals: dict[Any, torch.Tensor] = {}

    def __enter__(self) -> Self:
        self._storage_device = device = self._weights[0].device
        # The totals wait in host memory unless they fit beside the new gradients and as many bytes of activations.
        required_bytes = sum(weight.nbytes * (3 if weight.grad is None else 2) for weight in self._weights)
        if device.type == "cuda" and get_spare_bytes(device) < required_bytes:
            self._storage_device = torch.device("cpu")
        for weight in self._weights:
            if weight.grad is not None:
                self._totals[weight], weight.grad = weight.grad.to(self._storage_device), None
        return self

    def add_gradients(self, factor: float, keep: bool = False) -> None:
        """Add `factor` times the weights' `grad` to the totals. With `keep`, `grad` continues to accumulate."""
        for weight in self._weights:
            if weight.grad is not None:
                total = weight.grad * factor
                if weight in self._totals:
                    total += self._totals[weight].to(weight.device)
                self._totals[weight] = total.to(self._storage_device) if keep else total
                if not keep:
                    weight.grad = None

    def __exit__(self, *_: object) -> None:
        for weight in self._weights:
            weight.grad = self._totals.pop(weight).to(weight.device) if weight in self._totals else None
