"""A node's buffers."""

from collections.abc import Collection
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from netcdc.buffers import Bytes

IV = tuple[int, int]  # A function and a file. Other buffers go by the same two numbers.
Buffers = dict[IV, Bytes]  # One that is absent is empty.
EMPTY: Bytes = np.empty(0, np.uint8)


class Kind(IntEnum):
    SLICES = auto()  # Input, by wave. The function stands for the node that read it.
    VALUES = auto()  # IVs, by wave and batch.
    BLOCKS = auto()  # What a round reduced, by round and block.
    STATIC = auto()  # Changes to static data, on their way to the next round's holders.
    PARTS = auto()  # The output. Each buffer goes by its position and its function.


class BufferSet(NamedTuple):
    """Names the buffers that one exchange moves."""

    owner: int  # The operation that made them.
    kind: Kind
    major: int = 0
    minor: int = 0


class Store:
    """Only the event loop's thread may use it. A set exists from its first use until its drop."""

    def __init__(self) -> None:
        self._sets: dict[BufferSet, Buffers] = {}

    def __len__(self) -> int:
        return len(self._sets)

    def __getitem__(self, name: BufferSet) -> Buffers:
        return self._sets.setdefault(name, {})

    def column(self, name: BufferSet, file: int) -> list[Bytes]:
        """The set's buffers for one file, in the order of their functions."""
        buffers = self._sets.get(name, {})
        return [buffers[iv] for iv in sorted(iv for iv in buffers if iv[1] == file)]

    def pop_column(self, name: BufferSet, file: int) -> list[Bytes]:
        buffers = self._sets.get(name, {})
        return [buffers.pop(iv) for iv in sorted(iv for iv in buffers if iv[1] == file)]

    def pop(self, name: BufferSet) -> Buffers:
        return self._sets.pop(name, {})

    def names(self, owner: int, kinds: Collection[Kind]) -> list[BufferSet]:
        return sorted(name for name in self._sets if name.owner == owner and name.kind in kinds)

    def drop(self, owner: int, kinds: Collection[Kind], major: int | None = None) -> None:
        for name in self.names(owner, kinds):
            if major in (None, name.major):
                del self._sets[name]


def joined(buffers: list[Bytes]) -> Bytes:
    """The buffers end to end. A single one is not copied."""
    return buffers[0] if len(buffers) == 1 else np.concatenate([EMPTY, *buffers])
