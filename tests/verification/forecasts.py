"""Made-up forecasts, and what the oracles need to score them."""

import numpy as np
import xarray as xr


def forecast_of(truth, starts, leads=3, members=0, noise=1.0, seed=0):
    """The truth at each valid time, plus noise and a small bias."""
    rng = np.random.default_rng(seed)
    starts, time = np.asarray(starts), truth["time"].values
    frames = xr.DataArray(starts[:, None] + np.arange(1, leads + 1), dims=("init_time", "lead_time"))
    ds = truth.drop_vars("time").isel(time=frames)
    if members:
        ds = ds.expand_dims(member=np.arange(members), axis=2)
    for name, field in ds.items():
        ds[name] = field.copy(
            data=(field.values + noise * rng.normal(0.2, 1, field.shape)).astype(field.dtype)
        )
    return ds.assign_coords(init_time=time[starts], lead_time=(time[1] - time[0]) * np.arange(1, leads + 1))


def at_valid_times(truth, forecast):
    return truth.sel(time=forecast.init_time + forecast.lead_time).drop_vars("time")


def cosines(ds):
    """On evenly spaced rows away from the poles, these are the cells' areas."""
    return np.cos(np.radians(ds.latitude)) * xr.ones_like(ds.longitude)


def own(scores, model="forecast"):
    return scores.sel(model=model).isel(variable=0)


def tiny(errors, truth=0.0, **coords):
    """A forecast of one lead with these `(start, [member], y, x)` values, and its constant truth."""
    errors = np.asarray(errors, float)
    space = ("latitude", "longitude") if coords else ("y", "x")
    dims = ("init_time", "lead_time", *["member"] * (errors.ndim == 4), *space)
    axes = {"init_time": np.arange(len(errors)), "lead_time": [1]}
    observed = np.broadcast_to(truth, (len(errors) + 1, *errors.shape[-2:])).astype(float)
    return xr.Dataset({"v": (dims, errors[:, None])}, axes | coords), xr.Dataset(
        {"v": (("time", *space), observed)}, coords
    )
