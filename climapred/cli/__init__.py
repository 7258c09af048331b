"""The `climapred` command: a thin layer over the Python functions.

Command modules import the library inside their functions, so that `--help` stays quick.
"""

import gc
import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from climapred import __version__
from climapred.errors import ClimapredError, Interrupted

COMMANDS = ("forecast", "train", "score", "plot", "inspect", "fetch", "prepare", "run", "benchmark", "import")

_HELP = """From your own gridded data to a trained, verified forecast.

```sh
climapred forecast --var t2m    # a bundled model and sample, offline
climapred forecast --var t2m --data era5/ --out first.zarr
climapred forecast --help
```
"""

app = App(
    name="climapred",
    help=_HELP,
    version=f"climapred {__version__}",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _order, _name in enumerate(COMMANDS):
    _module = importlib.import_module(f"climapred.cli.{_name}")
    # --truth takes all the words after it, so its commands show their arguments first.
    _usage = f"Usage: climapred {_name} {_module.USAGE}" if hasattr(_module, "USAGE") else None
    app.command(getattr(_module, _name.replace("import", "import_")), sort_key=_order, usage=_usage)
app.register_install_completion_command(help="Set up Tab completion in your shell's start-up file.")


class _Stderr(logging.Handler):
    """Looks standard error up for each line, because a progress bar stands in for it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def _advice(error: CycloptsError) -> str:
    """What is wrong with a command line, and one that is right."""
    cause = str(error)
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        cause = f"{error.unused_tokens[0]!r} belongs to no flag. Name its flag before it, or repeat the flag."
    if not error.command_chain or not (
        example := re.search(r"^ *(climapred .*)", app[error.command_chain[0]].help, re.M)
    ):
        return cause
    return f"{cause}\nFor example: {example[1]}\nFor more: climapred {error.command_chain[0]} --help"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    log = logging.getLogger("climapred")
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        log.error("Error: %s", _advice(error))
        return ClimapredError.exit_status
    except ClimapredError as error:
        log.error("Error: %s", error)
        return error.exit_status
    except Interrupted as stop:
        log.error("%s", stop)
        return stop.exit_status
    except KeyboardInterrupt:
        return 130
    return 0


def start() -> int:
    """`main`, for a process that ends with it."""
    # The collector otherwise walks torch's and pandas's objects again and again, as they load and at exit.
    gc.set_threshold(100_000, 20, 100)
    try:
        status = main()
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`. Python flushes once more at exit, which must go nowhere
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        gc.freeze()
