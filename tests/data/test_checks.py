import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climapred as cp
from climapred.cli import main
from climapred.data.checks import survey
from climapred.data.record import Record
from tests.records import weather


def sloped(steps=200):
    """Colder to the north, as real fields are."""
    ds = weather(steps, (8, 9))
    ds["t2m"].values -= 4 * np.arange(8, dtype="float32")[:, None]
    return ds


def check(ds, memory=None):
    ds = cp.open(ds)
    return survey(Record(ds, list(ds), memory))


def flagged(found):
    return np.flatnonzero(~found.usable).tolist()


@given(seed=st.integers(0, 99), holes=st.sampled_from([0, 0.3]), memory=st.sampled_from([None, 5000]))
def test_statistics_match_numpy_on_the_chosen_frames_only(seed, holes, memory):
    rng = np.random.default_rng(seed)
    ds = weather(60, seed=seed).assign(msl=lambda ds: ds.t2m.drop_attrs() * 300)
    ds["t2m"].values[rng.random(ds.t2m.shape) < holes] = np.nan
    frames = np.flatnonzero(rng.random(60) < 0.5)
    values = ds.to_dataarray().values[:, frames].astype(float).reshape(2, -1)
    expected = [reduce(values, 1) for reduce in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)]
    np.testing.assert_allclose(check(ds.chunk(time=7), memory).statistics(frames), expected, rtol=1e-12)


def test_a_long_constant_record_has_exact_statistics():
    found = check(np.full((8760, 32, 64), 280.1, np.float32)).statistics(np.arange(8760))
    assert (found.mean[0], found.std[0]) == (float(np.float32(280.1)), 0)


@pytest.mark.parametrize("frames", [[0], [50], [199], [50, 51, 52, 120], list(range(140, 200))])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda field: field[:, ::-1], "upside down"),
        (lambda field: field - 273.15, "units"),
        (lambda field: field * 100, "units"),
        (lambda field: field * 0, "constant"),
        (lambda field: field * np.nan, "NaN"),
        (lambda field: field * np.inf, "infinite"),
    ],
)
def test_spoilt_steps_are_named_and_no_others(frames, spoil, words):
    ds = sloped()
    ds["t2m"].values[frames] = spoil(ds.t2m.values[frames])
    found = check(ds)
    assert flagged(found) == frames
    [fault] = found.faults
    assert words in fault
    assert str(ds.time.values[frames[0]])[:16] in fault
    assert found.statistics(np.arange(200)).mean == pytest.approx(
        float(sloped().t2m.drop_isel(time=frames).mean())
    )


def test_a_dropped_a_blank_and_a_repeated_step_are_each_reported():
    ds = sloped(40).isel(time=[*range(10), *range(11, 31), *range(30, 40)])
    ds["t2m"][19] = np.nan
    text = " ".join(check(ds).faults)
    assert "1 step missing, in 1 gap: 2020-01-03T12:00." in text
    assert "1 duplicate time stamp: 2020-01-08T12:00." in text
    assert "all NaN at 1 step: 2020-01-06T00:00." in text


def test_padding_at_both_ends_is_told_from_a_hole():
    ds = sloped(12)
    ds["t2m"][[0, 1, 11]] = np.nan
    assert check(ds).faults == [
        "t2m is padded with NaN at the ends, at 3 steps: "
        "2020-01-01T00:00..2020-01-01T06:00, 2020-01-03T18:00."
    ]


@pytest.mark.parametrize("step", ["D", "MS"])
def test_a_change_of_hour_mid_record_is_irregular(step):
    early, late = weather(6, step=step), weather(6, step=step, start="2021-01-01T06")
    assert any(
        fault.startswith("Irregular") and "2021-01-01T06:00" in fault for fault in check([early, late]).faults
    )


def test_a_variable_with_no_values_is_refused_but_can_be_inspected():
    ds = sloped(8).assign(flux=lambda ds: ds.t2m * np.nan)
    with pytest.raises(cp.DataError, match="flux has no values"):
        check(ds)
    assert "flux has no values" in str(cp.inspect(ds))


@given(seed=st.integers(0, 99), name=st.sampled_from(["tp", "showers"]), wet=st.sampled_from([0, 0.05, 0.6]))
def test_dry_spells_and_cloudbursts_are_sound(seed, name, wet):
    rng = np.random.default_rng(seed)
    rain = rng.lognormal(size=(200, 8, 9)) * (rng.random((200, 8, 9)) < 0.3)
    rain *= (rng.lognormal(sigma=2, size=200) * (rng.random(200) < wet))[:, None, None]
    assert check(sloped().t2m.copy(data=rain).drop_attrs().rename(name)).faults == []


def test_a_land_mask_and_a_moving_hole_are_sound():
    ds = sloped()
    ds["t2m"].values[:, :3, :4] = np.nan
    ds["t2m"].values[np.arange(200), 5, np.arange(200) % 9] = np.nan
    assert check(ds).faults == []


def test_an_empty_city_is_an_outage_but_an_empty_village_is_not():
    counts = np.random.default_rng(0).poisson(np.array([30, 0.05])[:, None, None], (99, 2, 4, 4))
    counts[40] = 0
    assert flagged(check(cp.open(counts[:, 0], "inflow"))) == [40]
    assert flagged(check(cp.open(counts[:, 1], "inflow"))) == []


@pytest.mark.parametrize(
    "name",
    [
        "weather/ncep_air_sig995_namerica_6h_2013-2014.zarr",
        "weather/era5_msl_2025-2026_djf_2.5x2.5.zarr",
        "weather/era5_t2m_uk_1h_2019-03.nc",
    ],
)
def test_real_weather_is_sound_until_one_step_in_a_hundred_is_flipped(shared, name):
    ds = cp.open(shared / "data" / name).load()
    assert check(ds).faults == []
    [field] = ds.values()
    field.values[50::100] = field.values[50::100, ::-1]
    assert flagged(check(ds)) == list(range(50, len(field), 100))


def test_inspect_says_what_is_there_and_what_is_wrong(tmp_path, capsys):
    ds = (
        sloped(40)
        .drop_isel(time=5)
        .assign(lsm=lambda ds: xr.ones_like(ds.t2m[0]).drop_attrs().drop_vars("time"))
    )
    ds.chunk(time=10).to_zarr(tmp_path / "a.zarr", zarr_format=2)
    assert main(["inspect", str(tmp_path / "a.zarr")]) == 0
    text = capsys.readouterr().out
    for words in ("8 x 9 cells", "2020-01-01T00:00..2020-01-10T18:00", "6h, 39 steps", "time 10", "(static)"):
        assert words in text
    assert f"{float(ds.t2m.max()):.6g}" in text
    assert "1 step missing" in text


def test_inspect_describes_a_huge_record_without_reading_it(lazily):
    ds = sloped(4).chunk()
    huge = ds.isel(latitude=0, drop=True).expand_dims(latitude=np.linspace(-80, 80, 1000), sequence=100_000)
    with lazily():
        text = str(cp.inspect(huge))
    assert "not checked" in text
    assert "No faults found in the times." in text


def test_an_undeclared_fill_value_never_reaches_the_statistics():
    ds = sloped(20)
    ds["t2m"][:, 0, 0] = -9999
    with pytest.raises(cp.DataError, match="fill value -9999"):
        check(ds).statistics(np.arange(20))
