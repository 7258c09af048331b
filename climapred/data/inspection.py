"""`inspect`: what is in the data, and what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from climapred import times
from climapred.data import faults, opening
from climapred.data.checks import Survey, survey
from climapred.data.record import Record
from climapred.data.sizes import readable
from climapred.grid import Grid

READ_BYTES = 10_000_000_000  # more is read only on request
REMOTE_READ_BYTES = 200_000_000
_MEMORY_BYTES = 500_000_000


@dataclass(frozen=True, repr=False)
class Inspection:
    """Prints as a report. `usable` says which frames training would use; it is None if no value was read."""

    facts: dict[str, str]
    variables: list[dict[str, str]]
    faults: list[str]
    usable: np.ndarray | None

    def __repr__(self) -> str:
        lines = [f"{key:<10} {value}" for key, value in self.facts.items()]
        rows = [list(self.variables[0]), *(list(row.values()) for row in self.variables)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), ""]
        lines += (
            ["Faults:", *(f"- {fault}" for fault in self.faults)]
            if self.faults
            else [f"No faults found{' in the times' if self.usable is None else ''}."]
        )
        if self.usable is not None and not self.usable.all():
            lines.append(
                f"Training on these variables skips {(~self.usable).sum():,} of {self.usable.size:,} steps."
            )
        return "\n".join(lines)


def inspect(
    data: Any, variables: str | Sequence[str] | None = None, *, period: Any = None, full: bool = False
) -> Inspection:
    """Describe `data` and run the checks that training runs.

    Parameters
    ----------
    data, variables, period
        As for `open`.
    full
        Read the values even if there are over 10 GB of them, or 200 MB across a network.

    Examples
    --------
    >>> print(inspect("sample"))
    """
    ds = opening.open(data, variables, period=period)
    names, facts = list(map(str, ds.data_vars)), _facts(ds)
    size = 4 * sum(ds[name].size for name in names)
    facts["Size"] = f"{readable(size)} as float32"
    if stored := ds.encoding.get("stored_chunks"):
        facts["Chunks"] = ", ".join(f"{dim} {length}" for dim, length in stored.items())
    elif "source" in ds.encoding:
        facts["Chunks"] = "none"
    for name, reason in ds.encoding.get("left_out", {}).items():
        facts["Left out"] = f"{facts.get('Left out', '')} {name}: {reason}.".strip()
    found = None
    if full or size <= (REMOTE_READ_BYTES if ds.encoding.get("remote") else READ_BYTES):
        found = survey(
            Record(ds if "time" in ds.dims else ds.assign_coords(time=[0]), names, _MEMORY_BYTES),
            strict=False,
        )
    else:
        facts["Values"] = "not checked at this size. Choose --var or --period, or add --full."
    rows = [_row(ds[name], found, channel) for channel, name in enumerate(names)]
    if found is None:
        return Inspection(facts, rows, faults.in_times(ds) if "time" in ds.dims else [], None)
    return Inspection(facts, rows, found.faults, found.usable)


def _facts(ds: xr.Dataset) -> dict[str, str]:
    grid = Grid.of(ds)
    facts = {"Source": str(ds.encoding.get("source", "in memory")), "Grid": str(grid)}
    if grid.regular and min(grid.shape) > 1:
        spacing = " x ".join(f"{np.median(np.diff(axis)):.4g}" for axis in (grid.y, grid.x))
        facts["Grid"] += f", {spacing} degrees{', global' if grid.periodic else ''}"
    if "sequence" in ds.dims:
        facts["Sequences"] = f"{ds.sizes['sequence']:,}"
    if "time" not in ds.dims:
        return facts | {"Period": "none: the fields are static"}
    stamps = ds["time"].values
    clock = {"standard": "local time" if ds.attrs.get("clock") == "local" else "", "none": "frame numbers"}
    remark = clock.get(calendar := times.calendar(stamps), f"{calendar} calendar")
    facts["Period"] = f"{times.span(stamps)}{f' ({remark})' if remark else ''}"
    facts["Step"] = (
        f"{times.Step.of(stamps)}, {len(stamps):,} steps" if len(stamps) > 1 else "none: one time only"
    )
    return facts


def _row(field: xr.DataArray, found: Survey | None, channel: int) -> dict[str, str]:
    row = {"Variable": str(field.name), "Units": str(field.attrs.get("units", "?"))}
    if found is not None:
        row |= dict.fromkeys(("Low", "Mean", "High"), "-") | {"Masked": "100%"}
        if (sound := found.sound[:, channel]).any():
            count, mean, _, low, high, _ = (item[sound, channel] for item in found.sums)
            figures = {"Low": low.min(), "Mean": np.average(mean, weights=count), "High": high.max()}
            row |= {key: f"{figure:.6g}" for key, figure in figures.items()}
            row["Masked"] = f"{1 - count.mean() / np.prod(field.shape[-2:]):.0%}"
    static = "" if "time" in field.dims else " (static)"
    return row | {"Description": f"{field.attrs.get('long_name', '')}{static}".strip()}
