import subprocess
import sys
import zipfile

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climapred as cp
from climapred import times, variables
from climapred.data import conventions
from climapred.grid import Grid
from tests.records import weather


def globe(steps=8, start="2020-01-01"):
    ds = weather(steps, (6, 6), start=start)
    return ds.assign_coords(latitude=np.linspace(-75, 75, 6), longitude=np.arange(6) * 60.0)


def assert_same(found, expected, atol=1e-4):
    xr.testing.assert_allclose(found, expected, rtol=0, atol=atol)


@given(
    flip=st.booleans(),
    signed=st.booleans(),
    order=st.permutations(["time", "latitude", "longitude"]),
    names=st.sampled_from(
        [("time", "lat", "lon"), ("valid_time", "latitude", "longitude"), ("TIME", "Lat", "LON")]
    ),
    name=st.sampled_from(["t2m", "T2M", "tas", "2m_temperature"]),
    units=st.sampled_from([("K", 1, 0), ("degC", 1, -273.15), ("°C", 1, -273.15), ("degF", 1.8, -459.67)]),
    shuffle=st.permutations(range(8)),
)
def test_one_record_opens_the_same_in_any_form(flip, signed, order, names, name, units, shuffle):
    clean = globe()
    ds = clean.isel(time=list(shuffle), latitude=slice(None, None, -1 if flip else 1))
    if signed:
        ds = ds.assign_coords(longitude=(ds.longitude + 180) % 360 - 180).sortby("longitude")
    ds["t2m"] = (ds.t2m * units[1] + units[2]).assign_attrs(units=units[0])
    ds = ds.transpose(*order).rename(t2m=name, time=names[0], latitude=names[1], longitude=names[2])
    opened = cp.open(ds)
    assert_same(opened, clean)
    assert opened.t2m.attrs["units"] == "K"


@pytest.mark.parametrize("form", ["NETCDF3_64BIT", "NETCDF4", "zarr2", "zarr3", "unconsolidated"])
def test_each_format_opens_without_reading_values(tmp_path, lazily, form):
    stored = globe().isel(latitude=slice(None, None, -1)).transpose("time", "longitude", "latitude")
    path = tmp_path / "record [1].data"
    if form.startswith("NETCDF"):
        stored.to_netcdf(path, format=form)
    else:
        stored.to_zarr(path, zarr_format=3 if form == "zarr3" else 2, consolidated=form == "zarr2")
    with lazily():
        ds = cp.open(path)
        assert cp.open(ds).t2m.data is ds.t2m.data
    assert ds.t2m.chunks
    assert_same(ds, globe())


def test_opening_leaves_the_callers_dataset_alone():
    ds = globe().rename(t2m="tas")
    ds["tas"].attrs["units"] = "degC"
    before = ds.copy(deep=True)
    cp.open(ds)
    xr.testing.assert_identical(ds, before)


@pytest.mark.parametrize(
    ("stored", "opened"),
    [
        ([0, 10, 340, 350], [-20, -10, 0, 10]),
        ([-140, -130, -120], [220, 230, 240]),
        ([-180, -170, 160, 170], [160, 170, 180, 190]),
        ([-180, -90, 0, 90, 180], [0, 90, 180, 270]),
        ([30, 20, 10], [10, 20, 30]),
    ],
)
def test_longitudes_ascend_without_a_jump(stored, opened):
    ds = weather(3, (2, len(stored))).assign_coords(longitude=stored)
    ds["t2m"] = ds.t2m * 0 + ds.longitude % 360
    found = cp.open(ds)
    assert found.longitude.values.tolist() == opened
    assert found.t2m[0, 0].values.tolist() == [value % 360 for value in opened]


