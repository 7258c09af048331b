"""A forecaster without torch whose every value can be worked out by hand, and the checks built on it."""

import os
import warnings
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from climapred.errors import ModelError
from climapred.grid import Grid
from climapred.task import Task
from climapred.times import Step, calendar, to_numbers


@dataclass
class Drift:
    """The last frame, plus for each step a tenth of the change over the history, plus the inputs."""

    task: Task
    grid: Grid
    calendar: str
    attrs: dict
    identity: str = "drift-1"
    name: str = "drift"
    record: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)

    @classmethod
    def on(cls, data, variables=("t2m",), inputs=(), history=3, horizon=2, **others):
        task = Task(variables, Step.of(data.time.values), history, horizon, inputs)
        attrs = {name: dict(data[name].attrs) for name in task.channels}
        return cls(task, Grid.of(data), calendar(data.time.values), attrs, **others)

    def to(self, device="auto", precision="auto"):
        return self

    def check(self, steps, members=None):
        if self.task.inputs and steps > self.task.horizon:
            raise ModelError("Inputs cannot be rolled out.")

    def save(self, path, *, overwrite=False):
        raise NotImplementedError

    def predict(self, history, starts, steps, members=None, seed=0):
        self.batches.append(len(history))
        own, inputs = np.split(history, [len(self.task.variables)], axis=2)
        ahead = np.arange(1, steps + 1, dtype="float32")[:, None, None, None]
        values = own[:, -1:] + ahead * (own[:, -1:] - own[:, :1]) / 10 + inputs[:, -1:].sum(2, keepdims=True)
        if not members:
            return values
        noise = [
            [np.random.default_rng([seed, abs(start), member]).normal() for member in range(members)]
            for start in to_numbers(starts).tolist()
        ]
        return values[:, :, None] + np.float32(noise)[:, None, :, None, None, None]


class Logged(Drift):
    """Notes in the folder `record["log"]` each time that a process unpacks it."""

    def __setstate__(self, state):
        self.__dict__.update(state)
        with (self.record["log"] / str(os.getpid())).open("a") as file:
            file.write("unpacked\n")


def by_hand(field, starts, steps=2, history=3):
    """What `Drift` must give from the times `starts`, by xarray's own shifting."""
    change = field - field.shift(time=history - 1)
    ahead = xr.DataArray(np.arange(1, steps + 1, dtype="float32"), dims="lead_time")
    values = (field + ahead * change / 10).sel(time=np.asarray(starts))
    return values.transpose(..., "time", "lead_time", *field.dims[-2:]).values


def read(path, **options):
    """The store as plain xarray reads it. A warning is a failure."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return xr.open_zarr(path, **options).load()


def held(path, data, **options):
    """The indices of the start times in the store, once all that it holds is seen to be right."""
    if not path.exists():
        return []
    stored = read(path, chunks=None, **options)
    starts = data.get_index("time").get_indexer(stored.init_time.values)
    assert (starts >= 0).all() and (np.diff(starts) > 0).all()
    expected = by_hand(data.t2m, stored.init_time, stored.sizes["lead_time"])
    np.testing.assert_allclose(stored.t2m, expected, rtol=1e-6)
    np.testing.assert_array_equal(stored.valid_time, stored.init_time + stored.lead_time)
    return starts.tolist()
