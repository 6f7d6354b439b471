"""Hash partitioning for jobs whose keys are Python objects.

A key's hash picks its bucket, and a table gives each bucket to a function. A buffer is a run of
pages in order of bucket, so a reduce merges its pieces lazily, one bucket at a time.
"""

import heapq
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from netcdc.buffers import Bytes
from netcdc.jobs.arrays import order_of_small
from netcdc.jobs.job import SAMPLE_BYTES
from netcdc.jobs.keyvalue import codec

Table = Sequence[int]  # The function of each bucket.

OBJECT_GROWTH = 32  # Python objects can take this many times the room of their msgpack.

_HEADER = struct.Struct("<II")  # Bucket and length.
_MOST_BUCKETS = 256  # For each function.
_BUCKET_INPUT = 16 << 10  # Of a short sample, the bytes that earn each function another bucket.
_BLOCK = 4 << 20


def even_table(functions: int, sample: str) -> Table:
    """A short sample is the whole input, whose few keys would not repay many pages.

    One near its full size may stand for an input of any size, and gets nearly the most buckets.
    """
    size = len(sample.encode())
    buckets = max(4 + size // _BUCKET_INPUT, _MOST_BUCKETS * size**3 // SAMPLE_BYTES**3)
    return list(range(functions)) * min(buckets, _MOST_BUCKETS)


def balanced_table(table: Table, keys: Sequence[Any], weights: Sequence[int]) -> Table:
    """A table as long as `table` that shares out the weight of these keys, heaviest first."""
    buckets = (codec.hashes(keys) % np.uint64(len(table))).astype(np.intp)
    # A bucket that the sample missed still counts, so that such buckets are spread too.
    loads = np.bincount(buckets, weights, len(table)) + 1
    functions = [(0.0, function) for function in sorted(set(table))]
    balanced = list(table)
    for bucket in np.argsort(-loads, kind="stable").tolist():
        load, balanced[bucket] = functions[0]
        heapq.heapreplace(functions, (load + loads[bucket], balanced[bucket]))
    return balanced


def page(bucket: int, contents: bytes | memoryview) -> bytes:
    return _HEADER.pack(bucket, len(contents)) + contents


def pages(buffer: Bytes) -> Iterator[tuple[int, memoryview]]:
    """Each page's bucket and contents."""
    data, offset = buffer.data, 0
    while offset < len(data):
        bucket, length = _HEADER.unpack_from(data, offset)
        offset += _HEADER.size + length
        yield bucket, data[offset - length : offset]


def scatter(
    keys: Collection[Any],
    values: Iterable[Any],
    table: Table,
    functions: int,
    encode: Callable[[list[Any], list[Any]], bytes],
) -> list[bytes]:
    """A buffer for each function, of pages that `encode` makes from a bucket's keys and values.

    The keys are distinct. They go in order of their hash, so the order in which they were
    found does not matter.
    """
    hashes = codec.hashes(list(keys))
    buckets = hashes % np.uint64(len(table))
    order = np.argsort(hashes)
    order = order[order_of_small(buckets[order])]
    keys_in_order = np.fromiter(keys, object, len(keys))[order]
    values_in_order = np.fromiter(values, object, len(keys))[order]
    bounds = np.searchsorted(buckets[order], np.arange(len(table) + 1, dtype=np.uint64)).tolist()
    buffers: list[list[bytes]] = [[] for _ in range(functions)]
    for bucket, (start, stop) in enumerate(pairwise(bounds)):
        if start < stop:
            contents = encode(
                keys_in_order[start:stop].tolist(), values_in_order[start:stop].tolist()
            )
            buffers[table[bucket]].append(page(bucket, contents))
    return [b"".join(buffer) for buffer in buffers]


def merge(pieces: Iterable[Bytes]) -> Iterator[tuple[int, list[memoryview]]]:
    """Each bucket with its pages, in the order of the pieces."""
    merged = heapq.merge(*map(pages, pieces), key=itemgetter(0))
    for bucket, found in groupby(merged, itemgetter(0)):
        yield bucket, [contents for _, contents in found]


def blocks(parts: Iterable[bytes], memory: int) -> Iterator[bytes]:
    """The parts joined into blocks that a map can decode within `memory`."""
    size = min(_BLOCK, memory // OBJECT_GROWTH)
    waiting, length = [], 0
    for part in parts:
        waiting.append(part)
        length += len(part)
        if length >= size:
            yield b"".join(waiting)
            waiting, length = [], 0
    if length:
        yield b"".join(waiting)
