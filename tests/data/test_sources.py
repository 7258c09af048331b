import gzip
import hashlib
import io
import json
import sys
import zipfile

import fsspec
import numpy as np
import pytest
import xarray as xr
from fsspec.implementations.memory import MemoryFileSystem

import climapred as cp
from climapred.cli import main
from climapred.data import catalogue, chunking, downloads, files
from tests.records import weather

WB1 = "/dataserv.ub.tum.de/s/m1524895/download?path=%2F5.625deg%2F2m_temperature"
WB1 += "&files=2m_temperature_5.625deg.zip"
WB2 = "storage.googleapis.com/weatherbench2/datasets/era5/"
WB2 += "1959-2023_01_10-6h-64x32_equiangular_conservative.zarr"
ARCO = "storage.googleapis.com/gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"


def cached():
    return [path for path in files.cache_folder().rglob("*") if path.is_file() and path.suffix != ".lock"]


def zipped(name, content):
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(name, content)
        return buffer.getvalue()


def serve(server, monkeypatch, name, content):
    """Put `content` where a one-file source lies, and make its checksum the expected one."""
    url = catalogue.SOURCES[name].file
    server.replies[f"/{url.partition('://')[2]}"] = (200, content)
    monkeypatch.setitem(catalogue._SHA256, url.rpartition("/")[2], hashlib.sha256(content).hexdigest())


@pytest.fixture
def weatherbench2(server, monkeypatch):
    """Long names and longitude before latitude, in chunks of a day."""
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 1)
    ds = weather(16).rename(t2m="2m_temperature").transpose("time", "longitude", "latitude")
    ds["mean_sea_level_pressure"] = ds["2m_temperature"].drop_attrs() * np.nan
    ds["geopotential"] = ds["2m_temperature"].drop_attrs() * xr.DataArray([2, 3], {"level": [500, 850]})
    ds.chunk(time=4).to_zarr(server.root / WB2, zarr_format=2)
    return server


def test_only_the_chosen_variable_and_period_are_downloaded_and_only_once(weatherbench2, capsys):
    assert main(["fetch", "weatherbench2", "--period", "2020-01-02"]) == 0
    printed = capsys.readouterr()
    assert "864 bytes" in printed.err
    chunks = [path for path in weatherbench2.requests if path.endswith(".0.0")]
    assert chunks == [f"/{WB2}/2m_temperature/1.0.0"]
    weatherbench2.requests.clear()
    assert str(cp.fetch("weatherbench2", "2m_temperature", period="2020-01-02")) == printed.out.strip()
    xr.testing.assert_equal(cp.open("weatherbench2", period="2020-01-02"), weather(16).sel(time="2020-01-02"))
    assert not weatherbench2.requests


def test_a_source_name_opens_lazily_and_a_part_never_passes_for_the_whole(weatherbench2):
    cp.fetch("wb2", "z500", period="2020-01-02")
    cp.fetch("wb2", "z500", step="1d")
    np.testing.assert_allclose(cp.open("weatherbench2", "z500").z500, 2 * weather(16).t2m)


def test_fetches_that_differ_in_region_do_not_share_a_cube(weatherbench2):
    south, north = (cp.open(cp.fetch("wb2", region=box)) for box in ("40,44,0,8", "46,50,0,8"))
    assert (south.latitude.values.tolist(), north.latitude.values.tolist()) == ([40, 42, 44], [46, 48, 50])


def test_a_variable_that_is_all_nan_is_not_cached(weatherbench2):
    with pytest.raises(cp.DataError, match="msl has no values"):
        cp.fetch("weatherbench2", "msl")
    assert not cached()


@pytest.mark.parametrize("reply", [(503, b"busy"), (200, b"<html>sign in</html>"), (200, b"half", 999)])
def test_a_failed_chunk_leaves_nothing_in_the_cache(weatherbench2, reply):
    weatherbench2.replies[f"/{WB2}/2m_temperature/2.0.0"] = reply
    with pytest.raises(cp.DataError, match="Cannot read http"):
        cp.fetch("weatherbench2")
    assert not cached()


