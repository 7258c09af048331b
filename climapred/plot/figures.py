"""What all pictures share: type, colours, words, and saving."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.animation import AbstractMovieWriter, Animation
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from climapred import atomic, times
from climapred.errors import SettingsError

DPI = 170
FRAMES_A_SECOND = 3
STILL_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
INK, MUTED = "#1a1a1a", "#595959"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#000000")
BASELINE_LINES: dict[str, dict[str, Any]] = {
    "persistence": {"color": "#e69f00", "linestyle": "--"},
    "climatology": {"color": "#6e6e6e", "linestyle": ":"},
}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Canvas(FigureCanvasAgg):
    def draw_idle(self, *_: Any, **__: Any) -> None:
        """There is no screen to refresh, and an animation would draw each frame twice."""


class Picture(Figure):
    """A figure that shows itself in a notebook, without pyplot's global state."""

    def __init__(self, width: float, height: float, **options: Any) -> None:
        super().__init__((width, height), dpi=DPI, facecolor="white", **options)
        _Canvas(self)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        # In 256 colours a notebook is a third of the size.
        image_of(self, 110).quantize(method=Image.Quantize.MEDIANCUT, kmeans=2000).save(buffer, "png")
        return buffer.getvalue()


class _Gif(AbstractMovieWriter):
    """Gives all frames one palette. Matplotlib's writer picks one for each, so colours band and flicker."""

    def setup(self, fig: Figure, outfile: Any, dpi: float | None = None) -> None:
        super().setup(fig, outfile, dpi)
        self.frames: list[Image.Image] = []

    def grab_frame(self, **options: Any) -> None:
        frame = image_of(self.fig, self.dpi)
        # The first frame's colour bars hold every colour that can come.
        palette = (
            self.frames[0] if self.frames else frame.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3)
        )
        self.frames.append(frame.quantize(palette=palette, dither=Image.Dither.NONE))

    def finish(self) -> None:
        if self.frames:
            first, *rest = self.frames
            first.save(
                self.outfile, save_all=True, append_images=rest, duration=round(1000 / self.fps), loop=0
            )


def save(figure: Figure | Animation, path: str | os.PathLike[str], dpi: float | None = None) -> None:
    """Write a figure as PNG, PDF, SVG or JPEG, or an animation as GIF: whole or not at all."""
    suffix, moving = Path(path).suffix.lower(), isinstance(figure, Animation)
    if suffix not in ((".gif",) if moving else STILL_SUFFIXES):
        raise SettingsError(
            f"Cannot save this as {path}. End the name in .gif for an animation, "
            f"and in {', '.join(STILL_SUFFIXES)} for a figure."
        )
    with atomic.replacing(path) as scratch:
        if isinstance(figure, Animation):
            figure.save(scratch, _Gif(FRAMES_A_SECOND), dpi=dpi or 100)
        else:
            # Journals refuse the Type 3 fonts that matplotlib embeds by default.
            with mpl.rc_context({"pdf.fonttype": 42}):
                figure.savefig(scratch, dpi=dpi or (300 if suffix in (".pdf", ".svg") else "figure"))


def image_of(figure: Figure, dpi: float) -> Image.Image:
    """The figure's pixels."""
    own, figure.dpi = figure.dpi, dpi
    try:
        pixels, size = _Canvas(figure).print_to_buffer()  # savefig would draw twice
    finally:
        figure.dpi = own
    return Image.frombytes("RGBA", size, pixels).convert("RGB")


def chart(rows: int, columns: int, size: tuple[float, float] = (3.3, 2.5)) -> tuple[Picture, np.ndarray]:
    """A figure of `(rows, columns)` light-framed axes."""
    figure = Picture(max(size[0] * columns, 4.4), size[1] * rows + 0.5, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[:].set_linewidth(0.6)
        ax.grid(linewidth=0.4, color="#e3e3e3")
        ax.set_axisbelow(True)
        ax.tick_params(labelsize=8, width=0.6, length=3)
        for text in (ax.xaxis.label, ax.yaxis.label, ax.xaxis.offsetText, ax.yaxis.offsetText):
            text.set_fontsize(8.5)
    return figure, axes


def titled(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(plain(title), loc="left", fontsize=9.5, wrap=True)
    ax.set(xlabel=plain(x), ylabel=plain(y))


def legend(figure: Figure) -> None:
    """One legend under all the axes, with each name once."""
    artists = [artist for ax in figure.axes for artist in (*ax.lines, *ax.collections, *ax.patches)]
    named = {artist.get_gid(): artist for artist in artists if artist.get_gid()}
    columns = max(2, int(figure.get_figwidth() / 1.4))
    names = [plain(str(name)) for name in named]
    figure.legend(
        list(named.values()), names, loc="outside lower center", ncols=columns, frameon=False, fontsize=8.5
    )


def line_of(model: str, models: Sequence[str]) -> dict[str, Any]:
    """How a model's curve is drawn. The baselines look the same in every picture."""
    others = [name for name in models if name not in BASELINE_LINES]
    return BASELINE_LINES.get(model) or {"color": COLOURS[others.index(model) % len(COLOURS)]}


def plain(text: str) -> str:
    """`text` as it stands: matplotlib would read what lies between two dollar signs as a formula."""
    return text.replace("$", r"\$")


def with_unit(name: str, unit: str) -> str:
    """`Wind (m s⁻¹)`, or just the name if there is no unit."""
    unit = re.sub(r"(?<=[A-Za-z)])(?:\^|\*\*)?(-?\d)\b", lambda power: power[1].translate(_RAISED), unit)
    return f"{name} ({unit})" if unit not in ("", "1") else name


def moment(time: Any) -> str:
    """`2014-02-27 18:00`, or `frame 9`."""
    return f"frame {time}" if isinstance(time, int | np.integer) else times.label(time).replace("T", " ")


def degrees(value: float, hemispheres: str) -> str:
    """`52.5°N` for `(52.5, "SN")`; `100°W` for `(260, "WE")`."""
    value = round((value + 180) % 360 - 180, 3)
    return f"{abs(value):g}°{hemispheres[int(value > 0)] if value % 180 else ''}"
