"""Scores in words and in files, and the command that makes them."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import climapred as cp
from climapred.cli import main
from climapred.verification import storage, tables
from tests.records import weather
from tests.verification.forecasts import at_valid_times, forecast_of, own

TRUTH = weather(120)
FORECAST = forecast_of(TRUTH, range(70, 110), leads=4)
SCORES = cp.score(FORECAST, TRUTH)


def verdict(shares, starts=slice(None)):
    """The verdict on a forecast whose error at each lead is a share of persistence's."""
    observed = at_valid_times(TRUTH, FORECAST)
    held = TRUTH.sel(time=FORECAST.init_time).drop_vars("time")
    forecast = observed + (held - observed) * xr.DataArray(shares, dims="lead_time")
    _, panel = next(tables.panels(cp.score(forecast.isel(init_time=starts), TRUTH)))
    return tables.verdict(panel, "forecast", "persistence")


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        (
            [0.2, 0.3, 0.4, 0.5],
            "beats persistence at every lead, out to 24 h: its RMSE is 80% lower at 6 h and 50%",
        ),
        (
            [0.5, 0.75, 1.5, 2],
            "out to 12 h: its RMSE is 50% lower at 6 h and 25% lower at 12 h. It is worse at 18 h to 24 h.",
        ),
        ([2, 0.5, 0.5, 2], "beats persistence at 12 h to 18 h"),
        ([0.5, 2, 0.5, 2], "also ahead at 18 h. It is worse at 12 h, 24 h."),
        ([2, 2, 2, 3], "is worse than persistence at every lead: its RMSE is 100% higher at 6 h"),
        ([0.5, np.nan, 0.5, 0.5], "cannot be ranked against persistence: forecast has holes"),
    ],
)
def test_the_verdict_says_by_how_much_and_how_far(shares, words):
    assert words in verdict(shares)


def test_a_win_on_one_start_is_not_called_real():
    words = verdict([0.5] * 4, [0])
    assert "is ahead of persistence" in words
    assert "may be luck" in words


def test_a_tie_is_not_called_a_win():
    twin = forecast_of(TRUTH, range(70, 110), leads=4, seed=3)
    _, panel = next(tables.panels(cp.score({"a": FORECAST, "b": twin}, TRUTH)))
    assert tables.verdict(panel, "a", "b").startswith("a is not shown to beat b at any lead")


def test_the_summary_shows_units_baselines_and_counts():
    title, head, first = tables.summary(SCORES).splitlines()[:3]
    assert title == "t2m: RMSE in K"
    assert head.split()[:4] == ["lead", "forecast", "persistence", "climatology"]
    assert_allclose([float(word) for word in first.split()[2:5]], SCORES.rmse[:, 0, 0], atol=0.006)
    assert first.split()[-1] == "40"


def test_the_summary_shows_itself_with_its_verdicts():
    assert repr(cp.summary(SCORES)) == str(cp.summary(SCORES))
    assert "\nThe forecast beats persistence" in repr(cp.summary(SCORES))


def test_leads_past_the_end_of_the_truth_are_not_called_missing_values():
    truth = TRUTH.sel(time=slice(None, FORECAST.init_time.values[-1]))
    notes = cp.score(FORECAST, truth).notes
    assert f"ends before the last leads of {FORECAST.sizes['lead_time']} starts" in notes
    assert "left out" not in notes


def test_files_hold_each_score_with_its_interval_unit_and_cases(tmp_path):
    for suffix in storage.SUFFIXES:
        storage.write(SCORES, tmp_path / f"s{suffix}")
    xr.testing.assert_identical(storage.read(tmp_path / "s.nc"), SCORES)
    rows = json.loads((tmp_path / "s.json").read_text())["scores"]
    for frame in (pd.read_csv(tmp_path / "s.csv"), pd.DataFrame(rows)):
        row = frame.query("metric == 'mse' and model == 'forecast' and lead_hours == 12").squeeze()
        assert_allclose(
            [row.value, row.low, row.high], [own(SCORES)[n][1] for n in ("mse", "mse_low", "mse_high")]
        )
        assert (row.unit, row.cases) == ("K^2", 40)
        assert "area-weighted" in row.convention


def test_names_stay_text_in_a_spreadsheet_and_infinity_stays_json(tmp_path):
    names = {"t2m": "=1+1"}
    scores = cp.score({'@a,"b"': FORECAST.rename(names).shift(latitude=1)}, TRUTH.rename(names))
    storage.write(scores, tmp_path / "s.csv")
    storage.write(scores, tmp_path / "s.json")
    frame = pd.read_csv(tmp_path / "s.csv")
    assert (frame.variable[0], frame.model[0]) == ("'=1+1", '\'@a,"b"')
    assert frame.value.dtype == float
    assert (
        json.loads((tmp_path / "s.json").read_text(), parse_constant=pytest.fail)["scores"][0]["value"]
        == "inf"
    )


def test_scores_from_a_newer_version_are_refused(tmp_path):
    SCORES.assign_attrs(climapred_scores_version=2).to_netcdf(tmp_path / "s.nc")
    with pytest.raises(cp.DataError, match="version 2"):
        storage.read(tmp_path / "s.nc")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRUTH.to_netcdf("truth.nc")
    FORECAST.to_zarr("new.zarr", zarr_format=2)
    (FORECAST + 1).to_netcdf("old.nc")
    return tmp_path


def test_the_command_prints_a_verdict_and_saves_the_scores(folder, capsys):
    assert main(["score", "new.zarr", "--truth", "truth.nc", "--out", "s.nc"]) == 0
    assert "The forecast beats persistence at every lead" in capsys.readouterr().out
    xr.testing.assert_allclose(storage.read("s.nc"), SCORES)


def test_the_command_compares_named_forecasts_by_region_and_threshold(folder):
    options = [
        "--region",
        "-10,44,0,9",
        "--threshold",
        "t2m<280",
        "--baseline",
        "none",
        "--climatology",
        "none",
    ]
    assert main(["score", "mine=new.zarr", "old.nc", "--truth", "truth.nc", "--out", "s.nc", *options]) == 0
    assert storage.read("s.nc").csi.sel(region="-10,44,0,9", threshold="<280").model.values.tolist() == [
        "mine",
        "old",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["new.zarr", "--out", "truth.nc"], "does not hold scores"),
        (["new.zarr", "--out", "s.xlsx"], "End the name in"),
        (["new.zarr", "--out", "r.html", "--by", "cell"], "scores over areas"),
        (["absent.zarr"], "no file or folder"),
        (["truth.nc"], "needs a start time and a lead time"),
    ],
)
def test_the_command_refuses_bad_input_and_harms_nothing(folder, capsys, arguments, message):
    before = (folder / "truth.nc").read_bytes()
    assert main(["score", *arguments, "--truth", "truth.nc"]) == 2
    assert message in capsys.readouterr().err
    assert (folder / "truth.nc").read_bytes() == before


def test_scores_too_many_for_a_table_are_sent_to_netcdf(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_VALUES", 10)
    with pytest.raises(cp.SettingsError, match=r"rows; the limit is 10\. Save as \.nc"):
        storage.write(SCORES, tmp_path / "s.csv")
    assert not list(tmp_path.iterdir())
