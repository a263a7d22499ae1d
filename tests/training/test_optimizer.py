import copy

import pytest
import torch

from pairsift.errors import UserError
from pairsift.training import optimizer
from pairsift.training.optimizer import OffloadedAdamW, create_optimizer


def test_spare_memory_selects_the_optimizer_or_an_error(monkeypatch):
    weights = [torch.empty(10**9, device="meta")]
    for spare_bytes, expected_class in ((20e9, torch.optim.AdamW), (19e9, OffloadedAdamW), (12e9, OffloadedAdamW)):
        monkeypatch.setattr(optimizer, "get_spare_bytes", lambda device, result=spare_bytes: result)
        assert type(create_optimizer(weights)) is expected_class
    monkeypatch.setattr(optimizer, "get_spare_bytes", lambda device: 11e9)
    with pytest.raises(UserError, match=r"needs 12\.0 GB .* has 11\.0 GB available\. Pass --lora"):
        create_optimizer(weights)


def test_offloading_changes_no_update_even_if_it_starts_on_resume():
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def train_weights(optimizer_classes):
        torch.manual_seed(0)
        weights, state = [torch.randn(size, device=device, requires_grad=True) for size in (3, 40)], None
        for optimizer_class in optimizer_classes:
            adamw = optimizer_class(weights, 0.1, fused=True)
            if state:
                adamw.load_state_dict(state)
            for _ in range(2):
                for weight in weights:
                    weight.grad = torch.randn_like(weight)
                adamw.step()
            state = copy.deepcopy(adamw.state_dict())
        return torch.cat(weights)

    expected = train_weights([torch.optim.AdamW] * 3)
    assert train_weights([OffloadedAdamW, torch.optim.AdamW, OffloadedAdamW]).equal(expected)
