import os
import socket

import dask.system
import distributed
import pytest
import xarray as xr

from climapred import cluster
from climapred.errors import SettingsError, StoreError, TryAgainLater
from climapred.forecasting import staging
from climapred.forecasting.rollout import forecast
from climapred.forecasting.store import write
from tests.forecasting import faults
from tests.forecasting.models import Drift, read
from tests.records import weather


class TestOnTwoWorkers:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        before = dict(os.environ)
        with cluster.engine(workers=2, device="cpu"):
            yield cluster.active_client()
        assert cluster.active_client() is None
        assert os.environ.get("OMP_NUM_THREADS") == before.get("OMP_NUM_THREADS")

    def test_workers_are_on_loopback_and_share_out_the_cores(self, client):
        threads = client.nthreads()
        assert len(threads) == 2
        assert all(address.startswith("tcp://127.0.0.1:") for address in [*threads, client.scheduler.address])
        assert sum(threads.values()) <= max(2, dask.system.CPU_COUNT)
        assert client.run(os.getenv, "OMP_NUM_THREADS") == {name: str(n) for name, n in threads.items()}

    def test_a_hindcast_by_a_schedulers_address_equals_that_of_one_process(self, client, tmp_path):
        data = weather(150)
        data.to_netcdf(tmp_path / "data.nc")
        with cluster.engine(scheduler=client.scheduler.address), distributed.get_task_stream() as stream:
            fc = forecast(tmp_path / "data.nc", Drift.on(data), init="2020", members=2)
            write(fc, tmp_path / "f.zarr")
            xr.testing.assert_equal(fc.compute(), read(tmp_path / "f.zarr"))
        assert sum(str(task["key"]).startswith("('write") for task in stream.data) == 5
        alone = forecast(data, Drift.on(data), init="2020", members=2).compute(scheduler="synchronous")
        xr.testing.assert_equal(read(tmp_path / "f.zarr"), alone)

    def test_a_killed_worker_changes_nothing_and_each_worker_gets_the_model_once(self, client, tmp_path):
        unpackings = faults.kill_a_worker(tmp_path)
        assert set(unpackings) == {1}


def test_a_worker_that_cannot_see_the_store_says_so(tmp_path):
    with pytest.raises(StoreError, match="mount at the same path"):
        staging._stage(None, [], [], 0, None, str(tmp_path / "elsewhere"))


def test_each_gpu_gets_one_worker(monkeypatch, tmp_path):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho GPU-a; echo GPU-b; echo GPU-c\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    specs = cluster.worker_specs(8, cluster.gpus())
    assert [spec["env"]["CUDA_VISIBLE_DEVICES"] for spec in specs] == ["GPU-a", "GPU-b", "GPU-c"]
    for visible, expected in {"2,0": ["2", "0"], "": [], "-1": []}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert cluster.gpus() == expected


def test_a_scheduler_that_does_not_answer_means_try_again_later(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(TryAgainLater, match="No dask scheduler answered"), cluster.engine(None, address):
            pass


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "between 1 and"),
        ({"workers": 2, "scheduler": "nonsense://"}, "only one"),
        ({"scheduler": "nonsense://"}, "tcp://HOST:PORT"),
        ({"scheduler": ""}, "tcp://HOST:PORT"),
    ],
)
def test_wrong_engine_options_are_refused(options, cause):
    with pytest.raises(SettingsError, match=cause), cluster.engine(**options):
        pass
