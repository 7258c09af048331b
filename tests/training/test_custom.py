"""Users' own networks, and generated training data."""

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.special import rel_entr, softmax
from torch import nn

import climapred as cp
from climapred.training.losses import change_divergence
from tests.records import TINY, folding, weather


class Pointwise(nn.Module):
    def __init__(self, shape, out_channels):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv3d(shape[1], 32, 1), nn.GELU(), nn.Conv3d(32, out_channels, 1))

    def forward(self, x):
        return self.layers(x.transpose(1, 2)).transpose(1, 2)


@pytest.mark.parametrize("built", [False, True])
def test_an_own_network_learns_forecasts_and_reloads(built, tmp_path):
    ds = folding()
    network = Pointwise((1, 1, 4, 6), 1) if built else Pointwise
    before = [weights.clone() for weights in network.parameters()] if built else []
    options = {"history": 1, "horizon": 1, "train": "..2020-04-15"}
    model = cp.train(ds, network, epochs=4, **options)
    init = "2020-04-16..2020-04-30"
    forecasts = [cp.forecast(ds, each, init=init) for each in (model, cp.train(ds, "linear", **options))]
    ours, linear = (float(((fc.t2m - ds.t2m.sel(time=fc.valid_time)) ** 2).mean()) for fc in forecasts)
    assert ours < 0.4 * linear
    if built:
        assert all(map(torch.equal, before, network.parameters()))
    else:
        assert cp.forecast(ds, model, members=3).t2m.std("member").min() > 0

    model.save(path := tmp_path / "own.safetensors")
    xr.testing.assert_equal(cp.forecast(ds, cp.load(path, network), init=init), forecasts[0])
    with pytest.raises(cp.ModelError, match=r"custom Pointwise, but not its code"):
        cp.load(path)
    with pytest.raises(cp.ModelError, match="do not fit this network"):
        cp.load(path, lambda shape, out_channels: nn.Sequential(Pointwise(shape, out_channels)))


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (nn.Linear(9, 3), r"but gives \(2, 4, 1, 6, 3\)"),
        (nn.Linear(5, 5), "but fails on it"),
        (nn.Identity(), "no weights to train"),
        (nn.Linear, r"cannot be called with \(shape, out_channels"),
        (lambda shape, out_channels: None, "gave a NoneType"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_with_the_cause(network, cause):
    with pytest.raises(cp.ModelError, match=cause):
        cp.train(weather(80), network, epochs=1)


def flipping(rng, count):
    """Clips whose second frame is the negative of the first."""
    return rng.normal(size=(count, 1, 1, 4, 4)) * np.array([1, -1])[:, None, None, None]


def test_drawn_batches_take_the_place_of_the_training_clips():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(size=(200, 2, 4, 4)), flipping(rng, 30)[:, :, 0]])
    ds = xr.Dataset({"frames": (("sequence", "time", "y", "x"), values)}, {"time": [0, 1]})
    options = {"history": 1, "horizon": 1, "val": "30 clips", "epochs": 3, "network": TINY["predformer"]}
    model = cp.train(ds, draw=flipping, recipe={"corrects": "climatology"}, **options)
    # Only the drawn clips and the last 30 flip: persistence misses those by 2x, and zero by x.
    assert model.record["baselines"]["climatology"] == pytest.approx(0.25, abs=0.01)
    assert model.record["score"] < 0.05
    with pytest.raises(cp.DataError, match="`draw` gave the shape"):
        cp.train(ds, draw=lambda rng, count: np.zeros((count, 3)), **options)
    with pytest.raises(cp.DataError, match="has 230 clips, so 230 cannot"):
        cp.train(ds, **options | {"val": "230 clips"})


def test_taus_term_is_the_mean_divergence_of_the_changes():
    forecast, truth = 0.1 * np.random.default_rng(0).normal(size=(2, 3, 5, 2, 4, 4))
    said, came = (softmax(10 * np.diff(x, axis=1).reshape(3, 4, -1), -1) for x in (forecast, truth))
    found = change_divergence(torch.tensor(forecast), torch.tensor(truth))
    assert float(found) == pytest.approx(3 * rel_entr(said, came).mean(), rel=1e-6)
