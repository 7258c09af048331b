import logging

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import climapred as cp
from climapred.training import optimiser
from climapred.training.budget import Budget
from climapred.training.losses import normal_crps
from climapred.training.samples import Sample
from tests.records import TINY, folding, weather


def fit(ds, model="predformer", **options):
    return cp.train(ds, model, **{"epochs": 1, "network": TINY[model]} | options)


def mse(ds, model, **options):
    forecast = cp.forecast(ds, model, **options)
    return {
        name: ((field - ds[name].sel(time=forecast.valid_time)) ** 2)
        .mean([dim for dim in field.dims if dim != "lead_time"])
        .values
        for name, field in forecast.compute().data_vars.items()
    }


@pytest.mark.parametrize("model", TINY)
def test_a_network_learns_what_the_linear_model_cannot(model):
    ds = folding()
    options = {"history": 1, "horizon": 1, "train": "..2020-04-15"}
    network, linear = fit(ds, model, epochs=5, **options), cp.train(ds, "linear", **options)
    unseen = {"init": "2020-04-16..2020-04-30"}
    assert mse(ds, network, **unseen)["t2m"] < 0.4 * mse(ds, linear, **unseen)["t2m"]


def test_a_run_that_goes_wrong_keeps_the_best_baseline():
    ds = weather(150)
    model = fit(ds, recipe={"learning_rate": 1, "clip": False, "average": False})
    assert max(point["val"] for point in model.record["curve"]) > 1.5 * model.record["score"]
    assert model.record["score"] <= min(model.record["baselines"].values()) * (1 + 1e-5)
    init = {"init": "2020-01-20"}
    np.testing.assert_allclose(
        mse(ds, model, **init)["t2m"], mse(ds, cp.train(ds, "linear"), **init)["t2m"], rtol=0.05
    )


def test_the_recorded_score_is_that_of_the_returned_weights():
    ds = weather(200).assign_coords(latitude=np.arange(6) * 0.01)
    model = fit(ds, val="2020-02-10..", epochs=2)
    held = {"init": "2020-02-10T18..2020-02-18T18"}
    ratio = mse(ds, model, **held)["t2m"].mean() / mse(ds, cp.train(ds, "persistence"), **held)["t2m"].mean()
    assert model.record["score"] == pytest.approx(ratio, rel=1e-3)


def test_nothing_after_the_training_period_or_the_start_matters():
    ds = weather(160)
    changed = ds.where(ds.time < np.datetime64("2020-01-31"), ds * 2)
    first, second = (fit(each, train="..2020-01-30") for each in (ds, changed))
    assert first.identity == second.identity
    options = {"init": "2020-01-30T18", "lead": 9, "members": 2}
    np.testing.assert_array_equal(
        cp.forecast(ds, first, **options).t2m, cp.forecast(changed, first, **options).t2m
    )


def test_data_after_a_validation_period_is_not_trained_on():
    record = cp.train(weather(160), "linear", val="2020-01-20..2020-01-25").record
    assert (record["train"], record["val"]) == (
        "2020-01-01T00:00..2020-01-19T18:00",
        "2020-01-20T00:00..2020-01-25T18:00",
    )


def test_a_seed_decides_the_weights_and_leaves_the_callers_numbers_alone():
    ds = folding(100)
    torch.manual_seed(5)
    before = torch.get_rng_state()
    first, again, other = (fit(ds, seed=seed).identity for seed in (1, 1, 2))
    assert first == again != other
    assert torch.equal(before, torch.get_rng_state())


@settings(max_examples=10)
@given(
    model=st.sampled_from(list(TINY)),
    shape=st.tuples(st.integers(1, 11), st.integers(1, 11)),
    history=st.integers(1, 5),
    horizon=st.integers(1, 5),
    recipe=st.sampled_from([{}, {"frames": 3}, {"corrects": "nothing"}]),
)
def test_any_grid_history_and_horizon_work(model, shape, history, horizon, recipe):
    ds = weather(45, shape)
    fitted = fit(ds, model, history=history, horizon=horizon, recipe=recipe)
    short, long = (cp.forecast(ds, fitted, lead=lead).t2m.values for lead in (horizon, 11))
    assert long.shape == (1, 11, *shape)
    assert np.isfinite(long).all()
    np.testing.assert_allclose(long[:, :horizon], short, atol=1e-4)


def test_a_long_lead_is_the_short_one_fed_back():
    ds = folding(100)
    model = fit(ds, history=3, horizon=2).to(precision="float32")
    model.core.fading.shares.fill_(1)
    first = cp.forecast(ds, model).isel(init_time=0).swap_dims(lead_time="valid_time")
    continued = xr.concat([ds, first.reset_coords(drop=True).rename(valid_time="time")], "time")
    np.testing.assert_allclose(
        cp.forecast(ds, model, lead=4).t2m[0, 2:], cp.forecast(continued, model).t2m[0], atol=1e-3
    )


