"""Faster ways for an x86 CPU to work out the same linear layers and convolutions.

They are off until `Hardware` turns them on, so a bare network is made of textbook operations.
"""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

Route = Callable[[Tensor], Tensor]
Packs = dict[Any, Any]
"""A frozen layer's weights, in the forms in which they have been needed so far."""

_LANES = 16  # float32 values in a vector register; a narrower group of channels leaves lanes idle
_USUAL_ROWS, _USUAL_GRID = 1024, (32, 32)  # oneDNN packs for these, and repacks if it has to
_LONGEST_WAVE = 64  # cells; transformed weights grow with the side of the grid


class _Filter(NamedTuple):
    weight: Tensor
    bias: Tensor
    padding: list[int]
    stride: int
    groups: int
    dtype: torch.dtype
    frozen: bool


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


def linear(x: Tensor, layer: nn.Linear, packs: Packs) -> Tensor:
    dtype = working_type(x)
    if dtype not in packs:
        packs[dtype] = _packed(layer.weight, layer.bias, dtype)
    return torch.ops.mkldnn._linear_pointwise.default(x.to(dtype), *packs[dtype], "none", [], "")


def gated(x: Tensor, layer: nn.Linear, packs: Packs | None) -> Tensor:
    """SwiGLU as two products, which spares parting the result and joining its gradients."""
    x = x.to(working_type(x))
    if packs is None:
        gate, value = map(functional.linear, (x, x), layer.weight.chunk(2), layer.bias.chunk(2))
        return functional.silu(gate) * value
    if x.dtype not in packs:
        packs[x.dtype] = list(map(_packed, layer.weight.chunk(2), layer.bias.chunk(2), [x.dtype] * 2))
    product, (first, second) = torch.ops.mkldnn._linear_pointwise, packs[x.dtype]
    return product.binary(x, product.default(x, *first, "swish", [], ""), *second, "mul")


def convolve(x: Tensor, layer: nn.Conv2d, packs: Packs | None) -> Tensor:
    """`layer(x)`, for a square kernel with zero padding and a bias."""
    x = x.to(working_type(x))
    if packs is None:
        return _route(layer, x, frozen=False)(x)
    if (key := (x.dtype, x.shape[2:])) not in packs:
        with torch.autocast("cpu", enabled=False):  # weights that are kept are rounded only once
            packs[key] = _route(layer, x, frozen=True)
    return packs[key](x)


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


def _packed(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _USUAL_ROWS)
    return packed, None if bias is None else bias.to(dtype)


def _route(layer: nn.Conv2d, like: Tensor, frozen: bool) -> Route:
    """The fastest way to apply `layer` on this grid. It never depends on the batch, so nor do results."""
    kernel, stride, dilation = layer.kernel_size[0], layer.stride[0], layer.dilation[0]
    if stride > 1 and dilation > 1:
        return functools.partial(nn.Conv2d.forward, layer)
    learning = torch.is_grad_enabled() and layer.weight.requires_grad
    merged = _groups_to_merge(layer, learning)
    weight = _block_diagonal(layer.weight, layer.groups, merged) if merged > 1 else layer.weight
    padding = [int(side) // dilation for side in layer.padding]
    plan = _Filter(
        weight, cast(Tensor, layer.bias), padding, stride, layer.groups // merged, like.dtype, frozen
    )
    height, width = like.shape[2:]
    if dilation > 1:
        return functools.partial(
            _interleaved, _direct(plan), dilation, 2 * dilation * (padding[0] - padding[1])
        )
    large = kernel >= (9 if learning else 7) and weight.shape[1] >= _LANES
    if stride > 1 or not large or not 8 <= min(height, width) <= _LONGEST_WAVE:
        return _direct(plan)
    if width <= height:
        return _by_waves(plan, width)
    turned = _by_waves(plan._replace(weight=weight.mT, padding=padding[::-1]), height)
    return lambda x: channels_last(turned(x.mT).mT)


def _direct(plan: _Filter) -> Route:
    weight, bias, padding, stride, groups, dtype, frozen = plan
    if not frozen:
        return lambda x: functional.conv2d(channels_last(x), weight, bias, stride, padding, 1, groups)
    if weight.shape[2:] == (1, 1) and stride == groups == 1:
        # A convolution's packed form would change with the batch; a product's does not.
        product, matrix = torch.ops.mkldnn._linear_pointwise.default, _packed(weight.flatten(1), bias, dtype)
        return lambda x: product(x.permute(0, 2, 3, 1), *matrix, "none", [], "").permute(0, 3, 1, 2)
    settings = padding, [stride, stride], [1, 1], groups
    usual = [1, weight.shape[1] * groups, *_USUAL_GRID]
    packed = torch.ops.mkldnn._reorder_convolution_weight(channels_last(weight.to(dtype)), *settings, usual)
    arguments: tuple[Any, ...] = packed, bias.to(dtype), *settings, "none", [], ""
    return lambda x: torch.ops.mkldnn._convolution_pointwise.default(channels_last(x), *arguments)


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


def _interleaved(convolve: Route, dilation: int, lost: int, x: Tensor) -> Tensor:
    """A dilated convolution as a dense one on each of the coarser grids. The result is `lost` narrower."""
    height, width = x.shape[2:]
    sizes = {"p": dilation, "q": dilation}
    padded = functional.pad(x, (0, -width % dilation, 0, -height % dilation))
    coarse = convolve(rearrange(padded, "b c (h p) (w q) -> (b p q) h w c", **sizes).permute(0, 3, 1, 2))
    fine = rearrange(coarse, "(b p q) c h w -> b (h p) (w q) c", **sizes)
    return channels_last(fine[:, :height, : width - lost].permute(0, 3, 1, 2))


def _by_waves(plan: _Filter, width: int) -> Route:
    """Convolve in Fourier space along x and directly along y: a quarter of the products at 11 x 11."""
    outputs, inputs, kernel, _ = plan.weight.shape
    line = (width, kernel, plan.padding[1], plan.dtype)
    _, taps, synthesis = _waves(*line)
    cells, count = synthesis.shape
    spectrum = taps @ rearrange(plan.weight, "o i y x -> x (o y i)")
    along_y = _direct(
        plan._replace(
            weight=spectrum.view(-1, 1, kernel, inputs).permute(0, 3, 1, 2),
            # A constant is the first wave, whose share in each cell is 1 / period.
            bias=functional.pad(plan.bias * (width + plan.padding[1]), (0, (count - 1) * outputs)),
            padding=[0, plan.padding[0]],
            groups=plan.groups * count,
        )
    )

    def route(x: Tensor) -> Tensor:
        batch, _, height, _ = x.shape
        rows = x.permute(0, 2, 3, 1).contiguous().flatten(0, 1)
        analyses, syntheses = _for_each_row(batch * height, *line)
        waves = analyses.bmm(rows).view(1, batch, height, -1)
        rows = along_y(waves.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).reshape(-1, count, outputs)
        rows = syntheses[: rows.shape[0]].bmm(rows)
        return rows.view(batch, -1, cells, outputs).permute(0, 3, 1, 2)

    return route


@functools.lru_cache(8)
@torch.inference_mode(False)
def _for_each_row(rows: int, *line: Any) -> tuple[Tensor, Tensor]:
    """Copies of the analysis and the synthesis, which a batched product would otherwise make every time."""
    analysis, _, synthesis = _waves(*line)
    return analysis.repeat(rows, 1, 1), synthesis.repeat(rows, 1, 1)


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
