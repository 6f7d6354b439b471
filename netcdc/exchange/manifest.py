"""Lengths and digests of buffers, as workers report them and receivers check them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from netcdc import residency
from netcdc.buffers import Bytes, digest

ENTRY = np.dtype([("length", "<i8"), ("digest", "<u8")])

Manifest = NDArray[np.void]  # Entries by function and file. An entry of zeros is an empty buffer.


def describe(buffers: Iterable[Bytes]) -> bytes:
    entries = [(len(buffer), digest([buffer])) for buffer in residency.Trimming(buffers)]
    return np.array(entries, ENTRY).tobytes()


def describe_lengths(buffers: Iterable[Bytes]) -> bytes:
    """For buffers that are not sent, and so need no digest."""
    return np.array([(len(buffer), 0) for buffer in buffers], ENTRY).tobytes()


def entries(described: bytes) -> Manifest:
    return np.frombuffer(described, ENTRY)


def blank(functions: int, files: int) -> Manifest:
    return np.zeros((functions, files), ENTRY)
