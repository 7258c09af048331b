import collections
import threading

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import climapred as cp
from climapred.data import chunking
from climapred.data.record import Record
from tests.records import weather


def numbered(steps, sequences=1):
    """Each frame holds its own number; the static field holds -1."""
    values = np.arange(sequences * steps, dtype="f4").reshape(sequences, steps, 1, 1) + np.zeros((2, 3), "f4")
    ds = xr.Dataset({"a": (("sequence", "time", "y", "x"), values), "b": (("y", "x"), -np.ones((2, 3)))})
    return cp.open(ds.squeeze())


def counted(ds, chunk):
    """`ds` behind dask, and how often each chunk has been read."""
    reads = collections.Counter()

    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    data = da.from_array(ds.a.values, (chunk, -1, -1))
    return ds.assign(a=ds.a.copy(data=data.map_blocks(read, meta=data._meta))), reads


@given(
    sequences=st.sampled_from([1, 3]),
    chunks=st.tuples(st.sampled_from([3, 7, 40]), st.integers(1, 2)),
    memory=st.sampled_from([1, 2000, 10**6]),
    batch=st.integers(1, 20),
    offsets=st.sampled_from([[0], [-3, -2, -1, 0, 1, 2], [-3, 0, 2]]),
    keep=st.sampled_from([0.1, 1]),
    seed=st.none() | st.integers(0, 9),
)
def test_windows_give_each_start_once_with_its_own_frames(
    sequences, chunks, memory, batch, offsets, keep, seed
):
    record = Record(
        numbered(40, sequences).chunk(dict(zip(["time", "sequence"][:sequences], chunks, strict=False))),
        ["a", "b"],
        memory,
    )
    starts = np.arange(3, 40 * sequences - 2)
    starts = starts[np.random.default_rng(1).random(len(starts)) < keep]
    batches = list(record.windows(starts, np.array(offsets), batch, seed))
    seen, values = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    np.testing.assert_array_equal(seen if seed is None else np.sort(seen), starts)
    np.testing.assert_array_equal(values[:, :, 0, 1, 2], seen[:, None] + offsets)
    assert (values[:, :, 1] == -1).all()
    assert {len(chosen) for chosen, _ in batches[:-1]} <= {batch}


@given(
    frames=st.sets(st.integers(0, 59), max_size=40), memory=st.sampled_from([200, 10**6]), lazy=st.booleans()
)
def test_any_frames_are_read_in_order(frames, memory, lazy):
    ds, frames = numbered(12, 5), np.array(sorted(frames), int)
    record = Record(ds.chunk(sequence=2, time=5) if lazy else ds, ["b", "a"], memory)
    np.testing.assert_array_equal(record.read(frames)[:, 1, 0, 0], frames)
    assert [value for _, block in record.blocks(frames) for value in block[:, 1, 0, 0]] == frames.tolist()


@pytest.mark.parametrize("share", [3, 10])
def test_streaming_shuffles_by_seed_and_reads_each_chunk_about_once(share):
    ds, reads = counted(numbered(6000), 100)
    record = Record(ds, ["a"], ds.a.nbytes // share)

    def epoch(seed):
        batches = record.windows(np.arange(11, 5988), np.arange(-11, 13), 32, seed)
        return np.concatenate([starts for starts, _ in batches])

    order = epoch(0)
    assert record.resident is None
    assert 60 <= reads.total() <= 66
    assert np.mean(np.diff(order) == 1) < 0.05
    np.testing.assert_array_equal(order, epoch(0))
    assert not np.array_equal(order, epoch(1))


def test_a_record_that_fits_is_read_once():
    ds, reads = counted(numbered(1000), 100)
    record = Record(ds, ["a"], "1MB")
    for seed in range(2):
        list(record.windows(np.arange(999), np.arange(2), 32, seed))
    assert reads.total() == 10


def test_reading_the_latest_frames_reads_only_their_chunk():
    ds, reads = counted(numbered(1000), 100)
    Record(cp.open(ds), ["a"]).read(np.arange(996, 1000))
    assert reads.total() == 1


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_files_stream_for_two_epochs_and_leave_no_thread(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 5000)
    ds, path = weather(200), tmp_path / f"a.{suffix}"
    ds.to_netcdf(path) if suffix == "nc" else ds.chunk(time=20).to_zarr(path, zarr_format=2)
    record = Record(cp.open(path), ["t2m"], 30_000)
    record.read(np.arange(3))
    for seed in range(2):
        for starts, values in record.windows(np.arange(199), np.arange(2), 16, seed):
            np.testing.assert_array_equal(values[:, 1, 0], ds.t2m.values[starts + 1])
    abandoned = record.windows(np.arange(199), np.arange(2), 16, 0)
    next(abandoned)
    abandoned.close()
    assert not [thread for thread in threading.enumerate() if "prefetch" in thread.name]


def test_a_read_error_reaches_the_training_loop(tmp_path):
    weather(200).to_netcdf(tmp_path / "a.nc")
    record = Record(cp.open(tmp_path), ["t2m"], 10_000)
    (tmp_path / "a.nc").unlink()
    with pytest.raises(cp.DataError, match=r"a\.nc"):
        list(record.windows(np.arange(199), np.arange(2), 16, 0))


@pytest.mark.parametrize(
    ("memory", "size"), [("4GB", 4e9), ("1.5 GiB", 1.5 * 2**30), ("500m", 5e8), (2e9, 2e9)]
)
def test_a_budget_is_read_as_people_write_it(memory, size):
    assert Record(weather(2), ["t2m"], memory).memory == size


@pytest.mark.parametrize("memory", ["4", "GB", "lots", "4 parsecs", 0, -1])
def test_an_unclear_budget_is_refused(memory):
    with pytest.raises(cp.SettingsError, match="amount of memory"):
        Record(weather(2), ["t2m"], memory)
