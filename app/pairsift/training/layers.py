"""The layers of Qwen and Llama models, computed with the models' own modules.

They differ from transformers' in that attention continues a prefix with gradients, the decoder's residual stream and
the logits are float32, and the operations around attention are compiled on a GPU.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

# cuDNN builds an attention kernel for each sequence length, so lengths are padded to a multiple of this.
ATTENTION_LENGTH_MULTIPLE = 256

# Each has the shape (tokens, heads, head size).
KeysAndValues = tuple[Tensor, Tensor]


def run_decoder_layer(
    layer: Any, hidden: Tensor, rotation: tuple[Tensor, Tensor], prefix: list[KeysAndValues], rows: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, limited to `rows` if given, and the keys and values of the tokens in `hidden`."""
    queries, keys, values = _call_compiled(_project_decoder_inputs, layer, hidden, *rotation)
    all_keys, all_values = (torch.cat(parts) for parts in zip(*prefix, (keys, values), strict=True))
    attended = _attend_causally(queries, all_keys, all_values)
    if rows is None:
        return _call_compiled(_project_decoder_outputs, layer, hidden, attended), keys, values
    return _project_decoder_outputs(layer, hidden[rows], attended[rows]), keys, values


def compute_token_logps(head: Any, hidden: Tensor, targets: Tensor) -> Tensor:
    with torch.autocast(hidden.device.type, enabled=False):
        weights = {name: weight.float() for name, weight in head.named_parameters()}
        return -functional.cross_entropy(torch.func.functional_call(head, weights, hidden), targets, reduction="none")


@contextmanager
def replace_vision_layers(tower: Any, call_layer: Callable[..., Any]) -> Iterator[None]:
    """Make Qwen3-VL's `tower` take one image faster. Each block runs as `call_layer(function, *arguments)`."""
    for block in tower.blocks:
        block.forward = lambda hidden, position_embeddings, block=block, **_: call_layer(
            _run_vision_block, block, hidden, *position_embeddings
        )
    tower.patch_embed.forward = partial(_embed_patches, tower.patch_embed.proj)
    try:
        yield
    finally:
        for module in (*tower.blocks, tower.patch_embed):
            del module.forward


def _project_decoder_inputs(layer: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    attention, normalized = layer.self_attn, layer.input_layernorm(hidden)
    queries, keys, values = (
        projection(normalized).unflatten(1, (-1, attention.head_dim))
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    if hasattr(attention, "q_norm"):
        queries, keys = attention.q_norm(queries.float()), attention.k_norm(keys.float())
    return _rotate_heads(queries, cos, sin).to(values.dtype), _rotate_heads(keys, cos, sin).to(values.dtype), values


def _project_decoder_outputs(layer: Any, hidden: Tensor, attended: Tensor) -> Tensor:
    hidden = hidden + layer.self_attn.o_proj(attended)
    output: Tensor = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
    return output


def _attend_causally(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """`queries` belong to the last positions of `keys`."""
    length, prefix_length = len(keys), len(keys) - len(queries)
    if keys.is_cuda and keys.dtype == torch.float32:  # no fused float32 kernel supports grouped queries
        keys, values = (tensor.repeat_interleave(queries.shape[1] // keys.shape[1], 1) for tensor in (keys, values))
    if prefix_length > len(queries):
        return _attend(queries, keys, values, attn_mask=causal_lower_right(len(queries), length))
    # The fastest kernels take only a square mask, which is worth the unused queries of a short prefix.
    padding = -length % ATTENTION_LENGTH_MULTIPLE if keys.is_cuda else 0
    queries = functional.pad(queries, (0, 0, 0, 0, prefix_length, padding))
    keys, values = (functional.pad(tensor, (0, 0, 0, 0, 0, padding)) for tensor in (keys, values))
    return _attend(queries, keys, values, is_causal=True)[prefix_length:length]


def _attend(queries: Tensor, keys: Tensor, values: Tensor, **mask: Any) -> Tensor:
    is_grouped = queries.shape[1] != keys.shape[1]
    queries, keys, values = (tensor[None].transpose(1, 2) for tensor in (queries, keys, values))
    attended = functional.scaled_dot_product_attention(queries, keys, values, enable_gqa=is_grouped, **mask)
    return attended.squeeze(0).transpose(0, 1).flatten(1)


def _rotate_heads(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Apply the rotary position embedding in float32."""
    first, second = heads.float().chunk(2, dim=-1)
    return heads * cos[:, None] + torch.cat((-second, first), dim=-1) * sin[:, None]


def _embed_patches(convolution: Any, pixels: Tensor) -> Tensor:
    """The convolution's kernel covers a whole patch, so it equals this faster matrix product."""
    return functional.linear(pixels, convolution.weight.flatten(1), convolution.bias)


def _run_vision_block(block: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    attended = _attend(*_call_compiled(_project_vision_inputs, block, hidden, cos, sin))
    output: Tensor = _call_compiled(_project_vision_outputs, block, hidden, attended)
    return output


def _project_vision_inputs(block: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    queries, keys, values = block.attn.qkv(block.norm1(hidden)).unflatten(1, (3, block.attn.num_heads, -1)).unbind(1)
    queries, keys = (_rotate_heads(heads, cos, sin).to(values.dtype) for heads in (queries, keys))
    return queries, keys, values.contiguous()


def _project_vision_outputs(block: Any, hidden: Tensor, attended: Tensor) -> Tensor:
    hidden = hidden + block.attn.proj(attended)
    output: Tensor = hidden + block.mlp(block.norm2(hidden))
    return output


def _call_compiled(function: Callable[..., Any], layer: Any, *tensors: Tensor) -> Any:
    """One compiled graph serves all layers and all token counts."""
    if not tensors[0].is_cuda:
        return function(layer, *tensors)
    for tensor in tensors:
        torch._dynamo.maybe_mark_dynamic(tensor, 0)
    return _compile_function(function)(layer, *tensors)


@cache
def _compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    # GPU images without Triton or the C compiler that it requires are common.
    return torch.compile(function, disable=not (find_spec("triton") and shutil.which("gcc")))
