"""Reading model files."""

import os

import torch

from climapred.errors import ModelError
from climapred.grid import Grid
from climapred.models.core import NETWORKS, Architecture, Core
from climapred.models.custom import Source
from climapred.models.model import FORMAT, Model
from climapred.models.tensorfile import section
from climapred.task import Task
from climapred.times import Step


def load(path: str | os.PathLike[str], network: Source | None = None) -> Model:
    """Read a model that `Model.save` or `climapred train` wrote.

    The file holds no code, so a model of your own network needs `network`: what you gave to `train`.
    """
    description, tensors = FORMAT.read(path)
    try:
        saved = description["task"]
        names = {key: tuple(saved[key]) for key in ("variables", "inputs")}
        task = Task(**saved | names | {"step": Step(**saved["step"])})
        axes = {name: axis.numpy() for name, axis in section(tensors, "grid").items()}
        grid = Grid(tuple(description["dims"]), **axes)
        architecture = Architecture.read(description["architecture"])
        _check_source(path, architecture.network, network)
        with torch.random.fork_rng([]):  # building draws weights, which must not move the caller's stream
            core = Core(architecture, task, grid, network)
        core.load_state_dict(section(tensors, "core"))
        facts = {key: description[key] for key in ("name", "calendar", "attrs", "record")}
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        if network is not None:
            raise ModelError(
                f"The weights in {path} do not fit this network ({error}). Give the one that was trained."
            ) from error
        raise ModelError(
            f"{path} is damaged: its parts do not fit together ({error}). Copy it again."
        ) from error
    return Model(grid=grid, core=core.eval(), **facts)


def _check_source(path: str | os.PathLike[str], name: str | None, network: Source | None) -> None:
    built_in = name is None or name in NETWORKS
    if built_in and network is not None:
        raise ModelError(f"{path} holds one of climapred's own models. Load it without `network`.")
    if not built_in and network is None:
        raise ModelError(
            f"{path} holds the weights of a {name}, but not its code. In Python, pass what was given to "
            "`train`: cp.load(path, network=...)."
        )
