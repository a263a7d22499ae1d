"""The settings of a training run, and the schedule that follows from them."""

import math
import random
from dataclasses import dataclass
from itertools import batched

from pairsift.core.dpo import DEFAULT_BETA

# These do not affect the weights, so a resumed run may change them.
ADJUSTABLE_OPTIONS = ("recompute", "save_every", "eval_every", "trackers")
EVALUATIONS_PER_EPOCH = 4


@dataclass(frozen=True)
class TrainOptions:
    beta: float = DEFAULT_BETA
    sft_weight: float = 0.0
    normalize_length: bool = False
    # None: 1e-6, or 1e-5 for an adapter.
    learning_rate: float | None = None
    warmup_fraction: float = 0.0
    decay: str = "none"
    epochs: int = 1
    # Pairs per update, over all processes.
    batch_size: int = 8
    lora_rank: int | None = None
    dtype: str | None = None
    seed: int = 0
    # None: only where memory requires it.
    recompute: bool | None = None
    save_every: int | None = None
    eval_every: int | None = None
    trackers: tuple[str, ...] = ()

    def plan_batches(self, pair_count: int) -> list[tuple[int, tuple[int, ...]]]:
        """Return the epoch and the rows of each update."""
        generator = random.Random(self.seed)
        return [
            (epoch, rows)
            for epoch in range(1, self.epochs + 1)
            for rows in batched(generator.sample(range(pair_count), pair_count), self.batch_size)
        ]

    def compute_rate_factor(self, update: int, update_count: int) -> float:
        """`update` counts from 1. Unlike with transformers' schedulers, no update is spent at a rate of 0."""
        warmup_count = round(self.warmup_fraction * update_count)
        if update <= warmup_count:
            return update / warmup_count
        progress = (update - warmup_count - 1) / (update_count - warmup_count)
        return {"none": 1.0, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}[self.decay]

    def is_evaluation_due(self, update: int, update_count: int) -> bool:
        interval = self.eval_every or math.ceil(update_count / self.epochs / EVALUATIONS_PER_EPOCH)
        return update % interval == 0 or update == update_count