def test_the_real_weatherbench2_metadata_opens(server, shared):
    import zarr

    text = (shared / "data/formats/weatherbench2_era5_zmetadata.json").read_text()
    for key, content in (json.loads(text)["metadata"] | {".zmetadata": json.loads(text)}).items():
        (server.root / WB2 / key).parent.mkdir(parents=True, exist_ok=True)
        (server.root / WB2 / key).write_text(json.dumps(content))
    values = np.random.default_rng(0).normal(size=(28, 13, 64, 32)).astype("f4")
    levels = [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
    axes = {
        "time": np.arange(28) * 6,
        "latitude": np.linspace(-87.1875, 87.1875, 32),
        "longitude": np.arange(64) * 5.625,
    }
    for name, content in (
        axes | {"level": levels, "geopotential": values, "2m_temperature": values[:, 0]}
    ).items():
        zarr.open_array(server.root / WB2 / name, mode="r+")[:] = np.asarray(content)
    ds = cp.open(cp.fetch("weatherbench2", ["t2m", "z500"], period="1959-01-02.."))
    np.testing.assert_array_equal(ds.z500, values[4:, 7].swapaxes(1, 2))
    assert (ds.t2m.shape, ds.t2m.attrs["units"]) == ((24, 32, 64), "K")
    offered = set(cp.open(f"{server.url}/{WB2}"))
    assert {"u10", "u100hPa", "tp6h", "tp24h", "lsm", "geopotential_at_surface", "t850"} <= offered


def test_arco_loses_its_padding_and_is_fetched_again_when_it_has_grown(server):
    ds = weather(16).rename(t2m="2m_temperature").isel(latitude=slice(None, None, -1))
    for last, steps in (("2020-01-02", 4), ("2020-01-03", 8)):
        ds.attrs = {
            "valid_time_start": "2020-01-02",
            "valid_time_stop": "2020-01-02",
            "valid_time_stop_era5t": last,
        }
        ds.chunk(time=1).to_zarr(server.root / ARCO, zarr_format=2, mode="w")
        xr.testing.assert_equal(cp.open(cp.fetch("arco-era5")), weather(16).isel(time=slice(4, 4 + steps)))


def test_weatherbench1_is_downloaded_once_and_opens_from_its_zip(server):
    server.replies[WB1] = (200, zipped("2m_temperature_2020_5.625deg.nc", bytes(weather(4).to_netcdf())))
    for _ in range(2):
        xr.testing.assert_equal(cp.open("weatherbench1"), weather(4))
    assert server.requests == [WB1]


@pytest.mark.parametrize(
    "reply", [(404, b""), (200, b"\n<!DOCTYPE html><p>Share not found"), (200, b""), (200, b"Gone")]
)
def test_a_dead_weatherbench1_link_caches_nothing_and_offers_its_successor(server, reply):
    server.replies[WB1] = reply
    with pytest.raises(cp.DataError, match="fetch weatherbench2"):
        cp.fetch("weatherbench1")
    assert not cached()


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        ((200, b"CDF\1half", 999), 75, "try again"),
        ((503, b""), 75, "try again"),
        ((200, b"CDF\1other"), 2, "checksum"),
    ],
)
def test_a_broken_or_changed_download_is_not_kept(server, capsys, reply, status, message):
    server.replies["/github.com/pydata/xarray-data/raw/master/air_temperature.nc"] = reply
    assert main(["fetch", "ncep-air"]) == status
    assert message in capsys.readouterr().err
    assert not cached()


def test_the_real_uk_file_has_the_expected_checksum(server, shared):
    content = (shared / "data/weather/era5_t2m_uk_1h_2019-03.grib").read_bytes()
    server.replies["/github.com/pydata/xarray-data/raw/master/era5-2mt-2019-03-uk.grib"] = (200, content)
    assert cp.fetch("era5-uk").read_bytes() == content


