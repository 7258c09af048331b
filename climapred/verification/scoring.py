"""`score`: forecasts against the truth, beside baselines and on the same cases."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from climapred import times
from climapred.data import opening, sizes
from climapred.errors import DataError, SettingsError, unknown
from climapred.grid import Grid
from climapred.verification import events, results, sweep
from climapred.verification import intervals as bootstrap
from climapred.verification.cases import ABSENT, GROUPINGS, Cases, check_calendars, check_grids, check_units
from climapred.verification.layouts import open_forecast
from climapred.verification.metrics import BASELINES
from climapred.verification.normals import normal_for
from climapred.verification.regions import Places, Regions
from climapred.verification.sums import Recipe

FORMAT_VERSION = 1
_PROVENANCE = ("model", "model_identity", "training_period", "source")


def score(
    forecast: Any,
    truth: Any,
    *,
    variables: str | Sequence[str] | None = None,
    baselines: str | Sequence[str] = BASELINES,
    climatology: Any = None,
    by: str | Sequence[str] = (),
    regions: Regions | None = None,
    thresholds: events.Thresholds | None = None,
    windows: int | Sequence[int] | None = None,
    spectra: bool = False,
    intervals: bool = True,
    seed: int = 0,
) -> xr.Dataset:
    """Score a forecast by variable and lead time, weighted by area, beside persistence and climatology.

    Parameters
    ----------
    forecast
        A path or an xarray object, in this or another tool's layout. Or a mapping from names to several.
    truth
        Anything that `climapred.open` takes, on the forecast's grid.
    variables
        The variables to score. By default, all that the truth has too.
    baselines
        Which of `persistence` and `climatology` stand beside the forecast.
    climatology
        Normals by `dayofyear`, `month` and `hour`, a single field, or a record to fit them to. By default
        they are fitted to the truth outside the verified period. False does without, and so without ACC.
    by
        Split by the start's `season`, `month` or `hour`, and by `region` or `cell`.
    regions
        Names such as `europe`, boxes such as `alps=43,49,5,17`, or a mapping from names to boxes or masks.
    thresholds
        Events for the Brier score, CSI and FSS, in the data's units: `t2m<273.15`, `tp>=0.001`.
    windows
        The widths of the FSS's neighbourhoods, in cells. The default is 3.
    spectra
        Add zonal power spectra.
    intervals
        Add 95% intervals, as `rmse_low`, `rmse_high` and so on.
    seed
        Of the bootstrap.

    Returns
    -------
    xarray.Dataset
        `rmse`, `mae`, `bias`, `acc` and others on `(model, variable, lead_time)`; `skill` and the differences
        have a `baseline` axis too. The attribute `notes` says what was left out, and why.

    Examples
    --------
    >>> scores = score("forecast.zarr", "era5/", by="season")
    >>> scores.rmse.sel(model="forecast", variable="t2m")
    """
    by, baselines = (
        _choices(by, (*GROUPINGS, "region", "cell"), "split"),
        _choices(baselines, BASELINES, "baseline"),
    )
    if seed < 0:
        raise SettingsError(f"The seed is {seed}, but cannot be negative.")
    notes: list[str] = []
    forecasts = _open_all(forecast, variables, notes)
    observed = _open_truth(truth, forecasts, variables, notes)
    names, first = [str(name) for name in observed.data_vars], next(iter(forecasts.values()))
    grid, cases = Grid.of(first), Cases.match(first, observed)
    places = _places(grid, by, regions, spectra)
    events_of = events.by_variable(thresholds, names)
    scales = _windows(windows, grid) if any(events_of.values()) else ()
    normal = normal_for(climatology, observed, cases.verified)
    baselines = [name for name in baselines if name != "climatology" or normal.fields]

    def tabulate(cases: Cases, baselines: list[str]) -> xr.Dataset:
        recipes = {}
        for name in names:
            counts = {model: ds[name].sizes.get("member", 1) for model, ds in forecasts.items()}
            counts |= dict.fromkeys(baselines, 1)
            recipes[name] = Recipe(
                grid, places, counts, bool(normal.fields), events_of[name], scales, spectra
            )
        width = sum(sum(recipe.widths.values()) for recipe in recipes.values()) * places.count
        bins = results.Bins.of(cases, [name for name in by if name in GROUPINGS], width, intervals)
        # The scores and their differences take three times the room of the sums, and joining copies them.
        needed = 8 * width * cases.valid.shape[1] * math.prod(bins.shape) * (5 if len(names) == 1 else 8)
        sizes.check_memory(needed, "Scoring", "Score fewer leads, variables or baselines at a time")
        fields = {name: [ds[name] for ds in forecasts.values()] for name in names}
        cards = sweep.compute(
            [
                sweep.plan(recipes[n], fields[n], observed[n], normal.fields.get(n), cases, bins.rows)
                for n in names
            ]
        )
        return results.assemble(
            dict(zip(names, cards, strict=True)), recipes, bins, seed if intervals else None
        )

    scores = None
    if "persistence" in baselines:
        known = cases.with_known_start()
        # A baseline may cost the forecast some of its cases, but not most of them.
        if 2 * np.sum(known.valid != ABSENT) >= np.sum(cases.valid != ABSENT):
            scores = tabulate(known, baselines)
        if scores is None or not scores["cases"].any():
            scores, baselines = None, [name for name in baselines if name != "persistence"]
            notes.append("No persistence: the truth lacks the start times. Give truth that begins earlier.")
    scores = tabulate(cases, baselines) if scores is None else scores
    if not scores["cases"].any():
        raise DataError(
            f"The truth has only missing values at {times.span(cases.verified)}. Nothing was scored."
        )

    units = [str(observed[name].attrs.get("units") or first[name].attrs.get("units", "")) for name in names]
    lead = first["lead_time"].variable
    scores = scores.assign_coords(lead_time=lead, unit=("variable", np.array(units, object)))
    results.annotate(scores, units)
    beyond = times.to_numbers(cases.valid_times) > times.to_numbers(observed["time"].values[-1:])
    notes += [normal.caveat, *_gaps(scores, beyond, len(names) * places.sizes.sum())]
    notes += _remarks(scores, forecasts, cases, intervals)
    scores.attrs = {
        "climapred_scores_version": FORMAT_VERSION,
        "starts": len(cases.start),
        "start_period": times.span(first["init_time"].values),
        "verified_period": times.span(cases.verified),
        "grid": str(grid),
        "weights": "cell areas, with edges midway between cells" if grid.geographic else "equal",
        "climatology": normal.origin,
        "intervals": f"{bootstrap.METHOD}; seed {seed}" if intervals else "none",
        "notes": "\n".join(filter(None, notes)),
    }
    for model, ds in forecasts.items():
        if origin := "; ".join(f"{key} {ds.attrs[key]}" for key in _PROVENANCE if key in ds.attrs):
            scores.attrs["forecasts"] = f"{scores.attrs.get('forecasts', '')}\n{model}: {origin}".lstrip()
    return scores


def _choices(given: str | Sequence[str], choices: Sequence[str], kind: str) -> list[str]:
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))
    for name in names:
        if name not in choices:
            raise SettingsError(unknown(kind, name, choices))
    return names


def _open_all(source: Any, variables: str | Sequence[str] | None, notes: list[str]) -> dict[str, xr.Dataset]:
    """The forecasts by name, cut to the starts and leads that they share."""
    several = isinstance(source, Mapping) and not isinstance(source, xr.Dataset)
    sources = {str(name): item for name, item in source.items()} if several else {"forecast": source}
    if not sources or {"", *BASELINES} & set(sources):
        raise SettingsError(
            f"The forecasts are named {list(sources)}. Give at least one, and leave the names "
            "persistence and climatology to the baselines."
        )
    forecasts = {name: open_forecast(item, variables) for name, item in sources.items()}
    first, *others = forecasts.values()
    for name, other in list(forecasts.items())[1:]:
        check_grids(first, other, f"forecast {name!r}")
        check_calendars(first["init_time"].values, other["init_time"].values, f"forecast {name!r}")
    for dim in ("sequence", "init_time", "lead_time") if others else ():
        if all(dim not in ds.dims for ds in forecasts.values()):
            continue
        axes = [
            ds[dim].to_index() if dim in ds.dims else first.get_index("init_time")[:0]
            for ds in forecasts.values()
        ]
        shared = axes[0][np.logical_and.reduce([axes[0].isin(axis) for axis in axes])]
        if shared.empty:
            raise DataError(
                f"The forecasts have no {dim} in common, so they cannot be compared. Score each alone."
            )
        if any(not axis.equals(shared) for axis in axes):
            forecasts = {name: ds.sel({dim: shared}) for name, ds in forecasts.items()}
            notes.append(f"Only the {len(shared)} values of {dim} that all forecasts share are scored.")
    return forecasts


def _open_truth(
    source: Any, forecasts: dict[str, xr.Dataset], variables: str | Sequence[str] | None, notes: list[str]
) -> xr.Dataset:
    """The truth of the variables that every forecast has."""
    names = list(dict.fromkeys(str(name) for ds in forecasts.values() for name in ds.data_vars))
    unnamed = (
        not isinstance(source, xr.Dataset) and hasattr(source, "shape") and not getattr(source, "name", None)
    )
    truth = opening.open(source, names if variables or unnamed else None)
    offered = [str(name) for name, field in truth.data_vars.items() if "time" in field.dims]
    shared = [name for name in names if name in offered and all(name in ds for ds in forecasts.values())]
    if not shared:
        raise DataError(
            f"The forecast has {', '.join(names)}, and the truth has {', '.join(offered) or 'no time axis'}. "
            "They need a variable in common: rename one, or give other truth."
        )
    if lacking := [name for name in names if name not in shared]:
        notes.append(f"Not scored, because the truth or another forecast lacks them: {', '.join(lacking)}.")
    for ds in forecasts.values():
        check_units(ds, truth[shared])
    return truth[shared]


def _places(grid: Grid, by: list[str], regions: Regions | None, spectra: bool) -> Places:
    by_region = "region" in by or bool(regions)
    if "cell" in by and (by_region or spectra):
        raise SettingsError(
            "Scores by cell go with neither regions nor spectra. Ask for those in another call."
        )
    if "cell" in by:
        return Places.cells(grid)
    return Places.regions(grid, regions) if by_region else Places.whole(grid)


def _windows(windows: int | Sequence[int] | None, grid: Grid) -> tuple[int, ...]:
    if windows is None:
        return (3 if min(grid.shape) >= 3 else 1,)
    widths = tuple(int(width) for width in np.unique(windows))
    if bad := [width for width in widths if width % 2 == 0 or not 1 <= width <= min(grid.shape)]:
        raise SettingsError(
            f"A window is {bad[0]} cells wide, but must be odd and at most {min(grid.shape)}."
        )
    return widths


def _gaps(scores: xr.Dataset, beyond: np.ndarray, cells: int) -> list[str]:
    """What was left out. `beyond` marks the `(case, lead)` past the truth's end, of `cells` values each."""
    notes = []
    if late := int(beyond.any(axis=1).sum()):
        notes.append(f"The truth ends before the last leads of {late:,} start{'s' * (late > 1)}.")
    if missing := int(scores["missing"].sum()) - int(beyond.sum() * cells):
        notes.append(f"{missing:,} values are left out for all models, for lack of truth or of a baseline.")
    return notes


