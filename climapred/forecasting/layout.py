"""The axes of a forecast, with their CF attributes."""

from typing import Any

import numpy as np
import xarray as xr

from climapred.times import Step, valid_times

DIMS = ("sequence", "init_time", "lead_time", "member", "latitude", "longitude", "y", "x")
INIT_ATTRS = {"standard_name": "forecast_reference_time", "long_name": "time of the last input frame"}
VALID_ATTRS = {"standard_name": "time", "long_name": "time for which the forecast holds"}


def time_coords(starts: np.ndarray, step: Step, steps: int) -> dict[str, Any]:
    """`init_time`, `lead_time` and `valid_time` for forecasts of `steps` steps."""
    units = {} if step.unit == "second" else {"units": f"{step.unit}s"}
    leads = xr.Variable("lead_time", step.leads(steps), {"standard_name": "forecast_period", **units})
    return {
        "init_time": ("init_time", starts, dict(INIT_ATTRS)),
        "lead_time": leads,
        "valid_time": (("init_time", "lead_time"), valid_times(starts, leads), dict(VALID_ATTRS)),
    }


def member_coords(members: int | None) -> dict[str, Any]:
    """The `member` axis, if there is one."""
    return {"member": ("member", np.arange(members), {"standard_name": "realization"})} if members else {}
