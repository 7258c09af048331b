"""The variables that are known by name: their aliases, units and physical bounds."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

GRAVITY = 9.80665


class Known(NamedTuple):
    """What is known of a variable. `aliases` are separated by spaces; WeatherBench 2's name comes first."""

    long_name: str
    units: str
    standard_name: str
    aliases: str
    low: float = -math.inf
    high: float = math.inf


_SURFACE = {
    "t2m": Known(
        "2 m temperature", "K", "air_temperature", "2m_temperature 2t tas temperature_2m tmp2m var_2t"
    ),
    "d2m": Known("2 m dew point", "K", "dew_point_temperature", "2m_dewpoint_temperature 2d tdps"),
    "skt": Known("Skin temperature", "K", "surface_temperature", "skin_temperature"),
    "sst": Known("Sea surface temperature", "K", "sea_surface_temperature", "sea_surface_temperature tos"),
    "u10": Known(
        "10 m eastward wind", "m s-1", "eastward_wind", "10m_u_component_of_wind 10u uas u10m wind_u_10m"
    ),
    "v10": Known(
        "10 m northward wind", "m s-1", "northward_wind", "10m_v_component_of_wind 10v vas v10m wind_v_10m"
    ),
    "u100": Known("100 m eastward wind", "m s-1", "eastward_wind", "100m_u_component_of_wind 100u u100m"),
    "v100": Known("100 m northward wind", "m s-1", "northward_wind", "100m_v_component_of_wind 100v v100m"),
    "si10": Known("10 m wind speed", "m s-1", "wind_speed", "10m_wind_speed 10si sfcwind", 0),
    "msl": Known(
        "Mean sea level pressure",
        "Pa",
        "air_pressure_at_mean_sea_level",
        "mean_sea_level_pressure psl slp mslp prmsl",
    ),
    "sp": Known("Surface pressure", "Pa", "surface_air_pressure", "surface_pressure ps"),
    "tp": Known(
        "Total precipitation", "m", "lwe_thickness_of_precipitation_amount", "total_precipitation", 0
    ),
    "tp6h": Known(
        "Precipitation in 6 hours",
        "m",
        "lwe_thickness_of_precipitation_amount",
        "total_precipitation_6hr tp06",
        0,
    ),
    "tp12h": Known(
        "Precipitation in 12 hours",
        "m",
        "lwe_thickness_of_precipitation_amount",
        "total_precipitation_12hr",
        0,
    ),
    "tp24h": Known(
        "Precipitation in 24 hours",
        "m",
        "lwe_thickness_of_precipitation_amount",
        "total_precipitation_24hr",
        0,
    ),
    "pr": Known(
        "Precipitation rate",
        "kg m-2 s-1",
        "precipitation_flux",
        "mean_total_precipitation_rate prate mtpr",
        0,
    ),
    "tcc": Known("Total cloud cover", "1", "cloud_area_fraction", "total_cloud_cover clt", 0, 1),
    "tcwv": Known(
        "Total column water vapour",
        "kg m-2",
        "atmosphere_mass_content_of_water_vapor",
        "total_column_water_vapour prw",
        0,
    ),
    "tisr": Known(
        "Incident solar radiation at the top of the atmosphere",
        "J m-2",
        "",
        "toa_incident_solar_radiation",
        0,
    ),
    "siconc": Known("Sea ice cover", "1", "sea_ice_area_fraction", "sea_ice_cover", 0, 1),
    "lsm": Known("Land-sea mask", "1", "land_area_fraction", "land_sea_mask sftlf", 0, 1),
    "orography": Known("Surface height", "m", "surface_altitude", "orog"),
    "inflow": Known("Inflow", "", "", "", 0),
    "outflow": Known("Outflow", "", "", "", 0),
}
# These take their short name only with a pressure level: a bare `temperature` could be anything.
_ALOFT = {
    "z": Known("Geopotential", "m2 s-2", "geopotential", "geopotential gh zg hgt geopotential_height"),
    "t": Known("Temperature", "K", "air_temperature", "temperature ta"),
    "u": Known("Eastward wind", "m s-1", "eastward_wind", "u_component_of_wind ua uwnd"),
    "v": Known("Northward wind", "m s-1", "northward_wind", "v_component_of_wind va vwnd"),
    "w": Known("Vertical velocity", "Pa s-1", "lagrangian_tendency_of_air_pressure", "vertical_velocity wap"),
    "q": Known("Specific humidity", "1", "specific_humidity", "specific_humidity hus shum", 0),
    "r": Known("Relative humidity", "%", "relative_humidity", "relative_humidity hur rhum", 0),
    "vo": Known("Relative vorticity", "s-1", "atmosphere_relative_vorticity", "vorticity"),
    "pv": Known("Potential vorticity", "K m2 kg-1 s-1", "ertel_potential_vorticity", "potential_vorticity"),
}
_SURFACE_NAMES, _ALOFT_NAMES = (
    {alias: name for name, known in table.items() for alias in (name, *known.aliases.split())}
    for table in (_SURFACE, _ALOFT)
)

