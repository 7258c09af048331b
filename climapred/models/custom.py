"""Users' own networks."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from climapred.errors import ModelError
from climapred.nn.layers import Conv, Shape

Source = nn.Module | Callable[..., nn.Module]
"""A network, or what makes one when called with `(shape, out_channels=...)`."""

MULTIPLE = 8  # of the padded grid's sides, so that a network can halve it three times
_FEATURES = 32


def name_of(source: Source) -> str:
    return f"custom {getattr(source, '__name__', type(source).__name__)}"


class Custom(nn.Module):
    """A user's network, checked once. With `headed`, a last layer follows that can start at zero."""

    def __init__(self, source: Source, shape: Shape, outputs: int, *, headed: bool) -> None:
        super().__init__()
        frames, _, height, width = shape
        self.sites = frames * height * width  # as if it never pooled: its inside is unknown
        self.activations = self.sites * _FEATURES
        features = max(_FEATURES, outputs) if headed else outputs
        self.body = _made(source, shape, features)
        _check(self.body, shape, (frames, features, height, width))
        self.head = Conv(features, outputs) if headed else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        features = self.body(x).float()
        with torch.autocast(x.device.type, enabled=False):
            return self.head(features.flatten(0, 1)).unflatten(0, x.shape[:2])


def _made(source: Source, shape: Shape, outputs: int) -> nn.Module:
    if isinstance(source, nn.Module):
        return copy.deepcopy(source).to("cpu", torch.float32)
    try:
        network = source(shape, out_channels=outputs)
    except TypeError as error:
        raise ModelError(
            f"{name_of(source)} cannot be called with (shape, out_channels=...): {error}. "
            "Give it these arguments, or pass a network that is already built."
        ) from error
    if not isinstance(network, nn.Module):
        raise ModelError(
            f"{name_of(source)} gave a {type(network).__name__}, but must give a torch.nn.Module."
        )
    return network


@torch.no_grad()
def _check(network: nn.Module, given: Shape, wanted: Shape) -> None:
    needed = f"The network must map (batch, time, channel, y, x) = {(2, *given)} to {(2, *wanted)}"
    try:
        found = network.eval()(torch.zeros(2, *given))
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"{needed}, but fails on it: {error}") from error
    if (shape := tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__) != (2, *wanted):
        raise ModelError(f"{needed}, but gives {shape}.")
    if not any(weights.requires_grad for weights in network.train().parameters()):
        raise ModelError("The network has no weights to train. Give it a layer that has some.")
