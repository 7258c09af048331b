import sys

import pytest

if sys.platform != "linux":
    pytest.skip("the fault checks fork, and kill with POSIX signals", allow_module_level=True)

from climapred.forecasting.store import write
from tests.forecasting import faults
from tests.forecasting.models import held


def test_death_at_every_write_of_an_append_leaves_all_or_nothing(tmp_path):
    assert faults.break_every_write(tmp_path, "append", "death") > 20


@pytest.mark.parametrize("fault", ["death", "error", "full disk"])
@pytest.mark.parametrize("change", faults.CHANGES)
def test_a_fault_at_a_write_leaves_all_or_nothing_and_the_next_run_completes(tmp_path, change, fault):
    assert faults.break_every_write(tmp_path, change, fault, sample=2, seed=len(change + fault)) == 2


def test_a_hindcast_killed_at_random_moments_loses_nothing_and_resumes(tmp_path):
    assert len(faults.kill_at_random(tmp_path, kills=5)) == 5


def test_four_racing_writers_store_each_start_once(tmp_path):
    faults.race(tmp_path, rounds=2)


@pytest.mark.parametrize("largest", [100, 1000])
def test_half_written_files_never_reach_the_store(tmp_path, largest):
    faults.cut_writes_short(tmp_path, largest)


def test_a_reader_finds_only_whole_forecasts_while_a_writer_appends(tmp_path):
    path = faults.fresh(tmp_path, [2])
    forecasts = [faults.made([start]) for start in range(3, 20)]
    writer = faults.started(lambda: [write(forecast, path) for forecast in forecasts] and 0)
    while writer.is_alive():
        found = held(path, faults.DATA)
        assert found == list(range(2, 2 + len(found)))
    assert faults.finished(writer) == 0
    assert held(path, faults.DATA) == list(range(2, 20))
