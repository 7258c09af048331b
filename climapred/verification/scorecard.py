"""Weighted sums that add across chunks. Roots and ratios are left to `metrics`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

Key = tuple[str, str]  # (model, statistic)
SHARED = ""  # stands for the model in statistics of the truth alone


@dataclass(frozen=True)
class Scorecard:
    """Float64 sums on `(row, column, place)`.

    A row is one lead of one bin of start times; `rows` holds their ascending numbers. A place is a region or
    a cell. Each statistic takes one column, or one for each rank, threshold or wavenumber.
    """

    rows: np.ndarray
    columns: dict[Key, slice]
    sums: np.ndarray

    @classmethod
    def zeros(cls, rows: np.ndarray, widths: dict[Key, int], places: int) -> Self:
        ends = np.cumsum(list(widths.values())).tolist()
        columns = {key: slice(end - widths[key], end) for key, end in zip(widths, ends, strict=True)}
        return cls(np.unique(rows), columns, np.zeros((np.unique(rows).size, ends[-1], places)))

    @classmethod
    def total(cls, cards: Sequence[Self]) -> Self:
        """The sum of cards with the same columns."""
        rows = np.unique(np.concatenate([card.rows for card in cards]))
        total = cls(rows, cards[0].columns, np.zeros((rows.size, *cards[0].sums.shape[1:])))
        for card in cards:
            total.add(card.rows, card.sums)
        return total

    def __add__(self, other: Self) -> Self:
        return self.total([self, other])

    def add(self, rows: np.ndarray, sums: np.ndarray) -> None:
        """Add `sums` to `rows` in place. A row may come more than once."""
        where = np.searchsorted(self.rows, rows)
        if len(set(where.tolist())) == where.size:
            self.sums[where] += sums
        else:
            np.add.at(self.sums, where, sums)

    def add_to(self, key: Key, rows: np.ndarray, sums: np.ndarray) -> None:
        """Add to one statistic of `rows`, with no copy. What is the same in each row may be given once."""
        own = self.sums[:, self.columns[key]]
        each = np.broadcast_to(sums, (rows.size, *own.shape[1:]))
        for where, values in zip(np.searchsorted(self.rows, rows).tolist(), each, strict=True):
            own[where] += values

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The sums of `rows`; zero for those that nothing was added to."""
        where = np.searchsorted(self.rows, rows).clip(max=self.rows.size - 1)
        taken = self.sums[where]
        taken[self.rows[where] != rows] = 0
        return taken

    def split(self, sums: np.ndarray) -> dict[Key, np.ndarray]:
        """`sums`, on `(..., column, place)`, by statistic."""
        return {key: sums[..., columns, :] for key, columns in self.columns.items()}
