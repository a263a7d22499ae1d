"""Model setups that would give a wrong gradient raise instead."""

import pytest
import torch

from pairsift.errors import UserError
from pairsift.training import PairDataset, backward_pair, open_checkpoint, score_steps


@pytest.fixture
def pair(source, tiny_model, tmp_path):
    return PairDataset(source, open_checkpoint(tiny_model).encoder, tmp_path / "screenshots")[0]


def test_active_dropout_raises(tiny_model, pair):
    model = open_checkpoint(tiny_model).load()
    reference = score_steps(model, pair.steps)
    model.get_decoder().layers[0].self_attn.attention_dropout = 0.1
    with pytest.raises(UserError, match=r"attention_dropout=0\.1"):
        backward_pair(model.train(), pair, reference)
    assert backward_pair(model.eval(), pair, reference).reward_margin == pytest.approx(0, abs=1e-5)


def test_a_ddp_wrapper_raises(pair, tmp_path):
    torch.distributed.init_process_group("gloo", init_method=(tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        with pytest.raises(UserError, match=r"model\.module"):
            backward_pair(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1)), pair, {})
    finally:
        torch.distributed.destroy_process_group()


def test_screenshot_directory_is_private(pair, tmp_path):
    assert (tmp_path / "screenshots").stat().st_mode & 0o777 == 0o700
