"""Each score against an independent library, or against arithmetic by hand."""

import numpy as np
import pytest
import scores as oracle
import xarray as xr
import xskillscore as xs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scores.spatial import fss_2d

import climapred as cp
from tests.records import weather
from tests.verification.forecasts import at_valid_times, cosines, forecast_of, own, tiny

TRUTH = weather(60)
FORECAST = forecast_of(TRUTH, range(30, 50))
ENSEMBLE = forecast_of(TRUTH, range(30, 50), members=5)
OBSERVED = at_valid_times(TRUTH, FORECAST).t2m.astype(float)
WEIGHTS = cosines(TRUTH)
BY_LEAD = {"preserve_dims": ["lead_time"], "weights": WEIGHTS}
OVER = ["init_time", "latitude", "longitude"]


def close(actual, desired):
    assert_allclose(actual, desired, rtol=1e-9, atol=1e-12)


def test_errors_agree_with_scores_and_xskillscore():
    mine, values = own(cp.score(FORECAST, TRUTH)), FORECAST.t2m.astype(float)
    for name, first, second in (
        ("rmse", oracle.continuous.rmse, xs.rmse),
        ("mse", oracle.continuous.mse, xs.mse),
        ("mae", oracle.continuous.mae, xs.mae),
        ("bias", oracle.continuous.additive_bias, xs.me),
    ):
        close(mine[name], first(values, OBSERVED, **BY_LEAD))
        close(
            mine[name],
            second(values, OBSERVED, dim=OVER, weights=WEIGHTS * xr.ones_like(values.init_time, float)),
        )


def test_persistence_and_skill_come_from_the_frame_at_the_start():
    scores = cp.score(FORECAST, TRUTH)
    held = TRUTH.t2m.sel(time=FORECAST.init_time).astype(float)
    reference = oracle.continuous.mse(held.broadcast_like(OBSERVED), OBSERVED, **BY_LEAD)
    close(own(scores, "persistence").mse, reference)
    against = own(scores).sel(baseline="persistence")
    close(against.skill, 1 - against.mse / reference)
    close(against.rmse_difference, against.rmse - np.sqrt(reference))


def test_acc_is_the_uncentred_correlation_of_anomalies_with_the_ratio_last():
    normal = TRUTH.groupby("time.hour").mean()
    usual = normal.t2m.sel(hour=(FORECAST.init_time + FORECAST.lead_time).dt.hour).astype(float)
    f, o = FORECAST.t2m - usual, OBSERVED - usual
    fo, ff, oo = (value.weighted(WEIGHTS).mean(OVER) for value in (f * o, f * f, o * o))
    scores = cp.score(FORECAST, TRUTH, climatology=normal)
    close(own(scores).acc, fo / np.sqrt(ff * oo))
    close(own(scores, "climatology").mse, oo)
    close(own(scores, "climatology").acc, 0)


def test_ensemble_scores_agree_with_the_oracles():
    scores, members = cp.score(ENSEMBLE, TRUTH), ENSEMBLE.t2m.astype(float)
    mine = own(scores)
    close(
        mine.crps, oracle.probability.crps_for_ensemble(members, OBSERVED, "member", method="fair", **BY_LEAD)
    )
    close(mine.rmse, oracle.continuous.rmse(members.mean("member"), OBSERVED, **BY_LEAD))
    variance = members.var("member", ddof=1).weighted(WEIGHTS).mean(OVER)
    close(mine.spread, np.sqrt(variance))
    close(mine.spread_skill, np.sqrt(variance / (mine.mse - variance / 5)))
    close(own(scores, "persistence").crps, own(scores, "persistence").mae)


def test_the_rank_histogram_shares_ties_as_scores_does():
    members, truth = ENSEMBLE.round(), TRUTH.round()
    theirs = oracle.probability.rank_histogram(members.t2m, OBSERVED.round(), "member", **BY_LEAD)
    close(own(cp.score(members, truth)).rank_histogram, theirs.transpose("lead_time", "rank"))


@pytest.mark.parametrize(("members", "truth", "crps"), [([0, 2], 1, 0), ([1, 2, 4], 3, 1 / 3)])
def test_crps_is_the_fair_one(members, truth, crps):
    close(own(cp.score(*tiny(np.reshape(members, (1, -1, 1, 1)), truth))).crps, crps)


def test_event_scores_agree_with_the_oracles():
    mine = own(cp.score(FORECAST, TRUTH, thresholds=["t2m<279", 282]))
    for label, event in (("<279", lambda x: x < 279), (">=282", lambda x: x >= 282)):
        said, seen = event(FORECAST.t2m).astype(float), event(OBSERVED).astype(float)
        close(mine.brier.sel(threshold=label), oracle.probability.brier_score(said, seen, **BY_LEAD))
        # Its contingency table takes no weights, so each row is a region of its own.
        rows = {str(y): (y - 0.5, y + 0.5, 0, 360) for y in TRUTH.latitude.values}
        table = oracle.categorical.BinaryContingencyManager(said, seen)
        csi = table.transform(preserve_dims=["lead_time", "latitude"]).critical_success_index()
        close(own(cp.score(FORECAST, TRUTH, thresholds=label, regions=rows)).csi.squeeze(), csi)
    theirs = oracle.probability.brier_score_for_ensemble(
        ENSEMBLE.t2m, OBSERVED, "member", 282, fair_correction=False, **BY_LEAD
    )
    close(own(cp.score(ENSEMBLE, TRUTH, thresholds=282)).brier.squeeze(), theirs.squeeze())


