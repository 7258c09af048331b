"""The `climapred` command: a thin layer over the Python functions.

Command modules import the library inside their functions, so that `--help` stays quick.
"""

import importlib
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from climapred.errors import ClimapredError, Interrupted

COMMANDS = ("forecast", "train", "score", "plot", "inspect", "fetch", "prepare", "run")

app = App(
    name="climapred",
    help="From your own gridded data to a trained, verified forecast. Try: `climapred forecast --var t2m`",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _order, _name in enumerate(COMMANDS):
    app.command(getattr(importlib.import_module(f"climapred.cli.{_name}"), _name), sort_key=_order)


class _Stderr(logging.Handler):
    """Looks standard error up for each line, because a progress bar stands in for it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    log = logging.getLogger("climapred")
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    try:
        app(arguments, exit_on_error=False)
    except CycloptsError:
        return ClimapredError.exit_status  # cyclopts has printed the cause
    except ClimapredError as error:
        log.error("Error: %s", error)
        return error.exit_status
    except Interrupted as stop:
        log.error("%s", stop)
        return stop.exit_status
    except KeyboardInterrupt:
        return 130
    return 0
