"""Scores for people and for files: a verdict, a short table, CSV, JSON and NetCDF."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climapred import atomic
from climapred.data import files
from climapred.errors import DataError, SettingsError, StoreError
from climapred.verification.layouts import lead_label, lead_numbers
from climapred.verification.metrics import BASELINES
from climapred.verification.results import COUNTS, unit_of
from climapred.verification.scoring import FORMAT_VERSION

SUFFIXES = (".csv", ".json", ".nc")
SPLITS = ("region", "season", "month", "hour")
MOST_ROWS = 12
MOST_VALUES = 5_000_000  # in CSV or JSON; a spreadsheet holds a fifth of that
_INFINITE = {np.inf: "inf", -np.inf: "-inf"}


def panels(scores: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Each variable and split that has cases, with its title."""
    check_version(scores)
    scores = scores.expand_dims([dim for dim in ("model", "variable", "lead_time") if dim not in scores.dims])
    dims = [dim for dim in ("variable", *SPLITS) if dim in scores.dims]
    for index in np.ndindex(*(scores.sizes[dim] for dim in dims)):
        panel = scores.isel(dict(zip(dims, index, strict=True)))
        words = {"hour": "{:02} UTC starts", "month": "month {}"}
        if panel["cases"].any():
            yield ", ".join(words.get(dim, "{}").format(panel[dim].item()) for dim in dims), panel


