"""Stopping, resuming and training as a team, through the command line."""

import os
import signal
import socket
import subprocess
import sys

import pytest
import torch

import climapred as cp
from climapred.cli import main
from climapred.errors import Interrupted
from climapred.training import sizing
from climapred.training.loop import Trainer
from tests.records import folding, weather

SETTINGS = """
history: 2
horizon: 1
epochs: 2
network: {dim: 16, heads: 2, head_dim: 8, hidden: 16, blocks: 2, dropout: %s, drop_path: 0}
recipe: {batch: 5}
"""


@pytest.fixture
def command(tmp_path):
    folding(120).to_netcdf(tmp_path / "data.nc")

    def build(out, dropout):
        (tmp_path / "run.yaml").write_text(SETTINGS % dropout)
        files = {"--data": "data.nc", "--config": "run.yaml", "--out": out}
        return ["train", *(part for flag, name in files.items() for part in (flag, str(tmp_path / name)))]

    return build


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(command, tmp_path, monkeypatch, number):
    assert main(command("unbroken", 0.1)) == 0
    step, taken = Trainer._step, []

    def interrupted(self, *batch):
        taken.append(self.state.step)
        if self.state.step in (6, 27):
            os.kill(os.getpid(), number)
        step(self, *batch)

    monkeypatch.setattr(Trainer, "_step", interrupted)
    assert main(command("broken", 0.1)) == 128 + number
    assert main([*command("broken", 0.1), "--seed", "1"]) == 2
    assert [main(command("broken", 0.1)) for _ in range(2)] == [128 + number, 0]
    assert taken == list(range(len(taken)))
    assert cp.load(tmp_path / "broken").identity == cp.load(tmp_path / "unbroken").identity
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_run_resumes_at_its_own_size_on_a_faster_machine(tmp_path, monkeypatch):
    ds, step = weather(400, shape=(24, 48)), Trainer._step
    options = {"epochs": 0.1, "recipe": {"corrects": "persistence"}}
    unbroken = cp.train(ds, **options)
    options["checkpoint"] = tmp_path / "run.checkpoint"
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "_step", lambda *all: (step(*all), os.kill(os.getpid(), signal.SIGTERM)))
        cp.train(ds, **options)

    monkeypatch.setattr(sizing, "_SIZES", sizing._SIZES[3:])
    monkeypatch.setattr(sizing, "batch", lambda *_: 32)
    with pytest.raises(cp.ClimapredError, match="differs in network settings"):
        cp.train(ds, network={"dim": 32}, **options)
    assert cp.train(ds, **options).identity == unbroken.identity


def test_a_place_that_cannot_be_written_is_refused_before_training(command, monkeypatch, capsys):
    monkeypatch.delattr(Trainer, "run")
    assert main(command("data.nc/model.safetensors", 0)) == 2
    assert "data.nc is no folder that can be written to" in capsys.readouterr().err


def test_two_processes_under_torchrun_equal_one(command, tmp_path):
    exact = ["--device", "cpu", "--precision", "float32"]  # bf16 rounds each share of a batch differently
    assert main([*command("alone", 0), *exact]) == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={port}", "-m", "climapred"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run([*launch, *command("team", 0), *exact], check=True, timeout=200, env=os.environ | loopback)
    alone, team = (cp.load(tmp_path / name) for name in ("alone", "team"))
    assert alone.record["score"] < alone.record["curve"][0]["val"]
    torch.testing.assert_close(
        dict(team.core.named_parameters()), dict(alone.core.named_parameters()), atol=5e-3, rtol=0
    )
    assert team.record["score"] == pytest.approx(alone.record["score"], rel=1e-3)
