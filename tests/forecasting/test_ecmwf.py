import http.server
import json
import re
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from climapred.data import downloads
from climapred.errors import ModelError, TryAgainLater
from climapred.forecasting import ecmwf, jobs, rollout
from tests.forecasting.models import Drift, by_hand, read
from tests.records import weather

eccodes = pytest.importorskip("eccodes")

CYCLES = pd.date_range("2026-05-11", periods=12, freq="6h")


def pattern(cycle, latitude, longitude):
    return 280 + CYCLES.get_loc(cycle) ** 2 / 10 - 0.3 * latitude + 5 * np.sin(np.radians(longitude))


def message(cycle, param, level, west, scale):
    """One field as ECMWF lays it out, north to south, though on a coarser grid."""
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_{'pl' if level else 'sfc'}_grib2")
    keys = {"dataDate": int(f"{cycle:%Y%m%d}"), "dataTime": cycle.hour * 100, "shortName": param}
    keys |= {"level": level} if level else {}
    keys |= {"Ni": 180, "Nj": 91, "iDirectionIncrementInDegrees": 2, "jDirectionIncrementInDegrees": 2}
    keys |= {"latitudeOfFirstGridPointInDegrees": 90, "latitudeOfLastGridPointInDegrees": -90}
    keys |= {"longitudeOfFirstGridPointInDegrees": west, "longitudeOfLastGridPointInDegrees": west + 358}
    for key, value in (keys | {"bitsPerValue": 24}).items():
        eccodes.codes_set(handle, key, value)
    values = pattern(cycle, np.arange(90, -91, -2)[:, None], west + np.arange(0, 360, 2))
    eccodes.codes_set_values(handle, (scale * values).ravel())
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


