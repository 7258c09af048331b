import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climapred as cp
from climapred.cli import main
from climapred.data import resampling
from climapred.data.regridding import lattice, regrid
from climapred.data.resampling import resample
from climapred.grid import Grid
from tests.records import weather


def globe(rows=19, columns=36, steps=2):
    ds = weather(steps, (rows, columns))
    return ds.assign_coords(latitude=np.linspace(-90, 90, rows), longitude=np.arange(columns) * 360 / columns)


def area_mean(ds):
    return (ds.t2m.values * Grid.of(ds).weights).mean((1, 2))


@given(
    rows=st.integers(3, 200),
    columns=st.integers(3, 200),
    spacing=st.sampled_from([5.625, 20, 45]),
    lazy=st.booleans(),
)
def test_regridding_keeps_the_global_mean_and_the_range(rows, columns, spacing, lazy):
    ds = globe(rows, columns).astype(float)
    new = regrid(ds.chunk(latitude=50) if lazy else ds, lattice(Grid.of(ds), spacing)).compute()
    np.testing.assert_allclose(area_mean(new), area_mean(ds), rtol=1e-12)
    assert ds.t2m.min() - 1e-9 <= new.t2m.min() <= new.t2m.max() <= ds.t2m.max() + 1e-9


def test_regridding_agrees_with_xarray_regrid():
    pytest.importorskip("xarray_regrid")
    ds = globe(36, 72).assign_coords(latitude=np.arange(-87.5, 90, 5))
    grid = lattice(Grid.of(ds), 15)
    expected = ds.regrid.conservative(xr.Dataset(coords=grid.coords), latitude_coord="latitude")
    # It invents a row at each pole, so its polar cells are not conservative.
    np.testing.assert_allclose(regrid(ds, grid).t2m[:, 1:-1], expected.t2m[:, 1:-1], atol=2e-4)


def test_the_coarse_global_grid_is_weatherbenchs():
    grid = lattice(Grid.of(globe()), 5.625)
    assert (grid.shape, grid.y[0], grid.x[0], grid.x[-1]) == ((32, 64), -87.1875, 0, 354.375)


def test_a_masked_cell_needs_half_cover_and_traffic_is_summed():
    ds = xr.ones_like(weather(1, (4, 4))).assign_coords(
        latitude=[-1.5, -0.5, 0.5, 1.5], longitude=np.arange(4) + 0.5
    )
    ds["inflow"] = ds.t2m.copy()
    ds["t2m"][0, :2, :3] = ds["t2m"][0, 0, 3] = np.nan
    ds["t2m"][0, 3, 3] = np.nan
    new = regrid(ds, Grid(("latitude", "longitude"), np.array([-1.0, 1]), np.array([1.0, 3])))
    np.testing.assert_allclose(new.t2m[0], [[np.nan, np.nan], [1, 1]], rtol=1e-6)
    np.testing.assert_allclose(new.inflow, 4, rtol=1e-6)


@pytest.mark.parametrize("flip", [1, -1])
def test_a_region_across_greenwich_keeps_its_places(tmp_path, flip):
    ds = globe(181, 360)
    ds["t2m"] = ds.t2m * 0 + ds.latitude + 100 * np.sin(np.radians(ds.longitude))
    ds.isel(latitude=slice(None, None, flip)).to_netcdf(tmp_path / "a.nc")
    out = tmp_path / "cube.zarr"
    assert (
        main(["prepare", str(tmp_path / "a.nc"), "--out", str(out), "--region", "-10,10,-8,8", "--grid", "4"])
        == 0
    )
    cube = cp.open(out)
    assert cube.longitude.values.tolist() == [-8, -4, 0, 4, 8]
    assert cube.latitude.values.tolist() == [-8, -4, 0, 4, 8]
    np.testing.assert_allclose(
        cube.t2m[0], cube.latitude + 100 * np.sin(np.radians(cube.longitude)), atol=0.02
    )


def test_a_crop_across_the_date_line_is_one_piece(tmp_path):
    cube = cp.open(cp.prepare(globe(), tmp_path / "cube.zarr", region=(0, 20, 170, -170)))
    xr.testing.assert_equal(cube, globe().sel(latitude=[0, 10, 20], longitude=[170, 180, 190]))


@given(
    calendar=st.sampled_from(["standard", "360_day"]),
    step=st.sampled_from([("12h", "12h"), ("1d", "D"), ("1mo", "MS")]),
    method=st.sampled_from(["mean", "sum", "min", "max"]),
    chunk=st.sampled_from([17, 400]),
)
def test_resampling_agrees_with_xarray_on_whole_intervals(calendar, step, method, chunk):
    whole = weather(400, (2, 2), start="2020-01-30T06", calendar=calendar).astype(float)
    ds = whole.drop_isel(time=150)
    expected = getattr(whole.where(whole.time != whole.time[150]).resample(time=step[1]), method)(
        skipna=False
    )
    found = resample(ds.chunk(time=chunk), step[0], method)
    xr.testing.assert_allclose(found, expected.isel(time=slice(1, -1)).dropna("time"))


