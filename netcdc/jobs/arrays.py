"""Numpy helpers for block jobs. Arrays are packed with their types and shapes, never pickled."""

import math
from typing import Any

import msgpack
import numpy as np
from numpy.typing import ArrayLike, NDArray

from netcdc.buffers import Buffer, Bytes, as_bytes

_ALIGNMENT = 8
_LENGTH_BYTES = 4


def refuse_mask(array: object) -> None:
    # np.ma takes long to import, and only a subclass can be a masked array.
    is_subclass = isinstance(array, np.ndarray) and type(array) is not np.ndarray
    if is_subclass and isinstance(array, np.ma.MaskedArray):
        raise TypeError("A masked array would lose its mask. Send its .data and .mask, or fill it.")


def pack_arrays(*arrays: ArrayLike) -> Bytes:
    """One buffer that `unpack_arrays` turns back into these arrays."""
    plain = [np.asarray(array) for array in arrays]
    for given, array in zip(arrays, plain, strict=True):
        refuse_mask(given)
        if array.dtype.hasobject or array.dtype.names:
            raise TypeError(f"An array of dtype {array.dtype} cannot be encoded.")
    header = msgpack.packb([(array.dtype.str, array.shape) for array in plain])
    parts = []
    for buffer in (len(header).to_bytes(_LENGTH_BYTES, "little") + header, *plain):
        part = as_bytes(buffer)
        parts += [part, np.zeros(-len(part) % _ALIGNMENT, np.uint8)]
    return np.concatenate(parts)


def unpack_arrays(buffer: Buffer) -> list[NDArray[Any]]:
    """Views of the arrays in `buffer`."""
    data = as_bytes(buffer)
    offset = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].data, "little")
    arrays = []
    for dtype, shape in msgpack.unpackb(data[_LENGTH_BYTES:offset].data):
        offset += -offset % _ALIGNMENT
        arrays.append(np.frombuffer(data.data, dtype, math.prod(shape), offset).reshape(shape))
        offset += arrays[-1].nbytes
    return arrays


def cuts(length: int, parts: int) -> list[int]:
    """The `parts` + 1 bounds that divide `length` items as evenly as possible."""
    return [length * part // parts for part in range(parts + 1)]


def run_starts(ordered: NDArray[Any]) -> NDArray[np.int64]:
    """Where each run of equal items begins. np.unique would sort again, and import numpy.ma."""
    begins = np.ones(len(ordered), bool)
    begins[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(begins)


def order_of_small(numbers: NDArray[Any]) -> NDArray[np.int64]:
    """The stable order of natural numbers. Narrowed to 16 bits or less, they get a radix sort."""
    return np.argsort(numbers.astype(np.min_scalar_type(numbers.max(initial=0))), kind="stable")
