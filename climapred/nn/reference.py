"""Weights saved by the authors' code (PredFormer, SimVP and OpenSTL), under its key names."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from climapred.errors import ModelError
from climapred.nn.predformer import PredFormer
from climapred.nn.simvp import SimVP

_TS = ["ts_temporal_transformer", "ts_space_transformer"]
_ST = ["st_space_transformer", "st_temporal_transformer"]
_STACKS = {
    "full": ["space_temporal_transformer"],
    "fac-ts": ["temporal_transformer", "space_transformer"],
    "fac-st": ["space_transformer", "temporal_transformer"],
    "binary-ts": _TS,
    "binary-st": _ST,
    "triplet-tst": ["temporal_transformer_first", "space_transformer", "temporal_transformer_second"],
    "triplet-sts": ["space_transformer_first", "temporal_transformer", "space_transformer_second"],
    "quadruplet-tsst": _TS + _ST,
    "quadruplet-stts": _ST + _TS,
}

# Each rule rewrites one of our keys a little further toward theirs.
_PREDFORMER = {
    r"^embedding": "to_patch_embedding.1",
    r"^norm": "mlp_head.0",
    r"^head": "mlp_head.1",
    r"\.blocks\.": ".layers.",
    r"attention_norm": "0.norm",
    r"qkv": "0.fn.to_qkv",
    r"merge": "0.fn.to_out",
    r"gate_norm": "1.norm",
    r"narrow": "1.fn.fc2",
}
_SIMVP = {
    r"^(enc|dec)oder\.(\d+)\.0": r"\1.\1.\2.conv.conv",
    r"^(enc|dec)oder\.(\d+)\.2": r"\1.\1.\2.conv.norm",
    r"^head": "dec.readout",
    r"^translator\.down": "hid.enc",
    r"^translator\.up": "hid.dec",
    r"narrow": "conv1",
    r"branches\.(\d+)\.0": r"layers.\1.conv",
    r"branches\.(\d+)\.1": r"layers.\1.norm",
    r"^translator\.(\d+)\.resize": r"hid.enc.\1.reduction",
    r"^translator\.(\d+)": r"hid.enc.\1.block",
    r"attention_norm": "norm1",
    r"mlp_norm": "norm2",
    r"attention_scale": "layer_scale_1",
    r"mlp_scale": "layer_scale_2",
    r"attention\.0": "attn.proj_1",
    r"attention\.2": "attn.spatial_gating_unit",
    r"attention\.3": "attn.proj_2",
    r"view\.0": "conv0",
    r"view\.1": "conv_spatial",
    r"view\.2": "conv1",
    r"excite": "fc",
    r"mlp\.0": "mlp.fc1",
    r"mlp\.1": "mlp.dwconv.dwconv",
    r"mlp\.3": "mlp.fc2",
}


def load_reference_weights(network: PredFormer | SimVP, state_dict: Mapping[str, Tensor]) -> None:
    """Copy a reference `state_dict` into `network`, or name what does not fit and change nothing.

    The reference's Fac-S-T shuffles its output patches, so its weights need `scrambled=True`.
    """
    theirs = {re.sub(r"^(module\.|model\.)+", "", key): value for key, value in state_dict.items()}
    ours, faults = {}, []
    for key, tensor in network.state_dict().items():
        names = (
            _predformer_keys(network, key) if isinstance(network, PredFormer) else _simvp_keys(network, key)
        )
        wanted = tuple(tensor.chunk(len(names))[0].shape) if tensor.ndim else ()
        parts = []
        for name in names:
            if name not in theirs:
                faults.append(f"{name} is missing")
            elif (found := tuple(theirs[name].shape)) != wanted:
                faults.append(f"{name} has shape {found}, not {wanted}")
                del theirs[name]
            else:
                parts.append(theirs.pop(name))
        if parts:
            ours[key] = torch.cat(parts) if len(parts) > 1 else parts[0]
    faults += [f"{name} has no place" for name in theirs]
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise ModelError(
            f"The weights do not fit this {network.variant} {type(network).__name__}: "
            f"{'; '.join(faults[:5])}{more}. Build it with the variant and sizes that they were trained with."
        )
    network.load_state_dict(ours)


def _rewrite(key: str, rules: Mapping[str, str]) -> str:
    for pattern, replacement in rules.items():
        key = re.sub(pattern, replacement, key)
    return key


def _predformer_keys(network: PredFormer, key: str) -> list[str]:
    names = _STACKS[network.variant]

    def stack(match: re.Match[str]) -> str:
        repeat, position = divmod(int(match[1]), len(names))
        return ("" if network.variant.startswith(("full", "fac")) else f"blocks.{repeat}.") + names[position]

    key = re.sub(r"^stacks\.(\d+)", stack, _rewrite(key, _PREDFORMER))
    return [key.replace("widen", f"1.fn.fc1_{half}") for half in "gx"] if "widen" in key else [key]


def _simvp_keys(network: SimVP, key: str) -> list[str]:
    key = _rewrite(key, _SIMVP)
    if network.variant != "original":
        for number in range(len(network.decoder) - 2, -1, -2):  # the layers that pixel-shuffle
            key = key.replace(f"dec.dec.{number}.conv.conv", f"dec.dec.{number}.conv.conv.0")
    return [key]
