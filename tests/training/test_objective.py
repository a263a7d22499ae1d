import copy
import math

import pytest
import torch
from torch.utils.data import DataLoader

from pairsift.errors import UserError
from pairsift.training import (
    PairDataset,
    StepInputs,
    backward_pair,
    dpo_loss,
    open_checkpoint,
    score_steps,
    step_logp,
    trajectory_logp,
)
from support import data
from support.tiny_model import NaiveScorer

TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def pairs(source, tiny_model):
    return PairDataset(source, open_checkpoint(tiny_model).encoder)


@pytest.fixture
def model(tiny_model):
    return open_checkpoint(tiny_model).load()


@pytest.fixture
def load_training_pair(tmp_path, tiny_model):
    def load_training_pair(row):
        path = data.write_pairs(tmp_path / "one.parquet", [row])
        return PairDataset(path, open_checkpoint(tiny_model).encoder, tmp_path / "screenshots")[0]

    return load_training_pair


def score_sides(model, pair):
    with torch.no_grad():
        return [trajectory_logp(model, steps).item() for steps in (pair.chosen, pair.rejected)]


def test_inputs_match_the_model_processor(pairs, rows, tiny_model):
    naive = NaiveScorer(tiny_model)
    assert max(len(step["image_indices"]) for step in rows[-1]["steps"]) > 1
    for actual, step in zip(pairs[2].steps, rows[2]["steps"], strict=True):
        inputs, expected = actual.inputs(), naive.encode_prompt(rows[2], step)
        assert (
            inputs.tensors["input_ids"][0].tolist() == expected["input_ids"][0].tolist() + step["response_tokens"][:-1]
        )
        assert torch.equal(inputs.tensors["pixel_values"], expected["pixel_values"])


def test_scores_agree_with_the_naive_version(pairs, rows, model, tiny_model):
    naive = NaiveScorer(tiny_model)
    for pair, row in zip(DataLoader(pairs, batch_size=None), rows, strict=True):
        assert score_sides(model, pair) == pytest.approx(naive.score_sides(row), rel=TOLERANCE)


def test_tolerance_detects_common_scoring_errors(pairs, rows, model, tiny_model):
    naive, row, actual = NaiveScorer(tiny_model), rows[0], score_sides(model, pairs[0])
    with torch.no_grad():
        averaged = [side.mean().item() for side in naive.score_steps(row)]
    unshifted = copy.deepcopy(row)
    offset = row["steps"][row["n_chosen_steps"]]["image_indices"][0]
    for step in unshifted["steps"][row["n_chosen_steps"] :]:
        step["image_indices"] = [index - offset for index in step["image_indices"]]
    for mistaken in (averaged, naive.score_sides(row, prompt_tokens_scored=1), naive.score_sides(unshifted)):
        assert actual != pytest.approx(mistaken, rel=2 * TOLERANCE)


def test_the_loss_is_ln_2_where_the_policy_is_the_reference(pairs, model):
    pair = pairs[0]
    assert backward_pair(model, pair, score_steps(model, pair.steps)).dpo_loss == pytest.approx(math.log(2))
    scores = torch.tensor(score_sides(model, pair))
    assert dpo_loss(*scores, *scores).item() == pytest.approx(math.log(2))
    assert dpo_loss(*torch.tensor([-3.0, -9.0, -4.0, -8.0]), beta=0.5).item() == pytest.approx(math.log1p(math.e**-1))


def test_equal_text_on_another_screenshot_is_another_step(load_training_pair, rows, model, tiny_model):
    row = copy.deepcopy(rows[0])
    row["processed_images"][row["steps"][row["n_chosen_steps"]]["image_indices"][0]] = data.make_png(1)
    pair = load_training_pair(row)
    logps = score_steps(model, pair.steps)
    assert logps[pair.chosen[0].key] != logps[pair.rejected[0].key]
    assert sum(logps[step.key] for step in pair.rejected) == pytest.approx(
        NaiveScorer(tiny_model).score_sides(row)[1], rel=TOLERANCE
    )


def test_empty_response_has_zero_logp(pairs, model):
    inputs = pairs[0].chosen[0].inputs()
    assert step_logp(model, StepInputs(inputs.tensors, inputs.targets[:0])).item() == 0


def test_dataset_rejects_malformed_rows_and_foreign_tokens(load_training_pair, rows):
    with pytest.raises(UserError, match="Row 0 is malformed: n_chosen_steps is 0"):
        load_training_pair(rows[0] | {"n_chosen_steps": 0})
    with pytest.raises(UserError, match="row 0, chosen step 1: its tokenizer does not give the stored response tokens"):
        load_training_pair(data.make_pair())
