"""Gaussian means of a field and their slopes, which show a regression the weather that is on its way."""

import torch
from torch import Tensor, nn

SCALES = (3, 12)  # in cells

_REACH = 4 * max(SCALES)
_SLOPE_SPAN = 3  # scales over which a slope is taken, to make it as large as the other regressors
_LONGEST_PIECE = 160  # cells; one matrix for a whole axis would cost its length for each cell


class Blur(nn.Module):
    """Works along the last axis but one, on `(..., scale or 1, side, other side)`."""

    sources: Tensor
    matrices: Tensor

    def __init__(self, side: int, periodic: bool) -> None:
        super().__init__()
        self.side, pieces = side, -(-side // _LONGEST_PIECE)
        length = -(-side // pieces)
        width = min(side, length + 2 * _REACH)
        cells = torch.arange(pieces * length).view(pieces, length, 1)
        offsets = torch.arange(-_REACH, _REACH + 1)
        firsts, read = cells[:, :1] - _REACH, cells + offsets
        if not periodic:
            firsts, read = firsts.clamp(0, side - width), read.clamp(0, side - 1)
        z = offsets / torch.tensor(SCALES)[:, None]
        bell = (-z.square() / 2).softmax(1)
        bell = bell * (z.abs() <= 4)  # the far tails would be denormal numbers, which are slow
        kernels = torch.stack([bell, _SLOPE_SPAN * z * bell])[:, :, None, None].expand(-1, -1, *read.shape)
        places = ((read - firsts) % side).expand_as(kernels)
        matrices = torch.zeros(*kernels.shape[:-1], width).scatter_add(4, places, kernels)
        self.register_buffer("sources", (firsts[:, 0] + torch.arange(width)) % side, persistent=False)
        self.register_buffer("matrices", matrices, persistent=False)

    def forward(self, fields: Tensor, slope: bool = False) -> Tensor:
        pieces = fields.index_select(-2, self.sources.flatten()).unflatten(-2, self.sources.shape)
        return (self.matrices[int(slope)] @ pieces).flatten(-3, -2)[..., : self.side, :]