# For each canonical unit: other spellings and units, by the (scale, offset) that converts them.
_CELSIUS = "degc degreec degreesc celsius degreecelsius degreescelsius °c"
_CONVERSIONS: dict[str, dict[tuple[float, float], str]] = {
    "K": {
        (1, 0): "degk kelvin kelvins degreek degreesk degreekelvin degreeskelvin",
        (1, 273.15): f"{_CELSIUS} c",
        (5 / 9, 459.67 * 5 / 9): "degf degreef degreesf fahrenheit degreefahrenheit degreesfahrenheit °f f",
    },
    "Pa": {(1, 0): "pascal pascals", (100, 0): "hpa mb mbar millibar millibars", (1000, 0): "kpa"},
    "m s-1": {(1, 0): "m/s meters/second", (1 / 3.6, 0): "km/h kmh-1", (1852 / 3600, 0): "kt knot knots"},
    "m2 s-2": {(1, 0): "m2/s2", (GRAVITY, 0): "m gpm meters metres", (10 * GRAVITY, 0): "dam"},
    "m": {(1, 0): "meters metres gpm", (1e-3, 0): "mm kgm-2 kg/m2"},
    "kg m-2 s-1": {
        (1, 0): "kg/m2/s mm/s mms-1",
        (1 / 3600, 0): "mm/h mm/hr mmh-1",
        (1 / 86400, 0): "mm/day mm/d mmday-1 mmd-1",
    },
    "kg m-2": {(1, 0): "kg/m2 mm"},
    "J m-2": {(1, 0): "j/m2"},
    "Pa s-1": {(1, 0): "pa/s"},
    "1": {
        (1, 0): "(0-1) 0-1 fraction proportion kgkg-1 kg/kg",
        (1e-2, 0): "% percent",
        (1e-3, 0): "g/kg gkg-1",
    },
    "%": {(1, 0): "percent", (100, 0): "1 (0-1) fraction"},
}


def listed(variables: str | Sequence[str] | None) -> list[str]:
    """The names in `t2m`, `t2m,z500` or a list of these, each once."""
    given = [variables] if isinstance(variables, str) else variables or ()
    return list(dict.fromkeys(name.strip() for text in given for name in text.split(",")))


def short_name(name: str) -> str:
    """`t2m` for `2m_temperature` or `tas`, `z500` for `geopotential_500`. An unknown name is kept."""
    if name.lower() in _SURFACE_NAMES:
        return _SURFACE_NAMES[name.lower()]
    aloft = split_level(name)
    return at_level(*aloft) if aloft else name


def split_level(name: str) -> tuple[str, float] | None:
    """`("z", 500)` for `z500` or `geopotential_500hPa`; None for any other kind of name."""
    match = re.fullmatch(r"([a-z_]+?)_?(\d+(?:\.\d+)?)(hpa)?", name.lower())
    if not match or match[1] not in _ALOFT_NAMES or name.lower() in _SURFACE_NAMES:
        return None
    hpa = float(match[2])
    return (_ALOFT_NAMES[match[1]], hpa) if match[3] or _is_plain_level(hpa) else None


def at_level(name: str, hpa: float) -> str:
    """The name of a variable on one pressure level."""
    # u100 is the wind at 100 m, so the wind at 100 hPa needs its unit.
    short = f"{_ALOFT_NAMES.get(name.lower(), name)}{hpa:g}"
    return f"{short}hPa" if short in _SURFACE or not _is_plain_level(hpa) else short


def _is_plain_level(hpa: float) -> bool:
    """Whether a bare number reads as a pressure: WRF's T2 is two metres up, and Z20 is an ocean depth."""
    return 50 <= hpa <= 1000 and hpa % 5 == 0


def known(name: str) -> Known | None:
    """What is known of a variable, under any of its names."""
    if aloft := split_level(name):
        entry = _ALOFT[aloft[0]]
        return entry._replace(long_name=f"{entry.long_name} at {aloft[1]:g} hPa")
    return _SURFACE.get(short_name(name))


def bounds(name: str) -> tuple[float, float]:
    """The lowest and highest value that the variable can take, in its canonical unit."""
    if entry := known(name):
        return entry.low, entry.high
    is_rain = re.fullmatch(r"rain(fall)?|precip(itation)?|prcp", name.lower())
    return (0 if is_rain else -math.inf), math.inf


def is_traffic(name: str) -> bool:
    """Whether the variable counts vehicles or people, and so follows the local clock and the week."""
    return short_name(name) in ("inflow", "outflow")


def conversion(units: str, canonical: str) -> tuple[float, float] | None:
    """The `(scale, offset)` that takes `units` to a canonical unit, or None if there is none."""
    spelling = _plain(units)
    if spelling == _plain(canonical):
        return 1, 0
    options = _CONVERSIONS.get(canonical, {})
    return next((change for change, spellings in options.items() if spelling in spellings.split()), None)


def _plain(units: str) -> str:
    return re.sub(r"[\s_*^.]", "", units.lower())
