"""`train`: from data and settings to a model."""

import datetime
import importlib.metadata
import logging
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from climapred import times
from climapred.data import opening
from climapred.errors import DataError, SettingsError, unknown
from climapred.models import custom, files, matching
from climapred.models.baselines import BASELINES
from climapred.models.core import NETWORKS, Core
from climapred.models.model import Model
from climapred.nn.hardware import Hardware
from climapred.task import Task
from climapred.times import Duration, Period, Step
from climapred.training import preparation, team
from climapred.training.budget import Budget
from climapred.training.material import Material
from climapred.training.networks import Run, describe
from climapred.training.options import Options, gather
from climapred.training.samples import Draw
from climapred.training.validation import MOST_WINDOWS, Comparison
from climapred.variables import short_name

log = logging.getLogger(__name__)

MODELS = (*NETWORKS, *BASELINES)
_ATTRS = ("units", "long_name", "standard_name")


def train(
    data: Any,
    model: str | os.PathLike[str] | Model | custom.Source | None = None,
    *,
    variables: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    history: int | None = None,
    horizon: int | None = None,
    lead: Duration | int | None = None,
    train: Any = None,
    val: Any = None,
    max_time: Duration | float | None = None,
    epochs: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    memory: int | str | None = None,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    network: Mapping[str, Any] | None = None,
    recipe: Mapping[str, Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    draw: Draw | None = None,
) -> Model:
    """Fit a model to `data`, and return it with the weights that did best on validation.

    Parameters
    ----------
    data
        Anything that `climapred.open` takes.
    model
        `predformer` (the default), `simvp`, `linear`, `climatology` or `persistence`. A trained network,
        or its file, is fine-tuned. A `torch.nn.Module` class of your own, called with `(shape,
        out_channels=...)`, takes the network's place in the default recipe. A module that is already built
        is copied, and learns standardised frames from standardised frames.
    variables
        What to predict. By default, every variable that changes in time and is not among `inputs`.
    inputs
        Variables to read but not to forecast, static fields among them.
    history, horizon
        Frames in and frames out: 12 each for steps of up to an hour, and otherwise 4.
    lead
        Also train through roll-outs this long, such as `10d`.
    train, val
        Periods, such as `1990..2019`. With no `val`, the last tenth of the training period is held out.
        Of clips, `val="500 clips"` holds out the last 500.
    max_time, epochs
        Training ends at whichever comes first. With neither, it takes at most five minutes.
    seed
        Decides the first weights and the order of the samples. 0 by default.
    device, precision
        `cuda`, `mps` or `cpu`, and `float32` or `bfloat16`. Both are chosen automatically.
    memory
        The budget for data, such as `4GB`. A larger record is streamed.
    preset, config
        The name of a paper's settings, and a YAML file of these keywords. Keywords win over both.
    network, recipe
        Sizes of the network, and details of its training.
    checkpoint
        A file in which to keep the run's state. If it exists, the run resumes from it.
    draw
        For generated data: `draw(rng, count)` gives each training batch, `(count, frame, channel, y, x)`.
        `data` then gives the statistics, the validation windows and the length of an epoch.

    Examples
    --------
    >>> model = cp.train("era5/", variables="t2m", train="1990..2019", max_time="10m")
    """
    called = time.monotonic()
    source = model if callable(model) else None
    keywords = {
        "model": model.name
        if isinstance(model, Model)
        else custom.name_of(source)
        if source is not None
        else model,
        "variables": variables,
        "inputs": inputs,
        "history": history,
        "horizon": horizon,
        "lead": str(Step.parse(lead)) if isinstance(lead, datetime.timedelta | np.timedelta64) else lead,
        "train": None if train is None else str(Period.parse(train)),
        "val": val if val is None or isinstance(val, str) else str(Period.parse(val)),
        "max_time": None if max_time is None else f"{times.duration_seconds(max_time):f}s",
        "epochs": epochs,
        "seed": seed,
        "device": device,
        "precision": precision,
        "memory": memory,
        "network": network,
        "recipe": recipe,
    }
    options = gather(preset, config, keywords)
    if source is not None:
        options, parent = _for_custom(options, source), None
    else:
        parent = model if isinstance(model, Model) else _parent(options.model)
    if parent is None:
        ds, task = _task(data, options)
    else:
        options = _inherit(options, parent)
        ds, task = matching.inputs_of(parent, data), parent.task

    # Training seeds torch at every step, which must not disturb the caller's own random numbers.
    with team.joined() as workers, torch.random.fork_rng([]), torch.enable_grad():
        hardware = Hardware.choose(options.device, options.precision)
        material = Material.of(
            ds, task, options, validated=options.model not in ("persistence", "climatology")
        )
        periods = {"train": material.period(material.train), "val": material.period(material.val)}
        log.info("Learning %s from %s.", task, ", validated on ".join(filter(None, periods.values())))
        if options.model in BASELINES:
            core, record = _baseline(material, options, hardware)
        else:
            torch.manual_seed(options.seed)
            run = Run(material, options, hardware, workers, called, source, draw)
            core, record = run.fit(_statics(ds), parent.core if parent else None, checkpoint)
    record |= periods | {
        "windows_left_out": material.left_out,
        "seed": options.seed,
        "seconds": round(time.monotonic() - called, 1),
        "version": importlib.metadata.version("climapred"),
    }
    if parent is not None:
        record["parent"] = {"identity": parent.identity} | {key: parent.record.get(key) for key in periods}
    attrs = {name: {k: str(v) for k, v in ds[name].attrs.items() if k in _ATTRS} for name in task.channels}
    calendar = times.calendar(material.record.times)
    return Model(options.model, material.record.grid, calendar, attrs, record, core.cpu().eval())


def _parent(model: str) -> Model | None:
    if model in MODELS:
        return None
    if model.replace("-", "_").isidentifier() and not Path(model).is_file():
        raise SettingsError(unknown("model", model, MODELS))
    return files.load(model)


def _for_custom(options: Options, source: custom.Source) -> Options:
    if given := sorted(options.network.model_fields_set):
        raise SettingsError(
            f"The `network` settings ({', '.join(given)}) size PredFormer and SimVP only. Leave them out."
        )
    if not isinstance(source, torch.nn.Module):
        return options
    if "corrects" in options.recipe.model_fields_set and options.recipe.corrects != "nothing":
        raise SettingsError(
            "A network that is already built has no channels for a baseline's forecast. Pass its class."
        )
    return options.model_copy(update={"recipe": options.recipe.model_copy(update={"corrects": "nothing"})})


def _inherit(options: Options, parent: Model) -> Options:
    """The settings for fine-tuning: the parent's task, network and recipe stay."""
    if parent.name in BASELINES:
        raise SettingsError(f"A {parent.name} model has no weights to fine-tune. Use --model {parent.name}.")
    task = parent.task
    for key in ("history", "horizon"):
        if getattr(options, key) not in (None, getattr(task, key)):
            raise SettingsError(
                f"The model's {key} is {getattr(task, key)}, which fine-tuning cannot change."
            )
    asked = {short_name(name) for name in options.variables + options.inputs}
    if options.network.model_fields_set or not asked <= set(task.channels):
        raise SettingsError(
            f"Fine-tuning keeps the model's network and its variables ({', '.join(task.channels)}). "
            "Leave these settings out, or train a new model."
        )
    recipe = options.recipe.model_validate(
        parent.record["recipe"] | options.recipe.model_dump(exclude_unset=True)
    )
    return options.model_copy(update={"model": parent.name, "recipe": recipe})


def _task(data: Any, options: Options) -> tuple[xr.Dataset, Task]:
    ds = opening.open(data, options.variables + options.inputs if options.variables else None)
    inputs = list(opening.open(ds, options.inputs).data_vars) if options.inputs else []
    moving = [str(name) for name in ds.data_vars if "time" in ds[name].dims]
    variables = tuple(name for name in moving if name not in inputs)
    if not variables:
        raise DataError(
            f"There is nothing to predict: {', '.join(map(str, ds.data_vars))} is static or input only. "
            "Name a variable that changes in time with --var."
        )
    step = Step.of(ds["time"].values)
    usual = 12 if step.unit == "second" and step.count <= 3600 else 4
    history, horizon = (usual if count is None else count for count in (options.history, options.horizon))
    return ds, Task(variables, step, history, horizon, tuple(name for name in moving if name in inputs))


def _statics(ds: xr.Dataset) -> torch.Tensor:
    fields = [field.values for field in ds.data_vars.values() if field.ndim == 2]
    shape = next(iter(ds.data_vars.values())).shape[-2:]
    return torch.tensor(np.array(fields, np.float32).reshape(-1, *shape))


def _baseline(material: Material, options: Options, hardware: Hardware) -> tuple[Core, dict[str, Any]]:
    kind, budget = options.model, Budget.of(options, material)
    if not material.val.any():
        return preparation.baselines(material, (kind,), budget, hardware.device)[kind], {}
    cores = preparation.baselines(material, BASELINES, budget, hardware.device)
    count = budget.windows(MOST_WINDOWS)
    scores = Comparison.of(material, cores, hardware, count, material.task.horizon).scores
    log.info("Validation error of the baselines: %s.", describe(scores))
    preparation.fade(cores[kind], material, hardware, budget.roll_outs(count))
    return cores[kind], {"score": scores[kind], "baselines": scores}
