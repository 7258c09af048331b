"""Which cases are scored, against what, and what is refused."""

from collections import Counter

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import climapred as cp
from climapred.verification import normals, sweep
from climapred.verification.scorecard import Scorecard
from tests.records import weather
from tests.verification.forecasts import at_valid_times, cosines, forecast_of, own

TRUTH = weather(120)
FORECAST = forecast_of(TRUTH, range(80, 110))
OVER = ["init_time", "latitude", "longitude"]


def rmse(forecast, truth, keep=True, over=OVER):
    error = (forecast.t2m.astype(float) - at_valid_times(truth, forecast).t2m).where(keep)
    return np.sqrt((error**2).weighted(cosines(truth)).mean(over))


def test_baselines_stand_beside_the_forecast_by_default():
    scores = cp.score(FORECAST, TRUTH)
    assert scores.rmse.dims == ("model", "variable", "lead_time")
    assert list(scores.model) == ["forecast", "persistence", "climatology"]
    assert scores.cases.values.tolist() == [[30, 30, 30]]
    assert scores.attrs["start_period"] == "2020-01-21T00:00..2020-01-28T06:00"
    assert scores.attrs["verified_period"] == "2020-01-21T06:00..2020-01-29T00:00"


def test_the_climatology_does_not_see_the_verified_period():
    verified = TRUTH.time.isin(TRUTH.time[81:113])
    before, after = (cp.score(FORECAST, truth) for truth in (TRUTH, TRUTH.where(~verified, TRUTH + 50)))
    assert_allclose(own(after, "climatology").bias, own(before, "climatology").bias - 50, atol=1e-4)


def test_a_given_record_is_fitted_without_the_verified_period_too():
    spoiled = TRUTH.where(~TRUTH.time.isin(TRUTH.time[81:113]), 0)
    assert_allclose(cp.score(FORECAST, TRUTH, climatology=spoiled).acc, cp.score(FORECAST, TRUTH).acc)


def test_a_very_long_record_is_thinned_by_whole_days(monkeypatch):
    truth = weather(120).map(lambda field: 0 * field + field.time.dt.hour)
    monkeypatch.setattr(normals, "MOST_VALUES", 1500)
    assert own(cp.score(FORECAST, truth), "climatology").rmse.max() < 0.05


def test_a_climatology_by_day_and_hour_in_weatherbench_names_is_looked_up(tmp_path):
    days, hours = xr.DataArray(np.arange(1, 367), dims="dayofyear"), xr.DataArray([0, 6, 12, 18], dims="hour")
    table = (days + hours / 24 + xr.zeros_like(TRUTH.t2m[0]).drop_vars("time")).assign_coords(
        dayofyear=days, hour=hours
    )
    table.T.to_dataset(name="2m_temperature").to_zarr(tmp_path / "normals.zarr", zarr_format=2)
    truth = xr.zeros_like(TRUTH) + TRUTH.time.dt.dayofyear + TRUTH.time.dt.hour / 24 + 2
    scores = cp.score(FORECAST, truth, climatology=tmp_path / "normals.zarr")
    assert_allclose(own(scores, "climatology").bias, -2)
    assert_allclose(own(scores, "climatology").rmse, 2)
    with pytest.raises(cp.DataError, match="no hour 6"):
        cp.score(FORECAST, truth, climatology=table.sel(hour=[0, 12]))


def test_with_no_truth_outside_the_verified_period_the_result_says_so():
    scores = cp.score(FORECAST, TRUTH.isel(time=slice(80, 113)))
    assert list(scores.model) == ["forecast", "persistence"]
    assert scores.acc.isnull().all()
    assert "No climatology, and so no ACC" in scores.notes


def test_truth_that_lacks_the_start_leaves_persistence_out_and_says_so():
    one = FORECAST.isel(init_time=[0])
    for truth in (TRUTH.isel(time=slice(81, None)), TRUTH.where(TRUTH.time != TRUTH.time[80])):
        scores = cp.score(one, truth)
        assert "persistence" not in scores.model
        assert "No persistence" in scores.notes
        assert_allclose(own(scores).rmse, rmse(one, TRUTH))


