"""Resolving the system prompt, tokenizer and context window with which runs without tokens are rendered."""

from dataclasses import dataclass
from pathlib import Path

from pairsift.core.rollouts.context_window import DEFAULT_WINDOW
from pairsift.core.rollouts.rendering import PromptConfig
from pairsift.core.trajectories.template_markers import CHATML, TemplateMarkers
from pairsift.errors import UserError
from pairsift.store.datasets import find_dataset, require_ready_dataset
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import load_trajectories
from pairsift.store.trajectories import find_typical_trajectory_ids
from pairsift.store.workspace import Workspace
lazy from pairsift.formats.tokenization.rollout_renderer import RolloutRenderer
lazy from pairsift.formats.tokenization.tokenizers import load_tokenizer

DEFAULT_TOKENIZER = "Qwen/Qwen3-VL-4B-Instruct"


@dataclass(frozen=True)
class RolloutOptions:
    system_prompt: str | None = None
    # The name of a dataset whose system prompt and tokenizer are used.
    like: str | None = None
    window: int = DEFAULT_WINDOW

    @property
    def has_system_prompt(self) -> bool:
        return self.system_prompt is not None or self.like is not None


def load_renderer(workspace: Workspace, dataset: Dataset, options: RolloutOptions) -> RolloutRenderer:
    """Return the renderer for the new `dataset`, and set its `tokenizer` and its card's `tokenized_for`."""
    config, like = resolve_rollout_options(workspace, options)
    dataset.tokenizer = dataset.tokenizer or get_default_tokenizer(like)
    model_id = like.card["tokenized_for"] if like else ""
    dataset.card["tokenized_for"] = model_id if Path(dataset.tokenizer).is_dir() else dataset.tokenizer
    return RolloutRenderer(load_tokenizer(dataset.tokenizer), config)


def resolve_rollout_options(workspace: Workspace, options: RolloutOptions) -> tuple[PromptConfig, Dataset | None]:
    """Return the prompt configuration, and the dataset that `options.like` names."""
    if options.like is not None:
        if options.system_prompt is not None:
            raise UserError("Give either a system prompt or a dataset to take it from, not both.")
        like = require_ready_dataset(find_dataset(workspace, options.like))
        return PromptConfig(_load_system_prompts(workspace, like), options.window), like
    if not (options.system_prompt and options.system_prompt.strip()):
        raise UserError("The system prompt is empty. Give the text that the model is run with.")
    if CHATML.end in options.system_prompt or CHATML.image in options.system_prompt:
        raise UserError(f"The system prompt holds {CHATML.end} or {CHATML.image}. Give its text without markers.")
    # Editors append a final newline that is not part of the prompt.
    prompt = options.system_prompt.replace("\r\n", "\n").removesuffix("\n")
    return PromptConfig(dict.fromkeys(("desktop", "mobile"), prompt), options.window), None


def get_default_tokenizer(like: Dataset | None) -> str:
    return (like.tokenizer or like.card["tokenized_for"] if like else "") or DEFAULT_TOKENIZER


def _load_system_prompts(workspace: Workspace, dataset: Dataset) -> dict[str, str]:
    if not dataset.has_tokens:
        raise UserError(f"{dataset.name} has no tokens, so it has no system prompt. Use --system-prompt FILE.")
    if TemplateMarkers(**dataset.markers) != CHATML:
        raise UserError(f"{dataset.name} is rendered for another model family than Qwen3-VL. Use --system-prompt.")
    ids = find_typical_trajectory_ids(workspace, dataset)
    trajectories = load_trajectories(workspace, dataset, list(ids.values()))
    prompts = {}
    for platform, trajectory_id in ids.items():
        prompt_prefix = trajectories[trajectory_id].parse_trajectory(dataset).steps[0].prompt.partition(CHATML.user)[0]
        if prompt_prefix.startswith(CHATML.system):
            prompts[platform] = prompt_prefix.removeprefix(CHATML.system).rpartition(CHATML.end)[0]
    if not prompts:
        raise UserError(f"{dataset.name} has no valid run with a system prompt. Use --system-prompt FILE.")
    return prompts
