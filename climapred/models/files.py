"""Reading model files."""

import os

import torch

from climapred.data.climatology import Cycles
from climapred.errors import ModelError
from climapred.grid import Grid
from climapred.models.core import Architecture, Core
from climapred.models.model import FORMAT, Model
from climapred.models.tensorfile import section
from climapred.task import Task
from climapred.times import Step


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `climapred train` wrote. No code in the file is run."""
    description, tensors = FORMAT.read(path)
    try:
        saved = description["task"]
        names = {key: tuple(saved[key]) for key in ("variables", "inputs")}
        task = Task(**saved | names | {"step": Step(**saved["step"])})
        axes = {name: axis.numpy() for name, axis in section(tensors, "grid").items()}
        grid = Grid(tuple(description["dims"]), **axes)
        saved = description["architecture"]
        with torch.random.fork_rng([]):  # building draws weights, which must not move the caller's stream
            core = Core(Architecture(**saved | {"cycles": Cycles(**saved["cycles"])}), task, grid)
        core.load_state_dict(section(tensors, "core"))
        facts = {key: description[key] for key in ("name", "calendar", "attrs", "record")}
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"{path} is damaged: its parts do not fit together ({error}). Copy it again."
        ) from error
    return Model(grid=grid, core=core.eval(), **facts)
