"""The part of a forecast that one picture shows, and the truth that goes with it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from climapred import times
from climapred.data import opening
from climapred.errors import DataError, SettingsError, unknown
from climapred.grid import Grid
from climapred.plot.figures import moment
from climapred.verification.cases import ABSENT, Cases, NoOverlap
from climapred.verification.layouts import lead_label, open_forecast

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scene:
    """One start of one run. `forecast` is on `(lead_time, [member], y, x)`, and `truth` on `(time, y, x)`."""

    forecast: xr.Dataset
    truth: xr.Dataset | None
    frames: np.ndarray  # of the truth at each lead, or ABSENT
    others: list[str]  # the variables that were passed over by default

    @classmethod
    def of(
        cls, forecast: Any, truth: Any, variables: str | Sequence[str] | None, init: Any, sequence: Any = None
    ) -> Self:
        """By default the first variable, from the latest start that has the most truth."""
        ds = open_forecast(forecast, variables)
        if "sequence" in ds.dims:
            ds = ds.isel(sequence=[_position(ds, "sequence", sequence)])
        others = [] if variables else list(map(str, ds.data_vars))[1:]
        if others:
            log.info("Drawing the first of %s. Name another to draw that.", ", ".join(map(str, ds.data_vars)))
        ds = ds.drop_vars(others)
        frames, observed = np.full(ds["valid_time"].shape, ABSENT), None
        if truth is not None:
            observed = opening.open(truth, [str(name) for name in ds.data_vars])
            try:
                frames = Cases.match(ds, observed).valid
            except NoOverlap as error:  # the weather has yet to happen
                log.info("There is no error to draw. %s", error)
        starts = ds["init_time"].values
        allowed = (
            np.ones(starts.size, bool) if init in (None, "latest") else times.Period.parse(init).holds(starts)
        )
        if not allowed.any():
            raise DataError(
                f"The forecast starts at {times.span(starts)}, and not at {init}. Choose one of its starts."
            )
        merit = np.where(allowed, (frames != ABSENT).sum(axis=1) * (init != "latest"), -1)
        start = starts.size - 1 - int(merit[::-1].argmax())
        frames = frames[start]
        if observed is not None:
            frames = np.where(frames == ABSENT, ABSENT, frames % observed.sizes["time"])
            if "sequence" in observed.dims:
                observed = (
                    observed.sel(sequence=ds["sequence"].item())
                    if "sequence" in ds
                    else observed.squeeze("sequence")
                )
        return cls(ds.isel(init_time=start, sequence=0, missing_dims="ignore"), observed, frames, others)

    @property
    def grid(self) -> Grid:
        return Grid.of(self.forecast)

    @property
    def dated(self) -> bool:
        return times.calendar(self.forecast["init_time"].values) != "none"

    @property
    def origin(self) -> str:
        """Which model, run and start this is."""
        ds = self.forecast
        words = [str(ds.attrs["model"])] if "model" in ds.attrs else []
        words += [
            f"{name} {ds[name].item()}" for name in ("sequence", "member") if name in ds and not ds[name].ndim
        ]
        words += [f"{ds.sizes['member']} members"] if "member" in ds.dims else []
        words += [f"start {moment(ds['init_time'].values[()])}"]
        others = ", ".join(self.others) if len(self.others) <= 3 else f"{len(self.others)} more variables"
        return " · ".join(words + [f"not shown: {others}"] * bool(others))

    def leads(self, wanted: Any) -> np.ndarray:
        """The positions of leads given as durations, or as numbers of months or frames."""
        axis = self.forecast["lead_time"].values
        positions = []
        for lead in wanted if isinstance(wanted, list | tuple | np.ndarray) else [wanted]:
            if axis.dtype.kind == "m":
                found = axis / np.timedelta64(1, "s") == times.duration_seconds(lead)
            else:
                found = axis == (int(lead) if str(lead).isdecimal() else times.Step.parse(lead).count)
            if not found.any():
                first, last = (lead_label(self.forecast, n) for n in (0, -1))
                raise SettingsError(
                    f"The forecast has no lead of {lead}. Its {axis.size} leads run from {first} to {last}."
                )
            positions.append(int(found.argmax()))
        return np.array(positions)

    def member(self, label: Any) -> "Scene":
        """The scene with one member in place of the ensemble."""
        if "member" not in self.forecast.dims:
            raise SettingsError(f"The forecast is not an ensemble, so it has no member {label}.")
        return replace(self, forecast=self.forecast.isel(member=_position(self.forecast, "member", label)))

    def observed(self, name: str, leads: np.ndarray) -> np.ndarray | None:
        """The truth at `leads`; NaN where it has none, and None if it has none at all."""
        frames = self.frames[leads]
        if self.truth is None or (frames == ABSENT).all():
            return None
        values = self.truth[name].variable[np.where(frames == ABSENT, frames.max(), frames)].values
        return np.where((frames == ABSENT)[:, None, None], np.nan, values)


def describe(field: xr.DataArray) -> tuple[str, str]:
    """What a field is called, and its unit."""
    long = str(field.attrs.get("long_name", field.name))
    title = long[:1].upper() + long[1:] if "long_name" in field.attrs else long
    return title, str(field.attrs.get("units", ""))


def _position(ds: xr.Dataset, dim: str, label: Any) -> int:
    labels = [str(value) for value in ds[dim].values]
    if label is not None and str(label) not in labels:
        raise SettingsError(unknown(dim, label, labels[:20]))
    return 0 if label is None else labels.index(str(label))
