"""Layers and size checks that both families use."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn
from torch.nn import functional

from climapred.errors import SettingsError, unknown
from climapred.nn import kernels

Shape = tuple[int, int, int, int]
NORMS = ("group", "batch", "none")


class Linear(nn.Linear):
    packs: kernels.Packs | None = None  # set in a frozen copy

    def forward(self, x: Tensor) -> Tensor:
        if self.packs is not None and kernels.suit(x):
            return kernels.linear(x, self, self.packs)
        return super().forward(x)


class Gated(Linear):
    """SwiGLU: the first half of the outputs gates the second."""

    def forward(self, x: Tensor) -> Tensor:
        if kernels.suit(x):
            return kernels.gated(x, self, self.packs)
        gate, value = super().forward(x).chunk(2, -1)
        return functional.silu(gate) * value


class Conv(nn.Conv2d):
    """A convolution that keeps the size (or halves it, at stride 2), and can wrap around in x."""

    packs: kernels.Packs | None = None  # set in a frozen copy

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        periodic: bool = False,
    ) -> None:
        reach = dilation * (kernel // 2)
        self.wrap = reach if periodic else 0
        super().__init__(inputs, outputs, kernel, stride, (reach, reach - self.wrap), dilation, groups)

    def forward(self, x: Tensor) -> Tensor:
        if self.wrap:
            copies = -(-self.wrap // x.shape[-1])
            ring = x if copies == 1 else x.repeat(1, 1, 1, copies)
            x = torch.cat([ring[..., -self.wrap :], x, ring[..., : self.wrap]], -1)
        return kernels.convolve(x, self, self.packs) if kernels.suit(x) else super().forward(x)


class GroupNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        width = self.num_channels // self.num_groups
        if width % 16 == 0 or not kernels.suit(x):
            return torch.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
        # With channels last, a group that does not fill a vector register is several times slower.
        if width < 8 and x.shape[2:].numel() < 1024:
            return kernels.channels_last(super().forward(x.contiguous()))
        return super().forward(x.float()).to(x.dtype)


class GELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # oneDNN's faster kernel takes contiguous tensors only, which is what these are with channels last.
        return functional.gelu(x.movedim(1, -1)).movedim(-1, 1)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        if self.p == 1 or not kernels.suit(x):
            return super().forward(x)
        # A CPU draws one number at a time, so each is cut into eight. A random cut-off keeps the rate exact.
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
        kept = draws[: x.numel()].view(x.shape).to(x.dtype).ge_(_rounded_by_lot(256 * self.p))
        return (x * kept).mul_(1 / (1 - self.p))


class DropPath(nn.Module):
    """Adds a branch to the stream. In training, some entries of the first axis go without it."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, stream: Tensor, branch: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """`stream + branch(x)`. The branch must treat each entry by itself."""
        if not self.training or not self.rate:
            added = branch(x)
            if added.dtype != stream.dtype == torch.float32 and kernels.suit(x):
                return added.float().add_(stream)  # a CPU would widen it into a third tensor
            return stream + added
        count = len(x) * (1 - self.rate)
        if count < 1 or not kernels.suit(x):
            kept = functional.dropout(stream.new_ones((len(x),) + (1,) * (x.ndim - 1)), self.rate)
            return stream + kept * branch(x)
        # Dropped entries are never worked out. Their number barely varies, since each new shape costs time.
        chosen = torch.randperm(len(x))[: _rounded_by_lot(count)]
        added = branch(x.index_select(0, chosen)).to(stream.dtype)
        return stream.index_add(0, chosen, added, alpha=1 / (1 - self.rate))


def _rounded_by_lot(number: float) -> int:
    """Up or down, so as to be right on average."""
    return int(number + torch.rand(()).item())


def normalisation(kind: str, groups: int, channels: int) -> nn.Module:
    if kind == "group":
        return GroupNorm(groups, channels)
    return nn.BatchNorm2d(channels) if kind == "batch" else nn.Identity()


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise SettingsError(unknown(name, value, choices))


def check_divisible(shape: Shape, factor: int, reason: str) -> None:
    """Refuse a grid whose sides are no multiples of `factor`, naming the nearest that are."""
    height, width = shape[2:]
    if height % factor or width % factor:
        below, above = ([max(1, (n + up) // factor) * factor for n in shape[2:]] for up in (0, factor - 1))
        sizes = " or ".join(dict.fromkeys(f"{h} x {w}" for h, w in (below, above)))
        raise SettingsError(
            f"A {height} x {width} grid does not fit {reason}: both sides must be multiples of {factor}, "
            f"such as {sizes}. climapred.train pads any grid by itself."
        )


def check_input(x: Tensor, shape: Shape) -> None:
    if tuple(x.shape[1:]) != shape:
        wanted = ", ".join(map(str, shape))
        raise SettingsError(
            f"The input has shape {tuple(x.shape)}, but this network takes (batch, {wanted})."
        )


def check_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise SettingsError(f"{name} is {size}, but must be 1 or more.")