def test_files_keep_their_own_packing_and_time_units(tmp_path):
    record = globe(12)
    record["t2m"][6:] += 30
    for index, part in enumerate([record.isel(time=slice(6, None)), record.isel(time=slice(6))]):
        packing = {
            "dtype": "int16",
            "scale_factor": 0.001,
            "add_offset": float(part.t2m.mean()),
            "_FillValue": -32767,
        }
        clock = {"units": ["hours since 1900-01-01", "days since 2020-01-01"][index], "dtype": "float64"}
        part.to_netcdf(tmp_path / f"{index}.nc", encoding={"t2m": packing, "time": clock})
    ds = cp.open(tmp_path)
    assert_same(ds, record, 1e-3)
    assert_same(ds.isel(time=slice(4, 9, 2)), record.isel(time=slice(4, 9, 2)), 1e-3)
    ds.to_netcdf(tmp_path / ".again.nc")
    assert_same(xr.load_dataset(tmp_path / ".again.nc"), record, 1e-3)


def test_folders_globs_and_lists_agree(tmp_path):
    for index in range(3):
        globe(12).isel(time=slice(4 * index, 4 * index + 4)).to_netcdf(tmp_path / f"{index}.nc")
    (tmp_path / "notes.txt").write_text("downloaded in May")
    (tmp_path / "._0.nc").write_bytes(b"\0\5")
    for source in (tmp_path, f"{tmp_path}/*", [tmp_path / "2.nc", globe(12).isel(time=slice(8))]):
        assert_same(cp.open(source), globe(12))


def test_old_and_new_cds_files_mix_in_one_folder(tmp_path):
    record = globe(12)
    old = xr.concat([record.t2m[:6], record.t2m[:6] + 9], xr.Variable("expver", [1, 5]))
    old[0, 4:], old[1, 4:] = np.nan, record.t2m[4:6]
    old.transpose("time", "expver", ...).to_netcdf(tmp_path / "old.nc", format="NETCDF3_64BIT")
    for at in (6, 9):
        new = record.isel(time=slice(at, at + 3)).rename(time="valid_time")
        new.assign_coords(number=0, expver=("valid_time", ["0001"] * 3)).to_netcdf(tmp_path / f"new{at}.nc")
    assert_same(cp.open(tmp_path), record)


def test_a_cds_zip_named_nc_opens_with_both_streams(tmp_path):
    record = globe().assign(tp=lambda ds: (ds.t2m * 1e-6).assign_attrs(units="m"))
    with zipfile.ZipFile(tmp_path / "era5.nc", "w") as zipped:
        for name, stream in (("t2m", "instant"), ("tp", "accum")):
            record[[name]].rename(time="valid_time").to_netcdf(tmp_path / "part")
            zipped.write(tmp_path / "part", f"data_stream-oper_stepType-{stream}.nc")
    assert_same(cp.open(tmp_path / "era5.nc"), record)


def test_a_weatherbench_folder_gives_levels_and_static_fields(tmp_path):
    record = globe(8, "1979-12-31").rename(latitude="lat", longitude="lon")
    field = record.t2m.drop_attrs()
    for folder, stem, ds in [
        ("2m_temperature", "2m_temperature", record),
        (
            "geopotential_500",
            "geopotential_500hPa",
            (field * 2).to_dataset(name="z").assign_coords(level=500),
        ),
        ("temperature_850", "temperature_850hPa", (field - 9).to_dataset(name="t")),
    ]:
        (tmp_path / folder).mkdir()
        for year in ("1979", "1980"):
            ds.sel(time=year).to_netcdf(tmp_path / folder / f"{stem}_{year}_5.625deg.nc")
    (field[0].drop_vars("time") > 280).to_dataset(name="lsm").to_netcdf(tmp_path / "constants.nc")
    ds = cp.open(tmp_path, ["geopotential_500", "t850", "land_sea_mask", "2m_temperature"])
    assert list(ds) == ["z500", "t850", "lsm", "t2m"]
    assert ds.lsm.dims == ("latitude", "longitude")
    np.testing.assert_array_equal(ds.z500, field * 2)
    np.testing.assert_array_equal(ds.t850, field - 9)


