"""What keeps a roll-out sensible far past the horizon."""

import torch
from torch import Tensor, nn

CALLS = 12  # of the network, over which the fading is fitted
_BEYOND = 0.8  # what is left of it after each further call


class Fading(nn.Module):
    """Draws a single forecast toward the climatology as its skill runs out, and fences what is fed back."""

    shares: Tensor
    fence: Tensor

    def __init__(self, horizon: int, channels: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.register_buffer("shares", torch.ones(CALLS * horizon, channels))  # of the anomaly, by lead
        self.register_buffer(
            "fence", torch.tensor([-torch.inf, torch.inf]).view(2, 1, 1, 1).repeat(1, channels, 1, 1)
        )

    def fenced(self, values: Tensor) -> Tensor:
        return values.clamp(*self.fence)

    def extended(self, shares: Tensor, steps: int) -> Tensor:
        """`shares` for `steps` leads, dying away past the last one given."""
        leads = torch.arange(steps, device=shares.device)
        last = len(shares) - 1
        return shares[leads.clamp(max=last)] * _BEYOND ** (
            (leads - last).clamp(min=0)[:, None] / self.horizon
        )

    def forward(self, forecast: Tensor, normal: Tensor) -> Tensor:
        return torch.lerp(normal, forecast, self.extended(self.shares, forecast.shape[1])[..., None, None])
