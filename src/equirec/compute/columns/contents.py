"""A file's bytes, read and counted on threads."""

import ctypes
import io
import mmap
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from equirec.arrays import Ints
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks

_BLOCK = 2**23
_MADV_HUGEPAGE = 14


class Census(NamedTuple):
    """What some bytes hold. `quotes` has those of `"` and `'` that occur."""

    line_feeds: int
    is_ascii: bool
    has_nul: bool
    quotes: str


def take_census(content: bytes) -> Census:
    """In one pass over memory, where a search for each kind of byte would take one."""
    data = np.frombuffer(content, np.uint8)
    blocks = map_blocks(lambda a, b: _count(data[a:b]), len(data), _BLOCK)
    line_feeds, high, nul, double, single = map(sum, zip((0,) * 5, *blocks, strict=True))
    return Census(line_feeds, not high, bool(nul), '"' * bool(double) + "'" * bool(single))


def has_padded_numbers(content: bytes, delimiter: str) -> bool:
    """Whether any cell starts as `007`, `+7` or ` 7` do, which an integer would not remember."""
    data, mark = np.frombuffer(content, np.uint8), ord(delimiter)
    found = map_blocks(lambda a, b: _has_padding(data[a : b + 2], mark), len(data), _BLOCK)
    return content[:1] in b"0+ \t" or any(found)


def read_bytes(path: Path) -> bytes:
    """As `Path.read_bytes`, which spends most of its time on getting small pages of memory."""
    if (size := path.stat().st_size) <= _BLOCK or sys.platform != "linux":
        return path.read_bytes()
    # A BytesIO that alone holds its bytes lends them, and gives them back, without a copy.
    held = io.BytesIO(bytes(size))
    with path.open("rb") as file, held.getbuffer() as buffer:
        _ask_for_large_pages(buffer)
        sizes = map_blocks(lambda a, b: os.preadv(file.fileno(), [buffer[a:b]], a), size, _BLOCK)
    # A file that was cut meanwhile would end in zeros.
    return held.getvalue() if sum(sizes) == size else path.read_bytes()


def _ask_for_large_pages(buffer: memoryview) -> None:
    """As NumPy does for its arrays. It is advice, which the system may ignore."""
    start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
    ctypes.CDLL(None).madvise(page, ctypes.c_size_t(len(buffer)), _MADV_HUGEPAGE)


@kernel
def _count(data: Ints) -> tuple[int, bool, bool, bool, bool]:
    """The line feeds, and whether there is a byte beyond ASCII, a NUL, a `"` and a `'`."""
    line_feeds, high, nul, double, single = 0, False, False, False, False
    for start in range(0, len(data), 2**14):
        # Sums of 16 bits take few vector lanes.
        some, piece = np.uint16(0), data[start : start + 2**14]
        for place in range(len(piece)):
            byte = piece[place]
            some = np.uint16(some + np.uint16(byte == 10))
            high, nul = high | (byte > 127), nul | (byte == 0)
            double, single = double | (byte == 34), single | (byte == 39)
        line_feeds += int(some)
    return line_feeds, high, nul, double, single


@kernel
def _has_padding(data: Ints, delimiter: int) -> bool:
    """It has no branch, so that it vectorises."""
    found, mark = False, np.uint8(delimiter)
    for place in range(len(data) - 2):
        before, first, second = data[place], data[place + 1], data[place + 2]
        is_zero = (first == 48) & (second >= 48) & (second <= 57)
        is_sign = ((first == 43) | (first == 32) | (first == 9)) & (first != mark)
        found |= ((before == mark) | (before == 10)) & (is_zero | is_sign)
    return found
