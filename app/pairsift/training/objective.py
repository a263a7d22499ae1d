"""Trajectory log-probabilities, the DPO loss, and its gradient computed in one pass over a pair's steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import TYPE_CHECKING, Any

import torch
from torch.nn import functional

from pairsift.core.dpo import DEFAULT_BETA, Logps, PairScores, compute_gradient_weight, compute_loss, score_pair
from pairsift.errors import UserError
from pairsift.training.encoding import ModelStep, StepInputs, map_in_workers
from pairsift.training.memory import GradientBuffer
from pairsift.training.shared_pass import SharedPass, StepResults, supports_shared_pass
from pairsift.utils.progress import prefetch_items

if TYPE_CHECKING:
    from pairsift.training.dataset import TrainingPair

# `score_steps` looks for shared prefixes among this many consecutive steps.
STEP_GROUP_SIZE = 128


def step_logp(model: Any, inputs: StepInputs) -> torch.Tensor:
    """Return the sum of the response tokens' log-probabilities. No logits are computed for the prompt."""
    device, token_count = next(model.parameters()).device, len(inputs.targets)
    tensors = {name: tensor.to(device) for name, tensor in inputs.tensors.items()}
    # logits_to_keep=0 would compute all logits.
    logits = model(**tensors, logits_to_keep=max(token_count, 1), use_cache=False).logits[0]
    return -functional.cross_entropy(
        logits[len(logits) - token_count :].float(), inputs.targets.to(device), reduction="sum"
    )


def trajectory_logp(model: Any, steps: Iterable[ModelStep]) -> torch.Tensor:
    """Return S(trajectory). With gradients, this retains every step's graph; `backward_pair` retains only one."""
    return torch.stack([step_logp(model, step.inputs()) for step in steps]).sum()


def dpo_loss(
    chosen: torch.Tensor,
    rejected: torch.Tensor,
    chosen_reference: torch.Tensor | float,
    rejected_reference: torch.Tensor | float,
    beta: float = DEFAULT_BETA,
) -> torch.Tensor:
    """The first four arguments are results of `trajectory_logp`."""
    return -functional.logsigmoid(beta * ((chosen - chosen_reference) - (rejected - rejected_reference)))


def score_steps(model: Any, steps: Iterable[ModelStep]) -> dict[str, float]:
    """Return each distinct step's log-probability, by `step.key`."""
    groups = drop_repeated_steps(batched(steps, STEP_GROUP_SIZE))
    return {step.key: logp for results in score_step_groups(model, groups) for step, logp in results}


def score_step_groups(model: Any, groups: Iterable[Sequence[ModelStep]]) -> Iterator[StepResults]:
    """Yield an iterator for each group, which scores its distinct steps. The next group is prepared meanwhile."""
    _require_no_dropout(model)
    for model_pass in prefetch_items((_prepare_pass(model, group) for group in groups), 1):
        yield model_pass.run({})


def drop_repeated_steps(groups: Iterable[Iterable[ModelStep]]) -> Iterator[list[ModelStep]]:
    seen_keys: set[str] = set()
    for group in groups:
        steps = {step.key: step for step in group if step.key not in seen_keys}
        seen_keys.update(steps)
        yield list(steps.values())


@dataclass(frozen=True)
class Objective:
    """-log sigmoid(margin) + `sft_weight` * the chosen side's mean negative log-probability per token."""

    beta: float = DEFAULT_BETA
    sft_weight: float = 0.0
    # Divide each side's log-ratio in the margin by its response token count.
    normalize_length: bool = False

    def score_pair(self, pair: TrainingPair, policy: Logps, reference: Logps) -> PairScores:
        chosen, rejected = ([step.key for step in side] for side in (pair.chosen, pair.rejected))
        scores = score_pair(chosen, rejected, policy, reference, self.beta)
        if not self.normalize_length:
            return scores
        coefficients = self._compute_coefficients(pair.chosen, pair.rejected, self.beta)
        margin = sum(coefficient * (policy[key] - reference[key]) for key, coefficient in coefficients.items())
        return replace(scores, reward_margin=margin, dpo_loss=compute_loss(margin))

    def compute_sft_loss(self, pair: TrainingPair, scores: PairScores) -> float:
        return -scores.chosen_logp / _count_response_tokens(pair.chosen)

    def accumulate_gradient(
        self,
        model: Any,
        pair: TrainingPair,
        reference: Logps | None,
        scale: float,
        extra_steps: Sequence[ModelStep] = (),
        recompute: bool | None = None,
    ) -> dict[str, float]:
        """Add `scale` times the loss's gradient to the model's, and return the steps' log-probabilities.

        The gradient is -sigmoid(-margin) * grad margin, so one pass finds grad margin, which is scaled afterwards.
        `reference=None` means that `model` is the reference. `extra_steps` are only scored.
        """
        _require_no_dropout(model)
        # The SFT term is a multiple of the chosen side's gradient, so with it the sides run one after the other.
        parts = [(pair.chosen, []), ([], pair.rejected)] if self.sft_weight else [(pair.chosen, pair.rejected)]
        logps: dict[str, float] = {}
        with GradientBuffer(model) as buffer:
            for chosen, rejected in parts:
                coefficients = self._compute_coefficients(chosen, rejected, -scale * self.beta)
                steps = [*chosen, *rejected, *(extra_steps if chosen else ())]
                logps |= {step.key: logp for step, logp in _prepare_pass(model, steps).run(coefficients, recompute)}
                if self.sft_weight and chosen:
                    divisor = 1 if self.normalize_length else _count_response_tokens(chosen)
                    buffer.add_gradients(self.sft_weight / self.beta / divisor, keep=True)
            margin = self.score_pair(pair, logps, logps if reference is None else reference).reward_margin
            assert margin is not None
            buffer.add_gradients(compute_gradient_weight(margin))
        return logps

    def _compute_coefficients(
        self, chosen: list[ModelStep], rejected: list[ModelStep], factor: float
    ) -> dict[str, float]:
        """Return each step's coefficient in `factor` * (S(`chosen`) - S(`rejected`)), normalized if required."""
        coefficients: dict[str, float] = {}
        for side, sign in ((chosen, 1), (rejected, -1)):
            divisor = _count_response_tokens(side) if self.normalize_length else 1
            for key, count in Counter(step.key for step in side).items():
                coefficients[key] = coefficients.get(key, 0.0) + sign * factor * count / divisor
        return coefficients


