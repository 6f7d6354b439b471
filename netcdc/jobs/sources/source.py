"""What every source of input offers, and how files are shared among slices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from netcdc.buffers import Bytes
from netcdc.jobs.sources.extents import Extent

BLOCKS_PER_SLICE = 1024


class Source(ABC):
    """Every record is in exactly one of `count` slices, which depend on the input alone."""

    size: int  # In bytes.

    @abstractmethod
    def read(self, index: int, count: int) -> Bytes:
        """Slice `index` of `count`. Any thread may call this."""

    @abstractmethod
    def sample(self) -> Bytes:
        """A small slice, spread over the whole input."""

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""


class DealtFiles(Source):
    """Files are dealt, not cut: block i of the input goes to slice i mod count.

    Every slice then looks like the whole input, so the terms of a coded sum have like lengths even
    if the input is sorted.
    """

    def __init__(self, extents: list[Extent]) -> None:
        self._extents = extents
        self.size = sum(map(len, extents))

    def close(self) -> None:
        self._extents = []

    def _deal(self, index: int, count: int, block: int) -> Iterator[tuple[Extent, range]]:
        """Each extent with the offsets in it of this slice's blocks, which have `block` bytes."""
        dealt = 0
        for extent in self._extents:
            first = extent.start + (index - dealt) % count * block
            if first < extent.stop:
                yield extent, range(first, extent.stop, count * block)
            dealt += -(-len(extent) // block)


def share(total: int, index: int, count: int) -> range:
    """Part `index` of `total` items that are cut into `count` even parts."""
    return range(total * index // count, total * (index + 1) // count)
