import json
import shutil
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from climapred.data import archives
from climapred.errors import DataError, StoreError, TryAgainLater
from climapred.forecasting import batching, folders, schema, staging
from climapred.forecasting.rollout import forecast
from climapred.forecasting.store import ForecastStore, write
from climapred.verification.layouts import open_forecast
from tests.forecasting.models import Drift, held, read
from tests.records import weather

DATA = weather(60)


def made(*starts, data=DATA, model=None, **options):
    return forecast(data, model or Drift.on(data), init=data.time.values[list(starts)], **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "forecast.zarr"


def test_plain_xarray_reads_back_the_forecast_with_its_attributes(path):
    fc = made(4, 5, members=2)
    assert write(fc, path) == (2, 0)
    stored = read(path)
    assert stored.attrs.pop("climapred_forecast_format") == 1
    xr.testing.assert_identical(stored, fc.compute())
    assert stored.t2m.dtype == np.float32


def test_a_rerun_runs_no_model_and_changes_no_file(path):
    model = Drift.on(DATA)
    write(made(4, 5), path)
    before = contents(path)
    assert write(made(4, 5, model=model), path) == (0, 2)
    assert (model.batches, contents(path)) == ([], before)


@settings(max_examples=10)
@given(st.lists(st.sets(st.integers(2, 14), min_size=1, max_size=5), min_size=2, max_size=4))
def test_start_times_written_in_any_order_are_stored_once_and_in_order(tmp_path_factory, writes):
    path, seen = tmp_path_factory.mktemp("store") / "f.zarr", set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "TIMES_PER_CHUNK", 4)  # so that the time axes span several chunks
        for starts in writes:
            assert write(made(*starts), path) == (len(starts - seen), len(starts & seen))
            seen |= starts
    assert held(path, DATA) == sorted(seen)


@pytest.mark.parametrize("lacking", [None, "_exchange", "link"])
def test_selecting_by_time_works_after_an_earlier_start_is_filled_in(path, monkeypatch, lacking):
    def refuse(*_):
        raise PermissionError

    if lacking == "_exchange":
        monkeypatch.setattr(folders, "_exchange", lambda *_: False)
    if lacking == "link":
        monkeypatch.setattr(folders, "os", SimpleNamespace(**vars(folders.os) | {"link": refuse}))
    write(made(8, 12), path)
    (path / "README").write_text("mine")
    write(made(5), path)
    assert held(path, DATA) == [5, 8, 12]
    assert read(path).sel(init_time=slice("2020-01-02", "2020-01-03")).sizes["init_time"] == 2
    assert (path / "README").read_text() == "mine"


def test_an_open_forecast_keeps_to_its_start_times_while_earlier_ones_are_filled_in(path):
    write(made(8, 12), path)
    opened = open_forecast(path)
    for start in (5, 10, 3):
        write(made(start), path)
        np.testing.assert_array_equal(opened.t2m, made(8, 12).t2m)


def test_a_fill_in_in_the_middle_of_a_read_changes_no_value(path, monkeypatch):
    write(made(8, 12), path)
    opened, order, looks = open_forecast(path), archives._order, []

    def fill_in_after_the_first_look(store):
        looks.append(order(store))
        if len(looks) == 1:
            write(made(5), path)
        return looks[-1]

    monkeypatch.setattr(archives, "_order", fill_in_after_the_first_look)
    np.testing.assert_array_equal(opened.t2m, made(8, 12).t2m)
    assert looks[0] != looks[-1]


@pytest.mark.parametrize("other", [{"lead": 3}, {"model": Drift.on(DATA, identity="drift-2")}])
def test_an_open_forecast_whose_store_was_replaced_says_so(path, other):
    write(made(8), path)
    opened = open_forecast(path)
    write(made(8, **other), path, overwrite=True)
    with pytest.raises(DataError, match="replaced by other forecasts"):
        opened.load()


