"""AdamW, with its state in host memory where the GPU has too little."""

from typing import Any

import torch

from pairsift.errors import UserError
from pairsift.training.memory import get_spare_bytes


class OffloadedAdamW(torch.optim.AdamW):
    """Makes the same updates as AdamW, with the moments of only one weight at a time on the GPU."""

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        weights = group["params"]
        try:
            for weight in weights:
                group["params"] = [weight]
                self._move_moments(weight, weight.device)
                super().step()
                self._move_moments(weight, "cpu")
        finally:
            group["params"] = weights

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for weight in self.state:
            self._move_moments(weight, "cpu")

    def _move_moments(self, weight: torch.Tensor, device: torch.device | str) -> None:
        state = self.state[weight]
        for name in state.keys() & {"exp_avg", "exp_avg_sq"}:
            state[name] = state[name].to(device)


def create_optimizer(weights: list[torch.Tensor]) -> torch.optim.AdamW:
    """Raise `UserError` if the GPU cannot hold the gradients and both moments of `weights`."""
    device, weight_bytes = weights[0].device, sum(weight.nbytes for weight in weights)
    optimizer_class = torch.optim.AdamW
    # 5: two moments, two sets of gradients, and as many bytes of activations as one of these.
    if device.type != "cpu" and (spare_bytes := get_spare_bytes(device)) < 5 * weight_bytes:
        if spare_bytes < 3 * weight_bytes:
            raise UserError(
                f"Training needs {3 * weight_bytes / 1e9:.1f} GB beside the model, but {device} has "
                f"{max(spare_bytes, 0) / 1e9:.1f} GB available. Pass --lora 16, or use a GPU with more memory."
            )
        optimizer_class = OffloadedAdamW
    return optimizer_class(weights, weight_decay=0, fused=True)
