"""Optimisers and schedules."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from climapred.training.options import Recipe

_WARM_UP = 0.03
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024


class Muon(torch.optim.Optimizer):
    """Momentum whose singular values are evened out, scaled to share AdamW's learning rate.

    torch's own Muon takes no convolutions and always works in bf16, which most CPUs only emulate.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, weight_decay: float, bfloat16: bool = False
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})
        self.bfloat16 = bfloat16

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                alike[weight.shape].append(weight)
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
        for shape, weights in alike.items():
            gradients = [weight.grad for weight in weights]
            velocities = [self.state[weight]["velocity"] for weight in weights]
            torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
            updates = torch.stack(torch._foreach_lerp(gradients, velocities, group["momentum"])).flatten(2)
            # Small products start faster in float32.
            rounded = updates.bfloat16() if self.bfloat16 and min(updates.shape[1:]) > 64 else updates
            evened = _orthogonalised(rounded).contiguous().to(updates.dtype)
            size = group["lr"] * 0.2 * math.sqrt(max(evened.shape[1:]))
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, evened.view(-1, *shape).unbind(), alpha=size)


def optimisers(module: nn.Module, recipe: Recipe, bfloat16: bool = False) -> list[torch.optim.Optimizer]:
    """Muon for the inner matrices, if the recipe says so, and AdamW for all else."""
    matrices: dict[int, Tensor] = {}  # by identity, since a user's layers may share a weight
    if recipe.optimiser == "muon":
        for name, layer in module.named_modules():
            dense = isinstance(layer, nn.Linear) or (
                isinstance(layer, nn.Conv2d) and layer.weight.shape[1] > 1
            )
            weight = dict(layer.named_parameters(recurse=False)).get("weight")
            # The last layer starts at zero and has few outputs, which Muon would give equal steps.
            if dense and weight is not None and len(weight) >= 16 and name != "stepper.network.head":
                matrices[id(weight)] = weight
    others = [weight for weight in module.parameters() if id(weight) not in matrices]
    settings: dict[str, Any] = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay}
    adam = torch.optim.AdamW([{"params": others}], **settings, fused=True)
    return [adam, Muon(matrices.values(), **settings, bfloat16=bfloat16)] if matrices else [adam]


def rate(schedule: str, progress: float, warm_up: float = 0.0) -> float:
    """The share of the peak learning rate, as a run goes from 0 to 1."""
    return (min(1, progress / warm_up) if warm_up else 1) * _scheduled(schedule, progress)


def _scheduled(schedule: str, progress: float) -> float:
    def glide(first: float, last: float, share: float) -> float:
        return last + (first - last) * (1 + math.cos(math.pi * share)) / 2

    if schedule == "cosine":
        return glide(1, 0, progress)
    if schedule == "one-cycle":
        return glide(1 / 25, 1, progress / 0.3) if progress < 0.3 else glide(1, 4e-6, (progress - 0.3) / 0.7)
    return min(0.1 + progress / _WARM_UP, 1 - progress)


def _orthogonalised(matrices: Tensor) -> Tensor:
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x
