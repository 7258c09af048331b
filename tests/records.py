"""Made-up records with something to learn in them."""

import numpy as np
import xarray as xr


def weather(steps=200, shape=(6, 9), step="6h", start="2020-01-01", seed=0, calendar="standard"):
    """A normalised t2m record: a daily cycle, under red noise that drifts east by a cell a step."""
    rng = np.random.default_rng(seed)
    time = xr.date_range(start, periods=steps, freq=step, calendar=calendar)
    values = np.empty((steps, *shape))
    values[0] = rng.normal(size=shape)
    for index in range(1, steps):
        values[index] = 0.95 * np.roll(values[index - 1], 1, axis=1) + 0.3 * rng.normal(size=shape)
    values = 280 + 3 * values + 2 * np.cos(2 * np.pi * np.asarray(time.hour) / 24)[:, None, None]
    return xr.Dataset(
        {"t2m": (("time", "latitude", "longitude"), values.astype("float32"), {"units": "K"})},
        {"time": time, "latitude": 40 + 2.0 * np.arange(shape[0]), "longitude": 2.0 * np.arange(shape[1])},
    )


def folding(steps=500):
    """A record that no linear model can follow: each cell obeys the logistic map."""
    ds = weather(steps, (4, 6))
    values = [np.random.default_rng(0).uniform(0.2, 0.8, (4, 6))]
    for _ in range(steps - 1):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    return ds.copy(data={"t2m": 270 + 20 * np.array(values, "float32")})


TINY = {
    "predformer": {"dim": 16, "heads": 2, "head_dim": 8, "hidden": 16, "blocks": 2},
    "simvp": {"spatial_dim": 8, "temporal_dim": 16, "temporal_layers": 2, "kernels": [3]},
}