def backward_pair(
    model: Any,
    pair: TrainingPair,
    reference: Logps,
    beta: float = DEFAULT_BETA,
    scale: float = 1.0,
    backward: Callable[[torch.Tensor], object] = torch.Tensor.backward,
    *,
    sft_weight: float = 0.0,
    normalize_length: bool = False,
) -> PairScores:
    """Add `scale` times the gradient of the pair's loss to the model's, with one step's graph in memory at a time.

    `backward` is called once, to find the factor by which it scales a loss.
    """
    if isinstance(model, torch.nn.parallel.DistributedDataParallel):
        raise UserError(
            "model is wrapped in DistributedDataParallel, which would synchronize unrelated steps across processes. "
            "Pass model.module, and sum the gradients once per update."
        )
    unit_loss: Any = torch.ones((), device=next(model.parameters()).device, requires_grad=True)
    backward(unit_loss.clone())
    objective = Objective(beta, sft_weight, normalize_length)
    logps = objective.accumulate_gradient(model, pair, reference, scale * unit_loss.grad.item())
    return objective.score_pair(pair, logps, reference)


def find_dropout_rates(model: Any) -> Iterator[tuple[str, torch.nn.Module, str]]:
    """Yield the module name, the module and the attribute name of each positive dropout rate."""
    for name, module in model.named_modules():
        for attribute in ("p",) if isinstance(module, torch.nn.Dropout) else ("attention_dropout", "dropout"):
            if isinstance(rate := getattr(module, attribute, None), float) and rate > 0:
                yield name, module, attribute


class _SeparatePass:
    """Calls the model's own `forward` for each step, which works for any model."""

    def __init__(self, model: Any, steps: Sequence[ModelStep]) -> None:
        self._model, self._steps = model, {step.key: step for step in steps}
        self._inputs = map_in_workers(ModelStep.inputs, self._steps.values())

    def run(self, coefficients: Mapping[str, float], recompute: bool | None = None) -> StepResults:
        """Whether activations are recomputed is a setting of the model, so `recompute` has no effect."""
        for key, inputs in zip(self._steps, self._inputs, strict=True):
            with torch.set_grad_enabled(bool(coefficients.get(key))):
                logp = step_logp(self._model, inputs)
            if logp.requires_grad:
                with torch.autocast(logp.device.type, enabled=False):
                    torch.autograd.backward(coefficients[key] * logp)
            yield self._steps[key], logp.item()


def _prepare_pass(model: Any, steps: Sequence[ModelStep]) -> SharedPass | _SeparatePass:
    """Start preparing inputs. `run` yields each step's log-probability, and adds its gradient times its coefficient."""
    return (SharedPass if steps and supports_shared_pass(model, steps[0].encoder) else _SeparatePass)(model, steps)


def _count_response_tokens(steps: list[ModelStep]) -> int:
    return max(sum(len(step.content.response_tokens) for step in steps), 1)


def _require_no_dropout(model: Any) -> None:
    for name, module, attribute in find_dropout_rates(model):
        if module.training:
            raise UserError(
                f"Dropout is active ({name}.{attribute}={getattr(module, attribute)}), so the margin would be random. "
                "Call model.eval(), or load the model with open_checkpoint(...).load()."
            )
