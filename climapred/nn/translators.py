"""SimVP's middle part, on `(batch, time x channel, y, x)`: Inception, gSTA and TAU."""

import math
from collections.abc import Iterable, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from climapred.errors import SettingsError
from climapred.nn.layers import GELU, Conv, DropPath, check_positive, normalisation

_GROUPS = 8


class InceptionTranslator(nn.Module):
    """A chain of Inception modules down and up again, with skips between the two halves."""

    def __init__(
        self,
        outer: int,
        inner: int,
        depth: int,
        kernels: Sequence[int],
        periodic: bool,
        skips: bool,
        groups: int | None,
        norm: str,
    ) -> None:
        super().__init__()
        self.skips, narrow = skips, max(1, inner // 2)
        if groups is None:
            groups = 1 if narrow % _GROUPS else _GROUPS
        check_positive(groups=groups)
        if outer % groups or inner % groups or narrow % groups:
            raise SettingsError(
                f"With {groups} groups, time x spatial_dim ({outer}), temporal_dim ({inner}) and its half "
                f"must be multiples of {groups}. Try spatial_dim {2 * groups} with temporal_dim {4 * groups}."
            )
        if not kernels or any(kernel % 2 == 0 for kernel in kernels):
            raise SettingsError(
                f"kernels is {list(kernels)}, but must hold odd sizes, such as [3, 5, 7, 11]."
            )

        def module(inputs: int, outputs: int) -> Inception:
            return Inception(inputs, narrow, outputs, kernels, groups, periodic, norm)

        self.down = nn.ModuleList(module(inner if i else outer, inner) for i in range(depth))
        self.up = nn.ModuleList(
            module(2 * inner if i and skips else inner, inner if i < depth - 1 else outer)
            for i in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for module in self.down:
            skips.append(x := module(x))
        first, *rest = self.up
        x = first(skips.pop())
        for module in rest:
            x = module(torch.cat([x, skips.pop()], 1) if self.skips else x)
        return x


class Inception(nn.Module):
    def __init__(
        self,
        inputs: int,
        narrow: int,
        outputs: int,
        kernels: Sequence[int],
        groups: int,
        periodic: bool,
        norm: str,
    ) -> None:
        super().__init__()
        self.narrow, self.normed = Conv(inputs, narrow), norm != "none"
        self.branches = nn.ModuleList(
            nn.ModuleList(
                [
                    Conv(narrow, outputs, kernel, groups=groups, periodic=periodic),
                    normalisation(norm, groups, outputs),
                ]
            )
            for kernel in kernels
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.narrow(x)
        # Each branch is added while it is still in the cache.
        pairs = cast(Iterable[nn.ModuleList], self.branches)
        branches = (functional.leaky_relu(norm(conv(x)), 0.2, self.normed) for conv, norm in pairs)
        return sum(branches, next(branches))


def attention_translator(
    variant: str, outer: int, inner: int, depth: int, mlp_ratio: int, drop_path: float, periodic: bool
) -> nn.Sequential:
    """A chain of gSTA or TAU blocks. The first works at the outer width, the others at the inner."""
    widths = [outer] + [inner] * (depth - 1) + [outer]
    rates = [0.01 + (drop_path - 0.01) * i / (depth - 1) for i in range(depth)]
    return nn.Sequential(
        *(
            AttentionBlock(variant, widths[i], widths[i + 1], mlp_ratio, rates[i], periodic)
            for i in range(depth)
        )
    )


class AttentionBlock(nn.Module):
    """Large-kernel attention and a convolutional MLP, each scaled per channel, then a change of width."""

    def __init__(
        self, variant: str, dim: int, outputs: int, mlp_ratio: int, drop_path: float, periodic: bool
    ) -> None:
        super().__init__()
        hidden = dim * mlp_ratio
        gate = (SpatialGate if variant == "gsta" else TemporalGate)(dim, periodic)
        self.attention_norm = nn.BatchNorm2d(dim)
        self.attention = nn.Sequential(Conv(dim, dim), GELU(), gate, Conv(dim, dim))
        self.attention_scale = nn.Parameter(torch.full((dim,), 0.01))
        self.mlp_norm = nn.BatchNorm2d(dim)
        self.mlp = nn.Sequential(
            Conv(dim, hidden),
            Conv(hidden, hidden, 3, groups=hidden, periodic=periodic),
            GELU(),
            Conv(hidden, dim),
        )
        self.mlp_scale = nn.Parameter(torch.full((dim,), 0.01))
        self.drop_path = DropPath(drop_path)
        for conv in (self if variant == "gsta" else self.mlp).modules():
            if isinstance(conv, Conv):
                fan_out = math.prod(conv.kernel_size) * conv.out_channels // conv.groups
                nn.init.normal_(conv.weight, std=math.sqrt(2 / fan_out))
                nn.init.zeros_(conv.get_parameter("bias"))
        self.resize = Conv(dim, outputs) if dim != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = self.drop_path(x, self._attention, self.attention_norm(x))
        return self.resize(self.drop_path(x, self._mlp, self.mlp_norm(x)))

    def _attention(self, x: Tensor) -> Tensor:
        return self.attention_scale[:, None, None] * (x + self.attention(x))

    def _mlp(self, x: Tensor) -> Tensor:
        return self.mlp_scale[:, None, None] * self.mlp(x)


class SpatialGate(nn.Module):
    """gSTA: one half of a wide view gates the other."""

    def __init__(self, dim: int, periodic: bool) -> None:
        super().__init__()
        self.view = _wide_view(dim, 2 * dim, periodic)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.view(x).chunk(2, 1)
        return gate.sigmoid() * value


class TemporalGate(nn.Module):
    """TAU: a wide view and a weight per channel both scale the input."""

    def __init__(self, dim: int, periodic: bool) -> None:
        super().__init__()
        hidden = max(1, dim // max(dim // 16, 4))
        self.view = _wide_view(dim, dim, periodic)
        self.excite = nn.Sequential(
            nn.Linear(dim, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, dim, bias=False), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.excite(x.mean((2, 3)))[..., None, None] * self.view(x) * x


def _wide_view(dim: int, outputs: int, periodic: bool) -> nn.Sequential:
    return nn.Sequential(
        Conv(dim, dim, 5, groups=dim, periodic=periodic),
        Conv(dim, dim, 7, dilation=3, groups=dim, periodic=periodic),
        Conv(dim, outputs),
    )