class Portal(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Range"]))
        content = self.server.files.get(self.path)
        if content is None or self.server.down:
            return self.send_error(503 if self.server.down else 404)
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            content = content[int(part[1]) : int(part[2]) + 1]
        self.send_response(206 if part else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Portal)
        self.files, self.asked, self.down = {}, [], False

    def publish(self, *numbers):
        for number in numbers:
            cycle, grib, index = CYCLES[number], b"", ""
            stream = "scda" if number in (1, 3) else "oper"
            for param, level, scale in (("gh", 850, 5), ("2t", None, 1), ("gh", 500, 20)):
                field = message(cycle, param, level, west=-180 * (number % 2), scale=scale)
                row = {"levtype": "pl", "levelist": str(level)} if level else {"levtype": "sfc"}
                index += (
                    json.dumps(row | {"param": param, "_offset": len(grib), "_length": len(field)}) + "\n"
                )
                grib += field
            stem = (
                f"/forecasts/{cycle:%Y%m%d}/{cycle:%H}z/ifs/0p25/{stream}/{cycle:%Y%m%d%H%M%S}-0h-{stream}-fc"
            )
            self.files |= {f"{stem}.grib2": grib, f"{stem}.index": index.encode()}
        return stem


def training_data():
    """The same weather as ERA5 would give it, on a region that crosses Greenwich."""
    grid = {"latitude": 41 + 4.0 * np.arange(4), "longitude": -9 + 4.0 * np.arange(6)}
    values = np.float32([pattern(cycle, grid["latitude"][:, None], grid["longitude"]) for cycle in CYCLES])
    dims = ("time", *grid)
    fields = {
        "t2m": (dims, values, {"units": "K"}),
        "z500": (dims, values * 20 * 9.80665, {"units": "m2 s-2"}),
    }
    return xr.Dataset(fields | {"hill": (dims[1:], values[0] / 100)}, {"time": CYCLES, **grid})


DATA = training_data()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(downloads, "RETRY_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    def run(number, model=None, **keys):
        monkeypatch.setattr(rollout, "resolve", lambda _: model or Drift.on(DATA, history=2))
        job = {"data": "ecmwf", "model": "m.safetensors", "out": tmp_path / "f.zarr", "maps": False}
        job["ecmwf_url"] = f"http://127.0.0.1:{server.server_port}/forecasts"
        return jobs.run(job | keys, now=CYCLES[number] + pd.Timedelta("8h"))

    return run


@pytest.mark.parametrize("method", [None, "bilinear"])
def test_analyses_are_converted_and_regridded_as_the_training_data_was(server, run, tmp_path, method):
    server.publish(2, 3, 4)
    DATA[["hill"]].to_netcdf(tmp_path / "static.nc")
    run(
        4, Drift.on(DATA, ("t2m", "z500"), ("hill",), history=2), static=tmp_path / "static.nc", regrid=method
    )
    stored = read(tmp_path / "f.zarr")
    for name in ("t2m", "z500"):
        expected = by_hand(DATA[name], CYCLES[4:5], history=2) + DATA.hill.values
        np.testing.assert_allclose(stored[name], expected, rtol=1e-4)
    assert "CC BY 4.0" in stored.attrs["source"]
    parts = [part for path, part in server.asked if path.endswith(".grib2")]
    assert len(parts) == 4
    assert all(parts)


def test_missed_cycles_are_fetched_once_forecast_and_scored(server, run, tmp_path):
    server.publish(3, 4)
    run(4)
    server.publish(5, 6, 7)
    server.asked.clear()
    facts = run(7)
    assert list(read(tmp_path / "f.zarr").init_time.values) == list(CYCLES[4:8])
    assert sum(path.endswith(".grib2") for path, _ in server.asked) == 3
    assert facts["rmse"]["t2m"][0] == pytest.approx(np.sqrt(np.mean(np.square([0.83, 1.01, 1.19]))), rel=1e-3)


def test_a_server_that_is_down_or_has_stopped_publishing_means_try_again_later(server, run):
    with pytest.raises(TryAgainLater, match="404"):
        run(4)
    server.publish(3, 4)
    run(4)
    with pytest.raises(TryAgainLater, match="stale"):
        run(10)
    server.down = True
    with pytest.raises(TryAgainLater, match=r"download of .* failed"):
        run(5)


@pytest.mark.parametrize("damage", ["cut", "shuffled", "another time", "index cut", "web page"])
def test_a_damaged_cycle_is_not_kept_and_is_fetched_again(server, run, tmp_path, damage):
    earlier, stem = server.publish(3, 4), server.publish(5)
    grib, index = server.files[f"{stem}.grib2"], server.files[f"{stem}.index"]
    swapped = index.replace(b'"2t"', b'"x"').replace(
        b'"pl", "levelist": "850", "param": "gh"', b'"sfc", "param": "2t"'
    )
    server.files |= {
        "cut": {f"{stem}.grib2": grib[: len(grib) // 2]},
        "shuffled": {f"{stem}.index": swapped},
        "another time": {f"{stem}.grib2": server.files[f"{earlier}.grib2"]},
        "index cut": {f"{stem}.index": index[:-20]},
        "web page": {f"{stem}.index": b"<html>Maintenance</html>"},
    }[damage]
    assert run(5, scores=False)["newest_forecast"] == "2026-05-12T00:00"
    server.publish(5)
    run(5, scores=False)
    expected = by_hand(DATA.t2m, CYCLES[4:6], history=2)
    np.testing.assert_allclose(read(tmp_path / "f.zarr").t2m, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Drift.on(weather(9, step="1h")), "come every 6h"),
        (Drift.on(weather(9).rename(t2m="tp"), ("tp",)), "reads tp, which ECMWF's analyses do not give"),
    ],
)
def test_a_model_that_the_analyses_cannot_feed_is_refused_before_any_download(server, run, model, cause):
    with pytest.raises(ModelError, match=cause):
        run(4, model)
    assert server.asked == []


def test_addresses_follow_the_change_of_stream_in_may_2026():
    found = [ecmwf.address("root/", np.datetime64(time)) for time in ("2026-05-11T18", "2026-05-12T18")]
    assert found == [
        "root/20260511/18z/ifs/0p25/scda/20260511180000-0h-scda-fc",
        "root/20260512/18z/ifs/0p25/oper/20260512180000-0h-oper-fc",
    ]
