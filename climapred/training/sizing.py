"""A network, a batch and a number of epochs to suit the data and the budget.

Speeds here are nominal, never measured, so the same call on the same machine builds the same network.
"""

import dataclasses
import inspect
import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import nn

from climapred.errors import SettingsError, unknown
from climapred.grid import Grid
from climapred.models.core import NETWORKS, Architecture, Core
from climapred.nn.hardware import Hardware
from climapred.training.budget import Budget
from climapred.training.material import Material
from climapred.training.options import Options
from climapred.training.validation import MOST_WINDOWS

EPOCHS = 12  # validation error has stopped falling by then, unless the windows are varied

# Training throughput, counted in multiply-accumulates of the forward pass a second. The CPU's is per thread.
_RATES = {"cpu": 3.3e9, "mps": 1e11, "cuda": 1e12}
_VALUES_PER_WEIGHT = 3
_FEWEST_STEPS = 400
_MOST_STEPS = 20_000
_PATTERN_VALUES = 5_000_000


class Size(NamedTuple):
    width: int  # of the convolutions
    dim: int  # of PredFormer's tokens
    blocks: int
    tokens: int  # at most


_SIZES = [
    Size(16, 64, 4, 200),
    Size(24, 64, 4, 200),
    Size(32, 96, 4, 200),
    Size(48, 128, 6, 512),
    Size(64, 192, 8, 1024),
    Size(96, 256, 8, 2048),
]


def work(hardware: Hardware, processes: int, seconds: float) -> float:
    """The arithmetic that the budget buys."""
    rate = _RATES[hardware.device.type]
    if hardware.device.type == "cpu":
        rate *= min(torch.get_num_threads(), 16) * (1.5 if hardware.bfloat16 else 1)
    return rate * processes * seconds


def cost(module: nn.Module, sites: int = 0) -> float:
    """Roughly the multiply-accumulates of one sample."""
    sites = getattr(module, "sites", sites)
    own = sites * sum(weights.numel() for weights in module.parameters(recurse=False))
    return own + sum(cost(child, sites) for child in module.children())


def architecture(
    base: Architecture, options: Options, material: Material, statics: int, work: float
) -> Architecture:
    """The largest network that the record can feed and the budget can train, but for the sizes given."""
    task, grid = material.task, material.record.grid
    if options.model not in NETWORKS:
        return _custom(base, options, material, statics)
    given = options.network.model_dump(exclude_none=True)
    known = inspect.signature(NETWORKS[options.model]).parameters.keys() & type(options.network).model_fields
    if strangers := sorted(given.keys() - known):
        raise SettingsError(unknown(f"{options.model} setting", strangers[0], sorted(known)))
    base = dataclasses.replace(base, network=options.model)
    if options.recipe.corrects == "nothing":
        return dataclasses.replace(base, baseline=None, options=given)

    windows, values = len(material.starts(material.train)), len(task.channels) * grid.weights.size
    # A larger budget is shared evenly between more samples and a larger network.
    samples = min((options.epochs or EPOCHS) * windows, math.sqrt(work / 5000))
    wrapping = _wrapping(options, material, statics)
    chosen = None
    for size in _SIZES:
        stem = size.width if options.recipe.stem is None else options.recipe.stem
        sized = _network(options.model, size, grid, stem) | {"periodic": grid.periodic} | given
        draft = dataclasses.replace(base, options=sized, wrapping=wrapping | {"stem": stem})
        with torch.device("meta"):
            core = Core(draft, task, grid)
        weights = sum(tensor.numel() for tensor in core.stepper.get_submodule("network").parameters())
        if chosen and (cost(core) * samples > work or weights * _VALUES_PER_WEIGHT > windows * values):
            break
        chosen = draft
    return chosen or base


def _wrapping(options: Options, material: Material, statics: int) -> dict[str, Any]:
    task = material.task
    values = task.horizon * len(task.channels) * material.record.grid.weights.size
    return {
        "frames": options.recipe.frames,
        "forcings": options.recipe.forcings,
        "statics": statics,
        "patterns": max(8, min(64, _PATTERN_VALUES // values)),
    }


def _custom(base: Architecture, options: Options, material: Material, statics: int) -> Architecture:
    if options.recipe.corrects == "nothing":
        return dataclasses.replace(base, network=options.model, baseline=None)
    wrapping = _wrapping(options, material, statics) | {"stem": options.recipe.stem or 0}
    return dataclasses.replace(base, network=options.model, wrapping=wrapping)


def batch(core: Core, windows: int, epochs: float, work: float) -> int:
    """About 12,000 cells a step; fewer in a run short of steps, and more in one with steps to spare."""
    samples = min(epochs * windows, work / cost(core))
    size = max(2, min(12_000 / core.seen[0].numel(), 32, max(4, samples / _FEWEST_STEPS)))
    return 2 ** round(math.log2(min(max(size, samples / _MOST_STEPS), 256)))


def validation_windows(core: Core, work: float, ahead: int, budget: Budget) -> int:
    """As many as keep validation to about a tenth of the run."""
    affordable = min(budget.windows(MOST_WINDOWS), 0.02 * work / (cost(core) * core.calls(ahead)))
    return max(budget.fewest, int(affordable))


def _network(model: str, size: Size, grid: Grid, stem: int) -> dict[str, Any]:
    if model == "simvp":
        return {
            "variant": "inception",
            "spatial_dim": size.width,
            "temporal_dim": 2 * size.width,
            "temporal_layers": size.blocks // 2,
        }
    rows, columns = (math.ceil(side / (2 if stem else 1)) for side in grid.shape)
    patch = next(p for p in itertools.count(1) if math.ceil(rows / p) * math.ceil(columns / p) <= size.tokens)
    return {
        "variant": "binary-ts",
        "patch": patch,
        "dim": size.dim,
        "heads": min(size.dim // 16, 8),
        "head_dim": max(16, size.dim // 8),
        "hidden": 2 * size.dim,
        "blocks": size.blocks,
        "local": True,
    }
