"""Which network a reference `state_dict` belongs to, from its keys and shapes."""

import logging
import math
import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from climapred.errors import ModelError, SettingsError
from climapred.nn.layers import Shape

log = logging.getLogger(__name__)

_HEAD_DIM = 32  # in every configuration of the paper
# The first stack name that is found decides. Some variants have the same keys.
_VARIANTS = {
    r"^space_temporal_transformer": ["full"],
    r"^space_transformer": ["fac-ts", "fac-st"],
    r"temporal_transformer_first": ["triplet-tst"],
    r"space_transformer_first": ["triplet-sts"],
    r"(?s)^(?=.*\.ts_space)(?=.*\.st_space)": ["quadruplet-tsst", "quadruplet-stts"],
    r"\.ts_space": ["binary-ts"],
    r"\.st_space": ["binary-st"],
}


class _Keys:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = weights

    def count(self, pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, key)) for key in self.weights)

    def shapes(self, pattern: str, axes: int) -> list[tuple[int, ...]]:
        found = [tuple(value.shape) for key, value in self.weights.items() if re.fullmatch(pattern, key)]
        if not found or any(len(shape) != axes for shape in found):
            name = pattern.replace("\\", "").replace(".*", "*")
            fault = f"has shape {found[0]}, not one of {axes} axes" if found else "is missing"
            raise ModelError(f"The weights do not fit: {name} {fault}. Give the whole checkpoint.")
        return found


def architecture(
    weights: Mapping[str, Tensor], shape: Shape, given: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """The network's name and its arguments, for inputs of `shape`. What is `given` wins."""
    keys = _Keys(weights)
    if keys.count(r"(to_patch_embedding|mlp_head)\..*"):
        name, options = "predformer", _predformer(keys, shape, given)
    elif keys.count(r"(enc\.enc|hid\.enc)\..*"):
        name, options = "simvp", _simvp(keys)
    else:
        raise ModelError(
            f"These are not weights of PredFormer or SimVP: their keys begin {', '.join(list(weights)[:3])}. "
            "Only those two can be imported."
        )
    if given.get("variant", options["variant"]) != options["variant"]:
        raise ModelError(
            f"The keys are those of {options['variant']}, not {given['variant']}. Leave --variant out."
        )
    if strangers := given.keys() - options.keys():
        raise SettingsError(
            f"{', '.join(sorted(strangers))} cannot be set for these weights. Leave that out."
        )
    return name, options | dict(given)


def _predformer(keys: _Keys, shape: Shape, given: Mapping[str, Any]) -> dict[str, Any]:
    text = "\n".join(keys.weights)
    variants = next((names for mark, names in _VARIANTS.items() if re.search(mark, text, re.MULTILINE)), None)
    if variants is None:
        raise ModelError("The weights do not fit: they have none of PredFormer's nine sets of transformers.")
    variant = given.get("variant") if len(variants) > 1 else variants[0]
    if variant not in variants:
        raise SettingsError(f"The keys are those of both {' and '.join(variants)}. Say which with --variant.")
    dim, values = keys.shapes(r"to_patch_embedding\.1\.weight", 2)[0]
    patch = math.isqrt(values // shape[1])
    if patch**2 * shape[1] != values:
        raise ModelError(
            f"to_patch_embedding.1.weight has shape {(dim, values)}, and {values} is no square patch of "
            f"{shape[1]} channels. Give the variables that the weights were trained on."
        )
    projections = keys.shapes(r".*to_qkv\.weight", 2)
    inner = projections[0][0] // 3
    head_dim = given.get("head_dim") or (inner // given["heads"] if "heads" in given else _HEAD_DIM)
    if not head_dim or inner % head_dim:
        raise SettingsError(
            f"Attention is {inner} wide, in heads that no shape shows. Count them with --network.heads."
        )
    if not given.keys() & {"heads", "head_dim"}:
        log.info(
            "Taking %d heads of %d, as in the paper. --network.heads sets another number.",
            inner // head_dim,
            head_dim,
        )
    return {
        "variant": variant,
        "patch": patch,
        "dim": dim,
        "heads": inner // head_dim,
        "head_dim": head_dim,
        "hidden": keys.shapes(r".*fc2\.weight", 2)[0][1],
        "blocks": len(projections),
        # The authors' Fac-S-T shuffles its output, and weights trained with it have learnt to expect that.
        "scrambled": variant == "fac-st",
    }


def _simvp(keys: _Keys) -> dict[str, Any]:
    encoder = keys.shapes(r"enc\.enc\.\d+\.conv\.conv\.weight", 4)
    width = encoder[0][0]
    options: dict[str, Any] = {"spatial_dim": width, "spatial_layers": len(encoder)}
    if keys.count(r"hid\.enc\.0\.block\..*"):
        widths = keys.shapes(r"hid\.enc\.\d+\.block\.mlp\.fc1\.weight", 4)
        options |= {
            "variant": "tau" if keys.count(r".*spatial_gating_unit\.fc\..*") else "gsta",
            "temporal_dim": keys.shapes(r"hid\.enc\.1\.block\.mlp\.fc1\.weight", 4)[0][1],
            "temporal_layers": len(widths),
            "mlp_ratio": widths[0][0] // widths[0][1],
        }
        return options
    # The paper's decoder joins the skip on, where OpenSTL's adds it.
    last = keys.shapes(rf"dec\.dec\.{len(encoder) - 1}\.conv\.conv\.weight", 4)[0]
    branches = keys.shapes(r"hid\.enc\.0\.layers\.\d+\.conv\.weight", 4)
    narrow = keys.shapes(r"hid\.enc\.0\.conv1\.weight", 4)[0][0]
    return options | {
        "variant": "original" if last[1] == 2 * width else "inception",
        "temporal_dim": branches[0][0],
        "temporal_layers": keys.count(r"hid\.enc\.\d+\.conv1\.weight"),
        "kernels": [branch[-1] for branch in branches],
        "groups": max(1, narrow // branches[0][1]),
    }
