"""The benchmarks by name, and the settings that each gives a model."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from climapred import limits, settings
from climapred.benchmarks import digits, driving, people, traffic, weather
from climapred.benchmarks.splits import Request, Splits
from climapred.errors import SettingsError, unknown
from climapred.nn.predformer import PATTERNS
from climapred.training.options import FAMILIES, Options, gather
from climapred.variables import listed

PROTOCOLS: dict[str, Callable[[Request], Splits]] = {
    "weatherbench": weather.weatherbench,
    "taxibj": traffic.taxibj,
    "taxinyc": traffic.taxinyc,
    "mmnist": digits.mmnist,
    "kth": people.kth,
    "human36m": people.human36m,
    "kitti-caltech": driving.kitti_caltech,
}
# Each name that `--model` takes for a network, with its preset.
NETWORKS = {name: name for name in FAMILIES} | {"inception": "simvp"} | dict.fromkeys(PATTERNS, "predformer")
_ANY_HORIZON = ("weatherbench", "taxinyc", "kth")
_FIXED = ("model", "variables", "inputs", "history", "horizon", "lead", "train", "val")


def prepare(
    name: str, data: str | os.PathLike[str], variables: str | Sequence[str] | None, horizon: int | None
) -> tuple[Request, Splits]:
    """Read a benchmark's files, and split them as its protocol says."""
    check_name(name)
    usual, wanted = gather(f"{name}-predformer", None, {}), tuple(listed(variables))
    frames = (4, 4) if wanted == ("mv",) else (usual.history or 0, usual.horizon or 0)
    if wanted and name != "weatherbench":
        raise SettingsError(f"Only weatherbench has a choice of variables. Leave --var out for {name}.")
    if horizon not in (None, frames[1]) and name not in _ANY_HORIZON:
        raise SettingsError(f"The clips of {name} have {frames[1]} frames to predict. Leave --horizon out.")
    if horizon is not None:
        limits.check_count("horizon", horizon, limits.WINDOW_STEPS)
    request = Request(Path(data).expanduser(), frames[0], horizon or frames[1], wanted)
    return request, PROTOCOLS[name](request)


def check_name(name: str) -> None:
    if name not in PROTOCOLS:
        raise SettingsError(unknown("benchmark", name, PROTOCOLS))


def options_for(
    name: str, model: str, small: bool, config: str | os.PathLike[str] | None, keywords: Mapping[str, Any]
) -> tuple[str, Options]:
    """The preset of a network on a benchmark, and its settings under the user's own."""
    preset = f"{name}-{NETWORKS[model]}"
    own = gather(None, config, keywords)
    if config and (fixed := sorted(settings.read(config, Options).model_fields_set & set(_FIXED))):
        raise SettingsError(f"{config} sets {', '.join(fixed)}, which the benchmark decides. Take that out.")
    changes = own.model_dump(exclude_unset=True)
    if own.max_time and not own.epochs:  # the time decides, and not the few epochs of a small preset
        changes["epochs"] = gather(preset, None, {}).epochs
    preset += "-small" * small
    network = ({"variant": model} if model in PATTERNS else {}) | changes.get("network", {})
    if pattern := PATTERNS.get(network.get("variant", "")):
        blocks = gather(preset, None, {}).network.blocks or 0
        network = {"blocks": blocks - blocks % len(pattern)} | network  # the paper's triplets have 6 for 8
    return preset, gather(preset, None, changes | {"network": network})
