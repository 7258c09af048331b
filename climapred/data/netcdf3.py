"""Whether a NetCDF 3 file is whole. Its library reads a missing end as zeros, and hides where values lie."""

import math
import os
from pathlib import Path
from typing import BinaryIO

from climapred.errors import DataError

_ITEM_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))  # by the format's number for a type


def check_length(path: str) -> None:
    """Refuse a NetCDF 3 file that has lost any part of a value. Other files pass."""
    with Path(path).open("rb") as file:
        if file.read(3) != b"CDF":
            return
        needed = _Header(file).end_of_values()
        size = file.seek(0, os.SEEK_END)
    if size < needed:
        raise DataError(f"{path} is cut short: it has {size:,} bytes of {needed:,}. Fetch it again.")


class _Header:
    """Reads the classic, 64-bit offset and 64-bit data formats, from their version byte on."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, version = file, file.read(1)[0]
        self._count_bytes, self._offset_bytes = (8 if version == 5 else 4), (4 if version == 1 else 8)

    def end_of_values(self) -> int:
        records, lengths = self._number(), []
        for _ in self._list():
            self._skip()
            lengths.append(self._number())
        self._skip_attributes()
        fixed: list[tuple[int, int]] = []  # where each begins, and its bytes
        growing: list[tuple[int, int]] = []
        for _ in self._list():
            self._skip()
            shape = [lengths[self._number()] for _ in range(self._number())]
            self._skip_attributes()
            size = _ITEM_BYTES[self._number(4)] * math.prod(filter(None, shape))
            self._number()  # the size again, which overflows at 4 GB
            (growing if 0 in shape else fixed).append((self._number(self._offset_bytes), size))
        # A record holds a step of each growing variable, padded to four bytes unless there is only one.
        stride = sum(size + (-size % 4 if len(growing) > 1 else 0) for _, size in growing)
        last = [(begin + (records - 1) * stride, size) for begin, size in growing if records]
        return max((begin + size for begin, size in fixed + last), default=0)

    def _number(self, size: int = 0) -> int:
        size = size or self._count_bytes
        if len(content := self._file.read(size)) < size:
            raise EOFError("it is cut short within its header")
        return int.from_bytes(content)

    def _list(self) -> range:
        self._number(4)  # what kind of list it is
        return range(self._number())

    def _skip(self, item_bytes: int = 1) -> None:
        size = item_bytes * self._number()
        self._file.seek(size + -size % 4, os.SEEK_CUR)

    def _skip_attributes(self) -> None:
        for _ in self._list():
            self._skip()
            self._skip(_ITEM_BYTES[self._number(4)])
