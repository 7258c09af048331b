import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml

from climapred import cli, plot
from climapred.errors import ModelError, SettingsError, StoreError, TryAgainLater
from climapred.forecasting import jobs, rollout
from climapred.forecasting.job import Job
from climapred.forecasting.store import ForecastStore
from tests.forecasting.models import Drift, by_hand, held, read
from tests.records import weather

DATA = weather(40)
ROOT = Path(__file__).parents[2]


class Site:
    """A folder in which files arrive, with a job that watches it."""

    def __init__(self, folder):
        self.folder, self.store, self.model = folder, folder / "forecasts.zarr", Drift.on(DATA)
        (folder / "incoming").mkdir()

    def deliver(self, *frames, data=DATA):
        data.isel(time=list(frames)).to_netcdf(self.folder / "incoming" / f"{frames[0]:03}.nc")

    def job(self, **keys):
        needed = {"data": "incoming", "model": "m.safetensors", "out": "forecasts.zarr"}
        (self.folder / "job.yaml").write_text(
            yaml.safe_dump(needed | {"maps": False, "scores": False} | keys)
        )
        return self.folder / "job.yaml"

    def run(self, frame, **keys):
        return jobs.run(self.job(**keys), now=DATA.time.values[frame] + np.timedelta64(1, "h"))

    def status(self):
        return json.loads((self.folder / "forecasts.status.json").read_text())


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path)
    monkeypatch.setattr(rollout, "resolve", lambda _: site.model)
    return site


def test_the_first_cycle_forecasts_the_newest_input_and_later_ones_catch_up(site):
    site.deliver(*range(6))
    assert site.run(5)["added"] == 1
    assert site.run(5)["added"] == 0
    site.deliver(6, 7, 8)
    assert site.run(8)["added"] == 3
    assert held(site.store, DATA) == [5, 6, 7, 8]
    expected = {"state": "ok", "exit_status": 0, "added": 3, "newest_forecast": "2020-01-03T00:00"}
    assert expected.items() <= site.status().items()


def test_a_growing_zarr_store_is_input_too(site):
    DATA.isel(time=slice(5)).to_zarr(site.folder / "in.zarr", zarr_format=2)
    site.run(4, data="in.zarr")
    DATA.isel(time=slice(5, 7)).to_zarr(site.folder / "in.zarr", append_dim="time")
    site.run(6, data="in.zarr")
    assert held(site.store, DATA) == [4, 5, 6]


def test_cycles_lost_to_a_gap_are_filled_in_when_the_late_file_comes(site):
    site.deliver(0, 1, 2)
    site.run(2)
    site.deliver(4, 5, 6)
    site.run(6)
    assert held(site.store, DATA) == [2, 6]
    site.deliver(3)
    site.run(6)
    assert held(site.store, DATA) == [2, 3, 4, 5, 6]


def test_every_and_catch_up_choose_the_cycles(site, caplog):
    site.deliver(*range(30))
    site.run(7, every="1d")
    site.run(27, every="1d", catch_up="2d")
    assert held(site.store, DATA) == [4, 16, 20, 24]
    assert "2020-01-03T00:00..2020-01-04T00:00 lie further back than catch_up" in caplog.text


def test_stale_input_exits_75_with_the_cause_and_keeps_the_last_success(site, capsys):
    site.deliver(*range(6))
    site.run(5)
    success = site.status()["last_success"]
    assert cli.main(["run", str(site.job())]) == 75
    assert re.match(r"\S+Z ERROR +The input is stale: .* 2020-01-02T06:00", capsys.readouterr().err)
    assert {"state": "waiting", "exit_status": 75, "last_success": success}.items() <= site.status().items()
    assert cli.main(["run", str(site.job(max_age="off"))]) == 0


def test_blank_newest_input_falls_back_and_says_so_and_then_exits_75(site):
    site.deliver(*range(6))
    site.deliver(6, data=DATA * np.nan)
    assert "t2m is all NaN at 2020-01-02T12:00" in site.run(6)["message"]
    with pytest.raises(TryAgainLater, match="t2m is all NaN at 2020-01-02T12:00"):
        site.run(6)
    site.deliver(6)
    site.run(6)
    assert held(site.store, DATA) == [5, 6]


@pytest.mark.parametrize(
    ("arrive", "cause"),
    [
        (lambda site: None, "holds no data files"),
        (lambda site: site.deliver(0, 1), "2 time steps so far"),
        (lambda site: site.deliver(0, 1, 2, 3, data=DATA * np.nan), "all NaN"),
        (lambda site: (site.folder / "incoming/0.nc").write_bytes(b"\x89HDF\r\n\x1a\n half"), "0.nc"),
    ],
)
def test_input_that_is_not_there_yet_means_try_again_later(site, arrive, cause):
    arrive(site)
    with pytest.raises(TryAgainLater, match=cause):
        site.run(3)
    assert not site.store.exists()


