"""Shuffled windows from a record that is larger than memory.

The record is cut into pieces between its chunks. Many places in it are read forwards at once, and each piece
leaves its last frames for the next, so a chunk is read about once an epoch. The windows of a pool of pieces
are shuffled together while a thread reads the next pool. Nothing forks.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

Item = TypeVar("Item")

_PIECE_BYTES = 2_000_000
_POOL_BYTES = 1_000_000_000  # a larger pool shuffles no better, and delays the first batch
_FIRST_POOL_BYTES = 32_000_000
_RUN_PIECES = 16  # only the first piece of a run reads its neighbour's last chunk again


class Source(Protocol):
    """The part of a record that streaming needs."""

    memory: int
    frame_bytes: int

    def edges(self, least: int) -> np.ndarray: ...
    def load(self, frames: np.ndarray) -> np.ndarray: ...


class _Pool(NamedTuple):
    starts: np.ndarray
    rows: np.ndarray  # where each start lies in `values`
    values: np.ndarray


def prefetched(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, while a thread prepares the next one. Its errors are raised here."""
    iterator = iter(items)
    with ThreadPoolExecutor(1, thread_name_prefix="climapred-prefetch") as thread:
        pending = thread.submit(next, iterator, None)
        while (item := pending.result()) is not None:
            pending = thread.submit(next, iterator, None)
            yield item


def windows(
    record: Source, starts: np.ndarray, offsets: np.ndarray, batch: int, rng: np.random.Generator | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of `(starts, values)`. All are full but the last."""
    held: list[tuple[np.ndarray, np.ndarray]] = []
    missing = batch
    for pool in prefetched(_pools(record, starts, offsets, rng)):
        at = 0
        while at < len(pool.starts):
            chosen = slice(at, at + missing)
            held.append((pool.starts[chosen], pool.values[pool.rows[chosen, None] + offsets]))
            at, missing = at + missing, missing - len(held[-1][0])
            if not missing:
                yield _joined(held)
                held, missing = [], batch
    if held:
        yield _joined(held)


def _joined(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    starts, values = zip(*parts, strict=True)
    return parts[0] if len(parts) == 1 else (np.concatenate(starts), np.concatenate(values))


def _pools(
    record: Source, starts: np.ndarray, offsets: np.ndarray, rng: np.random.Generator | None
) -> Iterator[_Pool]:
    if not len(starts):
        return
    back, ahead = int(offsets.min()), int(offsets.max())
    reach = ahead - back
    # Alive at once: a pool that is ending, one beginning, and one being read, of which reading makes copies.
    room = max(1, min(record.memory // 6, _POOL_BYTES) // record.frame_bytes)
    edges = record.edges(max(1, reach, min(room // 16, _PIECE_BYTES // record.frame_bytes)))
    # A window belongs to the piece that holds its last frame.
    members = np.split(starts, np.searchsorted(starts + ahead, edges[1:-1]))
    pieces = np.flatnonzero([len(member) for member in members])
    sizes = np.diff(edges) + reach
    order = pieces if rng is None else _shuffled(pieces, max(1, room // int(sizes[pieces].mean())), rng)
    waiting = set(order.tolist())
    tails: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for group in _groups(order, sizes, room, _FIRST_POOL_BYTES // record.frame_bytes):
        chosen = np.concatenate([members[piece] for piece in group])
        frames = _covered(chosen + back, reach + 1)
        following = [piece + 1 for piece in group if piece + 1 in waiting and piece + 1 not in group]
        wanted = {piece: np.arange(members[piece][0] + back, edges[piece]) for piece in following}
        frames = np.union1d(frames, np.concatenate([frames[:0], *wanted.values()]))
        values = _load(record, frames, [tails.pop(piece) for piece in group if piece in tails])
        tails |= {piece: (tail, values[np.searchsorted(frames, tail)]) for piece, tail in wanted.items()}
        waiting -= set(group)
        chosen = chosen if rng is None else rng.permutation(chosen)
        yield _Pool(chosen, np.searchsorted(frames, chosen + back) - back, values)
        del values


def _shuffled(pieces: np.ndarray, lanes: int, rng: np.random.Generator) -> np.ndarray:
    """Runs of neighbouring pieces in random order, `lanes` of them advancing side by side."""
    first = rng.integers(1, min(_RUN_PIECES, len(pieces)) + 1)
    runs = np.split(pieces, np.arange(first, len(pieces), _RUN_PIECES))
    turns, clocks = np.empty(len(pieces)), rng.random(lanes)
    for index in rng.permutation(len(runs)):
        lane, run = clocks.argmin(), runs[index]
        turns[np.searchsorted(pieces, run)] = clocks[lane] + np.arange(len(run))
        clocks[lane] += len(run)
    return pieces[np.argsort(turns)]


def _groups(order: np.ndarray, sizes: np.ndarray, room: int, first: int) -> Iterator[list[int]]:
    """The pieces of each pool, ascending. Pools start small and double, so the first batch comes soon."""
    group: list[int] = []
    size, limit = 0, min(room, max(1, first))
    for piece in order.tolist():
        if group and size + sizes[piece] > limit:
            yield sorted(group)
            group, size, limit = [], 0, min(room, 2 * limit)
        group.append(piece)
        size += sizes[piece]
    yield sorted(group)


def _covered(firsts: np.ndarray, length: int) -> np.ndarray:
    """Every frame of the windows that begin at ascending `firsts`, once."""
    new = np.minimum(np.diff(firsts, append=firsts[-1] + length), length)
    return np.repeat(firsts - (np.cumsum(new) - new), new) + np.arange(new.sum())


def _load(record: Source, frames: np.ndarray, tails: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The values of `frames`, of which `tails` are already at hand."""
    if not tails:
        return record.load(frames)
    values = np.empty((len(frames), *tails[0][1].shape[1:]), np.float32)
    unread = np.ones(len(frames), bool)
    for tail, held in tails:
        rows = np.searchsorted(frames, tail)
        values[rows], unread[rows] = held, False
    values[unread] = record.load(frames[unread])
    return values