def test_taxibj_opens_its_training_split_unless_asked(server, monkeypatch):
    with io.BytesIO() as buffer:
        np.savez(
            buffer,
            **{
                f"{side}_{split}": np.zeros((n, 4, 2, 3, 3))
                for side in "XY"
                for split, n in (("train", 5), ("test", 2))
            },
        )
        serve(server, monkeypatch, "taxibj", zipped("taxibj/dataset.npz", buffer.getvalue()))
    assert [cp.open(name).sizes["sequence"] for name in ("taxibj", "taxibj#test")] == [5, 2]


def test_mnist_opens_as_clips_of_two_moving_digits(server, monkeypatch):
    dot = np.zeros((3, 28, 28), np.uint8)
    dot[:, 0, 0] = 255
    serve(server, monkeypatch, "mnist", gzip.compress(bytes(16) + dot.tobytes()))
    clips = cp.open("mnist").value
    assert clips.shape == (10_000, 20, 64, 64)
    clips = clips[-25:].values
    assert np.median(clips.sum((2, 3))) == 2
    assert not clips[:, :, 37:].any()
    assert (clips[:, 1:] != clips[:, :-1]).any((2, 3)).all()


def test_part_of_a_file_is_downloaded_only_from_a_server_that_can_send_it(server, tmp_path):
    server.replies = {"/ranged": lambda headers: (206, headers["Range"].encode()), "/whole": (200, b"GRIB")}
    assert (
        downloads.download(f"{server.url}/ranged", tmp_path / "a", byte_range=(10, 20)).read_text()
        == "bytes=10-19"
    )
    with pytest.raises(cp.DataError, match="part of a file"):
        downloads.download(f"{server.url}/whole", tmp_path / "b", byte_range=(10, 20))


def test_a_file_behind_a_url_is_downloaded_again_only_when_it_changes(server):
    for steps in (4, 400):
        weather(steps).to_netcdf(server.root / "latest.nc")
        for _ in range(2):
            xr.testing.assert_equal(cp.open(f"{server.url}/latest.nc"), weather(steps))
    assert len(cached()) == 1
    assert len(server.requests) == 2
    with pytest.raises(cp.DataError, match=r"missing\.nc"):
        cp.open(f"{server.url}/missing.nc")


def test_a_public_bucket_is_read_anonymously(monkeypatch):
    class Bucket(MemoryFileSystem):
        protocol, cachable, store, pseudo_dirs, asked = "gs", False, {}, [""], []

        def __init__(self, **options):
            self.asked.append(options.get("token"))
            super().__init__(**options)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("gs://"))

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "gs", Bucket)
    weather(4).to_zarr("gs://weatherbench2/a.zarr", zarr_format=2)
    Bucket.asked.clear()
    xr.testing.assert_equal(cp.open("gs://weatherbench2/a.zarr").load(), weather(4))
    assert set(Bucket.asked) == {"anon"}


def test_a_remote_folder_or_glob_opens(tmp_path):
    for at in (0, 4):
        fsspec.filesystem("memory").pipe(
            f"/{tmp_path.name}/{at}.nc", bytes(weather(8).isel(time=slice(at, at + 4)).to_netcdf())
        )
    for ending in ("", "/*.nc"):
        xr.testing.assert_equal(cp.open(f"memory://{tmp_path.name}{ending}"), weather(8))


def test_fetch_lists_its_sources_and_refuses_others(server, capsys):
    assert main(["fetch"]) == 0
    assert "weatherbench2" in capsys.readouterr().out
    assert main(["fetch", "wetherbench2"]) == main(["fetch", "taxibj", "--period", "2013"]) == 2
    assert "Did you mean 'weatherbench2'" in capsys.readouterr().err
    assert not server.requests
