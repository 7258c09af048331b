"""Curves in time: a forecast at one place, and a model's training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from climapred import times
from climapred.errors import ModelError, SettingsError
from climapred.grid import Grid
from climapred.plot.figures import BASELINE_LINES, COLOURS, INK, chart, degrees, legend, titled, with_unit
from climapred.plot.scenes import Scene, describe
from climapred.plot.views import cells_at
from climapred.verification.layouts import lead_numbers


def plume(
    forecast: Any,
    truth: Any = None,
    *,
    at: str | Sequence[float],
    variables: str | Sequence[str] | None = None,
    init: Any = None,
    sequence: Any = None,
) -> Figure:
    """The forecast at one place against lead time, with its members, and the truth around the start.

    `at` is `(latitude, longitude)`, or `(row, column)` on a grid that is not on the globe.

    Examples
    --------
    >>> save(plume("forecast.zarr", truth="era5/", at=(51.5, -0.1)), "london.png")
    """
    scene = Scene.of(forecast, truth, variables, init, sequence)
    cell, place = _cell(scene.grid, at)
    point = scene.forecast.isel(cell).compute()
    leads, lead_unit = lead_numbers(point)
    figure, axes = chart(len(point.data_vars), 1, (6.6, 2.9))
    for ax, (name, field) in zip(axes.flat, point.data_vars.items(), strict=True):
        style: dict[str, Any] = {
            "color": COLOURS[0],
            "linewidth": 1.8,
            "marker": "o" * (leads.size <= 24),
            "markersize": 3,
        }
        if "member" in field.dims:
            low, high = np.quantile(field.values, [0.1, 0.9], axis=1)
            ax.plot(leads, field.values[:, :100], color=COLOURS[0], linewidth=0.5, alpha=0.35, gid="members")
            ax.fill_between(leads, low, high, color=COLOURS[0], alpha=0.16, linewidth=0, gid="10% to 90%")
            ax.plot(leads, field.values.mean(axis=1), gid="ensemble mean", **style)
        else:
            ax.plot(leads, field.values, gid="forecast", **style)
        if scene.truth is not None:
            ax.plot(
                *_observed(scene.truth[name].isel(cell), point, leads),
                gid="truth",
                **style | {"color": INK, "linewidth": 1.3},
            )
        ax.axvline(0, color=INK, linewidth=0.6)
        ax.ticklabel_format(axis="y", useOffset=False)
        if lead_unit in ("h", "min"):
            ax.xaxis.set_major_locator(MaxNLocator(steps=[1, 1.2, 2.4, 3, 6, 10]))
        title, unit = describe(field)
        titled(
            ax, f"{title} at {place}\n{scene.origin}", f"Lead time ({lead_unit})", with_unit(str(name), unit)
        )
    legend(figure)
    return figure


def training(model: Any) -> Figure:
    """A model's training and validation error against time, beside the baselines'.

    `model` is what `climapred.train` or `climapred.load` returns, or a mapping from names to several.

    Examples
    --------
    >>> save(training(climapred.load("model.safetensors")), "training.png")
    """
    models = dict(model) if isinstance(model, Mapping) else {"": model}
    records = {name: getattr(item, "record", None) or {} for name, item in models.items()}
    if not records or not all(record.get("curve") for record in records.values()):
        raise ModelError(
            "There is no training curve: only a trained network has one, not a baseline or a path."
        )
    longest = max(record["curve"][-1]["seconds"] for record in records.values())
    unit, seconds = ("h", 3600) if longest > 10_800 else ("min", 60) if longest > 180 else ("s", 1)
    levels = {"persistence": 1.0} | dict(next(iter(records.values())).get("baselines") or {})
    figure, axes = chart(1, 2, (3.7, 2.8))
    for ax, title in zip(axes.flat, ("Beside the baselines", "Validation, close up"), strict=True):
        _learning(ax, records, seconds)
        high = ax.get_ylim()[1]
        for name, level in levels.items():
            style = BASELINE_LINES.get(name, {"color": INK, "linestyle": "-."})
            ax.axhline(level, linewidth=1.2, gid=name, zorder=1.5, **style)
        titled(ax, title, f"Training time ({unit})", "Error relative to persistence")
    # A network that starts from a good baseline gains little on the scale of the poor ones.
    val = np.array([point["val"] for record in records.values() for point in record["curve"]], float)
    if (val := val[np.isfinite(val)]).size:
        margin = 0.15 * np.ptp(val) or 0.01 * val[0]
        axes[0, 1].set_ylim(val.min() - margin, val.max() + margin)
    axes[0, 0].set_ylim(0, 1.1 * max(high, 1, *(level for level in levels.values() if level < 3)))
    legend(figure)
    return figure


def _learning(ax: Axes, records: dict[str, Any], seconds: int) -> None:
    for n, (name, record) in enumerate(records.items()):
        time, train, val = np.array([[p["seconds"], p["train"], p["val"]] for p in record["curve"]], float).T
        style: dict[str, Any] = {"color": COLOURS[n % len(COLOURS)], "markersize": 3}
        if (known := np.isfinite(train)).any():
            ax.plot(
                time[known] / seconds,
                train[known],
                linewidth=1,
                alpha=0.45,
                gid=f"{name} training".strip(),
                **style,
            )
        if (known := np.isfinite(val)).any():
            time, val = time[known] / seconds, val[known]
            ax.plot(time, val, marker="o" * (val.size <= 40), gid=f"{name} validation".strip(), **style)
            best = (time[val.argmin()], val.min())
            ax.annotate(
                f"{best[1]:.3g}",
                best,
                (0, 7),
                textcoords="offset points",
                ha="center",
                fontsize=8,
                color=style["color"],
            )


def _cell(grid: Grid, at: str | Sequence[float]) -> tuple[dict[str, int], str]:
    """The indices of the cell at a place, and its name."""
    form = "LATITUDE,LONGITUDE" if grid.geographic else "ROW,COLUMN"
    try:
        y, x = map(float, at.split(",") if isinstance(at, str) else at)
    except (TypeError, ValueError):
        raise SettingsError(f"{at!r} is not a place. Give {form}, as two numbers.") from None
    if grid.geographic:
        found = int(cells_at(grid, np.array([y]), np.array([x]))[0])
    else:
        found = int(y) * grid.shape[1] + int(x) if 0 <= y < grid.shape[0] and 0 <= x < grid.shape[1] else -1
    if found < 0:
        raise SettingsError(f"The place {y:g},{x:g} lies outside the grid ({grid}). Give {form}.")
    row, column = divmod(found, grid.shape[1])
    name = f"row {row}, column {column}"
    if grid.geographic:
        latitude, longitude = (place[row, column] for place in grid.places)
        name = f"{degrees(latitude, 'SN')} {degrees(longitude, 'WE')}"
    return dict(zip(grid.dims, (row, column), strict=True)), name


def _observed(truth: xr.DataArray, forecast: xr.Dataset, leads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The truth's own steps from half a forecast before the start, on the axis of `leads`."""
    stamps, start = truth["time"].values, forecast["init_time"].values
    monthly = forecast["lead_time"].attrs.get("units") == "months"
    ticks = times.months if monthly else times.to_numbers
    reach = ticks(forecast["valid_time"].values)[-1] - ticks(start)
    offsets = (ticks(stamps) - ticks(start)) * (leads[-1] / reach if reach else 1)
    shown = np.flatnonzero((offsets >= -leads[-1] / 2) & (offsets <= leads[-1] * (1 + 1e-9)))
    return offsets[shown], truth[shown].values
