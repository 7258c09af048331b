"""`climapred plot`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from climapred.cli.flags import COMMAS, Degrees, Place, Places, Variables
from climapred.errors import SettingsError

log = logging.getLogger(__name__)

USAGE = "FORECAST [--truth DATA...] [OPTIONS]"


def plot(
    forecast: Place,
    /,
    *,
    truth: Places = None,
    out: Path = Path("map.png"),
    variables: Variables = None,
    init: str | None = None,
    lead: Annotated[list[str] | None, COMMAS] = None,
    member: str | None = None,
    sequence: str | None = None,
    at: Degrees = None,
    kind: Literal["maps", "frames", "skill", "ranks", "spectra", "training"] | None = None,
    metrics: Annotated[list[str] | None, Parameter(name="--metric"), COMMAS] = None,
    cmap: str | None = None,
) -> None:
    """Draw a forecast beside the truth, its skill, or how a model trained.

    ```sh
    climapred plot forecast.zarr --truth era5/ --out map.png
    climapred plot forecast.zarr --truth era5/ --at 51.5,-0.1 --out london.png
    climapred plot scores.nc --metric rmse --out skill.pdf
    climapred plot t2m.safetensors --out training.png
    ```

    Parameters
    ----------
    forecast
        A forecast from this or another tool. Or scores saved as .nc, or a model file.
    truth
        Observations on the forecast's grid, to show with the error.
    out
        A .png, .pdf, .svg or .jpg; or a .gif, which runs through the leads.
    variables
        The variables to draw, such as t2m,msl. The default is the first.
    init
        The start time. The default is the latest of those with the most truth.
    lead
        The leads to draw, such as 24h,48h. The default is four, evenly spaced.
    member
        One member of an ensemble, in place of the mean and spread.
    sequence
        Which run or clip.
    at
        LATITUDE,LONGITUDE (or ROW,COLUMN): draw the forecast at this place against time, with its ensemble.
    kind
        What to draw. By default maps, or frames for video. Frames need --truth; skill, ranks and spectra need
        that or saved scores.
    metrics
        The scores for the skill curves, such as rmse,acc,crps.
    cmap
        A matplotlib colour map.
    """
    from climapred import plot as draw
    from climapred.plot.figures import STILL_SUFFIXES

    moving = out.suffix.lower() == ".gif"
    if not moving and out.suffix.lower() not in STILL_SUFFIXES:
        raise SettingsError(f"Cannot draw into {out}. End the name in .gif, {', '.join(STILL_SUFFIXES)}.")
    saved = _saved_scores(forecast)
    if kind is None and forecast.endswith(".safetensors"):
        kind = "training"
    elif kind is None and (saved or metrics):
        kind = "skill"
    elif kind is None:
        kind = "frames" if truth and not (at or lead or member or cmap) and _is_video(forecast) else "maps"
    if moving and (at or kind not in ("maps", "frames")):
        raise SettingsError("Only maps and frames can move. End --out in .png or .pdf.")
    if not truth and kind not in ("maps", "training") and (kind == "frames" or not saved):
        raise SettingsError(f"A picture of {kind} needs the truth. Add --truth.")
    scene: dict[str, Any] = {"variables": variables, "init": init, "sequence": sequence}
    figure: Any
    if kind == "training":
        from climapred.models.files import load

        figure = draw.training(load(forecast))
    elif kind == "frames":
        figure = draw.frames(forecast, truth, moving=moving, **scene)
    elif kind != "maps":
        from climapred.verification.scoring import score

        scores = saved or score(forecast, truth, variables=variables, spectra=kind == "spectra")
        options: dict[str, Any] = {"metrics": metrics} if kind == "skill" else {}
        figure = getattr(draw, kind)(scores, variables=variables, **options)
    elif at:
        figure = draw.plume(forecast, truth, at=at, **scene)
    else:
        figure = (draw.animate if moving else draw.maps)(
            forecast, truth, lead=lead, member=member, cmap=cmap, **scene
        )
    draw.save(figure, out)
    log.info("Wrote %s.", out)


def _saved_scores(source: str) -> Any:
    from climapred.verification import storage

    return storage.read(source) if storage.holds_scores(source) else None


def _is_video(forecast: str) -> bool:
    from climapred.plot.clips import is_video
    from climapred.verification.layouts import open_forecast

    return is_video(list(open_forecast(forecast).data_vars))
