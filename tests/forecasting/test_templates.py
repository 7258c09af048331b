"""The scheduler templates, run with stand-ins for climapred and for Slurm."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def stand_in(name, status=0):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "{name} $*"\nexit {status}\n')
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return stand_in


@pytest.mark.parametrize(("status", "mailed"), [(0, False), (75, False), (2, True)])
def test_cron_logs_every_cycle_and_mails_only_when_a_person_is_needed(tmp_path, stand_in, status, mailed):
    command = (PIPELINES / "climapred.cron").read_text().splitlines()[-1].split(maxsplit=5)[5]
    assert "%" not in command  # cron would end the command there
    places = {"CLIMAPRED": stand_in("climapred", status), "FOLDER": str(tmp_path)}
    result = subprocess.run(["sh", "-c", command], env=os.environ | places, capture_output=True, check=True)
    assert bool(result.stdout) == mailed
    assert (tmp_path / "job.log").read_text() == f"climapred run {tmp_path}/job.yaml\n"


@pytest.mark.parametrize(("status", "reported"), [(0, 0), (75, 0), (2, 2)])
def test_the_slurm_cycle_queues_the_next_one_whatever_happens(stand_in, status, reported):
    stand_in("sbatch"), stand_in("climapred", status)
    command = ["bash", PIPELINES / "job.sbatch", "job.yaml"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["sbatch", "climapred"]
    assert result.returncode == reported


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units(tmp_path, stand_in):
    units = [tmp_path / name for name in ("climapred.service", "climapred.timer")]
    for unit in units:
        text = (PIPELINES / unit.name).read_text()
        unit.write_text(text.replace("/opt/climapred/bin/climapred", stand_in("climapred")))
    result = subprocess.run(
        ["systemd-analyze", "verify", *units], capture_output=True, text=True, check=False
    )
    assert "climapred" not in result.stderr
    assert result.returncode == 0