def check_version(scores: Any) -> None:
    if not isinstance(scores, xr.Dataset) or "cases" not in scores:
        raise DataError("These are not scores. Pass the dataset that `climapred.score` returns.")
    if (found := scores.attrs.get("climapred_scores_version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise DataError(
            f"These scores have format version {found}; {FORMAT_VERSION} is known. Upgrade climapred."
        )


def by_cell(scores: xr.Dataset) -> bool:
    return bool({"latitude", "y"} & set(scores.dims))


def pairs(scores: xr.Dataset) -> list[tuple[str, str]]:
    """Each forecast with each model after it, baselines included."""
    models = scores["model"].values.tolist()
    return [(a, b) for n, a in enumerate(models) if a not in BASELINES for b in models[n + 1 :]]


def gains(panel: xr.Dataset, model: str, baseline: str) -> np.ndarray:
    """By what share the RMSE is lower than the baseline's: `(estimate, low, high)` by lead."""
    pair = panel.sel(model=model, baseline=baseline)
    skill = [pair.get(name, pair["skill"] * np.nan).values for name in ("skill", "skill_low", "skill_high")]
    return 1 - np.sqrt(1 - np.array(skill))


def verdict(panel: xr.Dataset, model: str, baseline: str) -> str:
    """By how much `model` beats `baseline`, and out to which lead, in plain words."""
    gain, low, high = gains(panel, model, baseline)
    leads = np.flatnonzero((lead_numbers(panel)[0] > 0) & ~np.isnan(gain))
    subject = "The forecast" if model == "forecast" else model
    if not leads.size:
        return f"{subject} cannot be compared with {baseline}: there is no lead at which either has an error."
    if holed := [name for name in (model, baseline) if panel["holes"].sel(model=name).any()]:
        return f"{subject} cannot be ranked against {baseline}: {holed[0]} has holes where there is truth."
    tested = np.isfinite(low[leads])
    # A lead without an interval is judged by its sign only if no lead has one.
    better, worse = (low[leads] > 0, high[leads] < 0) if tested.any() else (gain[leads] > 0, gain[leads] < 0)
    reach = int(np.cumprod(better).sum())
    shown = leads[[0, reach - 1]] if reach else leads[better][[0, -1]] if better.any() else leads[[0, -1]]
    sizes = " and ".join(f"{_change(gain[n])} at {lead_label(panel, n)}" for n in dict.fromkeys(shown))
    wins = f"beats {baseline}" if tested.any() else f"is ahead of {baseline}"
    if better.all():
        claim = f"{wins} at every lead, out to {lead_label(panel, leads[-1])}"
    elif better.any():
        won = (
            f"out to {lead_label(panel, leads[reach - 1])}" if reach else f"at {_leads(panel, leads[better])}"
        )
        claim = f"{wins} {won}"
    elif worse.all():
        claim = f"is {'worse than' if tested.any() else 'behind'} {baseline} at every lead"
    else:
        claim = f"is not shown to beat {baseline} at any lead"
    words = f"{subject} {claim}: its RMSE is {sizes}."
    if reach and better[reach:].any():
        words += f" It is also ahead at {_leads(panel, leads[reach:][better[reach:]])}."
    if worse.any() and not worse.all():
        words += f" It is worse at {_leads(panel, leads[worse])}."
    return words if tested.any() else f"{words} Without an interval, this may be luck."


class _Text(str):
    """Shows itself as it prints, at a prompt or as the last line of a notebook's cell."""

    __repr__ = str.__str__


def summary(scores: xr.Dataset, verdicts: bool = True) -> str:
    """Each variable's RMSE by lead beside the baselines, the verdict in words, and the notes, as text.

    Examples
    --------
    >>> print(summary(score("forecast.zarr", "era5/")))
    """
    blocks = []
    for title, panel in panels(scores):
        unit = f" in {panel['unit'].item()}" if panel["unit"].item() else ""
        if by_cell(panel):
            models = panel["model"].values.tolist()
            columns = {"lead": [lead_label(panel, n) for n in range(panel.sizes["lead_time"])]}
            middle = panel["rmse"].median(panel["rmse"].dims[-2:])
            columns |= {model: numbers(middle.sel(model=model).values) for model in models}
            blocks.append(f"{title}: RMSE{unit} of the median cell\n{_table(columns)}")
            continue
        lines = [f"{title}: RMSE{unit}", _table(_columns(panel))]
        lines += [verdict(panel, *pair) for pair in pairs(panel) if verdicts]
        blocks.append("\n".join(lines))
    notes = scores.attrs.get("notes")
    return _Text("\n\n".join(blocks) + (f"\n{notes}" if notes else ""))


def numbers(values: np.ndarray) -> list[str]:
    """A column of numbers with three or four significant digits in its largest, and their points in line."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    form = ".2e" if not 1e-3 <= largest < 1e7 else f".{max(0, 2 - int(np.floor(np.log10(largest / 2))))}f"
    return ["-" if np.isnan(value) else format(value, form) for value in values]


def spaced_leads(count: int, most: int) -> np.ndarray:
    """The positions of at most `most` evenly spaced leads, which end with the last."""
    return np.arange(count - 1, -1, -int(np.ceil(count / most)))[::-1]


def table_leads(count: int) -> np.ndarray:
    """The leads that a table shows: the first, and evenly spaced ones."""
    return np.union1d([0], spaced_leads(count, MOST_ROWS))


def to_frame(scores: xr.Dataset) -> pd.DataFrame:
    """One row for each score, with its interval, unit, number of cases and convention."""
    check_version(scores)
    if (
        rows := sum(v.size for k, v in scores.items() if not str(k).endswith(("_low", "_high")))
    ) > MOST_VALUES:
        raise SettingsError(
            f"These scores would fill {rows:,} rows; the limit is {MOST_VALUES:,}. Save as .nc."
        )
    leads, lead_unit = lead_numbers(scores)
    if lead_unit in ("d", "h", "min"):
        leads, lead_unit = np.atleast_1d(scores["lead_time"].values) / np.timedelta64(1, "h"), "hours"
    lead = f"lead_{lead_unit}"
    scores = scores.assign_coords(lead_time=leads).rename(lead_time=lead)
    frames = []
    for name in map(str, scores.data_vars):
        if name == "cases" or name.endswith(("_low", "_high")):
            continue
        columns = {"value": name, "low": f"{name}_low", "high": f"{name}_high", "cases": "cases"}
        part = xr.Dataset({column: scores[source] for column, source in columns.items() if source in scores})
        frame = part.to_dataframe(scores[name].dims).reset_index().dropna(subset="value")
        units = {unit: "count" if name in COUNTS else unit_of(name, unit) for unit in frame["unit"].unique()}
        words = scores[name].attrs.get("convention", scores[name].attrs.get("long_name", ""))
        frames.append(frame.assign(metric=name, unit=frame["unit"].map(units), convention=words))
    frame = pd.concat(frames, ignore_index=True)
    first = ["metric", "model", "baseline", "variable", lead]
    last = ["value", "low", "high", "unit", "cases", "convention"]
    order = [*first, *(column for column in frame if column not in first + last), *last]
    whole = {column: "Int64" for column in ("rank", "window", "wavenumber") if column in frame}
    return frame[[column for column in order if column in frame]].astype(whole)


def write(scores: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Save scores as `.csv`, `.json` or `.nc`, by the suffix."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise SettingsError(f"Cannot write scores to {path}. End the name in {', '.join(SUFFIXES)}.")
    check_replaceable(path)
    with atomic.replacing(path) as scratch:
        if suffix == ".nc":
            scores.to_netcdf(scratch)
        elif suffix == ".csv":
            frame = to_frame(scores)
            for column in frame.select_dtypes(["object", "string"]):
                # A spreadsheet would run such a name as a formula.
                frame[column] = frame[column].str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
            frame.to_csv(scratch, index=False)
        else:
            frame = to_frame(scores)
            names, columns = list(frame), frame.astype(object).where(frame.notna(), None)
            # JSON has no number for infinity, and null would read as "not scored".
            rows = [
                {
                    name: _INFINITE.get(value, value)
                    for name, value in zip(names, row, strict=True)
                    if value is not None
                }
                for row in columns.to_numpy().tolist()
            ]
            text = json.dumps(scores.attrs | {"scores": rows}, default=lambda value: value.item())
            scratch.write_text(text + "\n", encoding="utf-8")


def read(path: str | os.PathLike[str]) -> xr.Dataset:
    """Scores that were saved as `.nc`."""
    with files.naming(os.fspath(path)):
        scores = xr.load_dataset(path, engine="netcdf4")
    check_version(scores)
    return scores


def holds_scores(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a NetCDF file of scores."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".nc" or not path.is_file() or not path.stat().st_size:
        return False
    with files.read(str(path))[0] as found:
        return "climapred_scores_version" in found.attrs


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuse to write over a NetCDF file that is not scores: it is most likely someone's data."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".nc" and path.is_file() and path.stat().st_size and not holds_scores(path):
        raise StoreError(f"{path} exists and does not hold scores. Choose another name, or remove it.")


def _columns(panel: xr.Dataset) -> dict[str, list[str]]:
    models = panel["model"].values.tolist()
    rmse = np.reshape(numbers(panel["rmse"].values.ravel()), panel["rmse"].shape)
    columns = {"lead": [lead_label(panel, n) for n in range(panel.sizes["lead_time"])]}
    columns |= {f"{model} ": list(values) for model, values in zip(models, rmse, strict=True)}
    for model, baseline in pairs(panel):
        if model == models[0]:
            columns[f"gain on {baseline}"] = [_gain(*ends) for ends in gains(panel, model, baseline).T]
    for name, title in (("acc", "ACC"), ("crps", "CRPS"), ("spread_skill", "spread/skill")):
        if name in panel and panel[name][0].notnull().any():
            columns[title] = numbers(panel[name].values[0])
    return columns | {"starts": [str(count) for count in panel["cases"].values]}


def _table(columns: dict[str, list[str]]) -> str:
    rows = table_leads(len(columns["lead"]))
    cells = [[title.strip(), *(column[n] for n in rows)] for title, column in columns.items()]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return "\n".join("  ".join(row) for row in zip(*padded, strict=True))


def _gain(gain: float, low: float, high: float) -> str:
    if not np.isfinite(gain):
        return "-"
    return f"{gain:+z.0%}" + (f" ({low:+z.0%} to {high:+z.0%})" if np.isfinite(low) else "")


def _change(gain: float) -> str:
    if not np.isfinite(gain):
        return "above a perfect score"
    return f"{abs(gain):.{int(abs(gain) < 0.1)}%} {'lower' if gain > 0 else 'higher'}" if gain else "the same"


def _leads(panel: xr.Dataset, leads: np.ndarray) -> str:
    """Leads in words, with runs joined: `6 h, 18 h to 30 h`."""
    runs = np.split(leads, np.flatnonzero(np.diff(leads) > 1) + 1)
    words = [" to ".join(lead_label(panel, n) for n in dict.fromkeys(run[[0, -1]])) for run in runs]
    return (
        ", ".join(words)
        if len(words) <= 4
        else f"{leads.size} leads between {_leads(panel, leads[[0]])} and {_leads(panel, leads[[-1]])}"
    )
