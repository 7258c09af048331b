"""What training minimises."""

import math

import torch
from torch import Tensor, nn

from climapred.models.core import Core
from climapred.training.samples import Batch

_SPREAD_WEIGHT = 0.3
_TAU_WEIGHT, _TAU_TEMPERATURE = 0.1, 0.1
_INPUT_WEIGHT = 0.1  # input-only variables are predicted too, but only so that a roll-out can go on


class Objective(nn.Module):
    """Weighted squared error of the forecast, plus the CRPS of its spread, summed over a batch.

    `reference` is an error per lead and channel, which puts variables of any scale on one footing.
    """

    weights: Tensor
    areas: Tensor

    def __init__(self, core: Core, reference: Tensor, areas: Tensor, tau: bool = False) -> None:
        super().__init__()
        self.core, self.tau = core, tau
        worth = torch.full_like(reference[0], _INPUT_WEIGHT)
        worth[: len(core.task.variables)] = 1
        self.register_buffer("weights", (worth / worth.mean() / reference)[..., None, None], persistent=False)
        self.register_buffer("areas", areas * core.seen, persistent=False)

    def forward(self, batch: Batch, steps: int, shift: int) -> tuple[Tensor, Tensor]:
        """The loss, and its squared-error part for the training curve."""
        mean, spread = self.core(batch.history, batch.clock, steps, shift=shift)
        truth, weights = batch.future[:, :steps], self.weights[:steps]
        cells = self.areas * truth.isfinite()
        miss = mean - truth.nan_to_num(0, 0, 0)
        loss = squared = (miss.square() * weights * cells).mean() * len(miss)
        if spread is not None:
            first = slice(spread.shape[1])
            crps = normal_crps(miss[:, first].detach(), spread)
            loss = loss + _SPREAD_WEIGHT * (crps * weights[first].sqrt() * cells[:, first]).mean() * len(miss)
        if self.tau and steps > 2:
            loss = loss + _TAU_WEIGHT * change_divergence(mean, mean.detach().where(cells == 0, truth))
        return loss, squared.detach()


def change_divergence(forecast: Tensor, truth: Tensor) -> Tensor:
    """TAU's term (Tan et al. 2023), summed over a batch: how differently the two place their changes."""
    said, came = ((x.diff(dim=1).flatten(2) / _TAU_TEMPERATURE).softmax(-1) for x in (forecast, truth))
    return (said * (said / (came + 1e-12) + 1e-12).log()).mean() * len(said)


def normal_crps(miss: Tensor, spread: Tensor) -> Tensor:
    """What the fair CRPS of normally distributed members comes to on average, for any number of them."""
    z = miss / (math.sqrt(2) * spread + 1e-12)
    return miss * z.erf() + spread * (math.sqrt(2) * (-z.square().clamp(max=30)).exp() - 1) / math.sqrt(
        math.pi
    )
