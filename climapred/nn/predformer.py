"""PredFormer (Tang et al. 2024): gated transformer blocks that attend over time, space or both."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from climapred.errors import SettingsError
from climapred.nn import kernels
from climapred.nn.layers import (
    Conv,
    Dropout,
    DropPath,
    Gated,
    Linear,
    Shape,
    check_choice,
    check_divisible,
    check_input,
    check_positive,
)

# T attends over the frames of one patch, S over the patches of one frame, F over all tokens.
PATTERNS = {
    "full": "F",
    "fac-ts": "TS",
    "fac-st": "ST",
    "binary-ts": "TS",
    "binary-st": "ST",
    "triplet-tst": "TST",
    "triplet-sts": "STS",
    "quadruplet-tsst": "TSST",
    "quadruplet-stts": "STTS",
}

MOST_TOKENS = 16_384  # in one sequence: a 0.25-degree grid in patches of 8
_LONGEST_UNFUSED = 1024
_MOST_SEQUENCES = 32_768  # a CUDA launch has room for 65,535


class PredFormer(nn.Module):
    """Map `(batch, *shape)` to as many frames on the same grid.

    Args:
        shape: `(time, channel, y, x)` of the input.
        variant: The order of attention; a key of `PATTERNS`.
        patch: The side of a patch, in cells.
        dim: The width of a token.
        hidden: The width of the gated feed-forward layers.
        blocks: All blocks together; a multiple of the pattern's length.
        drop_path: How often training drops a branch of a block, for each sequence.
        out_channels: Output channels, if not as many as in the input.
        local: Mix each token with its eight neighbours before every spatial block. Not in the paper:
            it spares a short training run from learning which patches adjoin.
        periodic: With `local`, the last column of patches adjoins the first.
        feed_forward: `swiglu`, or `mlp` for an ungated layer of the same width with GELU.
        positions: `fixed` sinusoids, or a `learned` vector for each token.
        drop_path_schedule: `uniform`, or `linear` from 0 in the first block to `drop_path` in the last.
        scrambled: With `fac-st`, read the tokens out patch by patch as if they came frame by frame. The
            authors' code has this fault, and weights that were trained with it need it.
    """

    positions: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        variant: str = "fac-ts",
        patch: int = 4,
        dim: int = 256,
        heads: int = 8,
        head_dim: int = 32,
        hidden: int = 512,
        blocks: int = 8,
        dropout: float = 0.0,
        drop_path: float = 0.0,
        out_channels: int | None = None,
        local: bool = False,
        periodic: bool = False,
        feed_forward: str = "swiglu",
        positions: str = "fixed",
        drop_path_schedule: str = "uniform",
        scrambled: bool = False,
    ) -> None:
        super().__init__()
        frames, channels, height, width = shape
        self.shape: Shape = (frames, channels, height, width)
        self.variant, self.patch, self.scrambled = variant, patch, scrambled
        check_positive(shape=min(shape), patch=patch, dim=dim, heads=heads, head_dim=head_dim, hidden=hidden)
        _check_reach(self.shape, patch, variant == "full")
        check_divisible(self.shape, patch, f"patches of {patch}")
        check_choice("feed_forward", feed_forward, ("swiglu", "mlp"))
        check_choice("positions", positions, ("fixed", "learned"))
        check_choice("drop_path_schedule", drop_path_schedule, ("uniform", "linear"))
        if scrambled and variant != "fac-st":
            raise SettingsError(f"scrambled belongs to the variant fac-st, not {variant}. Leave it out.")
        rows, columns = height // patch, width // patch
        self.sites = frames * rows * columns  # how often each weight is used for one sample
        self.dim, self.hidden = dim, hidden
        linear, gated = drop_path_schedule == "linear", feed_forward == "swiglu"
        rates = (drop_path * i / max(1, blocks - 1) if linear else drop_path for i in range(blocks))

        def stack(axis: str, depth: int) -> Stack:
            layers: list[nn.Module] = [Neighbours(dim, rows, periodic)] if local and axis == "S" else []
            layers += [Block(dim, heads, head_dim, hidden, dropout, next(rates), gated) for _ in range(depth)]
            return Stack(axis, layers, dim)

        self.embedding = Linear(channels * patch**2, dim)
        self.stacks = nn.Sequential(*(stack(axis, depth) for axis, depth in _plan(variant, blocks)))
        self.norm = nn.LayerNorm(dim)
        self.head = Linear(dim, (out_channels or channels) * patch**2)
        code = _position_code(frames * rows * columns, dim).view(frames, rows * columns, dim)
        if positions == "learned":
            self.positions = nn.Parameter(nn.init.normal_(code, std=0.02))
        else:
            self.register_buffer("positions", code, persistent=False)

    @property
    def activations(self) -> int:
        """Of one sample. Training also goes over the wide layers again and again, for dropout and gates."""
        return self.sites * (max(self.dim, self.hidden // 2) if self.training else self.dim)

    def forward(self, x: Tensor) -> Tensor:
        check_input(x, self.shape)
        sizes = {"p": self.patch, "q": self.patch, "h": self.shape[2] // self.patch}
        # Both ends and the residual stream stay in float32: under bf16 that cuts the error tenfold.
        with torch.autocast(x.device.type, enabled=False):
            patches = rearrange(x.to(self.positions.dtype), "b t c (h p) (w q) -> b t (h w) (p q c)", **sizes)
            tokens = self.embedding(patches) + self.positions
        tokens = self.stacks(tokens)
        if self.scrambled:
            tokens = tokens.transpose(1, 2).reshape(tokens.shape)
        with torch.autocast(x.device.type, enabled=False):
            return rearrange(self.head(self.norm(tokens)), "b t (h w) (c p q) -> b t c (h p) (w q)", **sizes)


class Stack(nn.Module):
    """Blocks that attend along one axis of `(batch, time, patch, dim)`, then a norm."""

    def __init__(self, axis: str, layers: list[nn.Module], dim: int) -> None:
        super().__init__()
        self.axis = axis
        self.blocks = nn.Sequential(*layers)
        self.norm = nn.LayerNorm(dim)

    def forward(self, tokens: Tensor) -> Tensor:
        # Transposed tokens are copied once, or every sum and norm would have to reorder them.
        tokens = (tokens.transpose(1, 2) if self.axis == "T" else tokens).contiguous()
        sequences = tokens.flatten(1, 2) if self.axis == "F" else tokens.flatten(0, 1)
        tokens = self.norm(self.blocks(sequences)).view(tokens.shape)
        return tokens.transpose(1, 2) if self.axis == "T" else tokens


class Block(nn.Module):
    """Pre-norm attention and a feed-forward layer, on `(sequence, token, dim)`."""

    def __init__(
        self, dim: int, heads: int, head_dim: int, hidden: int, dropout: float, drop_path: float, gated: bool
    ) -> None:
        super().__init__()
        self.heads, self.gated = heads, gated
        self.attention_norm = nn.LayerNorm(dim)
        self.qkv = Linear(dim, 3 * heads * head_dim, bias=False)
        self.merge: nn.Module = nn.Identity()
        if (heads, head_dim) != (1, dim):
            self.merge = nn.Sequential(Linear(heads * head_dim, dim), Dropout(dropout))
        self.gate_norm = nn.LayerNorm(dim)
        self.widen = Gated(dim, 2 * hidden) if gated else Linear(dim, hidden)
        self.narrow = Linear(hidden, dim)
        self.dropout = Dropout(dropout)
        self.drop_path = DropPath(drop_path)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.drop_path(x, self._attention, x)
        return self.drop_path(x, self._feed_forward, x)

    def _attention(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).view(*x.shape[:2], 3, self.heads, -1)
        return self.merge(_attend(qkv.permute(2, 0, 3, 1, 4)).transpose(1, 2).flatten(2))

    def _feed_forward(self, x: Tensor) -> Tensor:
        wide = self.widen(self.gate_norm(x))
        hidden = wide if self.gated else functional.gelu(wide)
        return self.dropout(self.narrow(self.dropout(hidden)))


class Neighbours(nn.Module):
    """A residual depthwise convolution over the patches of each frame."""

    def __init__(self, dim: int, rows: int, periodic: bool) -> None:
        super().__init__()
        self.rows = rows
        self.mix = Conv(dim, dim, 3, groups=dim, periodic=periodic)

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.mix(rearrange(x, "s (h w) d -> s d h w", h=self.rows))
        return x + rearrange(mixed, "s d h w -> s (h w) d")


def _attend(qkv: Tensor) -> Tensor:
    """Attention on `(3, sequence, head, token, dim)`, in memory that grows only as the tokens do."""
    _, sequences, heads, length, dim = qkv.shape
    if length == 1:
        return qkv[2]
    if qkv.dtype != torch.bfloat16 or length > _LONGEST_UNFUSED or not kernels.suit(qkv):
        if sequences > _MOST_SEQUENCES:
            return torch.cat([_attend(part) for part in qkv.split(_MOST_SEQUENCES, 1)])
        query, key, value = qkv.unbind()
        return functional.scaled_dot_product_attention(query, key, value)
    # In bf16 a CPU's fused kernel loses to plain products.
    query, key, value = qkv.reshape(3, -1, length, dim).unbind()
    scores = torch.baddbmm(query.new_empty(()), query, key.mT, beta=0, alpha=dim**-0.5)
    return _softmax(scores).contiguous().bmm(value).view(sequences, heads, length, dim)


def _softmax(scores: Tensor) -> Tensor:
    """Over the last axis, which a CPU is slow to do if that does not fill a vector register."""
    length = scores.shape[-1]
    if scores.requires_grad and length < 32:
        # Fastest, but its rounding depends on the batch, which that of a forecast must not.
        return scores.permute(2, 0, 1).softmax(0).permute(1, 2, 0)
    if 8 <= length < 32:
        return functional.pad(scores, (0, 32 - length), value=-torch.inf).softmax(-1)[..., :length]
    return scores.softmax(-1)


def _check_reach(shape: Shape, patch: int, full: bool) -> None:
    frames, _, height, width = shape

    def tokens(side: int) -> int:
        return -(-height // side) * -(-width // side) * (frames if full else 1)

    if tokens(patch) > MOST_TOKENS:
        sides = (side for side in range(patch, max(height, width) + 1) if tokens(side) <= MOST_TOKENS)
        raise SettingsError(
            f"With patches of {patch}, {tokens(patch):,} tokens would attend to each other. Time grows with "
            f"the square of that, so the limit is {MOST_TOKENS:,}. "
            f"Set patch to {next(sides, max(height, width))} or more, or use SimVP."
        )


def _plan(variant: str, blocks: int) -> list[tuple[str, int]]:
    """The axis and the depth of each stack."""
    check_choice("PredFormer variant", variant, PATTERNS)
    pattern = PATTERNS[variant]
    repeats, rest = divmod(blocks, len(pattern))
    if rest or repeats < 1:
        fewer = max(1, repeats) * len(pattern)
        raise SettingsError(
            f"{variant} cannot have {blocks} blocks: it needs a multiple of {len(pattern)}, "
            f"such as {fewer} or {fewer + len(pattern)}."
        )
    if variant.startswith(("full", "fac")):
        return [(axis, repeats) for axis in pattern]
    return [(axis, 1) for axis in pattern * repeats]


def _position_code(tokens: int, dim: int) -> Tensor:
    # The angles are rounded to float32 before the sine, as they were for the published weights.
    rates = 10_000 ** (torch.arange(0, dim, 2, dtype=torch.float64) / dim)
    angles = (torch.arange(tokens, dtype=torch.float64)[:, None] / rates).float()
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :dim].contiguous()