def test_cmip_heights_in_pascals_become_geopotential_by_level():
    height = globe().t2m.expand_dims(plev=[85000.0, 50000.0]) * xr.DataArray([5, 20], dims="plev")
    height["plev"].attrs["units"] = "Pa"
    ds = cp.open(height.assign_attrs(units="m").rename("zg"), "z500")
    np.testing.assert_allclose(ds.z500, globe().t2m * 20 * 9.80665, rtol=1e-6)
    assert ds.z500.attrs["units"] == "m2 s-2"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("2t", "t2m"),
        ("Z_500", "z500"),
        ("u100", "u100"),
        ("u_100hPa", "u100hPa"),
        ("T2", "T2"),
        ("air", "air"),
    ],
)
def test_short_names(name, short):
    assert variables.short_name(name) == short == variables.short_name(short)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [("sst_anomaly", {"units": "degC"}), ("z20", {"units": "m"}), ("charge", {"units": "C"})],
)
def test_lookalikes_are_not_converted(name, attrs):
    field = globe().t2m.rename(name).assign_attrs(attrs)
    xr.testing.assert_equal(cp.open(field)[name], field)


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_model_calendars_survive_joining_and_do_not_mix(tmp_path, calendar):
    record = weather(70, step="D", calendar=calendar)
    record.isel(time=slice(40)).to_netcdf(tmp_path / "a.nc")
    record.isel(time=slice(40, None)).to_netcdf(tmp_path / "b.nc")
    assert_same(cp.open(tmp_path), record)
    with pytest.raises(cp.DataError, match=f"calendars: {calendar} against standard"):
        cp.open([tmp_path, weather()])


@pytest.mark.parametrize(
    "stamps",
    [
        np.array(["2000-01-16T12", "2000-02-15T12", "2000-03-16T12", "2000-04-16"], "M8[s]"),
        xr.Variable("time", [0.5, 1.5, 2.5, 3.5], {"units": "months since 2000-01-01"}),
        [20000101, 20000201, 20000301, 20000401],
        ["2000-01-31", "2000-02-29", "2000-03-31", "2000-04-30"],
    ],
)
def test_monthly_stamps_become_month_starts(tmp_path, stamps):
    weather(4, step="D").assign_coords(time=stamps).to_netcdf(tmp_path / "monthly.nc")
    assert_same(cp.open(tmp_path), weather(4, step="MS", start="2000-01-01"))


def test_times_with_a_zone_become_utc():
    stamps = weather(4).indexes["time"].tz_localize("UTC").tz_convert("Asia/Tokyo")
    assert_same(cp.open(weather(4).assign_coords(time=stamps)), weather(4))


def test_files_of_one_moment_each_make_a_record(tmp_path):
    for index in range(4):
        globe(4).isel(time=index).to_netcdf(tmp_path / f"{index}.nc")
    assert_same(cp.open(tmp_path), globe(4))


def test_copies_of_a_stamp_collapse_yield_or_leave_a_gap():
    record, copy = globe(), globe().isel(time=[1, 2, 3])
    first = record.copy(deep=True)
    first["t2m"][2] = np.nan
    copy["t2m"][2] += 1
    record["t2m"][3] = np.nan
    assert_same(cp.open([first, copy]), record)
    assert "conflict, which count as a gap, at 1 step: 2020-01-01T18:00" in str(cp.inspect([first, copy]))


def test_short_runs_of_accumulations_join_but_a_forecast_is_refused():
    record = weather(8, step="h", start="2020-01-01T07")
    starts, steps = record.time.values[::4] - np.timedelta64(1, "h"), np.arange(1, 5).astype("m8[h]")
    runs = xr.Dataset(
        {"t2m": (("time", "step", "latitude", "longitude"), record.t2m.values.reshape(2, 4, 6, 9))},
        {"time": starts, "step": steps, "latitude": record.latitude, "longitude": record.longitude},
    )
    assert_same(cp.open(runs.assign_coords(valid_time=runs.time + runs.step)), record)
    with pytest.raises(cp.DataError, match="is a forecast"):
        cp.open(runs.rename(step="lead_time"))


