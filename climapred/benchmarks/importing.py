"""`import_checkpoint`: weights trained with OpenSTL or PredFormer's own code, as a model."""

import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from climapred import settings
from climapred.benchmarks import pickles, protocols, shapes
from climapred.errors import ModelError, SettingsError, unknown
from climapred.models import matching
from climapred.models.core import Core
from climapred.models.model import Model
from climapred.nn import load_reference_weights
from climapred.nn.hardware import Hardware
from climapred.training import fitting
from climapred.training.material import Material
from climapred.training.options import Network, gather
from climapred.training.validation import Examiner, relative

log = logging.getLogger(__name__)

_TRIAL_WINDOWS = 16


def import_checkpoint(
    checkpoint: str | os.PathLike[str],
    data: Any,
    *,
    benchmark: str | None = None,
    variant: str | None = None,
    variables: str | Sequence[str] | None = None,
    history: int | None = None,
    horizon: int | None = None,
    train: Any = None,
    scaling: Literal["standardised", "none"] | None = None,
    network: Mapping[str, Any] | None = None,
) -> Model:
    """Make a model of a `.pth` or `.ckpt` file from OpenSTL, PredFormer or SimVP. No code in it is run.

    Such a file holds neither statistics nor a grid, so these come from the data that it was trained on.

    Parameters
    ----------
    checkpoint
        The file.
    data
        With `benchmark`, its folder. Otherwise anything that `climapred.open` takes.
    benchmark
        The benchmark that the weights were trained on. It settles `history`, `train` and `scaling`.
    variant
        Needed only where the keys are alike: `fac-ts` or `fac-st`, `quadruplet-tsst` or `quadruplet-stts`.
    variables
        The network's channels, in its order.
    history, horizon
        Frames in, and frames out: as many as go in, by default.
    train
        The period whose mean and standard deviation the weights were trained with. All, by default.
    scaling
        `standardised` if the network saw each variable less its mean and over its standard deviation,
        and `none` if it saw the values as `climapred.open` gives them.
    network
        Settings that shapes do not show, such as `heads`. By default a head is 32 wide, as in the paper.

    Examples
    --------
    >>> model = cp.import_checkpoint("checkpoint.pth", "data/", benchmark="taxibj")
    """
    weights = pickles.read_weights(Path(checkpoint).expanduser())
    given = settings.check(network or {}, Network, "network").model_dump(exclude_none=True)
    given |= {"variant": variant} if variant else {}
    keywords: dict[str, Any]
    if benchmark is not None:
        if any(value is not None for value in (history, train, scaling)):
            raise SettingsError(f"{benchmark} settles --history, --train and --scaling. Leave them out.")
        request, splits = protocols.prepare(benchmark, data, variables, horizon)
        data, standardise = splits.data, gather(f"{benchmark}-simvp", None, {}).recipe.standardise
        keywords = {key: value for key, value in splits.keywords.items() if key != "draw"}
        keywords |= {"history": request.history, "horizon": request.horizon}
    elif history is None or scaling is None:
        raise SettingsError(
            "The weights do not say what they were fed. Name their --benchmark, or give --history and "
            "--scaling: standardised (by each variable's mean and standard deviation) or none."
        )
    elif scaling not in ("standardised", "none"):
        raise SettingsError(unknown("scaling", scaling, ("standardised", "none")))
    else:
        keywords = {"variables": variables, "history": history, "horizon": horizon or history, "train": train}
        standardise = scaling == "standardised"

    recipe = {"corrects": "nothing", "standardise": standardise, "bounds": False}
    base = fitting.train(data, "persistence", recipe=recipe, **keywords)
    task, grid = base.task, base.grid
    name, options = shapes.architecture(weights, (task.history, len(task.channels), *grid.shape), given)
    architecture = dataclasses.replace(base.core.architecture, baseline=None, network=name, options=options)
    with torch.random.fork_rng([]):
        core = Core(architecture, task, grid)
    built: Any = core.stepper.get_submodule("network")
    if built.shape[2:] != grid.shape:
        raise ModelError(
            f"This network cannot take a grid of {grid.shape} unpadded. Give the data it was trained on."
        )
    load_reference_weights(built, weights)
    core.load_state_dict(dict(base.core.named_buffers(recurse=False)), strict=False)

    record = {key: base.record[key] for key in ("train", "val", "version")}
    record |= {
        "imported": Path(checkpoint).name,
        "recipe": gather(None, None, {"recipe": recipe}).recipe.model_dump(),
    }
    model = dataclasses.replace(base, name=name, core=core.eval(), record=record)
    _try(model, base, data)
    return model


def _try(model: Model, persistence: Model, data: Any) -> None:
    """Trained weights beat persistence on their own training data, unless they are being fed wrongly."""
    options = gather(None, None, {"train": model.record["train"]})
    material = Material.of(matching.inputs_of(model, data), model.task, options, validated=False)
    if not len(material.starts(material.train)):
        raise ModelError(
            f"The data has no window of {model.task} to try the weights on. Give a longer record."
        )
    trial = Examiner.of(material, material.train, Hardware.choose("cpu", "float32"), _TRIAL_WINDOWS)
    score = relative(trial.mse(model.core), trial.mse(persistence.core), model.core)
    log.log(
        logging.INFO if score < 1 else logging.WARNING,
        "On %d training windows, the MSE of these weights is %.3g times that of persistence.%s",
        len(trial.sample),
        score,
        "" if score < 1 else " Do not trust them before checking the variant, heads, scaling and variables.",
    )
