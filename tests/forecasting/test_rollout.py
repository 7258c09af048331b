import subprocess
import sys
import threading
import time

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from climapred.errors import DataError, ModelError, SettingsError
from climapred.forecasting import batching, starts
from climapred.forecasting.rollout import forecast
from tests.forecasting.models import Drift, by_hand
from tests.records import weather

DATA = weather(60)
MODEL = Drift.on(DATA)


def blanked(data, frames, name="t2m"):
    data = data.copy(deep=True)
    data[name][{"time": frames}] = np.nan
    return data


def indices(fc, data=DATA):
    return data.get_index("time").get_indexer(fc.init_time.values).tolist()


def counting(data, reads):
    """`data` in chunks of one frame, each of which notes that it was read."""

    def note(block):
        reads.append(1)
        return block

    values = data.t2m.chunk(time=1).data
    return data.copy(data={"t2m": values.map_blocks(note, meta=values._meta)})


def test_a_forecast_is_lazy_labelled_and_right():
    model = Drift.on(DATA, record={"train": "2019"})
    fc = DATA.pipe(forecast, model, init="2020-01-03", lead="18h")
    assert not model.batches
    assert fc.t2m.dims == ("init_time", "lead_time", "latitude", "longitude")
    assert indices(fc) == [8, 9, 10, 11]
    np.testing.assert_allclose(fc.t2m, by_hand(DATA.t2m, fc.init_time, 3), rtol=1e-6)
    assert (fc.lead_time == pd.to_timedelta([6, 12, 18], "h")).all()
    assert (fc.valid_time == fc.init_time + fc.lead_time).all()
    assert fc.t2m.attrs["units"] == "K"
    assert {
        "model": "drift",
        "model_identity": "drift-1",
        "training_period": "2019",
    }.items() <= fc.attrs.items()


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("latest", [59]),
        ("2020-01-02T06:00", [5]),
        (np.datetime64("2020-01-02"), [4]),
        (pd.Timestamp("2020-01-02 06:00"), [5]),
        (DATA.time[7], [7]),
        (DATA.time[7:9], [7, 8]),
        ("..2020-01-01", [2, 3]),
        (slice("2020-01-15T12", None), [58, 59]),
        (["2020-01-04T06", "2020-01-02T06"], [5, 13]),
    ],
)
def test_init_takes_times_and_periods_as_people_give_them(init, expected):
    assert indices(forecast(DATA, MODEL, init=init)) == expected


@given(
    dropped=st.sets(st.integers(0, 29), max_size=4),
    blank=st.sets(st.integers(0, 29), max_size=4),
    chunk=st.integers(1, 30),
    batch=st.integers(1, 9),
)
def test_exactly_the_starts_with_a_whole_history_are_forecast_at_any_chunking(dropped, blank, chunk, batch):
    data = (
        blanked(DATA.isel(time=slice(30)), list(blank))
        .drop_isel(time=np.array(list(dropped), int))
        .chunk(time=chunk)
    )
    expected = [s for s in range(2, 30) if not {s, s - 1, s - 2} & (dropped | blank)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "BATCH_SAMPLES", batch)
        fc = forecast(data, MODEL, init="2020")
    assert indices(fc) == expected
    np.testing.assert_allclose(fc.t2m, by_hand(DATA.t2m, fc.init_time), rtol=1e-6)
    assert indices(forecast(data, MODEL)) == expected[-1:]


def test_start_times_are_batched_and_the_model_runs_once_for_all_variables():
    data = weather(200).assign(msl=lambda d: (d.t2m * 300).assign_attrs(units="Pa")).chunk(time=7)
    model = Drift.on(data, ("t2m", "msl"))
    fc = forecast(data, model, init="2020").compute()
    assert sorted(model.batches) == [6, *[32] * 6]
    np.testing.assert_allclose(fc.msl, by_hand(data.msl, fc.init_time), rtol=1e-6)


def test_dask_threads_take_turns_at_the_model(monkeypatch):
    busy = threading.Lock()

    class Jealous(Drift):
        def predict(self, *arguments):
            assert busy.acquire(blocking=False)
            time.sleep(0.002)
            busy.release()
            return super().predict(*arguments)

    monkeypatch.setattr(batching, "BATCH_SAMPLES", 2)
    with dask.config.set(num_workers=4):
        assert forecast(DATA, Jealous.on(DATA), init="2020").t2m.notnull().all()


def test_latest_reads_only_the_end_of_the_record():
    reads = []
    forecast(counting(weather(500), reads), MODEL)
    assert len(reads) == 3


def test_latest_finds_the_last_values_in_a_store_padded_with_nan_without_reading_it_all(monkeypatch, caplog):
    monkeypatch.setattr(starts, "SCAN_BYTES", 2_000)
    data, reads = blanked(weather(1500), np.r_[:200, 380:440, 452:1500]), []
    assert indices(forecast(counting(data, reads), MODEL), data) == [451]
    assert len(reads) < 200
    assert "newest start with a whole history is 2020-04-22T18:00" in caplog.text


@pytest.mark.parametrize(
    ("data", "init", "cause"),
    [
        (blanked(DATA, 4), "2020-01-02T06", "t2m is all NaN at 2020-01-02T00:00"),
        (DATA.drop_isel(time=4), "2020-01-02T06", "the step 2020-01-02T00:00 is missing"),
        (DATA, "2021", "no time step in 2021; it covers 2020-01-01T00:00..2020-01-15T18:00"),
        (DATA.isel(time=slice(2)), "latest", "2 time steps, but the model reads the last 3"),
        (blanked(DATA, slice(None)), "latest", "none of them all NaN"),
    ],
)
def test_a_start_that_cannot_be_made_is_refused_with_the_cause(data, init, cause):
    with pytest.raises(DataError, match=cause):
        forecast(data, MODEL, init=init)


