"""`climapred run`."""

import datetime
import json
import logging
from pathlib import Path
from typing import Literal

from climapred.errors import ClimapredError

log = logging.getLogger(__name__)


def run(job: Path, /, *, log_format: Literal["text", "json"] = "text", now: str | None = None) -> None:
    """Do one cycle of a scheduled job: forecast what is new or was missed, draw maps, and score.

    The exit status is 0 when done, 75 to try again later (input absent, stale or blank, or the store
    locked), and 2 when a person is needed.

    ```sh
    climapred run job.yaml
    climapred run job.yaml --log-format json
    ```

    Parameters
    ----------
    job
        The job file. It needs `data`, `model` and `out`; paths in it are relative to it.
    log_format
        Timestamped lines of text, or one JSON object a line. Both go to standard error.
    now
        Run as if it were this UTC time, and ignore later input.
    """
    from climapred.forecasting import jobs

    handlers = logging.getLogger("climapred").handlers
    for handler in handlers:
        handler.setFormatter(_Lines(log_format))
    logging.getLogger("py.warnings").handlers = handlers
    logging.captureWarnings(True)
    try:
        jobs.run(job, now=now)
    except ClimapredError:
        raise
    except Exception as error:
        log.exception("The cycle failed unexpectedly.")  # with a time, and as JSON if that was asked for
        raise SystemExit(1) from error
    finally:
        logging.captureWarnings(False)


class _Lines(logging.Formatter):
    def __init__(self, form: str) -> None:
        super().__init__()
        self.form = form

    def format(self, record: logging.LogRecord) -> str:
        time = f"{datetime.datetime.fromtimestamp(record.created, datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
        message = super().format(record).removeprefix("Error: ")
        if self.form == "json":
            return json.dumps({"time": time, "level": record.levelname.lower(), "message": message})
        return f"{time} {record.levelname:<7} {message}"
