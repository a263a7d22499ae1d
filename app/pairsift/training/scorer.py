"""Scoring a stream of steps with one model."""

import math
from collections.abc import Generator, Iterable, Sequence
from itertools import chain

import torch

from pairsift.errors import UserError
from pairsift.training.checkpoints import open_checkpoint, resolve_device, resolve_dtype, translate_out_of_memory
from pairsift.training.encoding import ModelStep
from pairsift.training.objective import score_step_groups


class Scorer:
    def __init__(self, id_or_directory: str, device: str | None = None, dtype: str | None = None) -> None:
        self._device = resolve_device(device)
        # As fast as bfloat16, whose rounding error can reverse a pair's order, and 3 bits more precise.
        self._dtype = resolve_dtype(self._device, dtype, torch.float16)
        self.checkpoint = open_checkpoint(id_or_directory)
        self.fingerprint = self.checkpoint.compute_fingerprint(self._dtype)

    def score_steps(self, groups: Iterable[Sequence[ModelStep]]) -> Generator[tuple[str, float]]:
        """Loads the weights only for this call, so a model and its reference are never in memory together."""
        with translate_out_of_memory("pass another --device or a 16-bit --dtype"):
            model = self.checkpoint.load(self._device, self._dtype)
            for step, logp in chain.from_iterable(score_step_groups(model, groups)):
                if not math.isfinite(logp):
                    advice = "Pass --dtype float32 or bfloat16" if self._dtype == torch.float16 else "Check its weights"
                    raise UserError(f"{self.checkpoint.name} scores {step.location} as {logp}. {advice}.")
                yield step.key, logp
