"""Hash partitioning for jobs whose keys are Python objects.

A key's hash picks its bucket, and a table gives each bucket to a function. A buffer is a run of
pages in order of bucket, so a reduce merges its pieces lazily, one bucket at a time.
"""

import heapq
import struct
from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from netcdc import residency
from netcdc.buffers import Bytes
from netcdc.jobs.arrays import order_of_small
from netcdc.jobs.job import SAMPLE_BYTES, Setting
from netcdc.jobs.keyvalue.keys import hashes

Table = Sequence[int]  # The function of each bucket.
Encoder = Callable[[list[Any], list[Any]], Iterable[bytes]]  # From keys and values to pages.

OBJECT_GROWTH = 32  # Python objects can take this many times the room of their msgpack.

_HEADER = struct.Struct("<II")  # Bucket and length.
_FEWEST_BUCKETS, _MOST_BUCKETS = 4, 256  # For each function.
_BUCKET_INPUT = 16 << 10  # Of a small input, the bytes that earn each function another bucket.
_BLOCK = 4 << 20
# A batch of every file is under way at once, as IVs, as messages sent and as messages received.
_COPIES_OF_A_BATCH = 3


def even_table(setting: Setting, sample: str) -> Table:
    """The few keys of a small input would not repay many pages.

    The number of buckets grows with the input: slowly at first, and then with its cube, so that an
    input of SAMPLE_BYTES or more has the most.
    """
    size = max(setting.input_size, len(sample.encode()))
    slowly = _FEWEST_BUCKETS + size // _BUCKET_INPUT
    quickly = _MOST_BUCKETS * size**3 // SAMPLE_BYTES**3
    buckets = min(max(slowly, quickly), _MOST_BUCKETS)
    return array("I", range(setting.functions)) * buckets


def balanced_table(
    table: Table, keys: Sequence[Any], weights: Sequence[int], unseen: float
) -> Table:
    """A table as long as `table` that shares out the weight of these keys, heaviest first.

    Every bucket also weighs `unseen`, so that those which the sample missed are spread too.
    """
    buckets = (hashes(keys)[0] % np.uint64(len(table))).astype(np.intp)
    loads = np.bincount(buckets, weights, len(table)) + unseen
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
    offset = 0
    while offset < len(buffer):
        bucket, length = _HEADER.unpack_from(buffer.data, offset)
        offset += _HEADER.size + length
        residency.trim()
        yield bucket, buffer.data[offset - length : offset]


def scatter(
    keys: Collection[Any], values: Iterable[Any], table: Table, encode: Encoder, seed: int = 0
) -> list[deque[bytes]]:
    """For each function, the pages that `encode` makes from each bucket's keys and values.

    The keys are frozen and distinct. They go in order of their hash, so the order in which they
    were found does not matter.
    """
    shared, own = hashes(list(keys), seed)
    buckets = shared % np.uint64(len(table))
    order = np.argsort(own)
    order = order[order_of_small(buckets[order])]
    keys_in_order = np.fromiter(keys, object, len(keys))[order]
    values_in_order = np.fromiter(values, object, len(keys))[order]
    bounds = np.searchsorted(buckets[order], np.arange(len(table) + 1, dtype=np.uint64)).tolist()
    made: list[deque[bytes]] = [deque() for _ in range(max(table) + 1)]
    for bucket, (start, stop) in enumerate(pairwise(bounds)):
        if start < stop:
            some = keys_in_order[start:stop].tolist(), values_in_order[start:stop].tolist()
            for contents in encode(*some):
                made[table[bucket]].append(page(bucket, contents))
    return made


def batches(made: list[deque[bytes]], setting: Setting) -> Iterator[list[bytes]]:
    """Empties each function's pages into one or more batches that are small enough to exchange.

    Full batches are alike in every file, so that the terms of a coded sum have like lengths.
    """
    limit = max(1, setting.memory // (_COPIES_OF_A_BATCH * setting.files))
    # Pages of one large value overshoot a share. Every function should still get one, to be coded.
    most = max(limit, setting.memory * setting.functions // max(setting.files, len(made)) // 4)
    while sum(sum(map(len, waiting)) for waiting in made) > limit and sum(map(len, made)) > 1:
        share, room, batch = limit / sum(map(bool, made)), most, []
        for waiting in made:
            taken, size = [], 0
            while waiting and size < min(share, room):
                taken.append(waiting.popleft())
                size += len(taken[-1])
            batch.append(b"".join(taken))
            room -= size
        yield batch
        if not any(made):
            return
    batch = [b"".join(waiting) for waiting in made]
    made.clear()
    yield batch


def merge(pieces: Iterable[Bytes]) -> Iterator[tuple[int, list[memoryview]]]:
    """Each bucket with its pages, in the order of the pieces."""
    merged = heapq.merge(*[pages(piece) for piece in pieces if len(piece)], key=itemgetter(0))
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
