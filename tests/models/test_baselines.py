import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import climapred as cp
from climapred.data.climatology import Climatology, Cycles
from climapred.data.record import Record
from climapred.grid import Grid
from climapred.models import forcings
from climapred.models.baselines import Regression
from climapred.models.blurs import Blur
from climapred.task import Task
from climapred.times import Step
from climapred.training import ridge
from tests.records import TINY, weather


def climatology(ds):
    record = Record(ds, list(ds.data_vars))
    return Climatology.fit(record, np.arange(len(record)))


def test_persistence_repeats_the_last_frame():
    ds = weather(6)
    forecast = cp.forecast(ds, cp.train(ds, "persistence"), lead=9)
    np.testing.assert_allclose(forecast.t2m[0], np.broadcast_to(ds.t2m[-1], (9, 6, 9)), atol=1e-4)


def test_a_short_records_climatology_is_its_mean_by_hour():
    ds = weather(120)
    forecast = cp.forecast(ds, cp.train(ds, "climatology"), lead="2d").isel(init_time=0)
    expected = ds.t2m.groupby("time.hour").mean().sel(hour=forecast.valid_time.dt.hour)
    np.testing.assert_allclose(forecast.t2m, expected, atol=2e-3)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_long_records_climatology_follows_the_season_and_its_daily_cycle(calendar):
    ds = weather(4 * 365 * 3, (2, 3), calendar=calendar)
    season = np.cos(2 * np.pi * ds.time.dt.dayofyear / (360 if calendar == "360_day" else 365.25))
    normal = 280 + 10 * season + (3 + 2 * season) * np.cos(2 * np.pi * ds.time.dt.hour / 24)
    ds["t2m"] = (normal + xr.zeros_like(ds.t2m)) + np.random.default_rng(0).normal(size=ds.t2m.shape)
    assert np.abs(climatology(ds).at(ds.time.values)[:, 0, 0, 0] - normal.values).max() < 0.4


def test_the_week_is_found_under_any_name_and_not_in_weather():
    ds = weather(24 * 56, step="1h")
    assert not climatology(ds).cycles.weekly
    demand = (ds + 30.0 * (ds.time.dt.dayofweek > 4)).rename(t2m="demand")
    hour = demand.time.dt.dayofweek * 24 + demand.time.dt.hour
    expected = demand.demand.groupby(hour.rename("slot")).mean().sel(slot=hour)
    np.testing.assert_allclose(climatology(demand).at(ds.time.values)[:, 0], expected, atol=0.1)


def test_holes_do_not_drag_the_climatology_and_unseen_cells_stay_nan():
    ds = weather(400)
    ds.t2m[::3, 0, 0] = np.nan
    ds.t2m[:, 1, 1] = np.nan
    normal = climatology(ds).at(ds.time.values)[:, 0]
    assert normal[:, 0, 0].mean() == pytest.approx(float(ds.t2m[:, 0, 0].mean()), abs=0.01)
    assert np.isnan(normal).any(0).sum() == 1


@pytest.mark.parametrize(("shape", "tile"), [((6, 12), 1), ((45, 60), 2), ((45, 60), 13)])
def test_linear_finds_a_known_drift_across_the_date_line(shape, tile, monkeypatch):
    monkeypatch.setattr(ridge, "tile_side", lambda *_: tile)
    ds = weather(900 if shape[0] < 10 else 300, shape)
    ds = ds.assign_coords(longitude=np.arange(shape[1]) * 360 / shape[1], latitude=np.arange(shape[0]) - 20.0)
    split = ds.time.values[-41]
    model = cp.train(ds, "linear", history=2, horizon=2, train=(None, split))
    forecast = cp.forecast(ds, model, init=(split, ds.time.values[-3])).t2m.compute()
    squares = (forecast - ds.t2m.sel(time=forecast.valid_time)) ** 2
    # What no model can know is the fresh noise: 0.9 K a step.
    assert squares.mean(["init_time", "latitude", "longitude"]).values == pytest.approx(
        [0.81, 1.54], rel=0.15
    )
    assert squares.isel(lead_time=0, longitude=0).mean() < 1.1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 23), st.integers(2, 23), st.integers(1, 12), st.integers(1, 3))
def test_each_cell_takes_its_own_tiles_coefficients_whatever_the_batch(height, width, tile, channels):
    torch.manual_seed(0)
    grid = Grid(("y", "x"), np.arange(height, dtype=float), np.arange(width, dtype=float))
    regression = Regression(Task(tuple("abc"[:channels]), Step(3600), 3, 2), grid, tile)
    regression.weights.normal_()
    anomaly = torch.randn(5, 3, channels, height, width)
    change = regression(anomaly)
    y, x = np.indices(grid.shape) // tile
    weights = regression.weights[-1].numpy()[y * regression.columns + x]
    terms = np.stack(regression.regressors(anomaly, channels - 1))
    np.testing.assert_allclose(change[:, :, -1], np.einsum("kbyx,yxkl->blyx", terms, weights), atol=1e-4)
    assert torch.equal(regression(anomaly[3:4])[0], change[3])


@pytest.mark.parametrize(
    ("time", "latitude", "longitude", "elevation"),
    [("2020-06-21T12", 51.5, 0, 61.9), ("2020-12-21T18", 0, 270, 66.6), ("2020-06-21T00", 90, 10, 23.4)],
)
def test_the_sun_stands_where_almanacs_have_it(time, latitude, longitude, elevation):
    grid = Grid(("latitude", "longitude"), np.array([float(latitude)]), np.array([float(longitude)]))
    clock = forcings.clock(Task(("t2m",), Step(3600), 1, 1), Cycles(), pd.to_datetime([time]).values, 0)
    found = torch.rad2deg(forcings.Forcings(grid, Cycles()).sun(clock).asin())
    assert float(found) == pytest.approx(elevation, abs=0.3)


def test_a_forecast_does_not_depend_on_the_others_in_its_batch():
    ds = weather(120, (12, 14))
    model = cp.train(ds, epochs=0.3, network=TINY["predformer"], recipe={"corrects": "linear"})
    together = cp.forecast(ds, model, init="2020-01-20..2020-01-24").t2m.compute()
    np.testing.assert_array_equal(
        cp.forecast(ds, model, init=together.init_time.values[7]).t2m[0], together[7]
    )


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("side", [1, 40, 160, 161, 193, 721])
def test_the_regressions_blurs_and_slopes_are_scipys(side, periodic):
    line = np.random.default_rng(0).normal(size=side)
    column = torch.tensor(line, dtype=torch.float32).view(1, side, 1)
    found = np.stack([Blur(side, periodic)(column, slope)[..., 0] for slope in (False, True)])
    for index, sigma in enumerate((3, 12)):
        blur, slope = (
            gaussian_filter1d(line, sigma, order=order, mode="wrap" if periodic else "nearest")
            for order in (0, 1)
        )
        np.testing.assert_allclose(found[:, index], [blur, 3 * sigma * slope], atol=1e-3)
