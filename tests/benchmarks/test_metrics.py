import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from climapred import nn
from climapred.benchmarks.cost import multiply_accumulates
from climapred.benchmarks.metrics import Tally
from climapred.benchmarks.splits import Splits
from climapred.training.losses import change_divergence


def tally(truth, **more):
    test = xr.Dataset(
        {name: (("sequence", "time", "y", "x"), truth[:, :, at]) for at, name in enumerate("ab")}
    )
    return Tally(Splits(test, test, {}, {}, **more), ["a", "b"])


@given(st.integers(0, 999), st.integers(7, 20), st.integers(7, 20), st.floats(0.01, 0.5), st.integers(1, 3))
def test_scores_are_scikit_images_whatever_the_batches(seed, height, width, noise, batch):
    rng = np.random.default_rng(seed)
    truth = rng.random((3, 2, 2, height, width), np.float32) ** 3
    forecast = truth + rng.normal(0, noise, truth.shape).astype(np.float32)
    sums = tally(truth)
    for first in range(0, 3, batch):
        sums.add(forecast[first : first + batch], truth[first : first + batch])
    scores, clipped, errors = sums.scores(), forecast.clip(0, 1), forecast.astype(float) - truth
    frames = [(truth[at], clipped[at]) for at in np.ndindex(3, 2)]

    def ssim(size):
        return np.mean([structural_similarity(*pair, data_range=size, channel_axis=0) for pair in frames])

    summed = np.square(errors).sum((2, 3, 4))
    assert scores["papers"] == pytest.approx(
        {
            "mse": summed.mean(),
            "mae": np.abs(errors).sum((2, 3, 4)).mean(),
            "rmse": np.sqrt(summed.mean()),
            "ssim": ssim(2),
            "psnr": np.mean([peak_signal_noise_ratio(*pair, data_range=1) for pair in frames]),
        },
        rel=1e-5,
    )
    assert scores["standard"] == pytest.approx(
        {
            "mse": np.square(errors).mean(),
            "mae": np.abs(errors).mean(),
            "rmse": np.sqrt(np.square(errors).mean()),
            "ssim": ssim(1),
            "psnr": peak_signal_noise_ratio(truth, clipped, data_range=1),
        },
        rel=1e-5,
    )
    np.testing.assert_allclose(scores["by_lead"]["papers"]["mse"], summed.mean(0), rtol=1e-6)


def test_a_perfect_forecast_stays_finite_and_one_with_a_hole_gets_no_score():
    truth = np.random.default_rng(0).random((1, 2, 2, 8, 8), np.float32)
    sums, forecast = tally(truth), truth.copy()
    forecast[0, 1, 0, 3, 3] = np.nan
    sums.add(forecast, truth)
    scores = sums.scores()
    assert scores["by_lead"]["papers"]["psnr"] == [100, None]
    assert scores["by_lead"]["papers"]["mse"] == [0, None]
    assert set(scores["standard"].values()) == {None}


@pytest.mark.parametrize(
    ("build", "giga"),
    [
        (lambda shape: nn.PredFormer(shape, "full", hidden=1024), 2.42),
        (lambda shape: nn.PredFormer(shape, "triplet-sts", hidden=1024, blocks=6), 1.65),
        (lambda shape: nn.SimVP(shape, "inception"), 3.59),
        (lambda shape: nn.SimVP(shape, "tau"), 2.49),
    ],
)
def test_multiply_accumulates_are_those_of_the_authors_taxibj_networks(build, giga):
    shape = (4, 2, 32, 32)
    assert multiply_accumulates(build(shape), torch.zeros(1, *shape)) / 1e9 == pytest.approx(giga, abs=0.006)


def test_taus_term_is_the_mean_divergence_of_changes_for_each_value():
    forecast, truth = torch.rand(
        2, 3, 4, 2, 5, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    said, came = (
        torch.distributions.Categorical(logits=x.diff(dim=1).flatten(2) * 10) for x in (forecast, truth)
    )
    expected = torch.distributions.kl_divergence(said, came).mean() / 50
    assert float(change_divergence(forecast, truth)) / 3 == pytest.approx(float(expected), rel=1e-3)
