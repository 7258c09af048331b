"""The papers' figure: rows of input, target, prediction and error frames. And the same in motion."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from climapred import variables as vocabulary
from climapred.data.arrays import COLOURS, GREY
from climapred.errors import DataError
from climapred.grid import Grid
from climapred.plot.fields import Film
from climapred.plot.figures import FRAMES_A_SECOND, MUTED, Picture, plain
from climapred.plot.scenes import Scene
from climapred.plot.sheets import Scale
from climapred.verification.layouts import open_forecast
from climapred.verification.tables import spaced_leads

_COLUMNS, _MOST_FRAMES = 10, 120


def frames(
    forecast: Any,
    truth: Any,
    *,
    variables: str | Sequence[str] | None = None,
    init: Any = None,
    sequence: Any = None,
    moving: bool = False,
) -> Figure | FuncAnimation:
    """The frames up to a start, then the target, the prediction and the error, as the papers draw them.

    The arguments are those of `maps`. Video is drawn in its own colours. With `moving`, the result is an
    animation, which `save` writes as a GIF.

    Examples
    --------
    >>> save(frames("forecast.zarr", "clips/", sequence=3), "frames.png")
    """
    if variables is None and is_video(list(open_forecast(forecast).data_vars)):
        variables = list(map(str, open_forecast(forecast).data_vars))
    scene = Scene.of(forecast, truth, variables, init, sequence)
    names, ds = list(map(str, scene.forecast.data_vars)), scene.forecast
    leads = np.arange(min(ds.sizes["lead_time"], _MOST_FRAMES))
    ds = ds.isel(lead_time=leads)
    past = scene.truth.sel(time=slice(None, ds["init_time"].values[()])) if scene.truth is not None else None
    if past is None or not past.sizes["time"]:
        raise DataError("This figure begins with the input frames. Give the data that was forecast as truth.")
    prediction = (ds.mean("member") if "member" in ds.dims else ds).to_dataarray().values.swapaxes(0, 1)
    history = past[names].isel(time=slice(-min(max(len(leads), 4), _COLUMNS), None)).to_dataarray().values
    unknown = np.full_like(prediction[:, 0], np.nan)
    came = [unknown if (fields := scene.observed(name, leads)) is None else fields for name in names]
    clip = Clip.of(history.swapaxes(0, 1), np.stack(came, 1), prediction, names, scene.grid, scene.origin)
    return clip.animation() if moving else clip.figure()


def is_video(names: Sequence[Any]) -> bool:
    """Whether these variables are the channels of pictures."""
    return set(names) in (set(GREY), set(COLOURS))


@dataclasses.dataclass(frozen=True)
class Clip:
    """Frames on `(time, y, x)`, or `(time, y, x, 3)` in colour, with their top row first."""

    history: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    name: str
    title: str

    @classmethod
    def of(
        cls,
        history: np.ndarray,
        truth: np.ndarray,
        prediction: np.ndarray,
        names: Sequence[str],
        grid: Grid,
        title: str,
        reversed_colours: bool = False,
    ) -> Self:
        """From `(time, channel, y, x)`. Of several variables that are not colours, the first is shown."""
        parts = [part[:, :, :: -1 if grid.regular else 1] for part in (history, truth, prediction)]
        if set(names) == set(COLOURS):
            order = [list(names).index(colour) for colour in COLOURS][:: -1 if reversed_colours else 1]
            history, truth, prediction = (np.moveaxis(part[:, order], 1, -1) for part in parts)
        else:
            history, truth, prediction = (part[:, 0].copy() for part in parts)
        return cls(history, truth, prediction, names[0], title)

    def figure(self) -> Figure:
        leads = spaced_leads(len(self.truth), _COLUMNS)
        past = self.history[-_COLUMNS:]
        rows = {"Input": past, "Target": self.truth[leads], "Prediction": self.prediction[leads]}
        rows["Error"] = self._error[leads]
        figure, axes = self._page(len(rows), max(len(past), len(leads)), 1.0)
        scales = self._scales()
        for (name, fields), row, scale in zip(rows.items(), axes, scales, strict=True):
            row[0].set_ylabel(name, fontsize=9)
            for ax, field in zip(row, fields, strict=False):
                image = _show(ax, field, scale)
            for ax in row[len(fields) :]:
                ax.set_visible(False)
            if name == "Error" or (name == "Prediction" and not self._pictures):
                self._bar(image, row if name == "Error" else axes[:3], scale)
        for row, steps in ((axes[0], np.arange(1 - len(past), 1)), (axes[1], leads + 1)):
            for ax, step in zip(row, steps, strict=False):
                ax.set_title(_step(int(step)), fontsize=8, color=MUTED, pad=2)
        return figure

    def animation(self) -> FuncAnimation:
        """Target, prediction and error side by side. The first two run through the input first."""
        count = len(self.history)
        tracks = [np.concatenate([self.history, part]) for part in (self.truth, self.prediction)]
        tracks.append(np.concatenate([np.zeros(self.history.shape[:3]), self._error]))
        figure, (axes,) = self._page(1, 3, 2.2)
        scales = self._scales()[1:]
        images = [_show(*each) for each in zip(axes, (track[0] for track in tracks), scales, strict=True)]
        # The bars put every colour in the first frame, from which a GIF takes its palette.
        self._bar(images[2], axes[2], scales[2])
        if self.truth.ndim == 3:
            self._bar(images[1], axes[1], scales[1])

        def draw(frame: int) -> list[AxesImage]:
            names = ("Input", "Input", "Error") if frame < count else ("Target", "Prediction", "Error")
            for ax, image, track, name in zip(axes, images, tracks, names, strict=True):
                image.set_data(_drawable(track[frame]))
                ax.set_title(f"{name}, {_step(frame + 1 - count)}", fontsize=9, loc="left")
            return images

        draw(0)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # once is enough, and the panels then keep still
        return Film(figure, draw, len(tracks[0]), interval=1000 / FRAMES_A_SECOND)

    @property
    def _pictures(self) -> bool:
        return self.name in GREY + COLOURS

    @property
    def _error(self) -> np.ndarray:
        error = np.abs(self.prediction - self.truth)
        return error.mean(-1) if error.ndim == 4 else error

    def _scales(self) -> list[Scale]:
        traffic = vocabulary.is_traffic(self.name)
        power = 0.5 if traffic else 1
        fields = [np.array([0.0, 1.0]).repeat(2)] if self._pictures else [self.history, self.truth]
        cmap = "gray" if self._pictures else "magma" if traffic else "viridis"
        error = Scale.of("|prediction \N{MINUS SIGN} target|", [self._error], "Reds", power=power)
        error.colours.vmin = 0
        error = dataclasses.replace(error, extend="max")
        return [Scale.of(self.name, fields, cmap, power=power)] * 3 + [error]

    def _page(self, rows: int, columns: int, side: float) -> tuple[Picture, np.ndarray]:
        height, width = self.truth.shape[1:3]
        across = side * np.clip(width / height, 0.4, 2.5) ** 0.5
        size = (max(4.6, columns * across + 1.5), rows * across * np.clip(height / width, 0.2, 3) + 0.95)
        figure = Picture(*size, layout="compressed")
        figure.suptitle(plain(self.title), x=0.01, ha="left", fontsize=10, fontweight="bold")
        return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []})

    def _bar(self, image: AxesImage, beside: Any, scale: Scale) -> None:
        aspect = 25 if np.ndim(beside) == 2 else 12
        bar = image.axes.figure.colorbar(image, ax=beside, extend=scale.extend, pad=0.015, aspect=aspect)
        bar.set_label(plain(scale.label), fontsize=7)
        bar.ax.tick_params(labelsize=7)


def _show(ax: Axes, field: np.ndarray, scale: Scale) -> AxesImage:
    ax.spines[:].set_linewidth(0.4)
    return ax.imshow(_drawable(field), colorizer=scale.colours, interpolation="nearest")


def _drawable(field: np.ndarray) -> np.ndarray:
    return np.nan_to_num(field, nan=0.83).clip(0, 1) if field.ndim == 3 else field


def _step(step: int) -> str:
    return f"t{step:+d}".replace("-", "\N{MINUS SIGN}") if step else "t"
