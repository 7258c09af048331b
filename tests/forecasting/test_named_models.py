"""Forecasts with the real models, which need torch."""

import numpy as np
import pytest
import torch
import xarray as xr

import climapred as cp
from climapred.forecasting import batching
from tests.forecasting.models import read
from tests.records import weather

DATA = weather(160)


def spoiled_after(data, frame):
    return data.where(data.time <= data.time[frame], data + 50, drop=False).assign(
        t2m=lambda d: d.t2m.assign_attrs(units="K")
    )


@pytest.mark.parametrize("name", ["linear", "climatology"])
def test_a_named_model_learns_nothing_from_after_the_first_start(name):
    honest, spoiled = (
        cp.forecast(data, name, init="2020-01-31..") for data in (DATA, spoiled_after(DATA, 120))
    )
    assert honest.attrs["model_identity"] == spoiled.attrs["model_identity"]
    xr.testing.assert_equal(honest.isel(init_time=0), spoiled.isel(init_time=0))


def test_nor_when_a_late_gap_pushes_the_latest_start_back():
    honest, spoiled = (cp.forecast(d.drop_isel(time=157), "linear") for d in (DATA, spoiled_after(DATA, 156)))
    assert honest.init_time.values == DATA.time.values[156]
    xr.testing.assert_identical(honest, spoiled)


def test_too_early_a_start_for_a_named_model_says_why():
    with pytest.raises(cp.DataError, match="only from the data up to the first start time, 2020-01-01T00:00"):
        cp.forecast(DATA, "linear", init="2020")


def test_a_mistyped_name_and_swapped_arguments_are_named():
    with pytest.raises(cp.ClimapredError, match="Did you mean 'linear'"):
        cp.forecast(DATA, "linaer")
    with pytest.raises(cp.ModelError, match="Give the data first"):
        cp.forecast("model.safetensors", DATA)


def test_a_networks_members_are_the_same_at_any_batch_size_and_from_its_file(tmp_path, monkeypatch):
    model = cp.train(DATA.isel(time=slice(60)), "predformer", epochs=1)
    model.save(tmp_path / "m.safetensors")
    options = {"init": "2020-02-01", "lead": "2d", "members": 3}
    whole = cp.forecast(DATA, model, **options)
    monkeypatch.setattr(batching, "BATCH_SAMPLES", 1)
    cp.write(cp.forecast(DATA.chunk(time=3), tmp_path / "m.safetensors", **options), tmp_path / "f.zarr")
    xr.testing.assert_equal(read(tmp_path / "f.zarr"), whole)
    assert (whole.t2m.std("member") > 0).all()


def test_a_persistence_hindcast_of_real_packed_data_repeats_the_start(shared, tmp_path):
    source = shared / "data/weather/ncep_air_sig995_namerica_6h_2013-2014.zarr"
    assert cp.write(cp.forecast(source, "persistence", init="2013-03"), tmp_path / "f.zarr").added == 124
    truth = xr.open_zarr(source).air.sel(time="2013-03").sortby("lat")
    np.testing.assert_allclose(read(tmp_path / "f.zarr").air.isel(lead_time=-1), truth, atol=1e-3)


def test_batches_run_side_by_side_on_a_share_of_the_cores_and_give_the_same_forecast(tmp_path, monkeypatch):
    model, before, seen = cp.train(DATA, "linear"), torch.get_num_threads(), set()
    expected, predict = cp.forecast(DATA, model, init="2020").compute(), type(model).predict
    monkeypatch.setattr(type(model), "predict", lambda *a: seen.add(torch.get_num_threads()) or predict(*a))
    torch.set_num_threads(2)
    try:
        cp.write(cp.forecast(DATA, model, init="2020"), tmp_path / "f.zarr")
        assert (seen, torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)
    xr.testing.assert_allclose(read(tmp_path / "f.zarr"), expected, rtol=1e-6)
