import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import climapred as cp
from climapred.verification.layouts import open_forecast, to_weatherbench2
from tests.records import weather
from tests.verification.forecasts import forecast_of, own

TRUTH = weather(60)
FORECAST = forecast_of(TRUTH, range(40, 46), members=3)
EXPECTED = own(cp.score(FORECAST, TRUTH))


def hours(ds, dim):
    return ds.assign_coords({dim: (dim, [6, 12, 18], {"units": "hours"})})


def marked(ds):
    ds = ds.rename(init_time="a", lead_time="b", member="c")
    names = {"a": "forecast_reference_time", "b": "forecast_period", "c": "realization"}
    return ds.assign_coords({dim: ds[dim].assign_attrs(standard_name=name) for dim, name in names.items()})


LAYOUTS = {
    "weatherbench2": FORECAST.rename(
        init_time="time", lead_time="prediction_timedelta", member="number", t2m="2m_temperature"
    ).transpose(..., "longitude", "latitude"),
    "climpred": hours(
        FORECAST.rename(init_time="init", lead_time="lead", latitude="lat", longitude="lon"), "lead"
    ),
    "earth2studio": FORECAST.rename(init_time="time", member="ensemble", latitude="lat", longitude="lon")
    .transpose("ensemble", ...)
    .isel(lat=slice(None, None, -1)),
    "standard names": marked(FORECAST),
    "integer hours": hours(FORECAST, "lead_time"),
    "out of order": FORECAST.isel(init_time=[3, 1, 0, 2, 5, 4], lead_time=[2, 0, 1]),
    "celsius": FORECAST.assign(t2m=(FORECAST.t2m.astype(float) - 273.15).assign_attrs(units="degC")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_tools_forecasts_score_as_they_are(layout, tmp_path):
    LAYOUTS[layout].to_zarr(tmp_path / "f.zarr", zarr_format=2)
    for source in (LAYOUTS[layout], tmp_path / "f.zarr"):
        scores = own(cp.score(source, TRUTH))
        xr.testing.assert_allclose(scores[["rmse", "crps"]], EXPECTED[["rmse", "crps"]])


def test_start_and_valid_times_are_both_labelled():
    ds = open_forecast(LAYOUTS["weatherbench2"])
    assert ds.t2m.dims == ("init_time", "lead_time", "member", "latitude", "longitude")
    assert (ds.valid_time == FORECAST.init_time + FORECAST.lead_time).all()


def test_a_file_for_each_start_and_member_makes_one_forecast(tmp_path):
    for start, member in np.ndindex(6, 3):
        FORECAST.isel(init_time=start, member=member).to_netcdf(tmp_path / f"{9 - start}-{member}.nc")
    assert_allclose(own(cp.score(tmp_path, TRUTH)).crps, EXPECTED.crps)


def test_one_cf_run_whose_time_axis_is_the_valid_time():
    run = FORECAST.isel(init_time=0, member=0, drop=True)
    start = FORECAST.init_time.values[0]
    cf = run.assign_coords(lead_time=start + run.lead_time).rename(lead_time="time")
    ds = open_forecast(cf.assign_coords(forecast_reference_time=start))
    xr.testing.assert_equal(ds.lead_time, FORECAST.lead_time)
    assert_allclose(ds.t2m[0], run.t2m)


def test_leads_in_months_follow_the_calendar():
    truth = weather(60, step="MS")
    forecast = forecast_of(truth, range(40, 50), noise=0).assign_coords(
        lead_time=("lead_time", [1, 2, 3], {"units": "months"})
    )
    scores = cp.score(forecast, truth)
    assert (own(scores).rmse == 0).all()
    assert (scores.cases == 10).all()


def test_an_ifs_grib_forecast_scores_against_its_own_analyses(shared):
    path = shared / "data/formats/ifs_forecast_init_x_step_levels.grib"
    raw = xr.open_dataset(path, engine="cfgrib", indexpath="", decode_timedelta=True).t.sel(isobaricInhPa=850)
    truth = raw.isel(step=0).drop_vars(["step", "valid_time"])
    truth = xr.concat([truth, truth.assign_coords(time=truth.time + np.timedelta64(6, "h"))], "time")
    scores = own(cp.score(path, truth, variables="t850", by="cell"))
    assert (scores.rmse[0] == 0).all()
    assert_allclose(scores.bias[1], (raw[:, 1] - raw[:, 0]).mean("time")[::-1], atol=1e-5)


def test_ours_is_written_in_weatherbench2s_layout_and_comes_back(tmp_path):
    ours = FORECAST.assign_coords(longitude=FORECAST.longitude - 6)
    ours = ours.assign(t850=ours.t2m - 5, t500=ours.t2m - 30)
    to_weatherbench2(ours).to_zarr(tmp_path / "wb2.zarr", zarr_format=2)
    theirs = xr.open_zarr(tmp_path / "wb2.zarr")
    assert theirs.temperature.dims == (
        "time",
        "prediction_timedelta",
        "number",
        "level",
        "longitude",
        "latitude",
    )
    assert theirs.level.values.tolist() == [500, 850]
    assert theirs.prediction_timedelta.dtype.kind == "m"
    assert theirs.longitude.values.tolist() == [0, 2, 4, 6, 8, 10, 354, 356, 358]
    assert "level" not in theirs["2m_temperature"].dims
    xr.testing.assert_allclose(open_forecast(theirs).drop_vars("valid_time"), ours)


@pytest.mark.parametrize(
    ("forecast", "message"),
    [
        (TRUTH, "needs a start time and a lead time"),
        (FORECAST.assign_coords(lead_time=[6, 12, 18]), "need a unit"),
        (FORECAST.isel(init_time=[0, 1, 1]), "twice"),
        (FORECAST.isel(lead_time=[]), "no lead_time"),
        (FORECAST.rename(member="quantile"), "'quantile' whose purpose is unknown"),
        ([FORECAST.isel(init_time=[0]), FORECAST.isel(init_time=[1], lead_time=[0])], "same starts, leads"),
        (42, "Cannot open 42"),
    ],
)
def test_what_is_not_clearly_a_forecast_is_refused(forecast, message):
    with pytest.raises(cp.DataError, match=message):
        open_forecast(forecast)
