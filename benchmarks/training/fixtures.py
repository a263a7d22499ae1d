"""A Qwen3-VL with random weights, pairs from a parquet file, and the training code of any commit on Python 3.12."""

import __future__

import hashlib
import importlib.abc
import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pyarrow.parquet as pq
import torch
import transformers

# The shape of Qwen3-VL-4B-Instruct, and a narrow one for a CPU. In both, vision is about 35% of a step's operations.
# Layers, hidden size, MLP size, heads, key-value heads and head size.
TEXT_SHAPES = {"4b": (36, 2560, 9728, 32, 8, 128), "narrow": (3, 64, 256, 2, 1, 32)}
# Layers, hidden size, MLP size, heads and DeepStack layers.
VISION_SHAPES = {"4b": (24, 1024, 4096, 16, [5, 11, 17]), "narrow": (1, 16, 64, 1, [0])}
MAX_IMAGE_TOKEN_COUNT = 16384
LOADED_MODULES = re.compile(r"pairsift\.(training\.(?!dataset)\w+|.*errors|core\.(dpo|scores)|.*progress|utils\.files)")


class SourceImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the trainer from `app_directory`, and mocks the rest of pairsift, which requires Python 3.15."""

    def __init__(self, app_directory):
        self._app_directory = app_directory

    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_loader(name, self, is_package=True) if name.startswith("pairsift") else None

    def exec_module(self, module):
        if not LOADED_MODULES.fullmatch(module.__name__):
            module.__getattr__ = MagicMock().__getattr__
            return
        path = self._app_directory / f"{module.__name__.replace('.', '/')}.py"
        source = re.sub(r"(?m)^lazy ", "", path.read_text())
        exec(compile(source, path, "exec", __future__.annotations.compiler_flag), module.__dict__)


def install_importer(app_directory):
    sys.meta_path.insert(0, SourceImporter(app_directory))


def write_model_directory(directory, tokenizer_directory, shape):
    """Write everything but the weights."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_directory)
    text_names = "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads"
    text = dict(zip((*text_names, "head_dim"), TEXT_SHAPES[shape], strict=True)) | {"vocab_size": 151936}
    sections = [size * text["head_dim"] // 128 for size in (24, 20, 20)]
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": sections, "mrope_interleaved": True}
    vision_names = "depth", "hidden_size", "intermediate_size", "num_heads", "deepstack_visual_indexes"
    vision = dict(zip(vision_names, VISION_SHAPES[shape], strict=True)) | {"out_hidden_size": text["hidden_size"]}
    transformers.Qwen3VLConfig(
        text_config=text | {"rope_parameters": rope},
        vision_config=vision,
        image_token_id=tokenizer.convert_tokens_to_ids("<|image_pad|>"),
        tie_word_embeddings=True,
    ).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    size = {"shortest_edge": 32 * 32, "longest_edge": MAX_IMAGE_TOKEN_COUNT * 32 * 32}
    processor = transformers.Qwen2VLImageProcessorPil(
        size=size, patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3
    )
    processor.save_pretrained(directory)


def create_model(directory, device, dtype):
    """The weights are bfloat16 values in every `dtype`, as those of a published checkpoint are."""
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.Qwen3VLForConditionalGeneration(transformers.AutoConfig.from_pretrained(directory))
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().to(dtype)
    if not hasattr(model, "activation_checkpointing_enable"):  # its name before transformers 5.27
        model.activation_checkpointing_enable = model.gradient_checkpointing_enable
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    return model.eval()


@dataclass(frozen=True, eq=False)
class StepContent:
    prompt: str
    images: tuple[str, ...]
    response: str
    response_tokens: np.ndarray
    prompt_tokens: None = None

    @property
    def key(self):
        return hashlib.sha256(f"{self.prompt}{self.images}{self.response}".encode()).hexdigest()


def load_pairs(path, rows, encoder, directory):
    """Return objects that act as `TrainingPair`, and write their screenshots to `directory`."""
    from pairsift.training.encoding import ModelStep

    batches = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False).iter_batches(max(rows) + 1)
    pairs = []
    for row in next(batches).take(rows).to_pylist():
        names = [hashlib.sha256(image).hexdigest() for image in row["processed_images"]]
        for name, image in zip(names, row["processed_images"], strict=True):
            Path(directory, name).write_bytes(image)
        steps = []
        for step in row["steps"]:
            images = tuple(names[index] for index in step["image_indices"])
            content = StepContent(step["prompt"], images, step["response"], np.array(step["response_tokens"]))
            steps.append(ModelStep(content, encoder, directory.joinpath, "a step"))
        pairs.append(create_pair(steps[: row["n_chosen_steps"]], steps[row["n_chosen_steps"] :]))
    return pairs


def create_pair(chosen, rejected):
    ends = [False] * (len(chosen) - 1) + [True]
    return SimpleNamespace(chosen=chosen, rejected=rejected, steps=chosen + rejected, chosen_ends=ends)