def test_scales_bounds_inputs_constants_and_masks_together():
    ds = weather(300)
    other = weather(300, seed=1).t2m.drop_attrs()
    ds["tiny"], ds["huge"] = 1e-5 * (other - 280), 1e5 * other
    ds["tp"] = (1e-3 * (other - 282)).clip(min=0)
    ds["calm"] = xr.zeros_like(other)
    ds["sst"] = other.where(other.longitude > 3)
    ds["sst"][100:120, 2, 5] = np.nan
    ds["hills"] = other.isel(time=0, drop=True)
    ds["herald"] = other.shift(time=-1).fillna(280)
    model = fit(ds, inputs=["herald", "hills"], history=2, horizon=1)
    assert (model.task.variables, model.task.inputs) == (
        ("t2m", "tiny", "huge", "tp", "calm", "sst"),
        ("herald",),
    )

    forecast = cp.forecast(ds.drop_vars("hills"), model, init="2020-03", lead=5, members=3).compute()
    assert forecast.tp.min() == 0 < forecast.tp.max()
    assert abs(forecast.calm).max() < 1e-3
    assert (forecast.sst.isnull() == (forecast.longitude < 3)).all()
    errors = mse(ds, model, init="2020-03-01..2020-03-10")
    # The herald gives the next frame away, so both scales must fall far below the noise of 0.81.
    assert errors["tiny"] / 1e-10 < 0.1
    assert errors["huge"] / 1e10 < 0.1


def test_gaps_and_blank_steps_are_left_out_and_counted(caplog):
    ds = weather(200).drop_isel(time=50)
    ds.t2m[100] = np.nan
    model = cp.train(ds, "linear", history=2, horizon=2)
    assert model.record["windows_left_out"] == 8
    assert "Left out 8 windows" in caplog.text


def test_short_clips_are_held_out_whole():
    clips = np.random.default_rng(0).integers(0, 255, (12, 8, 2, 5, 7), dtype="uint8")
    forecast = cp.forecast(clips, fit(clips))
    assert dict(forecast.sizes) == {"sequence": 12, "init_time": 1, "lead_time": 4, "y": 5, "x": 7}
    assert np.isfinite(forecast.to_array()).all()


@pytest.mark.parametrize(("step", "calendar"), [("MS", "standard"), ("D", "360_day"), ("MS", "noleap")])
def test_other_steps_and_calendars_train(step, calendar):
    ds = weather(100, step=step, calendar=calendar)
    forecast = cp.forecast(ds, fit(ds), init=ds.time.values[-5])
    assert (forecast.valid_time[0].values == ds.time.values[-4:]).all()
    assert np.isfinite(forecast.t2m).all()


def test_a_streamed_record_trains_as_well_as_a_resident_one():
    ds = folding()
    options = {"history": 1, "horizon": 1, "epochs": 4}
    streamed = fit(ds.chunk(time=20), memory=40_000, **options).record
    assert streamed["score"] < 0.5 * streamed["baselines"]["linear"]


def test_members_are_calibrated_and_depend_on_seed_and_start_alone():
    ds = weather(900)
    model = fit(ds, train="..2020-06", history=2, horizon=2)
    ensemble = cp.forecast(ds, model, init="2020-07", lead=4, members=12).t2m.compute()
    dims = ["init_time", "latitude", "longitude"]
    variance = ensemble.var("member", ddof=1).mean(dims)
    error = ((ensemble.mean("member") - ds.t2m.sel(time=ensemble.valid_time)) ** 2).mean(dims)
    assert np.sqrt(variance / (error - variance / 12)).values == pytest.approx(1, abs=0.15)
    alone = cp.forecast(ds, model, init="2020-07-09T06", lead=4, members=3).t2m
    np.testing.assert_allclose(alone, ensemble.sel(init_time=alone.init_time, member=alone.member), atol=1e-3)
    assert (
        abs(alone - cp.forecast(ds, model, init="2020-07-09T06", lead=4, members=3, seed=1).t2m).max() > 0.5
    )


def test_a_baseline_makes_no_ensemble():
    with pytest.raises(cp.ModelError, match="cannot make an ensemble"):
        cp.forecast(weather(60), "linear", members=4)


def test_fine_tuning_goes_on_from_the_saved_weights(tmp_path):
    ds = folding()
    parent = fit(ds, history=1, horizon=1, train="..2020-02", epochs=2)
    parent.save(tmp_path / "parent.safetensors")
    identity = parent.identity
    child = cp.train(ds, tmp_path / "parent.safetensors", train="2020-03..2020-04-20", epochs=4, lead="12h")
    assert child.record["parent"]["identity"] == identity
    assert child.record["lead_steps"] == 2
    unseen = {"init": "2020-04-21..2020-04-30", "lead": 2}
    assert (mse(ds, child, **unseen)["t2m"] < mse(ds, parent, **unseen)["t2m"]).all()
    with pytest.raises(cp.SettingsError, match="history is 1"):
        cp.train(ds, parent, history=2)
    with pytest.raises(cp.ModelError, match="grid"):
        cp.train(weather(), parent)


