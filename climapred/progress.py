"""Progress bars, on terminals and in notebooks only. Everything else goes through `logging`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

console = Console(stderr=True)


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Yield an `update(completed=, advance=, description=)` function for a bar that vanishes at the end."""
    shown = console.is_terminal or console.is_jupyter
    with Progress(console=console, transient=True, disable=not shown) as progress:
        task = progress.add_task(description, total=total)
        yield lambda **changes: progress.update(task, **changes)
