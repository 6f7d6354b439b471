"""Files as numbered blocks, each of which reads back as it was when added or raises."""

import os
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from netcdc.buffers import Bytes
from netcdc.jobs.files import blaming
from netcdc.jobs.sources.state import changed

INDEX_BYTES_PER_BLOCK = 16
# An open file keeps its content when it is renamed or deleted. Those beyond are opened anew.
MAX_OPEN = 64
_MAX_BUFFERS = 1024  # IOV_MAX.


@dataclass(frozen=True)
class _Extent:
    path: str
    descriptor: int | None
    shift: int  # From a position among the blocks to an offset in the file.


class Blocks:
    """Blocks lie end to end, and a position counts bytes from the first. Any thread may read.

    Files are read and not mapped: a mapped file that is cut kills the process, and its pages count
    as the process's memory.
    """

    def __init__(self) -> None:
        self._extents: list[_Extent] = []
        self._firsts: list[int] = []  # Each extent's first block.
        self._bounds, self._digests = array("q", [0]), array("Q")

    def __len__(self) -> int:
        return len(self._digests)

    @property
    def size(self) -> int:
        return self._bounds[-1]

    def begin_file(self, path: str, descriptor: int, offset: int, keep_open: bool = False) -> None:
        """The blocks that are added next lie in this file, from `offset` on."""
        kept = None
        if keep_open or len(self._extents) < MAX_OPEN:
            kept = os.dup(descriptor)
            weakref.finalize(self, os.close, kept)
        self._extents.append(_Extent(path, kept, offset - self.size))
        self._firsts.append(len(self))

    def add(self, data: memoryview, ends: Sequence[int]) -> None:
        position = self.size
        self._bounds.extend([position + end for end in ends])
        self._digests.extend([xxh3_64_intdigest(data[a:b]) for a, b in pairwise([0, *ends])])

    def digest_from(self, first: int) -> int:
        """One digest of the blocks from number `first` on."""
        return xxh3_64_intdigest(memoryview(self._digests)[first:].cast("B"))

    def lengths(self, numbers: range) -> list[int]:
        bounds = self._bounds
        return [bounds[number + 1] - bounds[number] for number in numbers]

    def read(self, groups: Sequence[range]) -> list[Bytes]:
        """The blocks of each group, joined. Neighbours take one system call, in whatever group."""
        joined = []
        targets: dict[int, memoryview] = {}
        for numbers in groups:
            ends = np.cumsum([0, *self.lengths(numbers)]).tolist()
            joined.append(np.empty(ends[-1], np.uint8))
            view = joined[-1].data
            targets.update(zip(numbers, [view[a:b] for a, b in pairwise(ends)], strict=True))
        firsts = self._firsts
        for after, in_file in groupby(sorted(targets), lambda n: bisect_right(firsts, n)):
            extent = self._extents[after - 1]
            with _descriptor(extent) as descriptor:
                for run in _runs(list(in_file)):
                    views = [targets[number] for number in run]
                    count = os.preadv(descriptor, views, self._bounds[run.start] + extent.shift)
                    is_whole = count == self._bounds[run.stop] - self._bounds[run.start]
                    digests = array("Q", map(xxh3_64_intdigest, views))
                    if not is_whole or digests != self._digests[run.start : run.stop]:
                        raise changed(extent.path)
        return joined

    def read_between(self, start: int, stop: int) -> Bytes:
        """The bytes between two positions."""
        first = bisect_right(self._bounds, start) - 1
        [data] = self.read([range(first, bisect_right(self._bounds, stop - 1))])
        return data[start - self._bounds[first] : stop - self._bounds[first]]


@contextmanager
def _descriptor(extent: _Extent) -> Iterator[int]:
    with blaming(extent.path):
        if extent.descriptor is not None:
            yield extent.descriptor
        else:
            with open(extent.path, "rb", buffering=0) as file:
                yield file.fileno()


def _runs(numbers: list[int]) -> Iterator[range]:
    """Ascending numbers as ranges of consecutive ones."""
    start = stop = numbers[0]
    for number in numbers:
        if number != stop or stop - start == _MAX_BUFFERS:
            yield range(start, stop)
            start = number
        stop = number + 1
    yield range(start, stop)
