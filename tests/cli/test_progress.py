import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from rich.console import Console

from climapred import progress


@pytest.fixture
def notebook(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr(progress, "console", Console(force_jupyter=True))
    InteractiveShell.instance()
    with capture_output() as captured:
        yield captured
    InteractiveShell.clear_instance()


@pytest.mark.filterwarnings("error")
def test_a_notebook_shows_one_bar_and_then_clears_it(notebook, monkeypatch):
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    with progress.bar("Training", 4) as update:
        update(advance=1)
        update(advance=1)
    first, second, last = notebook.outputs
    assert ("25%" in first.data["text/html"], "50%" in second.data["text/html"]) == (True, True)
    assert (first.update, second.update, last.update, last.data) == (False, True, True, {"text/plain": ""})


def test_quick_work_leaves_nothing_in_a_notebook(notebook, monkeypatch):
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 3600)
    with progress.bar("Training", 4) as update:
        update(advance=4)
    assert (notebook.outputs, notebook.stdout, notebook.stderr) == ([], "", "")
