"""The largest inputs that are accepted. Each lies well above what real jobs bring."""

from climapred.errors import SettingsError

GRID_CELLS = 30_000_000  # a global 0.05-degree grid has 26 million
LEAD_STEPS = 20_000  # over two years of hourly steps
WINDOW_STEPS = 1_000  # history, and horizon
MEMBERS = 1_000
SETTINGS_BYTES = 1_000_000


def check_count(name: str, value: int, limit: int) -> None:
    """Refuse a count below one or past its limit."""
    if not 1 <= value <= limit:
        raise SettingsError(f"{name} is {value:,}, but must be between 1 and {limit:,}.")