def test_a_settings_file_is_read_as_typed(tmp_path, caplog):
    (tmp_path / "run.yaml").write_text("model: linear\nvariables: 2m_temperature\ntrain: 2020\nhistory: 2\n")
    with caplog.at_level(logging.INFO):
        model = cp.train(weather(60), config=tmp_path / "run.yaml", horizon=1)
    assert (model.name, str(model.task)) == ("linear", "t2m (2 in, 1 out, 6h apart)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "predformr"}, "Did you mean 'predformer'"),
        ({"preset": "taxibj"}, "Unknown preset"),
        ({"history": 0}, "history is 0"),
        ({"history": 40}, "too short"),
        ({"val": "2020-01-15"}, "validation period is too short"),
        ({"train": "1999"}, "has nothing in 1999"),
        ({"lead": "300d"}, "too short for a lead"),
        ({"max_time": "5"}, "number and a unit"),
        ({"max_time": 0}, "more than zero"),
        ({"inputs": "t2m"}, "nothing to predict"),
        ({"network": {"spatial_dim": 8}}, "predformer setting 'spatial_dim'"),
        ({"recipe": {"learning_rat": 0.1}}, "Did you mean 'learning_rate'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(cp.ClimapredError, match=message):
        cp.train(weather(60), **options)


def test_a_grid_too_large_for_memory_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr("climapred.data.sizes.available_memory", lambda: 10**8)
    unreadable = weather(20, (400, 400)).rename(latitude="y", longitude="x").chunk(time=1)
    unreadable["t2m"].data = unreadable.t2m.data.map_blocks(
        lambda block: block[9], meta=np.empty((0, 0, 0), "f4")
    )
    with pytest.raises(cp.DataError, match=r"160,000 cells needs over 154 MB.*100 MB is free"):
        cp.train(unreadable)


def test_a_short_budget_also_shortens_what_comes_before_and_after_the_loop(monkeypatch):
    ds, batches, seen = weather(300, (25, 80)), Sample.batches, []

    def counted(self, *arguments):
        seen.append(len(self))
        return batches(self, *arguments)

    monkeypatch.setattr(Sample, "batches", counted)
    model = cp.train(ds, max_time="0.3s", network=TINY["predformer"])
    assert max(seen) == 30
    assert model.record["baselines"]["linear"] < 0.3


@pytest.mark.parametrize(
    ("seconds", "windows", "roll_outs"), [(5, 2, 1), (60, 2, 1), (300, 8, 4), (1e6, 8, 4)]
)
def test_only_a_short_budget_validates_a_fine_grid_on_under_eight_windows(seconds, windows, roll_outs):
    budget = Budget(seconds, 721 * 1440)
    assert (budget.fewest, budget.roll_outs(budget.fewest)) == (windows, roll_outs)


def test_the_crps_loss_is_what_the_fair_crps_of_many_members_comes_to():
    members = 0.7 + 1.5 * norm.ppf((np.arange(2000) + 0.5) / 2000)
    fair = np.abs(members).mean() - np.abs(members[:, None] - members).sum() / (2 * 2000 * 1999)
    assert float(normal_crps(torch.tensor(0.7), torch.tensor(1.5))) == pytest.approx(fair, abs=2e-3)


def test_muon_moves_along_the_polar_factor():
    weight = torch.nn.Parameter(torch.zeros(24, 40))
    weight.grad = torch.randn(24, 40, generator=torch.Generator().manual_seed(0))
    optimiser.Muon([weight], lr=1, weight_decay=0).step()
    u, _, v = torch.linalg.svd(weight.grad, full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (u @ v).flatten(), 0) > 0.97


def test_one_cycle_is_torchs():
    sgd = torch.optim.SGD([torch.zeros(1)], lr=1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(sgd, 1, total_steps=1000)
    for step in range(999):
        assert optimiser.rate("one-cycle", step / 1000) == pytest.approx(schedule.get_last_lr()[0], abs=6e-3)
        sgd.step()
        schedule.step()


def test_a_ten_day_global_forecast_settles_on_the_climatology(shared):
    ds = cp.open(shared / "data/weather/era5_msl_2025-2026_djf_2.5x2.5.zarr", period="..2026-01").load()
    options = {"init": "2026-01-16..2026-01-18", "lead": "10d"}
    linear, normal = (
        mse(ds, cp.train(ds, name, train="..2026-01-15"), **options)["msl"]
        for name in ("linear", "climatology")
    )
    assert np.sqrt(linear / normal).max() < 1.1


def test_a_very_long_roll_out_stays_finite_and_its_members_keep_their_variance():
    ds = weather(300)
    model = fit(ds)
    single, members = (cp.forecast(ds, model, lead=400, members=count).t2m[0, -40:] for count in (None, 4))
    normal = cp.forecast(ds, "climatology", lead=400).t2m[0, -40:]
    assert abs(single - normal).mean() < 0.3
    assert float(members.std("member", ddof=1).mean()) == pytest.approx(
        float((ds.t2m - ds.t2m.mean()).std()), rel=0.4
    )
