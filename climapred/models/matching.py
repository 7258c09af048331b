"""Whether data suits a model."""

from typing import Any

import numpy as np
import xarray as xr

from climapred.data import opening
from climapred.errors import DataError, ModelError
from climapred.grid import Grid
from climapred.models.forecaster import Forecaster
from climapred.times import Step, calendar


def inputs_of(model: Forecaster, data: Any) -> xr.Dataset:
    """The model's channels of `data`, if their grid, calendar, step and units are those it was made for."""
    task = model.task
    retrain = "or train a model on this data"
    try:
        observed = opening.open(data, variables=list(task.channels))
    except DataError as error:
        if not str(error).startswith("Unknown variable"):
            raise
        raise ModelError(
            f"The model reads {', '.join(task.channels)}, which the data does not hold in full. {error} "
            f"Give data that does, {retrain}."
        ) from error
    if difference := Grid.of(observed).difference(model.grid):
        raise ModelError(
            f"The data's grid is not the model's: {difference}. "
            f"Crop or regrid the data with `climapred prepare --region ... --grid ...`, {retrain}."
        )
    if "time" not in observed.dims:
        raise DataError(
            f"The data has no time axis, but the model reads {task.history} steps. Give a record."
        )
    times = observed.time.values
    if calendar(times) != model.calendar:
        raise ModelError(
            f"The data's calendar is {calendar(times)!r}, but the model's is {model.calendar!r}. "
            f"Convert the data with xarray's `convert_calendar`, {retrain}."
        )
    if len(times) > 1 and (step := Step.of(times)) != task.step:
        gaps = np.diff(task.step.ticks(times))
        if gaps.min() != task.step.count:  # otherwise it is the right step, with many gaps
            finer = gaps.min() < task.step.count
            advice = f"Thin it with `climapred prepare --step {task.step}`" if finer else "Give such data"
            raise ModelError(
                f"The data has a step of {step}, but the model needs {task.step}. {advice}, {retrain}."
            )
    for name in task.channels:
        found, needed = observed[name].attrs.get("units"), model.attrs.get(name, {}).get("units")
        if found and needed and found != needed:
            raise ModelError(
                f"{name} is in {found!r} in the data, but the model learnt it in {needed!r}. "
                f"Convert the values and the `units` attribute, {retrain}."
            )
    return observed
