"""What every source of input offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from netcdc.buffers import Bytes


class Source(ABC):
    """Every record is in exactly one of `count` slices. Any thread may read."""

    size: int  # In bytes, as the records travel. For generated input it is an estimate.

    @abstractmethod
    def read(self, index: int, count: int) -> Bytes:
        """Slice `index` of `count`."""

    def read_several(self, indices: Sequence[int], count: int) -> list[Bytes]:
        """Different slices, which can cost less together than one by one."""
        return [self.read(index, count) for index in indices]

    @abstractmethod
    def sample(self) -> Bytes:
        """A small slice, spread over the whole input."""

    def beginnings(self) -> list[str] | None:
        """How each text file begins, if that is known."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""


def share(total: int, index: int, count: int) -> range:
    """Part `index` of `total` items that are cut into `count` even parts."""
    return range(total * index // count, total * (index + 1) // count)
