"""The one representation of bulk data: a flat array of bytes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Buffer = bytes | bytearray | memoryview | NDArray[Any]


def as_bytes(buffer: Buffer) -> Bytes:
    """View `buffer` as flat bytes, copying only an array that is not contiguous."""
    if isinstance(buffer, np.ndarray):
        return np.ascontiguousarray(buffer).ravel().view(np.uint8)
    return np.frombuffer(buffer, np.uint8)


def read_only(data: Bytes) -> Bytes:
    view = data.view()
    view.setflags(write=False)
    return view


def digest(buffers: Iterable[Bytes]) -> int:
    """A 64-bit digest of the concatenation. It catches accidents; sealing stops forgeries."""
    state = xxhash.xxh3_64()
    for buffer in buffers:
        state.update(buffer.data)
    return state.intdigest()
