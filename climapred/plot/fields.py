"""Forecast, truth and error as maps, still or moving."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from climapred import variables as vocabulary
from climapred.errors import SettingsError
from climapred.plot.figures import FRAMES_A_SECOND, moment, plain, with_unit
from climapred.plot.scenes import Scene, describe
from climapred.plot.sheets import Row, Scale, Sheet
from climapred.plot.views import view_of
from climapred.verification.layouts import lead_label
from climapred.verification.tables import spaced_leads

COLUMNS = 4
MOST_COLUMNS = 24
MOST_FRAMES = 120


def maps(
    forecast: Any,
    truth: Any = None,
    *,
    variables: str | Sequence[str] | None = None,
    init: Any = None,
    lead: Any = None,
    member: Any = None,
    sequence: Any = None,
    projection: Any = None,
    cmap: Any = None,
) -> Figure:
    """Maps of a forecast by lead, above the truth and the error where there is truth.

    Parameters
    ----------
    forecast, truth
        Paths or xarray objects, as for `climapred.score`.
    variables
        What to draw. The default is the first variable.
    init
        The start time. The default is the latest of those with the most truth.
    lead
        One lead or several, such as `["6h", "3d"]`. The default is four, evenly spaced.
    member
        One member of an ensemble. The default is the mean, with the spread.
    sequence
        Which run or clip. The default is the first.
    projection
        A cartopy projection. The default suits the grid.
    cmap
        A matplotlib colour map for the forecast and the truth.

    Examples
    --------
    >>> save(maps("forecast.zarr", truth="era5/", lead=["1d", "3d"]), "map.png")
    """
    scene = Scene.of(forecast, truth, variables, init, sequence)
    scene = scene if member is None else scene.member(member)
    count = scene.forecast.sizes["lead_time"]
    leads = spaced_leads(count, COLUMNS) if lead is None else scene.leads(lead)
    if not 1 <= leads.size <= MOST_COLUMNS:
        raise SettingsError(
            f"{leads.size} leads do not fit on a page: give 1 to {MOST_COLUMNS}, or animate them."
        )
    rows, title = _rows(scene, leads, cmap)
    headings = [_heading(scene, n) for n in leads]
    view = view_of(scene.grid, projection)
    if leads.size == 1 and len(scene.forecast.data_vars) == 1:
        return Sheet(view, rows, [], title, _caption(scene, leads[0])).figure
    return Sheet(view, rows, headings, title, scene.origin).figure


def animate(
    forecast: Any,
    truth: Any = None,
    *,
    variables: str | Sequence[str] | None = None,
    init: Any = None,
    lead: Any = None,
    member: Any = None,
    sequence: Any = None,
    projection: Any = None,
    cmap: Any = None,
) -> FuncAnimation:
    """The maps of `maps`, one lead after another on fixed colour scales. `save` writes it as a GIF."""
    scene = Scene.of(forecast, truth, variables, init, sequence)
    scene = scene if member is None else scene.member(member)
    leads = (
        spaced_leads(scene.forecast.sizes["lead_time"], MOST_FRAMES) if lead is None else scene.leads(lead)
    )
    rows, title = _rows(scene, leads, cmap)
    sheet = Sheet(view_of(scene.grid, projection), rows, [], title, "")

    def draw(frame: int) -> list[Any]:
        sheet.subtitle.set_text(plain(_caption(scene, leads[frame])))
        for image, row in zip(sheet.images, rows, strict=True):
            image.set_data(sheet.view.pixels(row.fields[frame]))
        return sheet.images

    return Film(sheet.figure, draw, leads.size, interval=1000 / FRAMES_A_SECOND)


class Film(FuncAnimation):
    """An animation that plays in a notebook."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


def _heading(scene: Scene, lead: int) -> tuple[str, str]:
    valid = moment(scene.forecast["valid_time"].values[lead])
    return f"+{lead_label(scene.forecast, lead)}", f"valid {valid}"


def _caption(scene: Scene, lead: int) -> str:
    return "{} · {} · {}".format(scene.origin, *_heading(scene, lead))


def _rows(scene: Scene, leads: np.ndarray, cmap: Any) -> tuple[list[Row], str]:
    rows, titles = [], []
    for name, field in scene.forecast.isel(lead_time=leads).compute().data_vars.items():
        title, unit = describe(field)
        values, truth = field.values, scene.observed(str(name), leads)
        mean = values.mean(axis=1) if "member" in field.dims else values
        shown = {"Ensemble mean" if "member" in field.dims else "Forecast": mean}
        shown |= {} if truth is None else {"Truth": truth}
        usual, centred = _colours(field, scene)
        # A few cells hold most of the traffic or rain; a square root lets the others show.
        power = 0.5 if vocabulary.is_traffic(str(name)) or "precipitation" in title.lower() else 1
        scale = Scale.of(with_unit(str(name), unit), list(shown.values()), cmap or usual, centred, power)
        rows += [Row(label, fields, scale) for label, fields in shown.items()]
        if truth is not None:
            errors = mean - truth
            label = with_unit("Forecast \N{MINUS SIGN} truth", unit)
            rows.append(Row("Error", errors, Scale.of(label, [errors], "RdBu_r", centred=True)))
        if "member" in field.dims:
            spread = np.stack([members.std(axis=0, ddof=1) for members in values])
            rows.append(Row("Spread", spread, Scale.of(with_unit("Spread", unit), [spread], "BuPu")))
        titles.append(title)
    return rows, "; ".join(titles)


def _colours(field: xr.DataArray, scene: Scene) -> tuple[str, bool]:
    """The usual colour map for a quantity, and whether zero belongs in its middle."""
    name, standard = str(field.name), str(field.attrs.get("standard_name", ""))
    if standard.endswith(("ward_wind", "vorticity")):
        return "PuOr_r", True
    if field.attrs.get("units") == "K":
        return "RdYlBu_r", False
    if vocabulary.is_traffic(name):
        return "magma", False
    if vocabulary.bounds(name)[0] == 0:
        return "YlGnBu", False
    return "viridis" if scene.dated or scene.grid.geographic else "gray", False
