"""Errors that a user can act on. Each says what was found, what was needed and what to do."""

import difflib
from collections.abc import Iterable


class ClimapredError(Exception):
    """Bad input or settings. The command line prints the message, with no traceback."""

    exit_status = 2


class SettingsError(ClimapredError, ValueError):
    """An option, a keyword or a settings file is wrong."""


class DataError(ClimapredError):
    """The data cannot be read, or cannot serve the job."""


class ModelError(ClimapredError):
    """A model file cannot be read, or the model does not fit the data."""


class StoreError(ClimapredError):
    """An output cannot be written without harming what is there."""


class TryAgainLater(ClimapredError):
    """The input is not there yet, or another process holds the lock."""

    exit_status = 75


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work at a safe point."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal


def unknown(kind: str, found: object, choices: Iterable[object]) -> str:
    """A message for a name that is not among `choices`, with the nearest one."""
    names = [str(choice) for choice in choices]
    typed, lowered = str(found).lower(), {name.lower(): name for name in names}
    begun = [name for name in lowered if len(typed) > 2 and name.startswith(typed)]  # `var` is not `val`
    nearest = [
        lowered[name] for name in difflib.get_close_matches(typed, begun or lowered, 1, 0 if begun else 0.6)
    ]
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {kind} {found!r}.{hint} Choose from: {', '.join(names)}."