def test_a_hindcast_commits_as_it_goes_and_resumes_where_it_stopped(path, monkeypatch):
    class Failing(Drift):
        def predict(self, history, starts, *options):
            if DATA.time.values[40] in starts:
                raise KeyboardInterrupt
            return super().predict(history, starts, *options)

    monkeypatch.setattr(batching, "BATCH_SAMPLES", 2)
    monkeypatch.setattr(staging, "ROUND_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        write(forecast(DATA, Failing.on(DATA), init="2020"), path)
    assert held(path, DATA) == list(range(2, 34))
    model = Drift.on(DATA)
    assert write(forecast(DATA, model, init="2020"), path) == (26, 32)
    assert sum(model.batches) == 26
    assert held(path, DATA) == list(range(2, 60))


def test_adding_a_start_rewrites_no_stored_forecast(path):
    write(made(*range(2, 30)), path)
    before = {file: file.stat().st_ino for file in (path / "t2m").glob("[0-9]*")}
    write(made(30), path)
    assert len(before) == 28
    assert before == {file: file.stat().st_ino for file in before}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: made(6, model=Drift.on(DATA, identity="drift-2")), "another model .*drift-1.*drift-2"),
        (lambda: made(6, lead=3), r"another lead axis \(2 from 6h to 12h against 3 from 6h to 18h\)"),
        (lambda: made(6, members=2), "another set of members"),
        (lambda: made(6).rename(t2m="d2m"), r"other variables \(t2m against d2m\)"),
        (lambda: made(6).isel(latitude=slice(None, None, -1)), "another grid .latitude 40 against 50"),
        (lambda: made(6).isel(longitude=slice(4)), "another grid"),
        (lambda: made(6, data=weather(9, calendar="noleap")), "another calendar"),
        (lambda: (f := made(6)).assign(t2m=f.t2m.assign_attrs(units="degC")), "another unit of t2m"),
    ],
)
def test_an_unlike_forecast_is_refused_by_name_and_replaces_the_store_only_with_overwrite(path, other, cause):
    write(made(4, 5), path)
    before = contents(path)
    with pytest.raises(StoreError, match=cause):
        write(other(), path)
    assert contents(path) == before
    write(other(), path, overwrite=True)
    xr.testing.assert_equal(read(path), other())


def test_members_of_another_seed_are_refused(path):
    write(made(4, members=2), path)
    with pytest.raises(StoreError, match=r"another seed \(0 against 1\)"):
        write(made(5, members=2, seed=1), path)


def test_overwrite_keeps_the_other_start_times_of_the_same_model(path):
    write(made(4, 5, 6), path)
    assert write(made(5, data=DATA + 1), path, overwrite=True) == (1, 0)
    change = (read(path) - made(4, 5, 6)).t2m.mean(["lead_time", "latitude", "longitude"])
    np.testing.assert_allclose(change, [0, 1, 0], atol=1e-4)


def test_a_skip_of_forecasts_from_other_input_is_a_warning(path, caplog):
    write(made(4).assign_attrs(source="a.nc"), path)
    write(made(4).assign_attrs(source="b.nc"), path)
    assert [r.levelname for r in caplog.records if "a.nc" in r.message and "b.nc" in r.message] == ["WARNING"]


@pytest.mark.parametrize("kind", ["folder", "file", "zarr", "copy"])
def test_what_is_not_our_store_is_never_touched(tmp_path, path, kind):
    if kind == "folder":
        path.mkdir()
        (path / "thesis.tex").write_text("years of work")
    elif kind == "file":
        path.write_text("years of work")
    elif kind == "zarr":
        DATA.to_zarr(path, zarr_format=2)
    else:
        write(made(4, 5), tmp_path / "ours.zarr")
        read(tmp_path / "ours.zarr").drop_encoding().to_zarr(path, zarr_format=2)
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="not a forecast store that climapred wrote"):
        write(made(6), path, overwrite=True)
    assert contents(tmp_path) == before


