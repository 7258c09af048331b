"""The report: one self-contained page with the verdict, the scorecard, curves and maps."""

import base64
import io
import os
import re
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from climapred import atomic, progress
from climapred.data import opening
from climapred.errors import SettingsError
from climapred.plot import curves
from climapred.plot.fields import maps
from climapred.plot.figures import image_of, with_unit
from climapred.verification import metrics, tables
from climapred.verification.layouts import lead_label, open_forecast
from climapred.verification.results import unit_of

NOT_BY_CELL = "A report needs scores over areas. Save scores by cell as .nc, and plot that file."
MOST_DRAWN = 12  # panels; the rest keep their verdicts and tables


def report(
    scores: xr.Dataset, path: str | os.PathLike[str], *, forecast: Any = None, truth: Any = None
) -> Path:
    """Write `scores` as one HTML page that needs no network, and return its path.

    With `forecast` and `truth`, it has maps too.

    Examples
    --------
    >>> report(scores, "report.html", forecast="forecast.zarr", truth="era5/")
    """
    import jinja2

    parts = list(tables.panels(scores))
    if tables.by_cell(scores):
        raise SettingsError(NOT_BY_CELL)
    names = list(dict.fromkeys(part["variable"].item() for _, part in parts))
    mapped = [] if forecast is None else names[:MOST_DRAWN]
    if mapped:  # opened once, not once a map
        forecast, truth = (
            open_forecast(forecast, mapped),
            None if truth is None else opening.open(truth, mapped),
        )
    sections, pictures = [], []
    with progress.bar("Drawing", len(parts[:MOST_DRAWN]) + len(mapped)) as update:
        for number, (title, part) in enumerate(parts):
            sections.append(_section(title, part, drawn=number < MOST_DRAWN))
            update(advance=number < MOST_DRAWN)
        for name in mapped:
            pictures.append(_picture(maps(forecast, truth, variables=name), f"Maps of {name} by lead"))
            update(advance=1)
    source = resources.files("climapred.plot").joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(source).render(
        names=names,
        sections=sections,
        notes=str(scores.attrs.get("notes", "")).splitlines(),
        maps=pictures,
        facts={key: _readable(value) for key, value in scores.attrs.items()},
        conventions=[metrics.describe(name) for name in (*metrics.METRICS, "skill") if name in scores],
    )
    with atomic.replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(path)


def _section(title: str, part: xr.Dataset, drawn: bool) -> dict[str, Any]:
    leads, pictures = tables.table_leads(part.sizes["lead_time"]), []
    names = [
        name for name in curves.drawable(part) if name in metrics.METRICS and name not in ("mse", "spread")
    ]
    if drawn:
        # A picture for each score, so that they wrap on a narrow screen.
        for name in names:
            for cut in curves.slices(part, name):
                alone = cut.expand_dims([dim for dim in metrics.METRICS[name].dims if dim not in cut.dims])
                pictures.append(
                    _picture(curves.skill(alone, name), f"{curves.label(name, cut)} of {title} by lead")
                )
    wide = [
        _picture(draw(part), f"{words} of {title}")
        for name, draw, words in (
            ("rank_histogram", curves.ranks, "Rank histograms"),
            ("power", curves.spectra, "Zonal spectra"),
        )
        if drawn and name in part and part[name].notnull().any()
    ]
    return {
        "title": title,
        "verdicts": [tables.verdict(part, *pair) for pair in tables.pairs(part)],
        "leads": [lead_label(part, n) for n in leads],
        "cases": part["cases"].values[leads].tolist(),
        "gains": [_gains(part, *pair, leads) for pair in tables.pairs(part)],
        "scores": [_scores(cut, name, leads) for name in names for cut in curves.slices(part, name)],
        "pictures": pictures,
        "wide": wide,
    }


def _gains(part: xr.Dataset, model: str, baseline: str, leads: np.ndarray) -> dict[str, Any]:
    cells = []
    for gain, low, high in tables.gains(part, model, baseline)[:, leads].T:
        cells.append(
            {
                "value": f"{gain:+z.0%}" if np.isfinite(gain) else "-",
                "interval": f"{100 * low:z.0f} to {100 * high:z.0f}" if np.isfinite(low) else "",
                "kind": "better" if low > 0 else "worse" if high < 0 else "unsure",
            }
        )
    return {"name": f"{'' if model == 'forecast' else f'{model} '}against {baseline}", "cells": cells}


def _scores(part: xr.Dataset, name: str, leads: np.ndarray) -> dict[str, Any]:
    values = np.array(
        [part.get(name + end, part[name] * np.nan).values[:, leads] for end in ("", "_low", "_high")]
    )
    texts = np.reshape(tables.numbers(values.ravel()), values.shape)
    rows = [
        {
            "name": model,
            "cells": [
                {"value": value, "interval": f"{low} to {high}" * (low != "-"), "kind": ""}
                for value, low, high in texts[:, n].T
            ],
        }
        for n, model in enumerate(part["model"].values)
        if not np.isnan(values[0, n]).all()
    ]
    return {"title": with_unit(curves.label(name, part), unit_of(name, part["unit"].item())), "rows": rows}


def _picture(figure: Figure, words: str) -> dict[str, Any]:
    buffer = io.BytesIO()
    image_of(figure, 150).save(buffer, "png")
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "words": words}


def _readable(value: Any) -> str:
    """Periods as prose has them: `2014-01-11 00:00 to 2014-04-20 12:00`."""
    return re.sub(r"(?<=\d)\.\.(?=\d)", " to ", re.sub(r"(?<=\d)T(?=\d\d:)", " ", str(value)))
