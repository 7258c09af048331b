"""Faster ways for an x86 CPU to work out the same linear layers and convolutions.

They are off until `Hardware` turns them on, so a bare network is made of textbook operations.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

Packs = dict[Any, Any]
"""A frozen layer's weights, in the forms in which they have been needed so far."""

_LANES = 16  # float32 values in a vector register; a narrower group of channels leaves lanes idle
_USUAL_ROWS = 1024
_LONGEST_WAVE = 64  # cells; transformed weights grow with the side of the grid


class _Switch(threading.local):
    on = False


_switch = _Switch()


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    _keep_freed_memory()
    before, _switch.on = _switch.on, True
    try:
        yield
    finally:
        _switch.on = before


def suit(x: Tensor) -> bool:
    """Whether the kernels are on, and this CPU can run them on `x`."""
    return _switch.on and x.is_cpu and _supported(working_type(x))


def working_type(x: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, packs: Packs) -> Tensor:
    dtype = working_type(x)
    if dtype not in packs:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _USUAL_ROWS)
        packs[dtype] = packed, bias if bias is None else bias.to(dtype)
    return torch.ops.mkldnn._linear_pointwise.default(x.to(dtype), *packs[dtype], "none", [], "")


def convolve(x: Tensor, layer: nn.Conv2d, packs: Packs | None) -> Tensor:
    """`layer(x)`, for a square kernel with zero padding and a bias."""
    x, kernel, dilation = x.to(working_type(x)), layer.kernel_size[0], layer.dilation[0]
    padding = [int(side) // dilation for side in layer.padding]
    bias = cast(Tensor, layer.bias)
    learning = torch.is_grad_enabled() and layer.weight.requires_grad
    merged = _groups_to_merge(layer, learning)
    groups, inputs = layer.groups // merged, layer.weight.shape[1] * merged

    def weight() -> Tensor:
        return _block_diagonal(layer.weight, layer.groups, merged) if merged > 1 else layer.weight

    def direct(x: Tensor) -> Tensor:
        return _convolution(x, lambda: (weight(), bias), list(layer.stride), padding, groups, packs)

    if layer.stride != (1, 1):
        return direct(x) if dilation == 1 else nn.Conv2d.forward(layer, x)
    if dilation > 1:
        return _interleaved(x, direct, dilation, 2 * dilation * (padding[0] - padding[1]))
    if kernel < 7 or inputs < _LANES // 2 or not 8 <= min(x.shape[2:]) <= _LONGEST_WAVE:
        return direct(x)
    # The transformed weights hold for this size of grid alone.
    packs = None if packs is None else packs.setdefault(x.shape[2:], {})
    if x.shape[3] <= x.shape[2]:
        return _by_waves(x, weight, bias, kernel, padding, groups, packs)
    turned = _by_waves(x.mT, lambda: weight().mT, bias, kernel, padding[::-1], groups, packs)
    return channels_last(turned.mT)


def channels_last(x: Tensor) -> Tensor:
    """With the usual strides even on axes of length 1, since oneDNN can misread others."""
    batch, channels, height, width = x.shape
    if x.stride() == (height * width * channels, 1, width * channels, channels):
        return x
    return x.permute(0, 2, 3, 1).reshape(-1).view(batch, height, width, channels).permute(0, 3, 1, 2)


@functools.cache
def _keep_freed_memory() -> None:
    # Glibc maps each large block afresh, page by page, until it has seen one of that size freed.
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


@functools.cache
def _supported(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or "AVX" not in torch.backends.cpu.get_cpu_capability():
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _convolution(
    x: Tensor,
    weights: Callable[[], tuple[Tensor, Tensor]],
    stride: list[int],
    padding: list[int],
    groups: int,
    packs: Packs | None,
) -> Tensor:
    x = channels_last(x)
    if packs is None:
        return functional.conv2d(x, *weights(), stride, padding, 1, groups)
    settings, key = (padding, stride, [1, 1], groups), (x.dtype, groups)
    if key not in packs:
        weight, bias = (tensor.to(x.dtype) for tensor in weights())
        packs[key] = (
            torch.ops.mkldnn._reorder_convolution_weight(channels_last(weight), *settings, x.shape),
            bias,
        )
    return torch.ops.mkldnn._convolution_pointwise.default(x, *packs[key], *settings, "none", [], "")


def _groups_to_merge(layer: nn.Conv2d, learning: bool) -> int:
    outputs = layer.out_channels // layer.groups
    # Depthwise layers have fast kernels of their own, except for the weight gradient beyond 3 x 3.
    if layer.groups == layer.in_channels == layer.out_channels and (
        not learning or layer.kernel_size[0] <= 3
    ):
        return 1
    divisors = (count for count in range(1, layer.groups) if layer.groups % count == 0)
    return next((count for count in divisors if count * outputs >= _LANES), layer.groups)


def _block_diagonal(weight: Tensor, groups: int, merged: int) -> Tensor:
    """The same convolution in fewer groups, with zeros between those that were apart."""
    blocks = rearrange(weight, "(g m o) i y x -> g m o y x 1 i", g=groups // merged, m=merged)
    diagonal = torch.eye(merged, dtype=weight.dtype).view(merged, 1, 1, 1, merged, 1)
    return rearrange(blocks * diagonal, "g m o y x n i -> (g m o) (n i) y x")


def _interleaved(x: Tensor, convolve: Callable[[Tensor], Tensor], dilation: int, lost: int) -> Tensor:
    """A dilated convolution as a dense one on each of the coarser grids. The result is `lost` narrower."""
    height, width = x.shape[2:]
    sizes = {"p": dilation, "q": dilation}
    padded = functional.pad(x, (0, -width % dilation, 0, -height % dilation))
    coarse = convolve(rearrange(padded, "b c (h p) (w q) -> (b p q) h w c", **sizes).permute(0, 3, 1, 2))
    fine = rearrange(coarse, "(b p q) c h w -> b (h p) (w q) c", **sizes)
    return channels_last(fine[:, :height, : width - lost].permute(0, 3, 1, 2))


def _by_waves(
    x: Tensor,
    weight: Callable[[], Tensor],
    bias: Tensor,
    kernel: int,
    padding: list[int],
    groups: int,
    packs: Packs | None,
) -> Tensor:
    """Convolve in Fourier space along x and directly along y: a quarter of the products at 11 x 11."""
    batch, _, height, width = x.shape
    analysis, taps, synthesis = _waves(width, kernel, padding[1], x.dtype)

    def spectrum() -> Tensor:
        # Weights that are kept are worth rounding only once.
        with torch.autocast("cpu", x.dtype, enabled=packs is None and x.dtype != torch.float32):
            waves = taps @ rearrange(weight(), "o i y x -> x (o y i)")
        return waves.view(-1, 1, kernel, x.shape[1] // groups).permute(0, 3, 1, 2)

    def offset() -> Tensor:
        # A constant is the first wave, whose share in each cell is 1 / period.
        return functional.pad(bias * (width + padding[1]), (0, (len(taps) - 1) * len(bias)))

    rows = x.permute(0, 2, 3, 1).contiguous().flatten(0, 1)
    waves = analysis.expand(len(rows), -1, -1).bmm(rows).view(1, batch, height, -1).permute(0, 3, 1, 2)
    waves = _convolution(
        waves, lambda: (spectrum(), offset()), [1, 1], [0, padding[0]], groups * len(taps), packs
    )
    rows = waves.permute(0, 2, 3, 1).reshape(-1, len(taps), len(bias))
    cells = synthesis.expand(len(rows), -1, -1).bmm(rows)
    return cells.view(batch, -1, len(synthesis), len(bias)).permute(0, 3, 1, 2)


@functools.cache
@torch.inference_mode(False)
def _waves(cells: int, kernel: int, padding: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Real matrices with `synthesis @ ((analysis @ row) * (taps @ weights))` the convolution of a row.

    A complex product takes three real ones, of the factors' projections at 0, 120 and 240 degrees.
    """
    period = cells + padding
    waves = []
    for number in range(period // 2 + 1):
        thirds, share = (1, 1) if 2 * number % period == 0 else (3, 8 / 3)
        waves += [(number / period, third / 3, share / period) for third in range(thirds)]
    frequency, phase, share_of = torch.tensor(waves, dtype=torch.float64).T[..., None]

    def wave(first: int, count: int, shift: Tensor) -> Tensor:
        return torch.cos(2 * math.pi * (frequency * torch.arange(first, first + count) + shift))

    synthesis = share_of * wave(0, cells + 2 * padding - kernel + 1, -2 * phase)
    return (
        wave(0, cells, -phase).to(dtype),
        wave(-padding, kernel, phase).float(),
        synthesis.T.contiguous().to(dtype),
    )