def test_fss_agrees_with_scores_where_cells_weigh_alike():
    forecast, truth = (
        ds.drop_vars(["latitude", "longitude"]).rename(latitude="y", longitude="x")
        for ds in (FORECAST, TRUTH)
    )
    mine = own(cp.score(forecast, truth, thresholds=">281", windows=[1, 3, 5]))
    for width in (1, 3, 5):
        how = {"window_size": (width, width), "spatial_dims": OVER[1:], "preserve_dims": ["lead_time"]}
        close(
            mine.fss.sel(window=width).squeeze(), fss_2d(FORECAST.t2m, OBSERVED, event_threshold=281, **how)
        )


def test_fss_reaches_across_the_date_line():
    place = {"latitude": [-1.0, 0, 1], "longitude": np.arange(8) * 45.0}
    fss = []
    for column in (0, 4):
        said, seen = np.zeros((2, 1, 3, 8))
        said[0, 1, column] = seen[0, 1, column - 1] = 1
        fss.append(own(cp.score(*tiny(said, seen, **place), thresholds=0.5)).fss.item())
    close(fss, 2 / 3)


def test_a_threshold_is_met_by_the_same_number_stored_as_float32():
    forecast, truth = (ds.astype("float32") for ds in tiny(np.full((1, 3, 3), 0.7), 0.7))
    assert own(cp.score(forecast, truth, thresholds=0.7)).base_rate.item() == 1


def test_spectra_put_a_wave_at_its_number_and_show_blurring():
    longitude = np.arange(32) * 11.25
    long, short = (np.tile(np.cos(np.radians(n * longitude)), (1, 3, 1)) for n in (2, 9))
    pair = tiny(5 + 4 * long + short, 5 + 4 * long + 2 * short, latitude=[-10.0, 0, 10], longitude=longitude)
    mine = own(cp.score(*pair, spectra=True)).squeeze()
    close(mine.truth_power[[0, 2, 9]], [25, 8, 2])
    close(mine.power[[0, 2, 9]], [25, 8, 0.5])
    close(mine.truth_power.sum(), 35)


def test_the_root_comes_after_the_mean_over_starts_and_the_result_says_so():
    scores = cp.score(*tiny([[[1]], [[3]]]))
    close(own(scores).rmse, np.sqrt(5))
    assert "root last" in scores.rmse.attrs["convention"]
    assert scores.cases.item() == 2


def test_mse_is_a_mean_over_cells_in_squared_units():
    forecast, truth = tiny(np.full((1, 64, 64), 0.1))
    forecast.v.attrs["units"] = truth.v.attrs["units"] = "K"
    scores = cp.score(forecast, truth)
    close(own(scores).mse, 0.01)
    assert (scores.mse.units, scores.rmse.units, scores.acc.units) == ("K^2", "K", "1")


def test_an_error_at_the_pole_weighs_far_less_than_at_the_equator():
    place = {"latitude": -87.1875 + 5.625 * np.arange(32), "longitude": [0.0, 180.0]}
    rows = np.eye(32)[:, None, :, None] * np.ones(2)
    mse = [own(cp.score(*tiny(rows[row], **place))).mse.item() for row in (0, 16)]
    assert_allclose(32 * np.array(mse), [0.077044, 1.568274], atol=1e-6)


WHOLE = cp.score(ENSEMBLE, TRUTH, thresholds=281, spectra=True)


@settings(max_examples=6)
@given(st.tuples(*(st.integers(low, high) for low, high in ((1, 20), (1, 3), (2, 5), (3, 6), (2, 60)))))
def test_no_score_or_interval_depends_on_the_chunks(sizes):
    forecast = ENSEMBLE.chunk(
        dict(zip(("init_time", "lead_time", "member", "latitude"), sizes, strict=False))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("climapred.verification.sweep.TASK_VALUES", 1)
        patch.setattr("climapred.verification.sweep.SLAB_VALUES", 300 * sizes[2])
        patch.setattr("climapred.verification.sums.SLAB_VALUES", 100 * sizes[2])
        patch.setattr("climapred.verification.sweep.WAVE_TASKS_A_THREAD", 2)
        found = cp.score(forecast, TRUTH.chunk(time=sizes[4], longitude=5), thresholds=281, spectra=True)
    xr.testing.assert_allclose(found, WHOLE, rtol=1e-6, atol=1e-9)