@pytest.mark.parametrize("content", [b"", b"\x89HDF\r\n\x1a\n half", b"<html>Not found"])
@pytest.mark.parametrize("data", ["incoming", "incoming/*.nc"])
def test_a_damaged_file_is_a_gap_that_is_named_and_does_not_stop_later_cycles(site, content, data):
    site.deliver(0, 1, 2)
    site.run(2, data=data)
    (site.folder / "incoming/003.nc").write_bytes(content)
    with pytest.raises(TryAgainLater, match=r"003\.nc"):
        site.run(3, data=data)
    site.deliver(4, 5, 6)
    assert "003.nc" in site.run(6, data=data)["message"]
    assert held(site.store, DATA) == [2, 6]


def test_a_held_lock_exits_75_and_logs_json_on_request(site, capsys):
    with ForecastStore(site.store):
        assert cli.main(["run", str(site.job()), "--log-format", "json"]) == 75
    (line,) = map(json.loads, capsys.readouterr().err.splitlines())
    assert line["level"] == "error"
    assert "is locked" in line["message"]
    assert pd.Timestamp(line["time"]).tzinfo


def test_an_unexpected_error_is_logged_and_recorded(site, capsys, monkeypatch):
    site.deliver(0, 1, 2)
    monkeypatch.setattr(Drift, "predict", lambda *_: 1 / 0)
    with pytest.raises(SystemExit, match="1"):
        cli.main(["run", str(site.job(max_age=False)), "--log-format", "json"])
    assert "ZeroDivisionError" in json.loads(capsys.readouterr().err.splitlines()[-1])["message"]
    assert (site.status()["state"], site.status()["exit_status"]) == ("failed", 1)


def test_a_changed_model_is_refused_even_when_nothing_is_new(site):
    site.deliver(0, 1, 2)
    site.run(2)
    site.model = Drift.on(DATA, identity="drift-2")
    with pytest.raises(StoreError, match=r"another model.*Give `out` a new path"):
        site.run(2)
    assert site.status()["state"] == "failed"


def test_forecasts_are_scored_once_their_truth_has_arrived(site):
    site.deliver(*range(10))
    site.run(5, scores="scores.nc")
    assert not (site.folder / "scores.nc").exists()
    rmse = site.run(9, scores="scores.nc", score_window="18h")["rmse"]["t2m"]
    weights = np.cos(np.radians(DATA.latitude.values))[:, None] * np.ones(9)
    errors = by_hand(DATA.t2m, DATA.time[6:9])[:, 0] - DATA.t2m.values[7:10]
    assert rmse[0] == pytest.approx(np.sqrt(np.average((errors**2).mean(0), weights=weights)), rel=1e-4)
    assert xr.load_dataset(site.folder / "scores.nc").cases.values.ravel().tolist() == [3, 2]


def test_scores_are_made_again_only_when_there_is_more_to_score(site):
    site.deliver(*range(8))
    site.run(4, scores="s.csv")
    first = site.run(6, scores="s.csv")["rmse"]
    assert "rmse" not in site.run(6, scores="s.csv")
    assert site.status()["rmse"] == first
    (site.folder / "s.csv").unlink()
    assert site.run(6, scores="s.csv")["rmse"] == first
    assert site.run(7, scores="s.csv")["rmse"] != first


