"""Locating, fingerprinting, loading and saving a checkpoint: a full model or a PEFT adapter."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import xxhash
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
lazy from peft import PeftModel

from pairsift.errors import UserError
from pairsift.formats.tokenization.model_paths import create_load_error, resolve_model_directory, summarize_error
from pairsift.training.encoding import Encoder
from pairsift.training.objective import find_dropout_rates

# The files that can affect a score. Pickled weights are never loaded.
MODEL_FILES = ("*.safetensors", "*.json", "*.txt", "*.model", "*.jinja")
# The subset that determines a model's inputs.
ENCODER_FILES = ("*token*", "*processor_config.json", "chat_template.*", "vocab.*", "merges.txt", "*.model")
WEIGHT_FILES = ("*.safetensors", "config.json", "adapter_config.json")


@dataclass(frozen=True)
class Checkpoint:
    # A Hub id, or an absolute path.
    address: str
    directory: Path
    # The base model of an adapter.
    base: Checkpoint | None = None

    @property
    def name(self) -> str:
        """Omits parent directories, which a score file must not disclose."""
        return self.directory.name if Path(self.address).is_absolute() else self.address

    @cached_property
    def encoder(self) -> Encoder:
        if self.base:
            return self.base.encoder
        with _translate_load_errors(self.address):
            return Encoder(self.directory, self.name)

    def compute_fingerprint(self, dtype: torch.dtype) -> str:
        """Hash the files' contents and `dtype`, so that an overwritten checkpoint counts as another model."""
        digest = xxhash.xxh3_128((self.base.compute_fingerprint(dtype) if self.base else str(dtype)).encode())
        for path in self._list_files(WEIGHT_FILES + ENCODER_FILES):
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, xxhash.xxh3_128).digest())
        return digest.hexdigest()

    def load(self, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32) -> Any:
        """Sets dropout rates to 0, because dropout would make a pair's margin random."""
        with _translate_load_errors(self.address):
            if self.base:
                model: Any = PeftModel.from_pretrained(self.base.load(device, dtype), self.directory, is_trainable=True)
            else:
                model_class: Any = AutoModelForImageTextToText if self.encoder.supports_images else AutoModelForCausalLM
                model, loading_info = model_class.from_pretrained(
                    self.directory, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
                )
                if missing := sorted(loading_info["missing_keys"]):
                    raise ValueError(f"it has no weights for {missing[0]}")
        for _, module, attribute in find_dropout_rates(model):
            setattr(module, attribute, 0.0)
        return model.to(device).eval()

    def save(self, model: Any, output_directory: Path) -> None:
        """Save `model`, which was loaded from this checkpoint, in the format of transformers or PEFT."""
        if adapters := getattr(model, "peft_config", None):
            for adapter in adapters.values():
                adapter.base_model_name_or_path = (self.base or self).address
            model.save_pretrained(output_directory, save_embedding_layers=False)
            return
        model.save_pretrained(output_directory)
        for path in self._list_files(ENCODER_FILES):
            shutil.copyfile(path, output_directory / path.name)

    def _list_files(self, patterns: tuple[str, ...]) -> list[Path]:
        paths = {path for pattern in patterns for path in self.directory.glob(pattern)}
        return sorted(path for path in paths if path.is_file() and any(map(path.match, MODEL_FILES)))


def open_checkpoint(id_or_directory: str | Path) -> Checkpoint:
    """Download the model if it is on the Hub, without loading its weights."""
    address = str(id_or_directory)
    if directory := resolve_model_directory(address, "model"):
        address = str(directory)
    else:
        with _translate_load_errors(address):
            directory = Path(snapshot_download(address, allow_patterns=list(MODEL_FILES), ignore_patterns="*/*"))
    if not any(directory.glob("*.safetensors")):
        raise UserError(f"{address} holds no safetensors weights. Pass a model that was saved with save_pretrained.")
    if not (adapter := directory / "adapter_config.json").is_file():
        return Checkpoint(address, directory)
    with _translate_load_errors(address):
        base_address = json.loads(adapter.read_bytes())["base_model_name_or_path"]
    try:
        return Checkpoint(address, directory, open_checkpoint(str(base_address)))
    except UserError as error:
        message = f"The base model of the adapter {address} is unavailable: {error}"
        raise UserError(f"{message} If it has moved, set base_model_name_or_path in {adapter}.") from error


def resolve_dtype(device: torch.device, name: str | None, gpu_default: torch.dtype) -> torch.dtype:
    if name:
        return {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}[name]
    is_supported = device.type == "cuda" and (gpu_default != torch.bfloat16 or torch.cuda.is_bf16_supported(False))
    return gpu_default if is_supported else torch.float32


def resolve_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        message = f"The device {name} cannot be used ({summarize_error(error)})."
        raise UserError(f"{message} Pass cpu, cuda or cuda:N.") from error


@contextmanager
def translate_out_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(f"The GPU ran out of memory. Free it, use a smaller model, or {advice}.") from error


@contextmanager
def _translate_load_errors(address: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # transformers, safetensors, PEFT and huggingface_hub have no common exception class
        raise create_load_error("model", address, error) from error
