"""Scores for people: a verdict and a short table."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from climapred.verification.layouts import lead_label, lead_numbers
from climapred.verification.metrics import BASELINES
from climapred.verification.storage import check_version

SPLITS = ("region", "season", "month", "hour")
MOST_ROWS = 12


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