def test_an_empty_folder_and_a_link_can_name_the_store(tmp_path, path):
    path.mkdir()
    (tmp_path / "link").symlink_to(path)
    write(made(6), path)
    write(made(4), tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert held(path, DATA) == [4, 6]


def test_a_newer_format_is_refused_by_name(path):
    write(made(4), path)
    index = json.loads((path / ".zmetadata").read_text())
    index["metadata"][".zattrs"]["climapred_forecast_format"] = 2
    (path / ".zmetadata").write_text(json.dumps(index))
    with pytest.raises(StoreError, match="forecast format 2"):
        write(made(5), path, overwrite=True)


@pytest.mark.parametrize("url", ["s3://bucket/f.zarr", "memory://f.zarr", "gs:/bucket/f.zarr"])
def test_an_object_store_is_refused(url):
    with pytest.raises(StoreError, match="object stores"):
        write(made(4), url)


def test_a_mounted_bucket_is_refused(tmp_path, path, monkeypatch):
    mount = SimpleNamespace(device="bucket", mountpoint=str(tmp_path.resolve()), fstype="fuse.gcsfuse")
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_: [mount])
    with pytest.raises(StoreError, match="object stores"):
        write(made(4), path)


def test_a_held_lock_says_try_again_later(path):
    with ForecastStore(path), pytest.raises(TryAgainLater, match="locked"):
        write(made(4), path, wait=0)
    assert write(made(4), path, wait=0).added == 1


def test_a_forecast_too_large_for_the_disk_is_refused_before_the_model_runs(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    model = Drift.on(DATA)
    with pytest.raises(StoreError, match=r"needs .* on disk"):
        write(forecast(DATA, model, init="2020"), path)
    assert not model.batches
    assert not path.exists()


def test_a_forecast_of_nothing_but_nan_is_not_stored(path):
    write(made(4), path)
    fc = made(5, 6)
    with pytest.raises(DataError, match="from 2020-01-02T12:00 has no values"):
        write(fc.where(fc.init_time < fc.init_time[1]), path)
    assert held(path, DATA) == [4]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: DATA, "not a forecast"),
        (lambda f: f.t2m, "which model"),
        (lambda f: f.isel(init_time=[0, 0]), "comes twice"),
        (lambda f: f.isel(init_time=slice(0)), "empty"),
        (lambda f: f.mean("longitude"), "has the axes"),
        (lambda f: f.rename(t2m="../t2m"), "cannot name a folder"),
    ],
)
def test_what_is_not_a_forecast_is_refused(tmp_path, path, change, cause):
    with pytest.raises(DataError, match=cause):
        write(change(made(4, 5)), path)
    assert not list(tmp_path.iterdir())


def test_loaded_reordered_and_selected_forecasts_join_the_store(path):
    write(made(4, 5).compute().isel(init_time=[1, 0]).transpose("longitude", ...), path)
    write(made(6, 7).isel(init_time=1), path)
    write(made(8, 9).astype("float64").chunk(latitude=2, lead_time=1), path)
    assert held(path, DATA) == [4, 5, 7, 8, 9]


@pytest.mark.parametrize(
    "data",
    [
        weather(12, start="2020-02-28", calendar="360_day"),
        weather(12, start="1969-12-30"),
        weather(12, step="MS"),
        weather(12, step="MS", calendar="noleap"),
        weather(12).assign_coords(time=np.arange(12)),
        xr.concat([weather(12, seed=seed) for seed in range(5)], "sequence"),
    ],
    ids=["360_day", "1970", "monthly", "noleap monthly", "frames", "sequences"],
)
@pytest.mark.parametrize("chunk_bytes", [100, 2_000])
def test_every_kind_of_axis_survives_appending_and_filling_in(path, monkeypatch, data, chunk_bytes):
    monkeypatch.setattr(schema, "CHUNK_BYTES", chunk_bytes)
    for starts in ([5], [8, 9], [3]):
        write(made(*starts, data=data, members=2), path)
    xr.testing.assert_equal(read(path, chunks=None), made(3, 5, 8, 9, data=data, members=2))


def test_the_packing_of_the_input_does_not_reach_the_store(tmp_path, path):
    packing = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 280.0, "_FillValue": -32767}
    DATA.to_netcdf(tmp_path / "packed.nc", encoding={"t2m": packing})
    fc = forecast(tmp_path / "packed.nc", Drift.on(DATA), lead=300)
    write(fc, path)
    assert read(path).t2m.max() > 280 + 32.767
    xr.testing.assert_equal(read(path), fc)