def _remarks(
    scores: xr.Dataset, forecasts: dict[str, xr.Dataset], cases: Cases, intervals: bool
) -> list[str]:
    """What a reader must know before trusting the numbers."""
    notes = []
    for model, ds in forecasts.items():
        if holes := int(scores["holes"].sel(model=model).sum()):
            notes.append(
                f"{model} lacks {holes:,} value{'s' * (holes > 1)} where there is truth, and gets the worst "
                "score there. To score only where it has values, give that area as a region's mask."
            )
        clips = "sequence" in ds.dims and times.calendar(cases.init_times) == "none"  # each counts from 0
        trained = None if clips else ds.attrs.get("training_period")
        try:
            seen = bool(trained) and times.Period.parse(trained).holds(cases.verified).any()
        except SettingsError:  # another tool's attribute, in its own words
            seen = False
        if seen:
            notes.append(
                f"{model} was trained on {trained}, which overlaps the verified period and flatters it."
            )
    if intervals and scores.attrs["bins"] < bootstrap.FEWEST:
        notes.append("No intervals: they would take too much memory. Score fewer cells, leads or variables.")
    elif intervals:
        lacking = (scores["mse_low"].isnull() & np.isfinite(scores["mse"])).sel(model=list(forecasts))
        if lacking.any():
            where = "No intervals" if scores["mse_low"].isnull().all() else "Some scores have no interval"
            starts = int(scores["cases"].where(lacking).max())
            notes.append(
                f"{where}: {starts} start time{'s are' if starts > 1 else ' is'} too few to tell skill "
                f"from luck. It takes {bootstrap.FEWEST}, spanning {bootstrap.FEWEST_BLOCKS} times the lead."
            )
    return notes
