"""Scores as files: CSV, JSON and NetCDF."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from climapred import atomic
from climapred.data import files
from climapred.errors import DataError, SettingsError, StoreError
from climapred.verification.layouts import lead_numbers
from climapred.verification.results import COUNTS, unit_of
from climapred.verification.scoring import FORMAT_VERSION

SUFFIXES = (".csv", ".json", ".nc")
MOST_VALUES = 5_000_000  # in CSV or JSON; a spreadsheet holds a fifth of that
_INFINITE = {np.inf: "inf", -np.inf: "-inf"}


def check_version(scores: Any) -> None:
    if not isinstance(scores, xr.Dataset) or "cases" not in scores:
        raise DataError("These are not scores. Pass the dataset that `climapred.score` returns.")
    if (found := scores.attrs.get("climapred_scores_version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise DataError(
            f"These scores have format version {found}; {FORMAT_VERSION} is known. Upgrade climapred."
        )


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
