"""SimVP (Gao et al. 2022): encode each frame, translate all frames together, decode each frame."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from climapred.errors import SettingsError
from climapred.nn.kernels import channels_last
from climapred.nn.layers import (
    NORMS,
    Conv,
    Shape,
    check_choice,
    check_divisible,
    check_input,
    check_positive,
    normalisation,
)
from climapred.nn.translators import InceptionTranslator, attention_translator

VARIANTS = ("original", "inception", "gsta", "tau")


class SimVP(nn.Module):
    """Map `(batch, *shape)` to as many frames on the same grid.

    Args:
        shape: `(time, channel, y, x)` of the input.
        variant: `original` is the paper's network. The others are OpenSTL's, named for their translator.
        spatial_dim: The width of the encoder and the decoder.
        temporal_dim: The width of the translator.
        spatial_layers: Layers in the encoder, and in the decoder. Every second one halves the grid.
        temporal_layers: The depth of the translator.
        drop_path: The rate in the last gSTA or TAU block; it runs linearly from 0.01 in the first.
        mlp_ratio: How much a gSTA or TAU block widens inside.
        kernels: The branches of an Inception module.
        out_channels: Output channels, if not as many as in the input.
        periodic: Convolutions wrap around in x, as longitude does.
        spatial_skip: The first layer's output also goes to the last layer.
        temporal_skip: The two halves of the Inception translator are joined by skips.
        groups: Of the Inception convolutions and their norms. By default 8, or 1 where 8 does not fit.
        norm: `group`, `batch` or `none`, in the encoder, the decoder and the Inception modules.
    """

    def __init__(
        self,
        shape: Sequence[int],
        variant: str = "gsta",
        spatial_dim: int = 32,
        temporal_dim: int = 256,
        spatial_layers: int = 2,
        temporal_layers: int = 8,
        drop_path: float = 0.0,
        mlp_ratio: int = 8,
        kernels: Sequence[int] = (3, 5, 7, 11),
        out_channels: int | None = None,
        periodic: bool = False,
        spatial_skip: bool = True,
        temporal_skip: bool = True,
        groups: int | None = None,
        norm: str = "group",
    ) -> None:
        super().__init__()
        frames, channels, height, width = shape
        self.shape: Shape = (frames, channels, height, width)
        self.variant, self.spatial_skip = variant, spatial_skip
        check_choice("SimVP variant", variant, VARIANTS)
        check_choice("norm", norm, NORMS)
        check_positive(
            shape=min(shape), spatial_layers=spatial_layers, temporal_dim=temporal_dim, mlp_ratio=mlp_ratio
        )
        if spatial_dim < 2 or spatial_dim % 2:
            fewer = max(2, spatial_dim - 1)
            raise SettingsError(
                f"spatial_dim is {spatial_dim}, but must be even, such as {fewer} or {fewer + 2}."
            )
        if temporal_layers < 2:
            raise SettingsError(f"temporal_layers is {temporal_layers}, but must be 2 or more.")
        shrink = 2 ** (spatial_layers // 2)
        check_divisible(self.shape, shrink, f"{spatial_layers} spatial layers")
        self.sites = height * width // shrink**2  # how often each translator weight is used for one sample
        self.activations = self.sites * temporal_dim

        original, dim = variant == "original", spatial_dim

        def layer(inputs: int, stride: int = 1, up: bool = False) -> nn.Sequential:
            conv: nn.Module
            if up and original:
                conv = nn.ConvTranspose2d(dim, dim, 3, stride=2, padding=1, output_padding=1)
            else:
                conv = Conv(inputs, dim * (4 if up else 1), 3, stride=stride, periodic=periodic)
            if not original:
                nn.init.normal_(conv.weight, std=0.02)
                nn.init.zeros_(conv.get_parameter("bias"))
            shuffle = nn.PixelShuffle(2) if up and not original else nn.Identity()
            return nn.Sequential(
                conv, shuffle, normalisation(norm, 2, dim), nn.LeakyReLU(0.2) if original else nn.SiLU()
            )

        self.encoder = nn.ModuleList(layer(dim if i else channels, 1 + i % 2) for i in range(spatial_layers))
        self.translator: nn.Module
        if variant in ("gsta", "tau"):
            if groups is not None or not temporal_skip:
                raise SettingsError(
                    f"groups and temporal_skip belong to the Inception translator, which {variant} lacks. "
                    "Leave them out, or choose the variant inception or original."
                )
            self.translator = attention_translator(
                variant, frames * dim, temporal_dim, temporal_layers, mlp_ratio, drop_path, periodic
            )
        else:
            self.translator = InceptionTranslator(
                frames * dim, temporal_dim, temporal_layers, kernels, periodic, temporal_skip, groups, norm
            )
        self.decoder = nn.ModuleList(layer(dim, up=i % 2 == 1) for i in range(spatial_layers - 1, 0, -1))
        self.decoder.append(layer(2 * dim if original and spatial_skip else dim))
        self.head = Conv(dim, out_channels or channels)

    def forward(self, x: Tensor) -> Tensor:
        check_input(x, self.shape)
        frames = self.shape[0]
        first, *encoder = self.encoder
        *decoder, last = self.decoder
        # The short way from input to output stays in float32: in bf16 it would round the fields themselves.
        with torch.autocast(x.device.type, enabled=False):
            x = skip = first(channels_last(x.flatten(0, 1).to(self.head.weight.dtype)))
        for layer in encoder:
            x = layer(x)
        x = self.translator(channels_last(rearrange(x, "(b t) c h w -> b (t c) h w", t=frames)))
        x = channels_last(rearrange(x, "b (t c) h w -> (b t) c h w", t=frames))
        for layer in decoder:
            x = layer(x)
        if self.spatial_skip:
            x = torch.cat([x, skip], 1) if self.variant == "original" else x + skip
        with torch.autocast(x.device.type, enabled=False):
            return self.head(last(x.to(skip.dtype))).unflatten(0, (-1, frames))
