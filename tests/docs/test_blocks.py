"""Runs every block of the README, the manual and `--help`, against stand-ins."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr

import climapred as cp
from climapred import settings
from climapred.cli import app, main
from climapred.forecasting.job import Job
from climapred.training.options import Options
from tests.docs import pages

# These are followed from top to bottom, so they get no results to begin with, and none is cleared away.
WALKS = ("README.md", "getting-started.md", "weatherbench.md")
# Installs, test runs, schedulers, real hosts, and the measurements, which take minutes each.
SKIPPED = re.compile(
    r"(pip|conda|micromamba|git|curl|wget|sbatch|systemctl|crontab|jupyter|pytest|ruff|mypy|lint-imports|\.ci/run)\b"
    r"|python3? -m venv|(\.|source) \.venv|python3? (-m )?pipelines[./](?P<script>\w+)"
)
OUTPUT = re.compile(r'--out (\S+)|(?:save|write|to_zarr)\([^\n]*"([^"\n]+\.(?:zarr|safetensors))"')
DEFAULT_OUTPUTS = {"train": "model.safetensors", "forecast": "forecast.zarr"}

# Frames are cut down, as budgets and networks are.
TEXTS = {page.name: page.read_text("utf-8").replace("#64x64", "#8x8") for page in pages.PAGES}
TEXTS |= {f"{name} --help": inspect.cleandoc(app[name].help) for name in app if not name.startswith("-")}
BLOCKS = {name: found for name, text in TEXTS.items() if (found := pages.blocks(text, name))}


def clear(paths):
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def outputs(text):
    return ["".join(groups) for groups in OUTPUT.findall(text)]


def commands(block):
    for line in block.text.replace("\\\n", " ").splitlines():
        for command in shlex.join(shlex.split(line, comments=True)).split(" '&&' "):
            if command := command.removeprefix(".venv/bin/"):
                yield command


def run_shell(block, walk, capsys):
    for command in commands(block):
        if skipped := SKIPPED.match(command):
            assert not skipped["script"] or (pages.ROOT / f"pipelines/{skipped['script']}.py").exists(), (
                command
            )
            continue
        words = shlex.split(command)
        assert words[0] in ("climapred", "torchrun"), f"{block.where}: no rule for `{command}`"
        arguments = words[words.index("climapred") + 1 :]
        if block.excused or words[0] == "torchrun":
            app.parse_args(arguments, exit_on_error=False)
            continue
        if not walk:
            clear(
                outputs(command)
                or [DEFAULT_OUTPUTS[name] for name in arguments[:1] if name in DEFAULT_OUTPUTS]
            )
        assert main(arguments) == 0, f"{block.where}: {command}\n{capsys.readouterr().err}"
        assert all(Path(path).exists() for path in outputs(command)), command


def check_settings(path):
    settings.read(path, Job if re.search("^out:", path.read_text(), re.M) else Options)


@pytest.mark.parametrize("name", BLOCKS)
def test_the_examples_run(name, desk, tmp_path, capsys):
    walk = name in WALKS
    desk("inputs" if walk else "results")
    names = {"__name__": "__main__"} | ({} if walk else {"cp": cp, "np": np, "torch": torch, "xr": xr})
    for block in BLOCKS[name]:
        if block.language == "python":
            code = compile(block.text, block.where, "exec")
            if not block.excused:
                clear([] if walk else outputs(block.text))
                exec(code, names)
        elif block.language == "yaml":
            (tmp_path / "block.yaml").write_text(block.text)
            check_settings(tmp_path / "block.yaml")
        elif block.language != "text":
            assert block.language in ("sh", ""), f"{block.where}: tag it sh, python, yaml or text"
            run_shell(block, walk, capsys)


@pytest.mark.parametrize("path", sorted(pages.ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_a_settings_file_to_copy_is_valid_with_its_optional_lines_too(path, tmp_path):
    check_settings(path)
    (tmp_path / "all.yaml").write_text(re.sub(r"^# (?=[a-z_]+: )", "", path.read_text(), flags=re.M))
    check_settings(tmp_path / "all.yaml")
