"""Pictures of scores: skill by lead, rank histograms and spectra."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator

from climapred.errors import SettingsError, unknown
from climapred.grid import Grid
from climapred.plot.figures import COLOURS, INK, MUTED, chart, legend, line_of, titled, with_unit
from climapred.plot.sheets import Row, Scale, Sheet
from climapred.plot.views import view_of
from climapred.variables import listed, short_name
from climapred.verification import metrics as known
from climapred.verification import tables
from climapred.verification.layouts import lead_label, lead_numbers
from climapred.verification.results import unit_of

MOST_PANELS = 60
# The value that a reader compares with.
_REFERENCE = {"bias": 0, "spread_skill": 1, "skill": 0, "crps_skill": 0, "brier_skill": 0}

Names = str | Sequence[str] | None


def skill(scores: xr.Dataset, metrics: Names = None, *, variables: Names = None) -> Figure:
    """Scores against lead time, with their 95% intervals: a row for each variable and split.

    The default `metrics` are RMSE and ACC, with the ensemble and event scores where there are any. Scores by
    cell are drawn as maps.

    Examples
    --------
    >>> save(skill(scores, ["rmse", "bias"]), "skill.png")
    """
    parts = _panels(scores, variables)
    names = [metrics] if isinstance(metrics, str) else list(metrics or ())
    for name in names:
        if name not in drawable(scores):
            raise SettingsError(unknown("metric", name, drawable(scores)))
    if tables.by_cell(scores):
        return _maps(parts, names or ["rmse"])
    usual = ("rmse", "acc", "crps", "spread_skill", "brier", "csi", "fss")
    names = names or [name for name in usual if name in drawable(scores)]
    curves = [[(title, name, one) for name in names for one in slices(part, name)] for title, part in parts]
    flat = [curve for row in curves for curve in row]
    if len(flat) > MOST_PANELS:
        raise SettingsError(
            f"{len(flat)} panels do not fit on a page. Choose some variables, metrics or splits."
        )
    widest = max(map(len, curves))
    columns = widest if 1 < widest <= 4 else min(3, len(flat))
    figure, axes = chart(-(-len(flat) // columns), columns)
    for ax, (title, name, part) in zip(axes.flat, flat, strict=False):
        _curve(ax, title, name, part)
    for ax in axes.flat[len(flat) :]:
        ax.remove()
    legend(figure)
    return figure


def ranks(scores: xr.Dataset, *, variables: Names = None) -> Figure:
    """Rank histograms at a few leads. Flat is reliable; a U means too little spread."""
    if "rank_histogram" not in scores:
        raise SettingsError("Rank histograms need an ensemble, and these scores have none.")
    parts = [
        (title if model == "forecast" else f"{model}, {title}", part.sel(model=model))
        for title, part in _panels(scores, variables, maps=False)
        for model in part["model"].values
        if part["rank_histogram"].sel(model=model).notnull().any()
    ]
    leads = tables.spaced_leads(parts[0][1].sizes["lead_time"], 3) if parts else np.zeros(1, int)
    figure, axes = chart(max(1, len(parts)), leads.size)
    for row, (title, part) in zip(axes, parts, strict=False):
        for ax, lead in zip(row, leads, strict=True):
            share, low, high = _bounded(part.isel(lead_time=lead), "rank_histogram")
            size = int(np.isfinite(share).sum())
            ax.bar(part["rank"], share, 0.85, color=COLOURS[0])
            ax.vlines(part["rank"], low, high, color=INK, linewidth=0.8)
            ax.axhline(1 / max(size, 1), color=MUTED, linestyle="--", linewidth=1, gid="a reliable ensemble")
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            ax.grid(False, axis="x")
            titled(
                ax,
                f"{title}, +{lead_label(part, lead)}",
                "Rank of the truth among the members",
                "Share of cases",
            )
    legend(figure)
    return figure


def spectra(scores: xr.Dataset, *, variables: Names = None) -> Figure:
    """Zonal power at a few leads. A forecast that blurs falls below the truth at high wavenumbers."""
    if "power" not in scores:
        raise SettingsError("These scores have no spectra. Score again with spectra=True, or --spectra.")
    parts = _panels(scores, variables)
    leads = tables.spaced_leads(parts[0][1].sizes["lead_time"], 3)
    figure, axes = chart(len(parts), leads.size)
    for row, (title, whole) in zip(axes, parts, strict=True):
        models, unit = whole["model"].values.tolist(), unit_of("power", whole["unit"].item())
        for ax, lead in zip(row, leads, strict=True):
            part = whole.isel(lead_time=lead, wavenumber=slice(1, None))
            waves = part["wavenumber"].values
            ax.plot(waves, part["truth_power"], color=INK, linewidth=1.8, gid="truth")
            for model in (model for model in models if model != "persistence"):  # which has the truth's
                _band(ax, waves, _bounded(part.sel(model=model), "power"), model, line_of(model, models))
            ax.set(xscale="log", yscale="log" if (part["truth_power"] > 0).any() else "linear")
            ax.xaxis.set_major_formatter(LogFormatter())
            ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
            ax.tick_params(which="minor", labelsize=8)
            titled(ax, f"{title}, +{lead_label(whole, lead)}", "Waves along a row", with_unit("Power", unit))
    legend(figure)
    return figure


def drawable(scores: xr.Dataset) -> list[str]:
    """The scores that have a curve against lead time."""
    names = (*known.METRICS, *known.SKILLS)
    names = tuple(name for name in names if name not in ("rank_histogram", "power"))
    return [name for name in names if name in scores and scores[name].notnull().any()]


def _panels(scores: xr.Dataset, variables: Names, maps: bool = True) -> list[tuple[str, xr.Dataset]]:
    parts = list(tables.panels(scores))
    have = list(dict.fromkeys(part["variable"].item() for _, part in parts))
    wanted = [name if name in have else short_name(name) for name in listed(variables) or have]
    if lacking := [name for name in wanted if name not in have]:
        raise SettingsError(unknown("variable", lacking[0], have))
    if not maps and tables.by_cell(scores):
        raise SettingsError("This picture needs scores over an area. Score again without by='cell'.")
    return [(title, part) for title, part in parts if part["variable"].item() in wanted]


def slices(part: xr.Dataset, name: str) -> list[xr.Dataset]:
    """`part` at each threshold, window and baseline that the score has."""
    dims = [dim for dim in ("threshold", "window", "baseline") if dim in part[name].dims]
    cuts = [
        part.isel(dict(zip(dims, at, strict=True))) for at in np.ndindex(*(part.sizes[dim] for dim in dims))
    ]
    return [cut for cut in cuts if cut[name].notnull().any()]


def label(name: str, part: xr.Dataset) -> str:
    words = {"threshold": "{}", "window": "{} cells wide", "baseline": "against {}"}
    details = [form.format(part[dim].item()) for dim, form in words.items() if dim in part[name].coords]
    return ", ".join([known.describe(name).title, *details])


def _bounded(part: xr.Dataset, name: str) -> np.ndarray:
    """`(estimate, low, high)`, with NaN for whatever cannot be drawn."""
    values = np.array([part.get(name + end, part[name] * np.nan) for end in ("", "_low", "_high")])
    return np.where(np.isfinite(values), values, np.nan)


def _band(ax: Axes, x: np.ndarray, values: np.ndarray, name: str, style: dict, marker: str = "") -> None:
    if np.isnan(values[0]).all():
        return
    ax.plot(x, values[0], linewidth=1.5, marker=marker, markersize=3, gid=name, **style)
    if x.size == 1:
        ax.vlines(x, values[1], values[2], color=style["color"], linewidth=1)
    else:
        ax.fill_between(x, values[1], values[2], color=style["color"], alpha=0.16, linewidth=0)


def _curve(ax: Axes, title: str, name: str, part: xr.Dataset) -> None:
    (leads, lead_unit), models = lead_numbers(part), part["model"].values.tolist()
    for model in models:
        values = _bounded(part.sel(model=model), name)
        if not (name == "acc" and model == "climatology"):  # zero by definition
            _band(ax, leads, values, model, line_of(model, models), "o" * (leads.size <= 16))
    if name in _REFERENCE:
        ax.axhline(_REFERENCE[name], color=MUTED, linewidth=0.7)
    elif known.describe(name).low == 0:
        ax.set_ylim(bottom=0)
    steps = [1, 1.2, 2.4, 3, 6, 10] if lead_unit in ("h", "min") else [1, 2, 5, 10]
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=steps, integer=bool(leads.max() >= 3)))
    ax.set_xlim(left=min(0, leads.min()))
    words = with_unit(known.describe(name).title, unit_of(name, part["unit"].item()))
    titled(ax, f"{title}: {label(name, part)}", f"Lead time ({lead_unit})", words)


def _maps(parts: list[tuple[str, xr.Dataset]], names: list[str]) -> Figure:
    first = parts[0][1]
    leads, rows, titles = tables.spaced_leads(first.sizes["lead_time"], 4), [], []
    cuts = [(title, cut, name) for title, whole in parts for name in names for cut in slices(whole, name)]
    for title, part, name in cuts:
        fields = {str(model): part[name].sel(model=model).values[leads] for model in part["model"].values}
        fields = {model: values for model, values in fields.items() if np.isfinite(values).any()}
        words = with_unit(f"{title}: {label(name, part)}", unit_of(name, part["unit"].item()))
        centred = _REFERENCE.get(name) == 0
        colours = "YlOrRd" if not centred else "RdBu_r" if name == "bias" else "RdBu"
        # Skill has no lower bound, and the few worst cells would take the whole scale.
        spans = [np.maximum(values, -1) if name in known.SKILLS else values for values in fields.values()]
        scale = Scale.of(words, spans, colours, centred)
        rows += [Row(model, values, scale) for model, values in fields.items()]
        titles.append(known.describe(name).title)
    if len(rows) > MOST_PANELS // 2:
        raise SettingsError(
            f"{len(rows)} rows of maps do not fit on a page. Choose some variables, metrics or splits."
        )
    headings = [(f"+{lead_label(first, n)}", f"{int(first['cases'][n].max())} starts") for n in leads]
    title = f"{', '.join(dict.fromkeys(titles))} at each cell"
    period = str(first.attrs.get("verified_period", "")).replace("..", " to ").replace("T", " ")
    return Sheet(view_of(Grid.of(first)), rows, headings, title, f"verified {period}").figure