def test_maps_that_a_killed_cycle_left_undrawn_are_drawn_by_the_next(site, monkeypatch):
    monkeypatch.setattr(plot, "maps", lambda forecast: forecast)
    site.deliver(*range(6))
    site.run(2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(plot, "save", mock.Mock(side_effect=KeyboardInterrupt))
        site.run(5, maps="maps")
    monkeypatch.setattr(plot, "save", lambda _, path: path.write_text("drawn"))
    site.run(5, maps="maps")
    stamps = ["2020-01-01T1800", "2020-01-02T0000", "2020-01-02T0600", "latest"]
    assert sorted(path.name for path in (site.folder / "maps").iterdir()) == [f"t2m_{s}.png" for s in stamps]


def test_a_separate_truth_may_lag_or_be_absent(site):
    site.deliver(*range(20))
    keys = {"truth": "final.nc", "scores": "scores.nc", "score_window": "12h"}
    assert "rmse" not in site.run(2, **keys)
    DATA.isel(time=slice(5)).to_netcdf(site.folder / "final.nc")
    site.run(19, **keys)
    assert xr.load_dataset(site.folder / "scores.nc").cases.values.ravel().tolist() == [2, 1]


def test_a_map_that_failed_is_drawn_by_the_next_cycle_and_only_once(site, monkeypatch):
    site.deliver(0, 1, 2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(plot, "save", lambda *_: 1 / 0)
        site.run(2, maps="maps")
    (drawn,) = site.run(2, maps="maps")["maps"]
    assert Path(drawn) == site.folder / "maps/t2m_2020-01-01T1200.png"
    assert Path(drawn).read_bytes() == (site.folder / "maps/t2m_latest.png").read_bytes()
    assert Path(drawn).read_bytes().startswith(b"\x89PNG")
    assert site.run(2, maps="maps")["maps"] == []


@pytest.mark.parametrize("method", ["conservative", "bilinear"])
def test_input_is_regridded_only_when_asked(site, method):
    fine = DATA.isel(latitude=0, longitude=0, drop=True) + xr.DataArray(
        np.zeros((30, 50), "float32"),
        {"latitude": 37 + np.arange(30) * 0.6, "longitude": -3 + np.arange(50) * 0.5},
    )
    site.deliver(0, 1, 2, data=fine.assign(t2m=fine.t2m.assign_attrs(units="K")))
    with pytest.raises(ModelError, match="grid is not the model's"):
        site.run(2)
    site.run(2, regrid=method)
    expected = by_hand(DATA.t2m, DATA.time[2:3])[..., :1, :1]
    np.testing.assert_allclose(read(site.store).t2m, np.broadcast_to(expected, (1, 2, 6, 9)), rtol=1e-5)


@pytest.mark.parametrize(
    "data",
    [weather(12, step="MS"), weather(12, calendar="360_day"), weather(12).assign_coords(time=np.arange(12))],
    ids=["monthly", "360_day", "frames"],
)
def test_a_job_runs_on_any_time_axis(site, data):
    site.model = Drift.on(data)
    for frames in (range(5), range(5, 8)):
        site.deliver(*frames, data=data)
        facts = jobs.run(site.job(max_age=False, scores=None))
    np.testing.assert_array_equal(read(site.store, chunks=None).init_time, data.time[4:8])
    assert facts["rmse"]["t2m"][0] > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_agee": "1d"}, "Unknown key 'max_agee'. Did you mean 'max_age'?"),
        ({"regrid": "conservativ"}, "Did you mean 'conservative'?"),
        ({"lead": 72}, "lead: '72' is not a duration"),
        ({"max_age": 24}, "max_age: '24' is not a duration"),
        ({"every": "7h"}, "7h is not a whole number of 6h steps"),
        ({"members": 5000}, "members is 5000, but must be less than or equal to 1000"),
        ({"device": "cdua"}, "Did you mean 'cuda'?"),
        ({"scores": "scores.xls"}, "must end in"),
        ({"out": "incoming/f.zarr"}, "inside the input folder"),
        ({"out": "s3://bucket/f.zarr"}, "object stores"),
    ],
)
def test_a_mistake_in_the_job_is_named_even_while_the_input_is_absent(site, keys, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        site.run(2, **keys)


def test_a_file_that_is_not_a_status_file_is_not_replaced(site):
    with pytest.raises(StoreError, match="not a job's status file"):
        site.run(2, status="job.yaml")
    assert "incoming" in (site.folder / "job.yaml").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/job*.yaml")), ids=lambda path: path.name)
def test_the_shipped_jobs_are_valid_with_their_commented_keys_too(path, tmp_path):
    assert Job.read(path).out.startswith(str(path.parent))
    (tmp_path / "all.yaml").write_text(re.sub(r"(?m)^# (\w+: )", r"\1", path.read_text()))
    assert len(Job.read(tmp_path / "all.yaml").model_fields_set) > len(Job.read(path).model_fields_set)


def test_the_manual_explains_every_key():
    manual = (ROOT / "docs/jobs.md").read_text()
    assert [key for key in Job.model_fields if f"`{key}`" not in manual] == []


def test_paths_may_hold_environment_variables_that_are_set(site, monkeypatch):
    monkeypatch.setenv("CLIMAPRED_SITE", "/srv")
    assert Job.read(site.job(data="${CLIMAPRED_SITE}/in")).data == ["/srv/in"]
    with pytest.raises(SettingsError, match=r"needs \$CLIMAPRED_UNSET, which is not set"):
        Job.read(site.job(out="$CLIMAPRED_UNSET/f.zarr"))