def test_starts_that_outrun_the_truth_are_left_out_and_counted():
    scores = cp.score(FORECAST, TRUTH.isel(time=slice(110)))
    assert scores.cases.values.tolist() == [[29, 28, 27]]
    assert scores.missing.values.tolist() == [[54, 108, 162]]
    assert_allclose(own(scores).rmse[2], rmse(FORECAST.isel(init_time=slice(27)), TRUTH)[2])


@pytest.mark.parametrize("batch", [60, 10**6])
def test_land_and_a_moving_hole_are_left_out_for_every_model_alike(batch, monkeypatch):
    monkeypatch.setattr(sweep, "SLAB_VALUES", 3 * batch)
    truth = TRUTH.copy(deep=True)
    truth.t2m.values[:, :2, :3] = np.nan
    truth.t2m.values[np.arange(120), 4, np.arange(120) % 9] = np.nan
    held = truth.sel(time=FORECAST.init_time).drop_vars("time").broadcast_like(FORECAST)
    forecast = FORECAST.where(held.t2m.notnull())
    scores = cp.score(forecast, truth, thresholds=281, spectra=True)
    assert_allclose(own(scores).rmse, rmse(forecast, truth))
    assert_allclose(own(scores, "persistence").rmse, rmse(held, truth))
    assert (scores.missing == 30 * 8).all()
    assert not scores.holes.any()
    assert all(np.isfinite(scores[name]).all() for name in ("acc", "csi", "fss", "power"))


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([np.nan, np.inf]), st.sampled_from([0, 3]))
def test_a_hole_where_there_is_truth_never_improves_a_score(seed, blank, members):
    full = forecast_of(TRUTH, [90, 95], members=members, seed=seed)
    error = np.abs(full.t2m - at_valid_times(TRUTH, full).t2m)
    holed = full.where(error < error.max(), blank)
    before, after = (own(cp.score(ds, TRUTH, thresholds=280)) for ds in (full, holed))
    for name in ("rmse", "mae", "brier", *["crps"] * bool(members)):
        assert (after[name] >= before[name]).all()
    for name in ("acc", "csi", "fss"):
        assert (after[name] <= before[name]).all()
    assert (after["skill"] <= before["skill"]).all()
    assert after.holes.sum() == 1
    assert "lacks 1 value" in after.notes


def test_a_mask_scores_a_forecast_only_where_it_has_values():
    north = (TRUTH.latitude > 44) & (TRUTH.longitude >= 0)
    scores = own(cp.score(FORECAST.where(north), TRUTH, regions={"north": north, "all": "global"}))
    assert_allclose(scores.rmse.sel(region="north"), rmse(FORECAST, TRUTH, north))
    assert np.isinf(scores.rmse.sel(region="all")).all()


def test_regions_hours_and_seasons_equal_the_scores_of_those_parts():
    truth = weather(120, start="2020-02-05")
    forecast = forecast_of(truth, range(80, 110))
    scores = own(cp.score(forecast, truth, by=["season", "hour"], regions=["west=42,46,-5,6"]))
    assert list(scores.season) == ["DJF", "MAM"]
    box = (truth.latitude >= 42) & (truth.latitude <= 46) & (truth.longitude <= 6)
    chosen = box & (forecast.init_time.dt.hour == 6) & (forecast.init_time.dt.month == 3)
    assert_allclose(scores.rmse.sel(season="MAM", hour=6, region="west"), rmse(forecast, truth, chosen))
    assert scores.cases.sum(["season", "hour"]).values.ravel().tolist() == [30] * 3


def test_scores_by_cell_are_maps_with_intervals():
    scores = own(cp.score(FORECAST, TRUTH, by="cell"))
    assert_allclose(scores.rmse, rmse(FORECAST, TRUTH, over=["init_time"]))
    assert ((scores.rmse_low < scores.rmse) & (scores.rmse < scores.rmse_high)).all()


