"""Fitting the linear baseline: one pass of sums, then every penalty is tried on the sums alone."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional

from climapred.grid import Grid
from climapred.models.baselines import Baseline, Regression
from climapred.models.core import Core
from climapred.training.samples import Sample

_MOST_TILES = 1500
_ROWS = 6_000_000  # cells times windows that are enough to fit on
_ROWS_AT_ONCE = 100_000
_PENALTIES = (1e-3, 1e-2, 0.06, 0.3, 2.0)
_NOISE = 1.0  # in the regressors, as a multiple of the first lead's error variance
_POOLS = (0, 1, 4, 16)  # how many tiles away the data comes from that a tile's fit shares


def tile_side(grid: Grid, channels: int) -> int:
    """The smallest tile that keeps the number of separate regressions bounded."""
    height, width = grid.shape
    most = max(64, _MOST_TILES // channels)
    return next(side for side in itertools.count(1) if -(-height // side) * -(-width // side) <= most)


def windows_needed(grid: Grid, channels: int) -> int:
    return max(128, _ROWS // (grid.weights.size * channels))


@torch.no_grad()
def fit(core: Core, baseline: Baseline, train: Sample, val: Sample, areas: Tensor) -> None:
    """Fit on `train`, choosing each variable's penalty and pooling on `val`."""
    regression = baseline.regression
    if regression is None:
        return
    terms = regression.weights.shape[2]
    for channel, weights in enumerate(regression.weights):
        fitting, checking = (_sums(core, baseline, regression, part, channel, areas) for part in (train, val))
        # Each lead counts by its error relative to that of keeping the anomaly, so the first counts too.
        worth = 1 / checking.diagonal(dim1=1, dim2=2)[:, terms:].sum(0).clamp(min=1e-20)
        best = 0.0
        for reach in _POOLS:
            pooled = _pooled(fitting, regression, reach)
            gram, cross = pooled[:, :terms, :terms], pooled[:, :terms, terms:]
            # A roll-out feeds errors back in. Allowing for them keeps it from blowing up patterns that
            # real fields never show, such as ripples round a pole.
            explained = (cross[..., :1] * _solve(gram, cross[..., :1], _PENALTIES[0])).sum((1, 2))
            noise = _NOISE * (pooled[:, terms, terms] - explained).clamp(min=0)
            gram = gram + noise[:, None, None] * torch.eye(terms, device=gram.device)
            for penalty in _PENALTIES:
                found = _solve(gram, cross, penalty)
                change = found * (checking[:, :terms, :terms] @ found - 2 * checking[:, :terms, terms:])
                if (score := float(change.sum((0, 1)) @ worth)) < best:
                    best = score
                    weights.copy_(found)


def _solve(gram: Tensor, cross: Tensor, penalty: float) -> Tensor:
    """Each tile's coefficients, with every regressor penalised in proportion to its own variance."""
    scale = gram.diagonal(dim1=1, dim2=2)
    scale = (scale + 1e-4 * scale.mean(1, keepdim=True) + 1e-20).rsqrt()[..., None]
    ridge = penalty * torch.eye(gram.shape[1], device=gram.device)
    factor, _ = torch.linalg.cholesky_ex(gram * scale * scale.mT + ridge)
    return scale * torch.cholesky_solve(scale * cross, factor)


def _sums(
    core: Core, baseline: Baseline, regression: Regression, sample: Sample, channel: int, areas: Tensor
) -> Tensor:
    """Each tile's products of regressors and targets with each other."""
    tiles, terms, leads = regression.weights.shape[1:]
    sums = areas.new_zeros(tiles, terms + leads, terms + leads)
    for batch in sample.batches(core, max(1, _ROWS_AT_ONCE // areas.numel())):
        anomaly, normal = baseline.split(batch.history, batch.clock)
        change = (batch.future - normal[:, -leads:] - anomaly[:, -1:])[:, :, channel]
        weight = change.isfinite().all(1, keepdim=True) * areas.sqrt()
        rows = torch.cat(
            [regression.regressors(anomaly, channel), regression.tiled(change.nan_to_num(0, 0, 0))], 2
        )
        rows *= regression.tiled(weight)
        sums.baddbmm_(rows.mT, rows)
    return sums


def _pooled(sums: Tensor, regression: Regression, reach: int) -> Tensor:
    """`sums` blended with those of nearby tiles, with weights that fall off with distance."""
    blended = sums.view(regression.rows, regression.columns, -1)
    for axis, side in enumerate(blended.shape[:2] if reach else ()):
        places = torch.arange(side, device=sums.device)
        distance = (places[:, None] - places).abs()
        if axis and regression.periodic:
            distance = torch.minimum(distance, side - distance)
        blend = functional.relu(1 - distance / (reach + 1))
        blended = (
            (blend @ blended.transpose(0, axis).flatten(1))
            .view(side, -1, blended.shape[2])
            .transpose(0, axis)
        )
    return blended.reshape(sums.shape)