def test_a_forecast_keeps_its_own_axes_through_the_conventions():
    forecast = globe().rename(time="init", t2m="tas", latitude="lat").expand_dims(lead=[6, 12])
    assert conventions.normalise(forecast).t2m.dims == ("lead", "init", "latitude", "longitude")


def test_a_grid_mapping_gives_each_cell_its_place():
    ds = (
        weather(3, (2, 3))
        .rename(latitude="rlat", longitude="rlon")
        .assign_coords(rlat=[0, 1], rlon=[-1, 0, 1])
    )
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    ds["rotated_pole"] = xr.DataArray(0, attrs={"grid_mapping_name": "rotated_latitude_longitude"} | pole)
    opened = cp.open(ds)
    assert opened.t2m.dims == ("time", "y", "x")
    np.testing.assert_allclose([opened.latitude[0, 1], opened.longitude[0, 1]], [50.75, 18])


@pytest.mark.parametrize(
    ("shape", "sizes", "names"),
    [
        ((9, 33, 47), {"time": 9}, ["value"]),
        ((9, 2, 33, 47), {"time": 9}, ["channel0", "channel1"]),
        ((3, 9, 33, 47), {"sequence": 3, "time": 9}, ["value"]),
        ((2, 9, 3, 33, 47), {"sequence": 2, "time": 9}, ["channel0", "channel1", "channel2"]),
    ],
)
def test_a_bare_array_opens_from_memory_or_a_file(tmp_path, shape, sizes, names):
    array = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.save(tmp_path / "frames.npy", array)
    for ds in (cp.open(array), cp.open(tmp_path / "frames.npy")):
        assert (dict(ds.sizes), list(ds)) == (sizes | {"y": 33, "x": 47}, names)
        np.testing.assert_array_equal(ds[names[-1]], array[..., -1, :, :] if len(names) > 1 else array)


def test_variables_name_the_channels_of_an_array():
    assert list(cp.open(np.zeros((9, 2, 4, 4)), ["inflow", "outflow"])) == ["inflow", "outflow"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (weather(3).stack(point=["latitude", "longitude"]).reset_index("point"), "point data"),
        (xr.DataArray(np.zeros((3, 4)), dims=["time", "latency"]), "No grid"),
        (weather(3).assign_coords(latitude=np.arange(6) * 1e5), "must be in degrees"),
        (weather(3).isel(time=[]), "time axis is empty"),
        (weather(3).assign_coords(time=[0.5, 1.0, 1.5]), "no date in their units"),
        ([weather(3), weather(3, (5, 9))], "different grids"),
        (np.zeros((5, 5)), "shape"),
        ("nowhere/*.nc", "no file or folder"),
        ([], "Cannot open"),
    ],
)
def test_what_is_no_gridded_record_is_refused_by_cause(source, message):
    with pytest.raises(cp.DataError, match=message):
        cp.open(source)


def test_an_unknown_variable_or_an_empty_period_is_refused_with_the_choices():
    with pytest.raises(cp.DataError, match="Choose from: t2m"):
        cp.open(weather(3), "t2")
    with pytest.raises(cp.DataError, match=r"covers 2020-01-01T00:00\.\."):
        cp.open(weather(3), period=1999)


@pytest.mark.parametrize("form", ["NETCDF3_64BIT", "NETCDF4"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-2000],
        lambda whole: whole[:-8],
        lambda _: b"",
        lambda _: b"<!DOCTYPE html><p>Not found",
    ],
)
def test_a_damaged_file_among_many_is_named(tmp_path, form, damage):
    for year in (2001, 2002, 2003):
        weather(40, start=f"{year}-01-01").to_netcdf(tmp_path / f"{year}.nc", format=form)
    (tmp_path / "2002.nc").write_bytes(damage((tmp_path / "2002.nc").read_bytes()))
    with pytest.raises(cp.DataError, match=r"2002\.nc"):
        cp.open(tmp_path)


def test_a_damaged_chunk_names_its_store(tmp_path):
    weather(40).to_zarr(tmp_path / "a.zarr", zarr_format=2)
    (tmp_path / "a.zarr/t2m/0.0.0").write_bytes(b"rubbish")
    with pytest.raises(cp.DataError, match=r"Cannot read .*a\.zarr"):
        cp.open(tmp_path).load()


