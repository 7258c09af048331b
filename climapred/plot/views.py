"""How a grid is laid on the page.

Each pixel of a map is traced back to the cell under it, once for all panels. So no grid has a seam at the
date line or a hole at the pole, and a panel takes the same time whatever the grid's size.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorizer import Colorizer
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.path import Path

from climapred.grid import Grid, cell_edges, on_sphere
from climapred.plot import outlines
from climapred.plot.figures import MUTED, degrees

_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60)  # of the graticule, in degrees
_COAST: dict[str, Any] = {"color": "#202020", "linewidth": 0.45}
_BORDER: dict[str, Any] = {"color": "#202020", "linewidth": 0.25, "alpha": 0.6}
_GRATICULE: dict[str, Any] = {"color": "#404040", "linewidth": 0.25, "alpha": 0.4}


@dataclass
class View:
    """Plain panels, for traffic and video."""

    grid: Grid
    aspect: float = field(init=False)  # height over width

    def __post_init__(self) -> None:
        self.aspect = float(np.clip(self.grid.shape[0] / self.grid.shape[1], 0.2, 3))

    def trace(self, width: int) -> None:
        """Prepare for panels that are `width` pixels wide."""

    def axes(self, figure: Figure, box: tuple[float, float, float, float], labelled: str = "") -> Axes:
        """A panel. `labelled` names the sides that carry coordinates: `left`, `bottom` or both."""
        ax = figure.add_axes(box, xticks=[], yticks=[])
        ax.spines[:].set_linewidth(0.5)
        return ax

    def pixels(self, values: np.ndarray) -> np.ndarray:
        # Numbered rows run down the page, as in a photograph; a measured axis runs up.
        return values[::-1] if np.array_equal(self.grid.y, np.arange(self.grid.y.size)) else values

    def show(self, ax: Axes, values: np.ndarray, scale: Colorizer) -> AxesImage:
        return ax.imshow(
            self.pixels(values), colorizer=scale, origin="lower", interpolation="nearest", aspect="auto"
        )


@dataclass
class MapView(View):
    """Cartopy axes in a projection that suits the grid, cut to its outline."""

    projection: Any = None

    def __post_init__(self) -> None:
        import cartopy.crs as ccrs

        latitude, longitude = self.grid.places if not self.grid.regular else (self.grid.y, self.grid.x)
        self.south, self.north = float(np.nanmin(latitude)), float(np.nanmax(latitude))
        self.west, self.east = _longitude_range(longitude)
        self.encircles = self.grid.periodic or (not self.grid.regular and self.east - self.west > 330)
        self.projection = self.projection or self._suitable(ccrs)
        self.geodetic = self.projection.as_geodetic()
        self.rim = self._rim()
        (left, bottom), (right, top) = self.rim.min(axis=0), self.rim.max(axis=0)
        self.extent, self.aspect = (left, right, bottom, top), (top - bottom) / (right - left)

    def trace(self, width: int) -> None:
        left, right, bottom, top = self.extent
        x, y = (
            np.linspace(low, high, 2 * count + 1)[1::2]
            for low, high, count in ((left, right, width), (bottom, top, max(2, round(width * self.aspect))))
        )
        places = self.geodetic.transform_points(self.projection, *np.meshgrid(x, y))
        self.cells = cells_at(
            self.grid, places[..., 1], places[..., 0], reach=1.2 if self.grid.regular else 1.0
        )
        wide = self.encircles or self.east - self.west > 80
        names = {"coast_110m": _COAST} if wide else {"coast_50m": _COAST, "borders_50m": _BORDER}
        self.parallels, self.meridians = self._ticks()
        along = np.append(np.linspace(0, 1, 181), np.nan)
        graticule = [(360 * along - 180, tick + 0 * along) for tick in self.parallels]
        graticule += [(tick + 0 * along, 179.8 * along - 89.9) for tick in self.meridians]
        self.lines = [(self._project(*outlines.lines(name)), style) for name, style in names.items()]
        self.lines += [(self._project(*np.hstack(graticule)), _GRATICULE)] if graticule else []

    def axes(self, figure: Figure, box: tuple[float, float, float, float], labelled: str = "") -> Axes:
        ax = figure.add_axes(box, projection=self.projection)
        ax.set(xlim=self.extent[:2], ylim=self.extent[2:])
        ax.set_boundary(Path(np.vstack([self.rim, self.rim[:1]]), closed=True), transform=ax.transData)  # type: ignore[attr-defined]
        ax.spines["geo"].set_linewidth(0.5)
        for points, style in self.lines:
            ax.add_line(Line2D(*points, **style))
        if self.grid.regular and not self.encircles:
            self._label(ax, labelled)
        return ax

    def pixels(self, values: np.ndarray) -> np.ndarray:
        return np.append(values.astype(np.float32), np.float32("nan"))[self.cells]

    def show(self, ax: Axes, values: np.ndarray, scale: Colorizer) -> AxesImage:
        # The pixels are in the projection already, so cartopy's own imshow has nothing to add.
        options: dict[str, Any] = {"origin": "lower", "interpolation": "nearest", "extent": self.extent}
        return Axes.imshow(ax, self.pixels(values), colorizer=scale, **options)

    def _suitable(self, ccrs: Any) -> Any:
        middle, centre = (self.south + self.north) / 2, ((self.west + self.east) / 2 + 180) % 360 - 180
        one_side, poleward = self.south * self.north > 0, max(-self.south, self.north)
        if (self.encircles and self.south * self.north >= 0) or (one_side and poleward > 80):
            polar = ccrs.NorthPolarStereo if middle > 0 else ccrs.SouthPolarStereo
            return polar(central_longitude=0 if self.encircles else centre)
        if self.encircles:
            return ccrs.Robinson() if poleward > 65 else ccrs.PlateCarree()
        if one_side and abs(middle) > 25 and self.east - self.west <= 150:
            third = (self.north - self.south) / 3
            return ccrs.LambertConformal(
                centre,
                middle,
                standard_parallels=(middle - third, middle + third),
                cutoff=-30 * np.sign(middle),
            )
        return ccrs.PlateCarree(central_longitude=centre)

    def _rim(self) -> np.ndarray:
        """The outline of the cells, in the projection."""
        if self.grid.regular:
            south, north = np.clip(cell_edges(self.grid.y)[[0, -1]], -90, 90)
            self.box = (south, north, *cell_edges(self.grid.x)[[0, -1]])
        else:
            self.box = (self.south, self.north, self.west, self.east)
        south, north, west, east = self.box
        along = np.linspace(0, 1, 91)
        if self.encircles:
            centre = self.projection.proj4_params.get("lon_0", 0)
            west, east = centre - 180 + 1e-6, centre + 180 - 1e-6
            if self.projection.proj4_params["proj"] == "stere":
                edge = south if south + north > 0 else north
                return self._project(360 * along, np.full_like(along, edge), split=False).T
            if not self.grid.regular and south < -60 and north > 60:
                south, north = -90, 90
        if self.encircles or self.grid.regular:
            longitude, latitude = np.meshgrid(west + (east - west) * along, south + (north - south) * along)
        else:
            latitude, longitude = self.grid.places
        longitude, latitude = (
            np.concatenate([a[0], a[:, -1], a[-1, ::-1], a[::-1, 0]]) for a in (longitude, latitude)
        )
        rim = self._project(longitude, latitude, split=False).T
        if np.isfinite(rim).all():
            return rim
        # Part of the outline is unknown, or behind the globe in the user's projection.
        return np.asarray(self.projection.boundary.coords)

    def _project(self, longitude: np.ndarray, latitude: np.ndarray, split: bool = True) -> np.ndarray:
        """`(x, y)` in the projection. With `split`, lines lose what is far off the map or jumps across it."""
        # Copies, because Robinson overwrites the NaNs in its input.
        points = self.projection.transform_points(self.geodetic, longitude.copy(), latitude.copy())[:, :2].T
        points[:, ~np.isfinite(points).all(axis=0)] = np.nan
        if not split:
            return points
        left, right, bottom, top = self.extent
        middle, size = np.array([[left + right], [bottom + top]]) / 2, max(right - left, top - bottom)
        reach = np.nan_to_num(np.hypot(*np.diff(points)))
        jumps = reach > np.ptp(self.projection.x_limits) / 8
        near = np.abs(points - middle).max(axis=0) < size
        kept = ~jumps & (near[1:] | near[:-1])  # segments; a PDF would otherwise carry the whole world
        ends = np.append(kept, False) | np.append(False, kept)
        return np.insert(points[:, ends], np.flatnonzero(~np.append(kept, False)[ends]) + 1, np.nan, axis=1)

    def _ticks(self) -> tuple[np.ndarray, np.ndarray]:
        if self.encircles:
            return np.arange(-60, 90, 30 if self.north - self.south > 90 else 15), np.arange(-180, 180, 60)
        return _round_values(*self.box[:2]), _round_values(*self.box[2:])

    def _label(self, ax: Axes, sides: str) -> None:
        south, _, west, east = self.box
        # A label at a corner would run into the next panel's.
        meridians = self.meridians[np.abs(self.meridians - (west + east) / 2) < 0.43 * (east - west)]
        marks = [(degrees(y, "SN"), [west, west + 0.01], [y, y]) for y in self.parallels if "left" in sides]
        marks += [(degrees(x, "WE"), [x, x], [south, south + 0.01]) for x in meridians if "bottom" in sides]
        for text, longitude, latitude in marks:
            edge, inside = self._project(np.array(longitude), np.array(latitude), split=False).T
            # Just beyond the rim, where the line would go on.
            outward = (edge - inside) / np.hypot(*(edge - inside))
            offset = outward * [2.5 + 2 * len(text), 6.5]
            style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 6, "color": MUTED}
            Axes.annotate(
                ax,
                text,
                tuple(edge),
                tuple(offset),
                textcoords="offset points",
                annotation_clip=False,
                **style,
            )


def view_of(grid: Grid, projection: Any = None) -> View:
    return MapView(grid, projection) if grid.geographic and min(grid.shape) > 1 else View(grid)


def cells_at(grid: Grid, latitude: np.ndarray, longitude: np.ndarray, reach: float = 1.0) -> np.ndarray:
    """The flat number of the cell at each place, or -1. The outer cells stretch `reach` times as far."""
    known = np.isfinite(latitude) & np.isfinite(longitude)
    latitude, longitude = np.where(known, latitude, 0), np.where(known, longitude, 0)
    if grid.regular:
        middle = (grid.x[0] + grid.x[-1]) / 2
        where = []
        for axis, values in ((grid.y, latitude), (grid.x, (longitude - middle + 180) % 360 - 180 + middle)):
            edges = cell_edges(axis)
            low, high = axis[[0, -1]] + reach * (edges[[0, -1]] - axis[[0, -1]])
            known &= (values >= low) & (values <= high)
            where.append(np.searchsorted(edges[1:-1], values))
        return np.where(known, where[0] * grid.x.size + where[1], -1)
    from scipy.spatial import KDTree

    centres = on_sphere(*grid.places)
    sizes = np.sqrt(sum(np.square(np.gradient(centres, axis=axis)).sum(axis=-1) for axis in (0, 1))).ravel()
    placed = np.flatnonzero(np.isfinite(centres).all(axis=-1))
    tree = KDTree(centres.reshape(-1, 3)[placed], balanced_tree=False, compact_nodes=False)
    distance, nearest = tree.query(on_sphere(latitude, longitude), distance_upper_bound=np.nanmax(sizes))
    cells = placed[nearest.clip(max=placed.size - 1)]
    return np.where(known & np.isfinite(distance) & ~(distance > 0.6 * reach * sizes[cells]), cells, -1)


def _longitude_range(longitude: np.ndarray) -> tuple[float, float]:
    """The west and east ends of the shortest arc that holds all the longitudes."""
    values = np.unique(longitude[np.isfinite(longitude)].round(2) % 360)
    gaps = np.diff(values, append=values[0] + 360)
    east = float(values[gaps.argmax()])
    return east - 360 + float(gaps.max()), east


def _round_values(low: float, high: float) -> np.ndarray:
    step = next((step for step in _STEPS if (high - low) / step <= 4.5), _STEPS[-1])
    return step * np.arange(np.floor(low / step) + 1, np.ceil(high / step))
