import subprocess
import sys

import cartopy.crs as ccrs
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

import climapred as cp
from climapred.cli import main
from climapred.grid import Grid
from climapred.plot import outlines
from climapred.plot.views import cells_at, view_of
from tests.records import weather
from tests.verification.forecasts import forecast_of

TRUTH = weather(20)
FORECAST = forecast_of(TRUTH, [10, 12], leads=4)


def on(latitude, longitude, value=1.0):
    values = np.broadcast_to(value, (1, 1, len(latitude), len(longitude)))
    axes = {"init_time": [0], "lead_time": [1], "latitude": latitude, "longitude": longitude}
    return xr.Dataset({"v": (tuple(axes), values)}, axes)


def images(figure):
    return [image for ax in figure.axes for image in ax.images]


def words(figure):
    return " | ".join(
        [text.get_text() for text in figure.texts] + [ax.get_ylabel() + ax.get_xlabel() for ax in figure.axes]
    )


def value_at(image, latitude, longitude):
    x, y = image.axes.projection.transform_point(longitude, latitude, ccrs.PlateCarree())
    (left, right, bottom, top), pixels = image.get_extent(), image.get_array()
    return pixels[
        int((y - bottom) / (top - bottom) * len(pixels)), int((x - left) / (right - left) * pixels.shape[1])
    ]


def test_maps_show_forecast_truth_and_error_on_shared_scales_with_units_and_times():
    figure = cp.plot.maps(FORECAST, TRUTH)
    shown = images(figure)
    assert len(shown) == 12
    assert len({image.get_clim() for image in shown[:8]}) == 1
    ((low, high),) = {image.get_clim() for image in shown[8:]}
    assert low == -high
    said, seen = FORECAST.t2m[1, 3, 2, 5], TRUTH.t2m[16, 2, 5]
    assert_allclose([value_at(image, 44, 10) for image in shown[3::4]], [said, seen, said - seen])
    for expected in ("start 2020-01-04 00:00", "+24 h", "valid 2020-01-05 00:00", "t2m (K)"):
        assert expected in words(figure)


def test_the_default_start_is_the_latest_that_can_be_verified():
    assert "start 2020-01-03 12:00" in words(cp.plot.maps(FORECAST, TRUTH.isel(time=slice(15)), lead="6h"))


def test_a_forecast_of_the_future_is_drawn_alone():
    assert len(images(cp.plot.maps(FORECAST, TRUTH.isel(time=slice(11)), lead=["6h", "1d"]))) == 2


def test_an_ensemble_shows_its_mean_and_spread_or_one_member():
    ensemble = forecast_of(TRUTH, [10], members=4)
    members = ensemble.t2m[0, 0, :, 2, 5]
    found = [value_at(image, 44, 10) for image in images(cp.plot.maps(ensemble, lead="6h"))]
    assert_allclose(found, [members.mean(), members.std(ddof=1)], rtol=1e-5)
    assert value_at(images(cp.plot.maps(ensemble, lead="6h", member=2))[0], 44, 10) == members[2]


@pytest.mark.parametrize(
    ("latitude", "longitude", "projection"),
    [
        (np.arange(-87.5, 90, 5), np.arange(0, 360, 5.0), ccrs.Robinson),
        (np.arange(-20, 21, 5.0), np.arange(0, 360, 5.0), ccrs.PlateCarree),
        (np.arange(-20, 21, 5.0), np.arange(150, 220, 5.0), ccrs.PlateCarree),
        (np.arange(60, 91, 5.0), np.arange(-180, 180, 5.0), ccrs.NorthPolarStereo),
        (np.arange(-90, -50, 5.0), np.arange(0, 360, 5.0), ccrs.SouthPolarStereo),
        (np.arange(-50, -29, 2.0), np.arange(160, 200, 2.0), ccrs.LambertConformal),
    ],
)
def test_the_projection_suits_the_grid_and_leaves_no_seam(latitude, longitude, projection):
    figure = cp.plot.maps(on(latitude, longitude), cmap="Reds")
    ax = figure.axes[0]
    assert isinstance(ax.projection, projection)
    for line in list(ax.lines):
        line.remove()
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    across = np.linspace(longitude[0], longitude[-1] + 5 * (longitude.size == 72), 3000)
    points = ax.projection.transform_points(
        ccrs.PlateCarree(), across, np.full_like(across, np.median(latitude))
    )
    points = points[np.abs(points[:, 0]) < 0.99 * ax.get_xlim()[1], :2]
    x, y = ax.transData.transform(points).astype(int).T
    assert len(np.unique(pixels[y, x], axis=0)) == 1
    assert pixels[y[0], x[0], 0] > pixels[y[0], x[0], 2] + 30


