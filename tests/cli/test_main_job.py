import shlex

import numpy as np
import pytest
import xarray as xr

import climapred as cp
from climapred.cli import main
from climapred.cli.forecast import STARTER
from tests.records import weather


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and give its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        status = main(shlex.split(line))
        return status, "".join(capsys.readouterr())

    return command


def test_the_starter_forecasts_draws_and_scores_twice_over(run, tmp_path):
    status, said = run("forecast --var t2m")
    assert status == 0
    assert all(words in said for words in ("sample", "near-surface", "--data", "persistence"))
    assert (tmp_path / "forecast.png").stat().st_size > 20_000
    first = xr.open_zarr("forecast.zarr").load()
    truth = cp.open("sample").t2m
    assert first.valid_time.max() == truth.time.max()
    errors = [
        ((guess - truth.sel(time=first.valid_time)) ** 2).mean() for guess in (first.t2m, truth[-5].values)
    ]
    assert errors[0] < errors[1]
    assert run("forecast --var t2m")[0] == 0
    xr.testing.assert_identical(xr.open_zarr("forecast.zarr").load(), first)


def test_the_starter_is_small_and_halves_persistences_error_on_a_year_it_never_saw(shared):
    assert STARTER.stat().st_size <= 3_000_000
    model = cp.load(STARTER)
    assert max(model.record["train"], model.record["val"]) < "2014"
    ds = cp.open(shared / "data/weather/ncep_air_sig995_namerica_6h_2013-2014.zarr").rename(air="t2m").load()
    forecast = cp.forecast(ds, model, init=ds.time.sel(time="2014").values[3:-4:9]).t2m
    truth, last = ds.t2m.sel(time=forecast.valid_time), ds.t2m.sel(time=forecast.init_time)
    assert ((forecast - truth) ** 2).mean() < 0.5 * ((last - truth) ** 2).mean()


def test_own_data_is_fitted_once_and_the_store_grows(run, tmp_path):
    ds = weather(124)
    ds.isel(time=slice(120)).to_netcdf("own.nc")
    status, said = run("forecast --var t2m --data own.nc --max-time 1s")
    assert status == 0
    assert all(name in said for name in ("forecast.safetensors", "forecast.zarr", "forecast.png"))
    identity = cp.load("forecast.safetensors").identity
    ds.to_netcdf(tmp_path / "grown.nc")
    (tmp_path / "grown.nc").replace("own.nc")
    assert run("forecast --var t2m --data own.nc --max-time 1s")[0] == 0
    store = xr.open_zarr("forecast.zarr")
    assert store.model_identity == identity
    assert (store.init_time.values == ds.time.values[[119, 123]]).all()


def test_a_saved_model_is_not_reused_for_a_start_that_it_has_seen(run):
    weather(120).to_netcdf("own.nc")
    assert run("forecast --data own.nc --model linear")[0] == 0
    status, said = run("forecast --data own.nc --model linear --init 2020-01-20T00")
    assert (status, "--overwrite" in said, "Learning" in said) == (2, True, False)
    assert run("forecast --data own.nc --model linear --init 2020-01-20T00 --overwrite")[0] == 0
    assert cp.load("forecast.safetensors").record["val"].endswith("2020-01-20T00:00")


@pytest.mark.parametrize("model", ["predformer", "simvp"])
def test_train_forecast_and_score_beat_persistence_on_real_data(run, shared, model):
    data = shlex.quote(str(shared / "data/weather/era5_t2m_uk_1h_2019-03.nc"))
    assert run(f"train --data {data} --model {model} --train ..2019-03-24 --max-time 3s")[0] == 0
    assert run(f"forecast --data {data} --model model.safetensors --init 2019-03-25..2019-03-31T11")[0] == 0
    assert run(f"score forecast.zarr --truth {data} --out scores.nc")[0] == 0
    rmse = xr.load_dataset("scores.nc", decode_timedelta=True).rmse.squeeze()
    assert rmse.sizes["lead_time"] == 12
    assert np.all(rmse.sel(model="forecast") < rmse.sel(model="persistence"))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("forecast --data absent.nc", "absent.nc"),
        ("forecast --var t2 --data own.nc", "Did you mean 't2m'"),
        ("forecast --var msl", "t2m"),
        ("train --data short.nc --out other.safetensors", "smaller --history"),
        ("forecast --data wide.nc --model model.safetensors", "climapred prepare"),
        ("forecast --data hourly.nc --model model.safetensors", "needs 6h"),
        ("forecast --data own.nc --model absent.safetensors", "no model file"),
        ("forecast --data own.nc --lead 7h", "whole number of 6h"),
        ("train --data own.nc", "--overwrite"),
        ("train --dat own.nc", "--data"),
    ],
)
def test_bad_input_exits_with_2_and_says_what_to_do(run, tmp_path, line, advice):
    records = {
        "own": weather(60),
        "short": weather(9),
        "wide": weather(9, (6, 10)),
        "hourly": weather(9, step="1h"),
    }
    for name, ds in records.items():
        ds.to_netcdf(f"{name}.nc")
    cp.train(records["own"], "persistence").save("model.safetensors")
    status, said = run(line)
    assert (status, "Traceback" in said) == (2, False)
    assert advice in said
    assert not (tmp_path / "forecast.zarr").exists()