def test_a_partly_missing_frame_is_forecast_from():
    data = DATA.where(DATA.latitude > 41)
    assert forecast(data, MODEL).t2m.isnull().sum() == 2 * 9


def test_the_order_of_axes_names_and_units_of_the_data_do_not_matter():
    foreign = (DATA - 273.15).rename(t2m="tas", latitude="lat").isel(lat=slice(None, None, -1))
    foreign.tas.attrs["units"] = "degC"
    xr.testing.assert_allclose(forecast(foreign.transpose("longitude", ...), MODEL), forecast(DATA, MODEL))


def test_static_and_changing_inputs_reach_the_model_and_variables_picks_outputs():
    data = DATA.assign(a=DATA.t2m * 2, b=DATA.t2m / 7, hill=DATA.t2m.isel(time=0, drop=True))
    model = Drift.on(data, ("a", "t2m"), ("b", "hill"))
    fc = forecast(data.chunk(time=5), model, variables="2m_temperature", init="2020-01-04")
    inputs = (data.b + data.hill).sel(time="2020-01-04").values[:, None]
    assert list(fc) == ["t2m"]
    np.testing.assert_allclose(fc.t2m, by_hand(data.t2m, fc.init_time) + inputs, rtol=1e-6)
    assert indices(forecast(blanked(data, -1, "b"), model)) == [58]
    with pytest.raises(ModelError, match=r"does not forecast b.*Choose from: a, t2m"):
        forecast(data, model, variables=["b"])


@pytest.mark.parametrize(("init", "batches"), [("latest", [5]), ("2020", [26] * 5 + [32] * 5)])
def test_sequences_are_forecast_apart_and_batched_together(init, batches):
    data = xr.concat([weather(60, seed=seed) for seed in range(5)], "sequence")
    model = Drift.on(data)
    fc = forecast(data.chunk(sequence=2, time=7), model, init=init).compute()
    assert fc.t2m.dims[:2] == ("sequence", "init_time")
    assert sorted(model.batches) == batches
    np.testing.assert_allclose(fc.t2m, by_hand(data.t2m, fc.init_time), rtol=1e-6)


def test_members_depend_on_the_seed_and_not_on_the_batches(monkeypatch):
    whole = forecast(DATA, MODEL, init="2020", members=3, seed=5)
    monkeypatch.setattr(batching, "BATCH_SAMPLES", 3)
    part = forecast(DATA.chunk(time=4), MODEL, init="2020-01-05", members=3, seed=5)
    assert part.t2m.dims == ("init_time", "lead_time", "member", "latitude", "longitude")
    xr.testing.assert_identical(part, whole.sel(init_time="2020-01-05"))
    assert not part.equals(forecast(DATA, MODEL, init="2020-01-05", members=3, seed=6))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (weather(9, shape=(6, 8)), "grid is not the model's: 6 x 8 cells.*against 6 x 9"),
        (DATA.assign_coords(longitude=DATA.longitude + 1), "longitude 1 against 0"),
        (weather(40, step="1h"), "step of 1h, but the model needs 6h.*prepare --step 6h"),
        (weather(40, step="1D"), "step of 1d, but the model needs 6h"),
        (weather(40, calendar="noleap"), "calendar is 'noleap', but the model's is 'standard'"),
        (DATA.rename(t2m="air"), "reads t2m"),
    ],
)
def test_a_model_made_for_other_data_is_refused_with_what_to_do(data, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        forecast(data, MODEL)
    assert "train a model on this data" in str(caught.value)


def test_other_units_of_an_unknown_variable_are_refused():
    data = DATA.rename(t2m="ozone")
    with pytest.raises(ModelError, match="ozone is in 'ppb' in the data, but the model learnt it in 'K'"):
        forecast(data.assign(ozone=data.ozone.assign_attrs(units="ppb")), Drift.on(data, ("ozone",)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lead": "7h"}, "not a whole number of 6h steps"),
        ({"lead": "72"}, "Give a number and a unit"),
        ({"lead": 0}, "between 1 and 20,000"),
        ({"lead": "99999d"}, "between 1 and 20,000"),
        ({"members": 0}, "between 1 and 1,000"),
        ({"members": 10**9}, "between 1 and 1,000"),
        ({"seed": -1}, "negative"),
        ({"init": "yesterday"}, "not a UTC time"),
    ],
)
def test_options_past_a_limit_are_refused(options, cause):
    with pytest.raises(SettingsError, match=cause):
        forecast(DATA, MODEL, **options)


def test_a_lead_past_the_end_of_numpy_dates_is_refused_and_does_not_wrap_round():
    data = weather(9, step="7D")
    with pytest.raises(SettingsError, match="past the dates"):
        forecast(data, Drift.on(data), lead=19_000)


def test_a_forecast_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr("climapred.data.sizes.available_memory", lambda: 10**9)
    with pytest.raises(SettingsError, match=r"One start time needs about 17\.3 GB .* fewer members"):
        forecast(DATA, MODEL, lead=20_000, members=1_000)


def test_the_source_attribute_holds_no_password():
    data = DATA.copy()
    data.encoding["source"] = "https://me:secret@example.org/a.zarr?token=secret"
    assert forecast(data, MODEL).attrs["source"] == "https://example.org/a.zarr"


def test_forecasting_imports_neither_torch_nor_distributed():
    code = "import sys, climapred.cluster, climapred.forecasting.rollout, climapred.forecasting.store; "
    code += "sys.exit(bool({'torch', 'distributed'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
