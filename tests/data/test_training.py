"""What the data layer promises, seen from training and forecasting."""

import numpy as np
import pytest
import xarray as xr

import climapred as cp
from tests.records import weather

SHORT = {"history": 2, "horizon": 2}


def test_the_same_record_in_another_form_gives_the_same_forecast(tmp_path):
    ds = weather(120, (6, 6)).assign_coords(longitude=np.arange(6) * 60.0)
    other = ds.assign_coords(longitude=(ds.longitude + 180) % 360 - 180).sortby("longitude")
    other = other.isel(latitude=slice(None, None, -1)).transpose("time", "longitude", "latitude")
    (other.t2m - 273.15).assign_attrs(units="degC").rename("tas").to_netcdf(tmp_path / "other.nc")
    model = cp.train(ds, "linear", **SHORT)
    xr.testing.assert_allclose(cp.forecast(tmp_path, model), cp.forecast(ds, model), rtol=0, atol=1e-3)


def test_streamed_and_resident_data_fit_the_same_climatology():
    ds = weather(120).chunk(time=10)
    streamed, resident = (cp.train(ds, "climatology", memory=memory, **SHORT) for memory in (5000, None))
    xr.testing.assert_allclose(cp.forecast(ds, streamed), cp.forecast(ds, resident))


def test_no_window_spans_a_bad_step_and_the_loss_is_reported(caplog):
    ds = weather(200).drop_isel(time=20)
    ds["t2m"][60] = np.nan
    ds["t2m"][100] -= 273.15
    forecast = cp.forecast(ds, cp.train(ds, "linear", **SHORT))
    assert "Left out 12 windows" in caplog.text
    assert abs(forecast.t2m - 280).max() < 15


def test_land_stays_nan_and_a_dry_channel_stays_finite():
    ds = weather(120).assign(tp=lambda ds: (ds.t2m * 0).assign_attrs(units="m"))
    ds["t2m"][:, :2, :3] = np.nan
    ds["t2m"].values[np.arange(100), 4, np.arange(100) % 9] = np.nan
    forecast = cp.forecast(ds, cp.train(ds, "linear", variables=["t2m", "tp"], **SHORT))
    assert (forecast.t2m.isnull() == ds.t2m[-1].isnull()).all()
    assert float(abs(forecast.tp).max()) == 0


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_a_curvilinear_grid_in_a_model_calendar_forecasts_on_its_own_axes(calendar):
    ds = weather(120, step="D", calendar=calendar).rename(latitude="j", longitude="i")
    ds = ds.assign_coords(lat=ds.j + 0.1 * ds.i, lon=0.1 * ds.j + ds.i)
    forecast = cp.forecast(ds, cp.train(ds, "persistence", **SHORT))
    assert forecast.t2m.dims[-2:] == forecast.latitude.dims == ("y", "x")
    np.testing.assert_allclose(forecast.t2m[0, 0], ds.t2m[-1], atol=1e-3)


def test_an_array_of_clips_trains_in_one_call():
    clips = np.random.default_rng(0).integers(0, 256, (6, 9, 3, 10, 11), np.uint8)
    forecast = cp.forecast(clips, cp.train(clips, "persistence", **SHORT))
    np.testing.assert_allclose(forecast.channel2[:, 0, 0], clips[:, -1, 2], atol=1e-3)


def test_the_real_taxi_files_train_forecast_and_plot(shared, tmp_path):
    folder = shared / "data/traffic"
    forecast = cp.forecast(folder, cp.train(folder, "linear", train="2014", **SHORT), init="2014-12-10T08")
    truth = cp.open(folder).sel(time="2014-12-10T09")
    assert forecast.inflow[0, 0].sum() == pytest.approx(truth.inflow.values.sum(), rel=0.2)
    assert cp.plot.maps(forecast, truth=folder).axes
