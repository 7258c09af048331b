"""From Scorecards to the labelled scores that users get."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

from climapred.verification import metrics
from climapred.verification.cases import ABSENT, Cases
from climapred.verification.intervals import FEWEST, RESAMPLES, Bootstrap
from climapred.verification.scorecard import SHARED, Scorecard
from climapred.verification.sums import Recipe

MOST_BINS = 512  # of start times; neighbours share a bin beyond this, so memory does not grow with the record
MOST_SUMS = 30_000_000

COUNTS = {
    "cases": "start times that were scored",
    "missing": "values left out, for lack of truth or of a baseline",
    "holes": "values that the model lacks where there is truth; any hole gives the worst score",
}


@dataclass(frozen=True)
class Bins:
    """Runs of neighbouring starts within each group. They are what the bootstrap draws."""

    cases: Cases
    group: np.ndarray  # of each case
    labels: dict[str, np.ndarray]
    bin: np.ndarray  # of each case
    most: int

    @classmethod
    def of(cls, cases: Cases, by: list[str], sums_per_row: int, intervals: bool) -> Self:
        group, labels = cases.groups(by)
        most = MOST_SUMS // (sums_per_row * cases.valid.shape[1] * (group.max() + 1)) if intervals else 1
        most = int(np.clip(most, 1, MOST_BINS))
        number, order, used = np.zeros_like(group), cases.order, (cases.valid != ABSENT).any(axis=1)
        for index in np.unique(group[used]):
            chosen = used & (group == index)
            distinct, rank = np.unique(order[chosen], return_inverse=True)
            number[chosen] = rank // -(-distinct.size // most)
        return cls(cases, group, labels, number, most)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.labels.values())

    @property
    def rows(self) -> np.ndarray:
        """The Scorecard row of each `(case, lead)`."""
        return self.row(self.group[:, None], np.arange(self.cases.valid.shape[1]), self.bin[:, None])

    def row(self, group: Any, lead: Any, number: Any) -> np.ndarray:
        return (group * self.cases.valid.shape[1] + lead) * self.most + number

    def overlaps(self, group: int) -> np.ndarray:
        """At each lead, how many of the group's bins one forecast spans."""
        chosen = (self.group == group) & (self.cases.valid != ABSENT).any(axis=1)
        starts, bins = (np.unique(values[chosen]).size for values in (self.cases.order, self.bin))
        return self.cases.overlaps(chosen) * bins / max(starts, 1)


def assemble(
    cards: dict[str, Scorecard], recipes: dict[str, Recipe], bins: Bins, seed: int | None
) -> xr.Dataset:
    """Scores and counts on `([model], [baseline], variable, lead_time, ...)`; with a seed, intervals too."""
    seed = seed if bins.most >= FEWEST else None
    parts = [
        _tabulate(card, recipes[name], bins, seed).expand_dims(variable=np.array([name], object))
        for name, card in cards.items()
    ]
    options: dict[str, Any] = {"data_vars": "all", "coords": "minimal", "compat": "override", "join": "outer"}
    scores = parts[0] if len(parts) == 1 else xr.concat(parts, "variable", **options)
    scores.attrs["bins"] = bins.most
    return scores.transpose("model", "baseline", "variable", ..., missing_dims="ignore")


def _tabulate(card: Scorecard, recipe: Recipe, bins: Bins, seed: int | None) -> xr.Dataset:
    groups, leads = int(np.prod(bins.shape)), bins.cases.valid.shape[1]
    table: dict[tuple[str, ...], np.ndarray] = {}
    for group in range(groups):
        overlaps, starts = bins.overlaps(group), np.sum(bins.group == group)
        for lead in range(leads):
            sums = card.take(bins.row(group, lead, np.arange(bins.bin.max() + 1)))
            sums = sums[card.split(sums)[SHARED, "values"].any(axis=(1, 2))]
            totals = card.split(sums.sum(axis=0))
            found = metrics.evaluate(totals, recipe.members)
            if seed is not None:
                found |= _bounds(found, card, sums, recipe, overlaps[lead], seed)
            found["cases",] = totals[SHARED, "cases"]
            found["missing",] = starts * recipe.places.sizes - totals[SHARED, "values"]
            found |= {("holes", model): totals[model, "holes"] for model in recipe.members}
            for key, value in found.items():
                if key not in table:
                    table[key] = np.full((leads, groups, *value.shape), np.nan)
                table[key][lead, group] = value
    return _label(table, recipe, bins)


