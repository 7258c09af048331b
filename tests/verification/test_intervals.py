import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

import climapred as cp
from climapred.verification import results
from tests.records import weather
from tests.verification.forecasts import forecast_of, own

TRUTH = weather(160)


@pytest.mark.parametrize(("starts", "rho"), [(60, 0.0), (120, 0.7), (300, 0.85)])
def test_intervals_cover_near_95_percent_on_autocorrelated_errors(starts, rho):
    trials = 200  # each is a lead, whose errors are independent of the other leads'
    white = np.random.default_rng(1).normal(size=(2, starts + 50, trials, 1, 1))
    red = lfilter([np.sqrt(1 - rho**2)], [1, -rho], white, axis=1)[:, 50:]
    axes = {"init_time": np.arange(starts) * trials, "lead_time": np.arange(1, trials + 1)}
    errors = {"a": red[0], "b": 1.2 * (0.8 * red[0] + 0.6 * red[1])}
    forecasts = {
        name: xr.Dataset({"v": ((*axes, "y", "x"), values)}, axes) for name, values in errors.items()
    }
    truth = xr.Dataset({"v": (("time", "y", "x"), np.zeros((starts * trials + 1, 1, 1)))})
    scores = cp.score(forecasts, truth, baselines=(), climatology=False).sel(model="a", baseline="b")
    for name, true in {"bias": 0, "rmse": 1, "rmse_difference": -0.2}.items():
        held = (scores[f"{name}_low"] <= true) & (true <= scores[f"{name}_high"])
        assert 0.90 <= held.mean() <= 0.99, name


def test_a_paired_difference_is_clear_although_the_two_intervals_overlap():
    exact = forecast_of(TRUTH, range(60, 150), noise=0)
    error = xr.DataArray(np.random.default_rng(0).normal(size=90), dims="init_time")
    scores = cp.score({"a": exact + error, "b": exact + 1.02 * error}, TRUTH)
    assert (own(scores, "a").rmse_high > own(scores, "b").rmse_low).all()
    assert (own(scores, "a").rmse_difference_high.sel(baseline="b") < 0).all()


def test_every_score_lies_within_its_interval():
    scores = cp.score(forecast_of(TRUTH, range(100, 150), members=4), TRUTH, thresholds=281, spectra=True)
    for name in set(scores) - set(results.COUNTS):
        if not name.endswith(("_low", "_high")):
            inside = (scores[f"{name}_low"] <= scores[name] + 1e-12) & (
                scores[name] <= scores[f"{name}_high"] + 1e-12
            )
            assert (inside == np.isfinite(scores[name])).all(), name


def test_too_few_starts_give_no_interval_and_a_plain_note():
    scores = cp.score(forecast_of(TRUTH, [100]), TRUTH)
    assert scores.rmse.notnull().all()
    assert scores.rmse_low.isnull().all()
    assert "No intervals: 1 start time is too few" in scores.notes


def test_starts_that_all_share_their_weather_give_no_interval():
    scores = own(cp.score(forecast_of(TRUTH, range(100, 124), leads=12), TRUTH))
    assert scores.rmse_low.notnull().values.tolist() == [True] * 8 + [False] * 4
    assert "Some scores have no interval" in scores.notes


def test_pooling_starts_into_bins_keeps_the_scores(monkeypatch):
    forecast = forecast_of(TRUTH, range(60, 150))
    apart = cp.score(forecast, TRUTH)
    monkeypatch.setattr(results, "MOST_BINS", 40)
    pooled = cp.score(forecast, TRUTH)
    xr.testing.assert_allclose(pooled[["rmse", "acc", "cases"]], apart[["rmse", "acc", "cases"]], rtol=1e-12)
    xr.testing.assert_allclose(own(pooled).rmse_high, own(apart).rmse_high, rtol=0.02)


def test_intervals_that_would_not_fit_in_memory_are_left_out_with_that_reason(monkeypatch):
    monkeypatch.setattr(results, "MOST_SUMS", 10_000)
    scores = cp.score(forecast_of(TRUTH, range(60, 150)), TRUTH, by="cell")
    assert scores.rmse.notnull().all()
    assert "too much memory" in scores.notes