def test_intervals_too_large_to_hold_give_the_same_means(monkeypatch):
    expected = resample(weather(16), "1d").compute()
    monkeypatch.setattr(resampling, "_LARGEST_BYTES", 1)
    xr.testing.assert_allclose(resample(weather(16).chunk(time=3), "1d"), expected)


def test_by_default_rain_adds_up_and_temperature_is_sampled_or_averaged(lazily):
    ds = weather(49, step="h").assign(tp=lambda ds: ds.t2m * 1e-6).chunk(time=10)
    with lazily():
        six, daily = resample(ds, "6h"), resample(ds, "1d")
    np.testing.assert_array_equal(six.t2m, ds.t2m[6::6])
    np.testing.assert_allclose(six.tp.sel(time="2020-01-01T06"), ds.tp[1:7].sum("time"), rtol=1e-6)
    np.testing.assert_allclose(daily.tp[0], ds.tp[1:25].sum("time"), rtol=1e-6)
    np.testing.assert_allclose(daily.t2m[0], ds.t2m[:24].mean("time"), rtol=1e-6)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_cube_opens_in_plain_xarray_without_the_sources_packing(tmp_path, calendar):
    ds = weather(20, calendar=calendar)
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -1000}
    ds.to_zarr(tmp_path / "in.zarr", zarr_format=3, consolidated=False, encoding={"t2m": packing})
    with warnings.catch_warnings(action="error"):
        cube = xr.open_zarr(cp.prepare(tmp_path / "in.zarr", tmp_path / "cube.zarr"))
    xr.testing.assert_allclose(cube, ds, atol=0.006)
    assert cube.t2m.encoding["dtype"] == np.float32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": "1h"}, "not a multiple"),
        ({"step": "1mo"}, "no whole 1mo"),
        ({"step": "1d", "resample": "median"}, "Choose from"),
        ({"grid": 7}, "does not divide"),
        ({"grid": 1e-5}, "coarser"),
        ({"grid": 0}, "above 0"),
        ({"region": "70,35,0,10"}, "not a region"),
        ({"region": "1,2,1,2"}, "holds none"),
        ({"out": "cube.nc"}, "Zarr folder"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cp.ClimapredError, match=message):
        cp.prepare(globe(steps=8), **({"out": "cube.zarr"} | options))
    assert not list(tmp_path.iterdir())


def test_only_a_cube_is_replaced_and_only_when_asked(tmp_path):
    weather(8).to_zarr(tmp_path / "mine.zarr", zarr_format=2)
    with pytest.raises(cp.StoreError, match="left alone"):
        cp.prepare(weather(4), tmp_path / "mine.zarr", overwrite=True)
    out = cp.prepare(weather(8), tmp_path / "cube.zarr")
    with pytest.raises(cp.StoreError, match="--overwrite"):
        cp.prepare(weather(4), out)
    cp.prepare(out, out, step="12h", overwrite=True)
    xr.testing.assert_equal(cp.open(out), weather(8).isel(time=slice(None, None, 2)))


def test_a_newer_cube_is_refused(tmp_path):
    weather(4).assign_attrs(climapred_cube_version=2).to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    with pytest.raises(cp.DataError, match="version 2"):
        cp.open(tmp_path / "cube.zarr")


def test_a_killed_run_leaves_nothing_that_opens_and_a_rerun_clears_it(tmp_path):
    script = (
        "import os, sys, dask.array as da, climapred as cp\n"
        "def die(block, block_id=None):\n    return os.kill(os.getpid(), 9) if block_id[0] else block\n"
        "ones = da.ones((8, 600, 600), chunks=(2, -1, -1))\n"
        "cp.prepare(ones.map_blocks(die, meta=ones._meta), sys.argv[1])"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "cube.zarr"]).returncode == -signal.SIGKILL
    )
    [part] = tmp_path.glob(".*.part")
    for leftover in (tmp_path, part):
        with pytest.raises(cp.DataError, match=r"no data files|unfinished"):
            cp.open(leftover)
    cp.prepare(weather(4), tmp_path / "cube.zarr")
    assert not part.exists()


def test_a_cluster_writes_the_same_cube(tmp_path):
    for year in (2001, 2002):
        weather(8, start=f"{year}-01-01").to_netcdf(tmp_path / f"{year}.nc")
    cubes = [
        cp.prepare(f"{tmp_path}/*.nc", tmp_path / f"{workers}.zarr", grid=4, step="1d", workers=workers)
        for workers in (None, 1)
    ]
    xr.testing.assert_identical(*map(xr.open_zarr, cubes))
