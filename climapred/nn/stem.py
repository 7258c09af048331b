"""Convolutions on either side of a network, so that its patches overlap and their edges leave no marks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle

from climapred.nn.layers import GELU, Conv, Shape

Builder = Callable[[Shape, int], nn.Module]
"""Makes a network from its input's shape and its number of output channels."""


class Stemmed(nn.Module):
    """Runs a network at half the resolution, with a skip around it at each of the two resolutions."""

    def __init__(self, build: Builder, shape: Shape, outputs: int, width: int, periodic: bool) -> None:
        super().__init__()
        frames, inputs, rows, columns = shape
        self.sites = frames * rows * columns // 4  # how often most weights are used for one sample
        self.activations = self.sites * 2 * width
        self.activation = GELU()
        self.entry = Conv(inputs, width, 3, periodic=periodic)
        self.down = Conv(width, 2 * width, 3, stride=2, periodic=periodic)
        self.before = Conv(2 * width, 2 * width, 3, periodic=periodic)
        self.inner = build((frames, 2 * width, rows // 2, columns // 2), 2 * width)
        self.after = Conv(2 * width, 2 * width, 3, periodic=periodic)
        self.up = Conv(2 * width, 4 * width)
        self.head = Conv(width, outputs, 3, periodic=periodic)

    def forward(self, x: Tensor) -> Tensor:
        frames, gelu = x.shape[:2], self.activation
        fine = self.entry(x.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        coarse = self.down(gelu(fine))
        coarse = coarse + self.before(gelu(coarse))
        coarse = coarse + self.inner(coarse.unflatten(0, frames)).flatten(0, 1)
        coarse = coarse + self.after(gelu(coarse))
        fine = gelu(fine + pixel_shuffle(self.up(coarse), 2))
        with torch.autocast(x.device.type, enabled=False):
            return self.head(fine.float()).unflatten(0, frames)