@pytest.mark.parametrize("south", [50, -90])
def test_no_coastline_shoots_across_a_polar_map_drawn_after_a_global_one(south):
    view_of(Grid.of(on([-80.0, 0, 80], [0.0, 120, 240]))).trace(20)
    view = view_of(Grid.of(on(np.arange(south, south + 41, 5.0), np.arange(0, 360, 5.0))))
    view.trace(20)
    coast = view.lines[0][0]
    steps = np.hypot(*np.diff(coast))
    assert np.isfinite(steps).sum() > 300
    assert np.nanmax(steps[(np.hypot(*coast) < view.extent[1])[1:]]) < 1e6


@given(st.floats(-60, 40), st.floats(-180, 340), st.integers(0, 47), st.booleans())
def test_a_place_finds_its_own_cell(south, west, cell, curvilinear):
    grid = Grid(("latitude", "longitude"), south + 3.0 * np.arange(6), west + 2.0 * np.arange(8))
    latitude, longitude = grid.places
    grid = Grid(("y", "x"), np.arange(6), np.arange(8), latitude, longitude) if curvilinear else grid
    places = np.array([[latitude.flat[cell] + 0.4, south - 9], [longitude.flat[cell] - 360.4, west]])
    assert cells_at(grid, *places).tolist() == [cell, -1]


def test_a_real_curvilinear_ocean_is_warm_in_the_tropics_and_blank_on_land(shared):
    sea = cp.open(shared / "data/formats/tos_bipolar_curvilinear_nanland.nc").isel(time=0, drop=True)
    (image,) = images(cp.plot.maps(sea.expand_dims(init_time=[0], lead_time=[1])))
    assert min(value_at(image, 0, side) for side in (-179.5, 179.5)) > 295
    assert value_at(image, 23, 10) is np.ma.masked


def test_video_gets_plain_panels_with_the_first_row_on_top():
    clips = xr.Dataset(
        {"v": (("sequence", "time", "y", "x"), np.arange(2 * 4 * 3 * 5.0).reshape(2, 4, 3, 5))},
        {"time": np.arange(4)},
    )
    figure = cp.plot.maps(forecast_of(clips, [1], leads=2, noise=0), clips, sequence=1, lead=2)
    assert not hasattr(figure.axes[0], "projection")
    for image in images(figure)[:2]:
        assert image.origin == "lower"
        assert_allclose(image.get_array()[::-1], clips.v[1, 3])
    assert "valid frame 3" in words(figure)


def test_coastlines_survive_packing():
    longitude, latitude = outlines.lines("coast_50m")
    assert np.nanmin(np.hypot(longitude - 20.0, latitude + 34.83)) < 0.1  # Cape Agulhas
    assert np.nanmax(np.abs(longitude)) == 180


def test_a_map_is_saved_with_no_download_no_pyplot_state_and_no_torch(tmp_path):
    script = f"""
import sys, cartopy, cartopy.io, climapred as cp
from tests.plot.test_maps import FORECAST, TRUTH
cartopy.config.update(data_dir={str(tmp_path)!r}, pre_existing_data_dir={str(tmp_path)!r})
cartopy.io.Downloader._urlopen = None
figure = cp.plot.maps(FORECAST, TRUTH, lead="6h")
cp.plot.save(figure, {str(tmp_path / "map.pdf")!r})
print(len(figure.axes[0].lines[0].get_xdata()) > 100, "torch" in sys.modules, figure.canvas.manager)
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert found.stdout.split() == ["True", "False", "None"]
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"%PDF"]


def test_dollar_signs_in_names_are_not_read_as_formulas():
    name = r"cost $\nonsense$"
    figure = cp.plot.maps(FORECAST.rename(t2m=name).assign_attrs(model="$^$"), lead="6h")
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lead": "7h"}, "no lead of 7h"),
        ({"init": "2021"}, "not at 2021"),
        ({"variables": "msl"}, "Choose from: t2m"),
        ({"member": 1}, "not an ensemble"),
        ({"cmap": "plaid"}, "colour maps"),
    ],
)
def test_bad_choices_are_refused_by_name(options, message):
    with pytest.raises(cp.ClimapredError, match=message):
        cp.plot.maps(FORECAST, TRUTH, **options)


def test_the_command_draws_maps_an_animation_and_a_plume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRUTH.to_netcdf("truth.nc")
    FORECAST.to_netcdf("f.nc")
    for options in (["--lead", "12h"], ["--out", "a.gif"], ["--at", "44,10", "--out", "p.png"]):
        assert main(["plot", "f.nc", "--truth", "truth.nc", *options]) == 0
    assert [Image.open(name).n_frames for name in ("map.png", "a.gif", "p.png")] == [1, 4, 1]
    assert main(["plot", "f.nc", "--out", "f.nc"]) == 2
    assert main(["plot", "f.nc", "--kind", "skill"]) == 2
