"""A sheet of maps: rows that share colour scales, under a title. Laid out in inches, which is quick."""

import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colorizer import Colorizer
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from climapred.errors import SettingsError
from climapred.plot.figures import DPI, INK, MUTED, Picture, plain
from climapred.plot.views import View

NO_DATA = "#d4d4d4"
_GAP, _LEFT, _BAR, _BAR_WORDS = 0.1, 0.5, 0.11, 0.85


@dataclass(frozen=True, eq=False)
class Scale:
    """Colours for some fields. `extend` says which ends of the bar stand for values beyond them."""

    label: str
    colours: Colorizer
    extend: str

    @classmethod
    def of(
        cls, label: str, fields: Sequence[np.ndarray], cmap: Any, centred: bool = False, power: float = 1
    ) -> "Scale":
        """A scale that a few extreme cells cannot wash out. A centred one has zero in its middle."""
        values = np.concatenate([field[np.isfinite(field)] for field in fields])
        values = values if values.size else np.zeros(1)
        sample = values[:: values.size // 500_000 + 1]
        low, high = np.quantile(np.abs(sample) if centred else sample, [0.002, 0.998]).tolist()
        if high <= (0 if centred else low):  # nearly everything is alike, as with rain
            low, high = float(values.min()), float(np.abs(values).max() if centred else values.max())
        if centred:
            low, high = -(high or 1), high or 1
        elif low == high:
            low, high = low - (low != 0), high + 1
        extend = ("neither", "min", "max", "both")[int(values.min() < low) + 2 * int(values.max() > high)]
        try:
            colours = mpl.colormaps.get_cmap(cmap).with_extremes(bad=NO_DATA)
        except ValueError as error:
            raise SettingsError(f"{cmap!r} is not one of matplotlib's colour maps. Try viridis.") from error
        return cls(
            label,
            Colorizer(colours, Normalize(low, high) if power == 1 else PowerNorm(power, low, high)),
            "both" if centred and extend != "neither" else extend,
        )


@dataclass(frozen=True)
class Row:
    """One field for each column, on `(column, y, x)`."""

    name: str
    fields: np.ndarray
    scale: Scale


class Sheet:
    """Draws `rows` under `headings`. With no headings, the rows' first fields stand side by side."""

    def __init__(
        self, view: View, rows: Sequence[Row], headings: Sequence[tuple[str, str]], title: str, subtitle: str
    ) -> None:
        self.view, self.rows = view, rows
        self.images: list[AxesImage] = []
        across, down = (len(headings), len(rows)) if headings else (len(rows), 1)
        self.width = min(
            {1: 5.6, 2: 3.9}.get(across, 2.9 if across == 3 else 2.3),
            (4.2 if down == 1 else 2.3) / view.aspect,
        )
        self.height = self.width * view.aspect
        view.trace(round(1.3 * DPI * self.width))
        page = max(_LEFT + across * (self.width + _GAP) + (_BAR + _BAR_WORDS if headings else 0.1), 4.6)
        lines = textwrap.wrap(title, int(page * 10.5), max_lines=3)
        self.top = 0.42 + 0.2 * len(lines) + (0.42 if headings else 0.28)
        self.size = np.array([page, self.top + down * (self.height + _GAP) + (0.15 if headings else 0.65)])
        self.figure = Picture(*self.size)
        self._text(0.15, 0.12, "\n".join(lines), fontsize=11, fontweight="bold", va="top")
        self.subtitle = self._text(
            0.15, 0.16 + 0.2 * len(lines), subtitle, fontsize=8.5, color=MUTED, va="top"
        )
        if headings:
            self._table(headings)
        else:
            self._strip()

    def _table(self, headings: Sequence[tuple[str, str]]) -> None:
        for column, (heading, detail) in enumerate(headings):
            middle = self._corner(0, column)[0] + self.width / 2
            self._text(middle, self.top - 0.22, heading, fontsize=9.5, ha="center")
            self._text(
                middle, self.top - 0.07, detail, fontsize=min(7.5, 5.6 * self.width), ha="center", color=MUTED
            )
        for n, row in enumerate(self.rows):
            self._text(
                0.12,
                self._corner(n, 0)[1] + self.height / 2,
                row.name,
                fontsize=9.5,
                rotation=90,
                ha="center",
                va="center",
            )
            for column, values in enumerate(row.fields):
                self._panel(n, column, values, row.scale, last=n == len(self.rows) - 1)
        for scale, first, count in self._runs():
            x, y = self._corner(first, len(headings))
            length = count * (self.height + _GAP) - _GAP
            self._bar(scale, (x + 0.04, y + 0.04 * length, _BAR, 0.92 * length), "vertical")

    def _strip(self) -> None:
        for n, row in enumerate(self.rows):
            self._text(
                self._corner(0, n)[0] + self.width / 2, self.top - 0.08, row.name, fontsize=9.5, ha="center"
            )
            self._panel(0, n, row.fields[0], row.scale, last=True)
        for scale, first, count in self._runs():
            x, y = self._corner(1, first)
            length = count * (self.width + _GAP) - _GAP
            self._bar(scale, (x + 0.08 * length, y + 0.1, 0.84 * length, _BAR), "horizontal")

    def _runs(self) -> list[tuple[Scale, int, int]]:
        """Each scale, with the first of the neighbouring rows that share it, and their number."""
        runs = [
            list(run) for _, run in itertools.groupby(range(len(self.rows)), lambda n: self.rows[n].scale)
        ]
        return [(self.rows[run[0]].scale, run[0], len(run)) for run in runs]

    def _corner(self, row: int, column: int) -> tuple[float, float]:
        return _LEFT + column * (self.width + _GAP), self.top + row * (self.height + _GAP)

    def _box(self, x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
        """Inches from the top left, as matplotlib's fractions from the bottom left."""
        across, down = self.size
        return x / across, 1 - (y + height) / down, width / across, height / down

    def _text(self, x: float, y: float, text: str, color: str = INK, **style: Any) -> Any:
        return self.figure.text(*self._box(x, y, 0, 0)[:2], plain(text), color=color, **style)

    def _panel(self, row: int, column: int, values: np.ndarray, scale: Scale, last: bool) -> None:
        box = self._box(*self._corner(row, column), self.width, self.height)
        ax = self.view.axes(self.figure, box, "left " * (column == 0) + "bottom" * last)
        self.images.append(self.view.show(ax, values, scale.colours))
        if not np.isfinite(values).any():
            ax.text(
                0.5, 0.5, "no data", transform=ax.transAxes, ha="center", va="center", fontsize=9, color=INK
            )

    def _bar(self, scale: Scale, inches: tuple[float, float, float, float], orientation: str) -> None:
        length = max(inches[2:])
        ticks = MaxNLocator(
            int(np.clip(length * (3 if orientation == "vertical" else 1.8), 3, 7)), steps=[1, 2, 5, 10]
        )
        bar = self.figure.colorbar(
            ScalarMappable(colorizer=scale.colours),
            self.figure.add_axes(self._box(*inches)),
            orientation=orientation,
            extend=scale.extend,
            extendfrac=0.09 / length,
            ticks=ticks,
        )
        bar.set_label(plain(textwrap.fill(scale.label, max(14, int(length * 17)), max_lines=2)), fontsize=8)
        bar.ax.tick_params(labelsize=7.5, width=0.5, length=2.5)
        bar.ax.spines[:].set_linewidth(0.5)
        bar.ax.ticklabel_format(
            axis="y" if orientation == "vertical" else "x", useOffset=False, scilimits=(-4, 7)
        )
        for axis in (bar.ax.xaxis, bar.ax.yaxis):
            axis.offsetText.set_fontsize(7)
