"""Thresholds: rain above a depth, frost below a temperature."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from climapred.errors import SettingsError, unknown
from climapred.variables import short_name

Thresholds = float | str | Sequence[float | str] | Mapping[str, Any]

_TESTS = {">=": np.greater_equal, "<=": np.less_equal, ">": np.greater, "<": np.less}


@dataclass(frozen=True)
class Event:
    """A value that lies on one side of a threshold."""

    side: str
    threshold: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        # In the data's own precision, so that a stored 0.1 counts as reaching 0.1.
        return _TESTS[self.side](values, self.threshold)

    def __str__(self) -> str:
        return f"{self.side}{self.threshold:.12g}"


def by_variable(thresholds: Thresholds | None, variables: Sequence[str]) -> dict[str, tuple[Event, ...]]:
    """Read `0.001`, `<273.15`, `t2m<273.15`, a list of these, or a mapping from variable to them."""
    found: dict[str, dict[Event, None]] = {name: {} for name in variables}
    given: Mapping[str, Any] = (
        thresholds if isinstance(thresholds, Mapping) else {"": [] if thresholds is None else thresholds}
    )
    for owner, items in given.items():
        for item in map(str, [items] if np.ndim(items) == 0 else items):
            name, event = _parse(item)
            name = name or owner
            if name and name not in found and short_name(name) not in found:
                raise SettingsError(unknown("variable in a threshold", name, variables))
            if not name and len(found) > 1:
                raise SettingsError(
                    f"Say which variable the threshold {item} is for: '{variables[0]}{event}'."
                )
            found[name if name in found else short_name(name) if name else variables[0]][event] = None
    return {name: tuple(events) for name, events in found.items()}


def _parse(text: str) -> tuple[str, Event]:
    name, side, number = ["", ">=", *re.split(r"([<>]=?)", text, maxsplit=1)][-3:]
    try:
        value = float(number)
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise SettingsError(
            f"{text!r} is not a threshold. Write 't2m<273.15' or 'tp>=0.001', in the data's unit."
        )
    return name.strip(), Event(side, value)