def annotate(scores: xr.Dataset, units: list[str]) -> None:
    """Give each score its name, units and convention."""
    for name, score in scores.data_vars.items():
        if name in COUNTS:
            score.attrs = {"long_name": COUNTS[str(name)]}
            continue
        metric = metrics.describe(str(name))
        each = [unit_of(str(name), unit) for unit in units]
        listed = "; ".join(f"{v}: {unit}" for v, unit in zip(scores["variable"].values, each, strict=True))
        score.attrs = {
            "long_name": metric.title,
            "units": each[0] if len(set(each)) == 1 else listed,
            "convention": metric.convention,
        }


def unit_of(name: str, unit: str) -> str:
    """The unit of the score `name`, for data in `unit`."""
    power = metrics.describe(name).power
    if power == 0 or unit in ("", "1"):
        return "1"
    return unit if power == 1 else f"{unit}^2" if unit.isalpha() else f"({unit})^2"


def _bounds(
    scores: dict[tuple[str, ...], np.ndarray],
    card: Scorecard,
    sums: np.ndarray,
    recipe: Recipe,
    overlap: float,
    seed: int,
) -> dict[tuple[str, ...], np.ndarray]:
    if recipe.places.each_cell:  # each interval is a sort at every cell
        skipped = {"rank_histogram", *metrics.BASELINES}
        scores = {key: value for key, value in scores.items() if skipped.isdisjoint(key[:2])}
    ends = {key: np.full((2, *value.shape), np.nan) for key, value in scores.items()}
    pooled = card.split(sums.sum(axis=-1, keepdims=True))
    # One set of resamples serves all models, which is what pairs their differences.
    errors = [pooled[model, name] for model in recipe.members for name in ("error", "error2")]
    bootstrap = Bootstrap.of(
        np.concatenate(errors, 1)[..., 0] / pooled[SHARED, "weight"][..., 0], overlap, seed
    )
    step = max(1, 2_000_000 // (RESAMPLES * sums.shape[1]))

    def fill(bootstrap: Bootstrap, first: int) -> None:
        part = np.s_[..., first : first + step]
        again = metrics.evaluate(card.split(bootstrap.resample(sums[part])), recipe.members)
        for key, value in scores.items():
            metric = metrics.describe(key[0])
            ends[key][part] = bootstrap.interval(value[part], again[key], metric.low, metric.high)

    if bootstrap is not None:
        # By cell there are many parts, and their time goes into sorting, which lets other threads run.
        with ThreadPoolExecutor(min(CPU_COUNT, 8)) as pool:
            list(pool.map(partial(fill, bootstrap), range(0, sums.shape[-1], step)))
    sides = enumerate(("low", "high"))
    return {(f"{key[0]}_{side}", *key[1:]): ends[key][n] for key, (n, side) in itertools.product(ends, sides)}


def _label(table: dict[tuple[str, ...], np.ndarray], recipe: Recipe, bins: Bins) -> xr.Dataset:
    models, grid, places = list(recipe.members), recipe.grid, recipe.places
    axes: dict[str, Any] = {
        "model": np.array(models, object),
        "baseline": np.array(models[1:], object),
        "threshold": np.array([str(event) for event in recipe.events], object),
        "window": np.array(recipe.windows),
        "rank": np.arange(1, max(recipe.members.values()) + 2),
        "wavenumber": np.arange(grid.shape[1] // 2 + 1),
        "region": np.array(places.names, object),
        **bins.labels,
    }
    sizes = {dim: len(axis) for dim, axis in axes.items()} | dict(zip(grid.dims, grid.shape, strict=True))
    sizes["lead_time"] = bins.cases.valid.shape[1]
    space = grid.dims if places.each_cell else ("region",) * bool(places.names)
    variables = {}
    for name in dict.fromkeys(key[0] for key in table):
        keyed = [key for key in table if key[0] == name]
        owners = ("model", "baseline")[: len(keyed[0]) - 1]
        extra = () if name in COUNTS else metrics.describe(name).dims
        dims = (*owners, "lead_time", *bins.labels, *extra, *space)
        columns = int(np.prod([sizes[dim] for dim in extra]))
        like = table[keyed[0]].shape
        values = np.full((*(sizes[dim] for dim in owners), *like[:2], columns, like[-1]), np.nan)
        for key in keyed:
            where = tuple(models.index(model) - n for n, model in enumerate(key[1:]))
            own = table.pop(key)  # scores by cell are too large to hold twice
            values[where][:, :, : own.shape[2]] = own
        values = values.reshape([sizes[dim] for dim in dims])
        variables[name] = (dims, np.rint(values).astype(np.int64) if name in COUNTS else values)
    used = {dim for dims, _ in variables.values() for dim in dims}
    coords = {dim: axis for dim, axis in axes.items() if dim in used}
    return xr.Dataset(variables, coords | (grid.coords if places.each_cell else {}))
