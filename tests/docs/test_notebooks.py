import ast
import json
import os
import re
import tempfile
from pathlib import Path

import pytest
from IPython.core.formatters import DisplayFormatter

from tests.docs import pages, stand_ins

each_notebook = pytest.mark.parametrize("notebook", pages.NOTEBOOKS, ids=lambda path: path.name)


def shown(source, where, names):
    """Run a cell, and give the kinds of output that its last line shows."""
    module = ast.parse(source, where)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, where, "exec"), names)
    value = last and eval(compile(ast.Expression(last.value), where, "eval"), names)
    return set() if value is None else set(DisplayFormatter().format(value)[0])


@each_notebook
def test_a_notebook_runs_and_shows_what_it_has_stored(notebook, desk, tmp_path, monkeypatch):
    desk("inputs")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if shared := os.environ.get("CLIMAPRED_TEST_DATA"):
        stand_ins.use_real_inputs(tmp_path, pages.ROOT / Path(shared) / "data")
    names = {"__name__": "__main__"}
    for number, cell in enumerate(pages.cells(notebook, "code"), 1):
        results = [output["data"] for output in cell["outputs"] if output["output_type"] == "execute_result"]
        assert shown("".join(cell["source"]), f"{notebook.name}[{number}]", names) == set().union(*results)
    if "archive" in names:  # the week of the scheduled job, whose crash and late file must lose nothing
        assert names["archive"].init_time.dt.day.values.tolist() == list(range(13, 20))


@each_notebook
def test_a_notebook_is_small_and_shows_pictures_but_no_error_or_machine_path(notebook):
    outputs = [output for cell in pages.cells(notebook, "code") for output in cell["outputs"]]
    pictures = [
        output["data"].pop("image/png") for output in outputs if "image/png" in output.get("data", {})
    ]
    assert len(pictures) >= 2
    assert notebook.stat().st_size < 450_000
    assert not [
        output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"
    ]
    assert not re.findall(r"/(?:tmp|home|work|root|Users|var|usr|opt)/\S*", json.dumps(outputs))