def test_a_forecast_saved_beside_the_data_is_passed_over(tmp_path, caplog):
    globe().to_netcdf(tmp_path / "data.nc")
    globe().rename(time="init_time").expand_dims(lead_time=[1, 2]).to_netcdf(tmp_path / "forecast.nc")
    assert_same(cp.open(tmp_path), globe())
    assert "forecast.nc" in caplog.text


def test_reading_in_threads_and_reopening_do_not_crash_the_library(tmp_path):
    for index in range(12):
        part = weather(4, start=f"2020-01-{index + 1:02}").assign_coords(expver=("time", ["0001"] * 4))
        (part.rename(time="valid_time") if index == 5 else part).to_netcdf(tmp_path / f"{index}.nc")
    script = (
        "import sys, netCDF4, climapred as cp; from climapred.data import chunking\n"
        "chunking.CHUNK_BYTES, held = 1, [netCDF4.Dataset(f'{sys.argv[1]}/{n}.nc') for n in (0, 5)]\n"
        "print({float(cp.open(sys.argv[1]).t2m.compute(num_workers=8).max()) for _ in range(20)})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=120
    )
    assert done.stdout.strip() == str({float(weather(4).t2m.max())}), done.stderr


def test_the_sample_is_ncep_under_the_name_t2m():
    ds = cp.open("sample", "t2m")
    assert ds.t2m.shape == (20, 25, 53)
    assert "NCEP" in ds.t2m.attrs["long_name"]


@pytest.mark.parametrize(
    ("file", "name", "original", "shape", "step"),
    [
        ("newcds_era5_sfc_norway_6h.nc", "msl", lambda ds: ds.msl[:, ::-1], (28, 64, 112), "6h"),
        (
            "oldcds_era5_expver_dim_int16_monthly.nc",
            "u100",
            lambda ds: ds.u100.sum("expver")[:, ::-1],
            (514, 9, 21),
            "1mo",
        ),
        (
            "era5_z_t_levels_members.grib",
            "z500",
            lambda ds: ds.z.sel(isobaricInhPa=500)[:, :, ::-1],
            (10, 4, 61, 120),
            "12h",
        ),
        (
            "era5_64x32_lon_before_lat.nc",
            "t850",
            lambda ds: ds.temperature.sel(level=850).values.T[None],
            (1, 32, 64),
            None,
        ),
        ("era5_t2m_global_1deg_uneven_steps.nc", "t2m", lambda ds: ds.t2m[:, ::-1], (8, 181, 360), "7h"),
        ("hadgem2_tasmax_360day.nc", "tasmax", lambda ds: ds.tasmax[:, ::-1], (360, 36, 36), "1d"),
        ("tos_bipolar_curvilinear_nanland.nc", "sst", lambda ds: ds.tos, (1, 220, 256), None),
        ("ncl_tstorm_non_cf_time.cdf", "t", lambda ds: ds.t, (64, 33, 36), "6frame"),
    ],
)
def test_real_files_open_with_their_own_values(shared, file, name, original, shape, step):
    path = shared / "data/formats" / file
    if "grib" in file:
        pytest.importorskip("cfgrib")
    ds = cp.open(path, name)
    assert ds[name].shape == shape
    assert Grid.of(ds).geographic
    assert step is None or str(times.Step.of(ds.time.values)) == step
    with xr.open_dataset(path, **({"indexpath": ""} if "grib" in file else {})) as raw:
        np.testing.assert_array_equal(ds[name], original(raw))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("ifs_forecast_init_x_step_levels.grib", "is a forecast"),
        ("ndfd_tmax_lambert_forecast.grib2", "is a forecast"),
        ("weatherbench2_era5_zmetadata.json", "only the metadata"),
    ],
)
def test_real_files_that_are_no_records_are_refused_by_cause(shared, file, cause):
    pytest.importorskip("cfgrib")
    with pytest.raises(cp.DataError, match=cause):
        cp.open(shared / "data/formats" / file)


