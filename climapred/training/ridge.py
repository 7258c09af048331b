"""Fitting the linear baseline: one pass of sums, then every penalty is tried on the sums alone."""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from climapred.grid import Grid
from climapred.models.baselines import Regression
from climapred.models.core import Core
from climapred.training.budget import Budget
from climapred.training.material import Material
from climapred.training.samples import Sample

_MOST_TILES = 1500
_ROWS = 6_000_000  # cells times windows that are enough to fit on
_ROWS_AT_ONCE = 100_000
_PENALTIES = (1e-3, 1e-2, 0.06, 0.3, 2.0)
_NOISE = 1.0  # in the regressors, as a multiple of the first lead's error variance
_POOLS = (0, 1, 4, 16, 1000)  # how many tiles away the data comes from that a tile's fit shares
_FOLDS = 3
_TRIAL_TILES = 160  # of all variables together; a run of under 20 s tries 8 for each second
_CELLS_ALONG = 8  # of a tile, at most, to fit on; closer neighbours tell little that is new


def tile_side(grid: Grid, channels: int) -> int:
    """The smallest tile that keeps the number of separate regressions bounded."""
    height, width = grid.shape
    most = max(64, _MOST_TILES // channels)
    return next(side for side in itertools.count(1) if -(-height // side) * -(-width // side) <= most)


@torch.no_grad()
def fit(core: Core, material: Material, budget: Budget) -> None:
    """Fit on the training period. Data left out of trial fits chooses each variable's penalty and pooling."""
    regression = core.baseline.regression
    if regression is None:
        return
    count = max(2 * _FOLDS, budget.windows(max(128, _ROWS // budget.values)))
    train, val = Sample(material, material.train, count), Sample(material, material.val, count // 2)
    areas = torch.tensor(material.record.grid.weights, dtype=torch.float32)
    affordable = min(_TRIAL_TILES, int(8 * budget.seconds))
    trials = max(2, affordable // min(10, len(regression.weights)))
    for channel, weights in enumerate(regression.weights):
        folds = _sums(core, regression, train, channel, areas, _FOLDS)
        held = _sums(core, regression, val, channel, areas, 1)
        if choice := _chosen(regression, folds, held, trials):
            reach, penalty = choice
            pooled = _pooled(folds.sum(0), regression, reach)
            weights.copy_(_solve(*_system(pooled, weights.shape[1]), penalty))


def _chosen(regression: Regression, folds: Tensor, held: Tensor, trials: int) -> tuple[int, float] | None:
    """The best reach and penalty, if any beats keeping the anomaly.

    A few days of validation favour whatever suits their weather, so each fold of training is left out too.
    """
    tiles, terms = regression.weights.shape[1:3]
    some = torch.from_numpy(np.random.default_rng(0).permutation(tiles)[:trials])
    checking = torch.cat([folds[:, some], held[:, some]]).flatten(0, 1)
    # Each lead counts by its error relative to that of keeping the anomaly, so the first counts too.
    worth = 1 / checking.diagonal(dim1=1, dim2=2)[:, terms:].sum(0).clamp(min=1e-20)
    best, choice = 0.0, None
    for reach in _POOLS:
        pooled = torch.stack([_pooled(fold, regression, reach)[some] for fold in folds])
        others = [pooled[torch.arange(len(folds)) != left_out].sum(0) for left_out in range(len(folds) + 1)]
        system = _system(torch.cat(others), terms)
        for penalty in _PENALTIES:
            found = _solve(*system, penalty)
            change = found * (checking[:, :terms, :terms] @ found - 2 * checking[:, :terms, terms:])
            if (score := float(change.sum((0, 1)) @ worth)) < best:
                best, choice = score, (reach, penalty)
    return choice


def _system(sums: Tensor, terms: int) -> tuple[Tensor, Tensor]:
    """Both sides of the normal equations."""
    gram, cross = sums[:, :terms, :terms], sums[:, :terms, terms:]
    # A roll-out feeds errors back in. Allowing for them keeps it from blowing up patterns that
    # real fields never show, such as ripples round a pole.
    explained = (cross[..., :1] * _solve(gram, cross[..., :1], _PENALTIES[0])).sum((1, 2))
    noise = _NOISE * (sums[:, terms, terms] - explained).clamp(min=0)
    return gram + noise[:, None, None] * torch.eye(terms, device=gram.device), cross


def _solve(gram: Tensor, cross: Tensor, penalty: float) -> Tensor:
    """Each tile's coefficients, with every regressor penalised in proportion to its own variance."""
    scale = gram.diagonal(dim1=1, dim2=2)
    scale = (scale + 1e-4 * scale.mean(1, keepdim=True) + 1e-20).rsqrt()[..., None]
    ridge = penalty * torch.eye(gram.shape[1], device=gram.device)
    factor, _ = torch.linalg.cholesky_ex(gram * scale * scale.mT + ridge)
    return scale * torch.cholesky_solve(scale * cross, factor)


def _sums(
    core: Core, regression: Regression, sample: Sample, channel: int, areas: Tensor, folds: int
) -> Tensor:
    """Each tile's products of regressors and targets with each other, in `folds` stretches of time."""
    tiles, terms, leads = regression.weights.shape[1:]
    sums = areas.new_zeros(folds, tiles, terms + leads, terms + leads)
    size = max(1, min(_ROWS_AT_ONCE // areas.numel(), len(sample) // (4 * folds)))
    cells, inside = _cells_by_tile(regression)
    for number, batch in enumerate(sample.batches(core, size)):
        anomaly, normal = core.baseline.split(batch.history, batch.clock)
        change = (batch.future - normal[:, -leads:] - anomaly[:, -1:])[:, :, channel]
        weight = change.isfinite().all(1) * areas.sqrt()
        columns = [weight, *regression.regressors(anomaly, channel), *change.nan_to_num(0, 0, 0).unbind(1)]
        places = cells + areas.numel() * torch.arange(len(change))[:, None]
        rows = torch.stack(columns).flatten(1).gather(1, places.view(1, -1).expand(len(columns), -1))
        rows = rows.view(-1, *places.shape)
        rows = rows[1:].mul_(rows[0] * inside).flatten(2).transpose(0, 1)
        sums[folds * number * size // len(sample)].baddbmm_(rows, rows.mT)
    return sums


def _cells_by_tile(regression: Regression) -> tuple[Tensor, Tensor]:
    """The cells to fit on, `(tile, 1, cell)`, and which lie inside the grid. Large tiles are thinned out."""
    tile, (height, width) = regression.tile, regression.shape
    along = min(tile, _CELLS_ALONG)
    picks = torch.arange(along) * tile // along
    y = torch.arange(0, height, tile).view(-1, 1, 1, 1) + picks[:, None]
    x = torch.arange(0, width, tile).view(-1, 1, 1) + picks
    inside = (y < height) & (x < width)
    return ((y * width + x) * inside).view(-1, 1, along**2), inside.view(-1, 1, along**2)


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
