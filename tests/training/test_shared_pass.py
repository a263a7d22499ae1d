"""Passes that share prefixes and screenshots, against the naive version."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from pairsift.training import (
    PairDataset,
    backward_pair,
    dpo_loss,
    memory,
    open_checkpoint,
    prefix_tree,
    score_steps,
    shared_pass,
    trajectory_logp,
)
from pairsift.training.encoding import Encoder
from support import data
from support.tiny_model import NaiveScorer


@pytest.fixture(scope="module")
def row(rows):
    """The sides start alike, part within a response, and skip steps. One step repeats, and one has no screenshot."""
    steps = rows[0]["steps"]
    diverging = steps[1] | {name: steps[2][name] for name in ("response", "response_tokens")}
    # The rejected side has its own copy of the second screenshot.
    images, first_index = list(rows[0]["processed_images"]), steps[3]["image_indices"][0]
    images[first_index + 1], diverging["image_indices"] = images[1], [first_index, first_index + 1]
    text_only = steps[0] | {"prompt": steps[0]["prompt"].replace("<|image_pad|>", ""), "image_indices": []}
    return rows[0] | {"steps": [*steps[:4], diverging, text_only, steps[-1], steps[-1]], "processed_images": images}


@pytest.fixture(scope="module")
def pair(row, tiny_model, tmp_path_factory):
    path = data.write_pairs(tmp_path_factory.mktemp("pair") / "one.parquet", [row])
    return PairDataset(path, open_checkpoint(tiny_model).encoder)[0]


def assert_gradients_agree(model, expected_model):
    for (name, actual), expected in zip(model.named_parameters(), expected_model.parameters(), strict=True):
        if expected.requires_grad:
            assert (actual.grad - expected.grad).norm() < 1e-3 * expected.grad.norm(), name


@pytest.mark.parametrize("case", ["full", "lora", "recompute", "fallback", "sft", "normalized"])
def test_scores_and_gradients_agree_with_the_naive_version(row, pair, tiny_model, monkeypatch, forward_passes, case):
    monkeypatch.setattr(prefix_tree, "MIN_SAVED_TOKEN_COUNT", 1 if case == "full" else 30)
    monkeypatch.setattr(memory, "get_spare_bytes", lambda device: 0 if case == "recompute" else 1e12)
    if case == "fallback":
        monkeypatch.setattr(shared_pass, "MODEL_TYPES", ())
    model = open_checkpoint(tiny_model).load()
    if case == "lora":
        model = get_peft_model(model, LoraConfig(target_modules=r".*(_proj|lm_head)", init_lora_weights=False))
    naive, beta = NaiveScorer(tiny_model, copy.deepcopy(model)), 0.3
    options = {"sft_weight": 2.0 * (case in ("sft", "normalized")), "normalize_length": case == "normalized"}

    chosen, rejected = naive.score_steps(row)
    reference = {step.key: logp.item() + 1 for step, logp in zip(pair.steps, [*chosen, *rejected], strict=True)}
    lengths = [sum(len(step.content.response_tokens) for step in side) for side in (pair.chosen, pair.rejected)]
    divisors = lengths if options["normalize_length"] else [1, 1]
    log_ratios = [
        (logps.sum() - sum(reference[step.key] for step in side)) / divisor
        for logps, side, divisor in zip((chosen, rejected), (pair.chosen, pair.rejected), divisors, strict=True)
    ]
    loss = dpo_loss(*log_ratios, 0, 0, beta)
    (3 * (loss - options["sft_weight"] * chosen.sum() / lengths[0])).backward()

    # The second call adds to the first one's gradient, through a loss scaler.
    backward_pair(model, pair, reference, beta, **options)
    scores = backward_pair(model, pair, reference, beta, 0.5, lambda loss: (4 * loss).backward(), **options)
    assert scores.dpo_loss == pytest.approx(loss.item(), rel=1e-3)
    assert [scores.chosen_logp, scores.rejected_logp] == pytest.approx(
        [chosen.sum().item(), rejected.sum().item()], rel=1e-4
    )
    assert_gradients_agree(model, naive.model)
    assert bool(forward_passes) == (case != "fallback")


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3", "mistral"])
def test_text_models_agree_with_their_own_forward(tiny_model, tmp_path, forward_passes, model_type):
    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    row = data.make_pair(
        data.make_trajectory("Wait.", data.DONE, size=None), data.make_trajectory("No.", size=None, score=0.0)
    )
    for step in row["steps"]:
        step |= {f"{name}_tokens": tokenizer.encode(step[name]) for name in ("prompt", "response")}
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
    config = AutoConfig.for_model(model_type, **sizes, **heads, initializer_range=0.3)
    model = AutoModelForCausalLM.from_config(config).eval()
    expected_model = copy.deepcopy(model)
    tokenizer.save_pretrained(tmp_path)
    AutoConfig.for_model("llama").save_pretrained(tmp_path)  # other types would change the tokenizer's class
    pair = PairDataset(data.write_pairs(tmp_path / "one.parquet", [row]), Encoder(tmp_path, "text"))[0]

    chosen, rejected = (trajectory_logp(expected_model, side) for side in (pair.chosen, pair.rejected))
    dpo_loss(chosen, rejected, chosen.item(), rejected.item()).backward()
    scores = backward_pair(model, pair, score_steps(model, pair.steps))
    assert scores.chosen_logp == pytest.approx(chosen.item(), rel=1e-4)
    assert_gradients_agree(model, expected_model)
    assert bool(forward_passes) == (model_type != "mistral")


def test_prefixes_and_screenshots_are_computed_once(pair, tiny_model, monkeypatch, forward_passes):
    monkeypatch.setattr(prefix_tree, "MIN_SAVED_TOKEN_COUNT", 1)
    model, encoded = open_checkpoint(tiny_model).load(), []
    reference = dict.fromkeys((step.key for step in pair.steps), 0.0)
    model.model.visual.requires_grad_(False).register_forward_hook(lambda *_: encoded.append(None))
    backward_pair(model, pair, reference)
    assert len(encoded) == len({image for step in pair.steps for image in step.content.images})

    prefixes = set()
    for step in pair.steps:
        images = [
            (-1 - hash(image) % 2**32, step.encoder.count_image_tokens(step.get_screenshot_path(image)))
            for image in step.content.images
        ]
        digest = 0
        for token in step.encoder.build_sequence(step.content, images, "").tolist():
            prefixes.add(digest := hash((digest, token)))
    assert sum(forward_passes) == len(prefixes)


@settings(max_examples=60, deadline=None)
@given(strategies.lists(strategies.lists(strategies.integers(0, 1), min_size=1, max_size=6), min_size=1, max_size=8))
def test_segments_cover_each_sequence_exactly_once(blocks):
    sequences = {str(index): np.repeat(tokens, 200) for index, tokens in enumerate(blocks)}
    segments = list(prefix_tree.iterate_segments(prefix_tree.build_segments(sequences)))
    for key, tokens in sequences.items():
        path = [segment for segment in segments if key in segment.keys]
        assert [segment.start for segment in path] == [0, *(segment.end for segment in path[:-1])]
        assert path[-1].start < len(tokens)
        assert np.array_equal(np.concatenate([segment.tokens for segment in path])[: len(tokens)], tokens)


def test_float16_is_closer_to_float32_than_bfloat16(pair, tiny_model):
    exact, *approximations = (
        torch.tensor(list(score_steps(open_checkpoint(tiny_model).load("cpu", dtype), pair.steps).values()))
        for dtype in (torch.float32, torch.float16, torch.bfloat16)
    )
    float16_error, bfloat16_error = ((logps - exact).norm() for logps in approximations)
    assert float16_error < bfloat16_error < 0.05 * exact.norm()
