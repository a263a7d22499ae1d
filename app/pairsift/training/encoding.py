"""Encoding a stored step as model inputs, with image placeholders expanded as the model's processor does."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig, AutoProcessor, AutoTokenizer

# The top-level name is a stub where torchvision is absent.
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from pairsift.errors import UserError

if TYPE_CHECKING:
    from pairsift.formats.arrow.scoring_steps import ScoringStep

# Threads that prepare inputs ahead of the model. Pillow, NumPy and the tokenizer release the GIL.
WORKER_COUNT = 6
# A screenshot recurs in the prompts of consecutive steps. Each entry takes about 60 MB.
IMAGE_CACHE_SIZE = WORKER_COUNT + 6

Tensors = dict[str, torch.Tensor]

_workers = ThreadPoolExecutor(WORKER_COUNT)
# Separate, because `_workers` wait for these.
_image_workers = ThreadPoolExecutor(WORKER_COUNT)


@dataclass(frozen=True)
class StepInputs:
    """The model's last `len(targets)` positions predict the response's tokens."""

    tensors: Tensors
    targets: torch.Tensor


class Encoder:
    """A model's tokenizer and image processor. Images are resized with Pillow, so inputs are reproducible."""

    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
        self.supports_images = hasattr(config, "vision_config")
        self._context_length = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(directory, trust_remote_code=False)
        if not self.supports_images:
            return
        self._image_id = config.image_token_id
        self._image_processor: Any = AutoImageProcessor.from_pretrained(
            directory, backend="pil", trust_remote_code=False
        )
        self._processor: Any = None
        # Qwen's full processor requires torchvision for video, so `_expand_on_grid` replaces it.
        if not type(self._image_processor).__name__.startswith("Qwen2VL"):
            self._processor = AutoProcessor.from_pretrained(directory, trust_remote_code=False)  # type: ignore[no-untyped-call]
            self._processor.image_processor = self._image_processor
        self._request_patches = lru_cache(IMAGE_CACHE_SIZE)(
            lambda path: _image_workers.submit(self.compute_patches, path)
        )

    @property
    def has_patch_grid(self) -> bool:
        """Whether `compute_patches` and `count_image_tokens` apply."""
        return self.supports_images and not self._processor and bool(self._image_processor.do_resize)

    def check_step(self, step: ScoringStep, location: str) -> None:
        """Raise `UserError` if `step` was tokenized for another model. No image is decoded."""
        reason = None
        if self._encode_text(step.response) != step.response_tokens.tolist():
            reason = "its tokenizer does not give the stored response tokens"
        elif step.images and not self.supports_images:
            reason = "it reads text only, and the step has screenshots"
        elif self.supports_images and (step.prompt + step.response).count(self._image_token) != len(step.images):
            reason = f"the step does not have one {self._image_token} for each screenshot"
        if reason:
            raise self._create_incompatibility_error(location, reason)

    def build_inputs(self, step: ScoringStep, images: list[Path], location: str) -> StepInputs:
        if not images:
            tensors = {"input_ids": torch.from_numpy(self.build_sequence(step, [], location))[None]}
        elif self._processor:
            tensors = self._run_processor(step, images, location)
        else:
            patches = [future.result() for future in list(map(self._request_patches, images))]
            tensors = {name: torch.cat([output[name] for output in patches]) for name in patches[0]}
            counts = tensors["image_grid_thw"].prod(dim=1) // self._image_processor.merge_size**2
            image_tokens = [(self._image_id, count) for count in counts.tolist()]
            ids = torch.from_numpy(self.build_sequence(step, image_tokens, location))[None]
            tensors |= {"input_ids": ids, "mm_token_type_ids": (ids == self._image_id).long()}
        return StepInputs(tensors, torch.tensor(step.response_tokens))

    def build_sequence(self, step: ScoringStep, image_tokens: list[tuple[int, int]], location: str) -> np.ndarray:
        """Return the input ids. `image_tokens` has the id and the count that replace each image's placeholder."""
        ids = np.array(self._encode_text(step.prompt), np.int64)
        if image_tokens:
            is_image, repeats = ids == self._image_id, np.ones_like(ids)
            ids[is_image], repeats[is_image] = zip(*image_tokens, strict=True)
            ids = ids.repeat(repeats)
        elif step.prompt_tokens is not None and not np.array_equal(ids, step.prompt_tokens):
            raise self._create_incompatibility_error(location, "its tokenizer does not give the stored prompt tokens")
        # The last token is only a target, not an input.
        ids = np.concatenate([ids, step.response_tokens[:-1]])
        self._check_length(len(ids), location)
        return ids

    def compute_patches(self, path: Path) -> Tensors:
        return dict(self._image_processor([_decode_image(path)], return_tensors="pt"))

    def count_image_tokens(self, path: Path) -> int:
        """Reads only the header. Qwen has one token per block of `merge_size` x `merge_size` patches."""
        with Image.open(path) as image:
            patch_count = self._image_processor.get_number_of_image_patches(image.height, image.width, {})
        return int(patch_count // self._image_processor.merge_size**2)

    def _run_processor(self, step: ScoringStep, images: list[Path], location: str) -> Tensors:
        batch = {"text": [step.prompt], "images": [list(map(_decode_image, images))]}
        tensors = dict(self._processor(**batch, add_special_tokens=False, return_tensors="pt"))
        response_input_ids = torch.tensor(step.response_tokens)[None, :-1]
        tensors.pop("attention_mask", None)
        tensors["input_ids"] = torch.cat([tensors["input_ids"], response_input_ids], dim=1)
        for name in tensors.keys() & {"mm_token_type_ids", "token_type_ids"}:
            tensors[name] = torch.cat([tensors[name], torch.zeros_like(response_input_ids)], dim=1)
        self._check_length(tensors["input_ids"].shape[1], location)
        return tensors

    def _check_length(self, length: int, location: str) -> None:
        if self._context_length and length > self._context_length:
            message = f"{location} has {length:,} tokens, but the context of {self.name} is {self._context_length:,}."
            raise UserError(f"{message} Exclude the row.")

    @property
    def _image_token(self) -> str:
        return str(self._tokenizer.convert_ids_to_tokens(self._image_id))

    def _encode_text(self, text: str) -> list[int]:
        """Adds no special tokens, because stored text is already rendered with the chat template."""
        ids: list[int] = self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return ids

    def _create_incompatibility_error(self, location: str, reason: str) -> UserError:
        advice = "Use the model that the data was tokenized for, or run `pairsift export --tokenizer`."
        return UserError(f"{self.name} does not fit {location}: {reason}. {advice}")


@dataclass(frozen=True)
class ModelStep:
    """A step whose tensors are built on demand by `inputs`, so that a trajectory takes little memory."""

    content: ScoringStep
    encoder: Encoder
    get_screenshot_path: Callable[[str], Path]
    # The row, side and step number, for error messages.
    location: str

    @property
    def key(self) -> str:
        return self.content.key

    def inputs(self) -> StepInputs:
        with self.translate_image_errors():
            paths = list(map(self.get_screenshot_path, self.content.images))
            return self.encoder.build_inputs(self.content, paths, self.location)

    @contextmanager
    def translate_image_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise UserError(f"A screenshot of {self.location} cannot be used ({error}). Exclude the row.") from error


def map_in_workers[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but threads start at once, and stay up to `WORKER_COUNT` items ahead of the consumer."""
    futures = (_workers.submit(function, item) for item in items)
    pending = deque(islice(futures, WORKER_COUNT))

    def iterate_results() -> Iterator[R]:
        while pending:
            pending.extend(islice(futures, 1))
            yield pending.popleft().result()

    return iterate_results()


def _decode_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.copy()
