"""Progress bars, on terminals and in notebooks only. Everything else goes through `logging`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

REDRAW_SECONDS = 0.5  # in a notebook, where work that ends sooner leaves no output at all

console = Console(stderr=True)


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Yield an `update(completed=, advance=, description=)` function for a bar that vanishes at the end."""
    progress = Progress(
        console=console, transient=True, disable=console.is_jupyter or not console.is_terminal
    )
    task = progress.add_task(description, total=total)
    with _in_notebook(progress) if console.is_jupyter else _on_terminal(progress) as redraw:

        def update(**changes: Any) -> None:
            progress.update(task, **changes)
            redraw()

        yield update


@contextmanager
def _on_terminal(progress: Progress) -> Iterator[Callable[[], None]]:
    with progress:  # redraws by itself
        yield lambda: None


@contextmanager
def _in_notebook(progress: Progress) -> Iterator[Callable[[], None]]:
    """Draws into an ordinary output, because rich's own live display needs ipywidgets."""
    from IPython.display import DisplayHandle

    output, drawn, shown = DisplayHandle(), time.monotonic(), False

    def redraw() -> None:
        nonlocal drawn, shown
        if time.monotonic() - drawn >= REDRAW_SECONDS:
            (output.update if shown else output.display)(progress.make_tasks_table(progress.tasks))
            drawn, shown = time.monotonic(), True

    try:
        yield redraw
    finally:
        if shown:
            output.update({"text/plain": ""}, raw=True)