def test_several_forecasts_are_compared_on_the_cases_that_they_share():
    other = forecast_of(TRUTH, range(90, 115), leads=2, members=3, noise=3)
    scores = cp.score({"new": FORECAST, "old": other}, TRUTH)
    assert list(scores.model) == ["new", "old", "persistence", "climatology"]
    assert_allclose(
        own(scores, "new").rmse, rmse(FORECAST.isel(init_time=slice(10, None), lead_time=[0, 1]), TRUTH)
    )
    assert (own(scores, "new").rmse_difference_high.sel(baseline="old") < 0).all()
    assert "20 values of init_time" in scores.notes


def test_each_variable_keeps_its_own_unit_and_thresholds():
    truth = TRUTH.assign(msl=(100 * TRUTH.t2m).assign_attrs(units="Pa"))
    forecast = forecast_of(truth, range(80, 110)).assign(extra=FORECAST.t2m)
    scores = cp.score(forecast, truth, thresholds={"2m_temperature": "<280"})
    assert scores.rmse.units == "t2m: K; msl: Pa"
    assert scores.csi.notnull().all(["model", "lead_time", "threshold"]).values.tolist() == [True, False]
    assert "lacks them: extra" in scores.notes


def test_sequences_are_matched_by_their_labels():
    clips = xr.Dataset(
        {"v": (("sequence", "time", "y", "x"), np.random.default_rng(0).random((20, 6, 3, 4)))},
        {"time": np.arange(6), "sequence": np.arange(20)},
    )
    forecast = forecast_of(clips, [2], noise=0).isel(sequence=slice(None, 1, -1)) + 0.5
    scores = cp.score(forecast.chunk(sequence=7), clips.chunk(sequence=3, time=4))
    assert_allclose(own(scores).rmse, 0.5)
    assert_allclose(own(scores, "persistence").mse[0], ((clips.v[2:, 3] - clips.v[2:, 2]) ** 2).mean())
    assert (scores.cases == 18).all()
    assert scores.rmse_low.notnull().all()


def test_a_grid_stored_as_float32_or_in_another_order_is_the_same_grid():
    place = {"latitude": 50 + 0.1 * np.arange(6), "longitude": -0.4 + 0.1 * np.arange(9)}
    truth, forecast = TRUTH.assign_coords(place), FORECAST.assign_coords(place)
    other = truth.assign_coords({name: (axis % 360).astype("float32") for name, axis in place.items()})
    other = other.isel(latitude=slice(None, None, -1)).sortby("longitude").transpose("longitude", "time", ...)
    assert_allclose(own(cp.score(forecast, other)).rmse, rmse(forecast, truth))


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_model_calendars_score_and_are_not_mixed(calendar):
    truth = weather(120, start="2020-02-05", calendar=calendar)
    forecast = forecast_of(truth, range(80, 110))
    assert_allclose(own(cp.score(forecast, truth, by="season")).cases.sum("season"), 30)
    assert_allclose(cp.score(forecast, truth).rmse[:2], cp.score(FORECAST, TRUTH).rmse[:2])
    with pytest.raises(cp.DataError, match=f"'{calendar}' and the truth's is 'standard'"):
        cp.score(forecast, TRUTH)