def test_real_grib_and_netcdf_copies_agree(shared):
    pytest.importorskip("cfgrib")
    assert_same(
        *(cp.open(shared / f"data/weather/era5_t2m_uk_1h_2019-03.{end}") for end in ("grib", "nc")), 0
    )


def test_cells_that_netcdf_masked_without_saying_so_are_nan(tmp_path):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for dim in ("time", "lat", "lon"):
            file.createDimension(dim, 2)
        file.createVariable("t2m", "f4", ("time", "lat", "lon"))[:] = np.ma.masked_equal(
            [[[1, 2], [3, 0]]] * 2, 0
        )
    np.testing.assert_array_equal(cp.open(tmp_path).t2m[0], [[1, 2], [3, np.nan]])


def test_hours_stored_as_float32_days_stay_regular(tmp_path):
    record = weather(48, step="h")
    for day in ("2020-01-01", "2020-01-02"):
        record.sel(time=day).to_netcdf(
            tmp_path / day, encoding={"time": {"units": "days since 2000-01-01", "dtype": "f4"}}
        )
    assert_same(cp.open(tmp_path), record)


def test_wrf_output_has_dates_and_a_curvilinear_grid():
    record, dims = weather(3), ("Time", "south_north", "west_east")
    places = {
        name: (dims, (record.t2m * 0 + record[axis]).values)
        for name, axis in (("XLAT", "latitude"), ("XLONG", "longitude"))
    }
    stamps = np.array([f"2020-01-01_{hour:02}:00:00" for hour in (0, 6, 12)], "S")
    ds = cp.open(xr.Dataset({"T2": (dims, record.t2m.values), "Times": ("Time", stamps)}, places))
    np.testing.assert_array_equal(ds.time, record.time)
    np.testing.assert_array_equal(ds.latitude[:, 0], record.latitude)


def test_a_raster_in_degrees_and_a_netcdf_group_open_like_any_other(tmp_path):
    raster = globe().rename(latitude="y", longitude="x")
    raster["spatial_ref"] = xr.DataArray(0, attrs={"grid_mapping_name": "latitude_longitude"})
    raster.to_netcdf(tmp_path / "a.nc", group="Grid")
    assert_same(cp.open(tmp_path), globe())


def test_cmip_members_and_separate_clips_become_sequences(tmp_path):
    for member in (0, 1):
        for at in (0, 4):
            part = (globe() + member).isel(time=slice(at, at + 4)).assign_attrs(variant_label=f"r{member}")
            part.to_netcdf(tmp_path / f"{member}-{at}.nc")
    assert_same(cp.open(tmp_path), xr.concat([globe(), globe() + 1], "sequence"))
    clips = cp.open([np.zeros((3, 4, 5)), np.ones((2, 4, 5))])
    np.testing.assert_array_equal(clips.value[:, :, 0, 0], [[0, 0, 0], [1, 1, np.nan]])


def test_a_monthly_mean_stamped_at_its_end_belongs_to_its_own_month(tmp_path):
    record = weather(5, step="MS", calendar="noleap")
    edges = np.stack([record.time[:-1], record.time[1:]], 1)
    ds = record.isel(time=slice(4)).assign_coords(time=("time", edges[:, 1], {"bounds": "time_bnds"}))
    ds["time_bnds"], ds.time.encoding["units"] = (("time", "nbnd"), edges), "days since 2000-01-01"
    for at in (0, 2):
        ds.isel(time=slice(at, at + 2)).to_netcdf(tmp_path / f"{at}.nc")
    assert_same(cp.open(tmp_path), record.isel(time=slice(4)))


def test_a_period_of_a_long_store_is_cut_exactly(tmp_path):
    record = weather(20_000, (2, 2), step="h")
    record.chunk(time=7000).isel(latitude=slice(None, None, -1)).to_zarr(tmp_path / "a.zarr", zarr_format=2)
    assert_same(cp.open(tmp_path, period="2021-01"), record.sel(time="2021-01"))