def test_scoring_on_the_training_period_is_pointed_out():
    assert "overlaps" in cp.score(FORECAST.assign_attrs(training_period="2020-01"), TRUTH).notes
    assert "overlaps" not in cp.score(FORECAST.assign_attrs(training_period="2019"), TRUTH).notes


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        (TRUTH.isel(longitude=slice(1, None)), {}, "different grids"),
        (TRUTH.assign_coords(latitude=TRUTH.latitude + 0.5), {}, "latitude 40 against 40.5"),
        (TRUTH.isel(time=slice(50)), {}, "none of its times"),
        (TRUTH * np.nan, {}, "only missing values"),
        (TRUTH.rename(t2m="other"), {}, "variable in common"),
        (TRUTH.assign(t2m=TRUTH.t2m.assign_attrs(units="furlongs")), {}, "furlongs"),
        (TRUTH, {"variables": "msl"}, "Choose from: t2m"),
        (TRUTH, {"by": "seasons"}, "Did you mean 'season'"),
        (TRUTH, {"by": "cell", "spectra": True}, "neither regions nor spectra"),
        (TRUTH, {"regions": "tropics"}, "holds no cell"),
        (TRUTH, {"regions": "eruope"}, "Did you mean 'europe'"),
        (TRUTH, {"thresholds": "t2m<0C"}, "not a threshold"),
        (TRUTH, {"thresholds": "tp>1"}, "Choose from: t2m"),
        (TRUTH, {"thresholds": 280, "windows": 4}, "must be odd"),
        (TRUTH, {"climatology": TRUTH.t2m[0].assign_attrs(units="furlongs")}, "climatology's in furlongs"),
        (TRUTH, {"baselines": "linear"}, "Unknown baseline"),
    ],
)
def test_bad_input_is_refused_by_name(truth, options, message):
    with pytest.raises(cp.ClimapredError, match=message):
        cp.score(FORECAST, truth, **options)


def test_each_chunk_is_read_once_across_waves(monkeypatch):
    monkeypatch.setattr(sweep, "TASK_VALUES", 1)
    monkeypatch.setattr(sweep, "WAVE_TASKS_A_THREAD", 1)
    reads = Counter()

    def counted(ds, name, **chunks):
        def read(block, block_id):
            reads[name, block_id] += 1
            return block

        data = ds.t2m.chunk(chunks).data
        return ds.copy(data={"t2m": da.map_blocks(read, data, meta=data._meta)})

    forecast, truth = counted(FORECAST, "forecast", init_time=1), counted(TRUTH, "truth", time=10)
    cp.score(forecast, truth, climatology=TRUTH.mean("time"))
    assert set(reads.values()) == {1}
    assert len(reads) == 30 + 4


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-99, 99)), min_size=2), st.data())
def test_scorecards_add_however_they_are_cut(entries, data):
    def card(part):
        rows, values = np.array(part).T
        made = Scorecard.zeros(rows, {("m", "s"): 1}, 1)
        made.add(rows, values.reshape(-1, 1, 1))
        return made

    cut = data.draw(st.integers(1, len(entries) - 1))
    total = (card(entries[:cut]) + card(entries[cut:])).take(np.arange(6))
    assert total.ravel().tolist() == [sum(value for row, value in entries if row == n) for n in range(6)]


def test_a_dask_cluster_gives_the_same_scores(monkeypatch):
    from distributed import Client

    monkeypatch.setattr(sweep, "TASK_VALUES", 1)
    monkeypatch.setattr(sweep, "WAVE_TASKS_A_THREAD", 2)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        found = cp.score(FORECAST.chunk(init_time=7), TRUTH.chunk(time=20))
    xr.testing.assert_allclose(found, cp.score(FORECAST, TRUTH))


def test_scores_too_large_for_memory_are_refused_before_any_is_computed(monkeypatch):
    monkeypatch.setattr("climapred.data.sizes.available_memory", lambda: 50_000)
    monkeypatch.setattr(sweep, "compute", None)
    with pytest.raises(cp.SettingsError, match="Scoring needs about"):
        cp.score(FORECAST, TRUTH, by="cell")


def test_a_cells_interval_is_that_of_its_own_resamples():
    one = {"latitude": [2], "longitude": [3]}
    alone = cp.score(FORECAST.isel(one), TRUTH.isel(one))
    by_cell = cp.score(FORECAST.isel(one), TRUTH.isel(one), by="cell").squeeze(list(one))
    for name in ("rmse_low", "acc_high", "skill_low"):
        assert np.isfinite(by_cell[name][0]).all()
        np.testing.assert_allclose(by_cell[name][0], alone[name][0], rtol=1e-9)
    assert "interval" not in by_cell.notes
