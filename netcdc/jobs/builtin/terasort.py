"""Sorts 100-byte records by their first 10 bytes, as in the Sort Benchmark.

A map sorts its slice and cuts it at splitters from the sample. A reduce walks its sorted pieces
in ranges of keys, sorting one cache-sized batch at a time.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netcdc import residency
from netcdc.buffers import Bytes
from netcdc.jobs.arrays import run_starts
from netcdc.jobs.formats import Records
from netcdc.jobs.job import Context, Job, Round, Rounds, Setting
from netcdc.jobs.noise import random_bytes

RECORD = 100
KEY = 10
_BATCH = 8192  # Records. A batch and its sorted copy stay in a core's own cache.
_RUN = 64  # Records that a batch takes from each piece, at least, to repay the Python around it.

Positions = NDArray[np.intp]


def _keys(records: Bytes) -> NDArray[Any]:
    """A view of the keys as strings, which numpy compares as unsigned bytes."""
    return records[:, :KEY].view(f"S{KEY}")[:, 0]


def _order(records: Bytes) -> Positions:
    """The stable order of the records by key.

    numpy sorts plain integers with SIMD, far faster than it finds an order. So the position
    replaces the low bits of each key's first 8 bytes, and only ties look at the rest.
    """
    bits = len(records).bit_length()
    positions = np.uint64((1 << bits) - 1)
    heads = records[:, :8].view(">u8")[:, 0]
    packed = heads.astype(np.uint64)
    packed &= ~positions
    packed |= np.arange(len(records), dtype=np.uint64)
    packed.sort()
    ties = (packed[1:] ^ packed[:-1]) <= positions
    packed &= positions
    order = packed.view(np.intp)
    if ties.any():
        follows = np.append(False, ties)
        places = np.flatnonzero(follows | np.append(ties, False))
        tied = order[places]
        tails = records[:, 2:KEY].view(">u8")[:, 0][tied].astype(np.uint64)
        tails &= np.uint64((1 << bits + 16) - 1)
        runs = np.cumsum(~follows[places], dtype=np.uint64) - np.uint64(1)
        order[places] = tied[_order_within(runs, tails, bits + 16)]
    return order


def _order_within(runs: NDArray[np.uint64], tails: NDArray[np.uint64], tail_bits: int) -> Positions:
    bits = len(runs).bit_length()
    if int(runs[-1]).bit_length() + tail_bits + bits > 64:
        return np.lexsort((tails, runs))
    packed = (runs << np.uint64(tail_bits) | tails) << np.uint64(bits)
    packed |= np.arange(len(runs), dtype=np.uint64)
    packed.sort()
    return (packed & np.uint64((1 << bits) - 1)).view(np.intp)


def _sorted(records: Bytes) -> Bytes:
    return records.take(_order(records), axis=0, mode="clip")


def _sorted_keys(keys: Bytes) -> NDArray[Any]:
    return _keys(_sorted(np.ascontiguousarray(keys[:, :KEY])))


def _splitters(sample: Bytes, functions: int) -> tuple[bytes, list[float]]:
    """The keys at the sample's quantiles, and how much of each key's run lies below the cut."""
    if not len(sample):
        sample = np.zeros((1, RECORD), np.uint8)
    keys = _sorted_keys(sample)
    quantiles = np.arange(1, functions) * len(keys) / functions
    splitters = keys[quantiles.astype(np.intp)]
    low, high = keys.searchsorted(splitters, "left"), keys.searchsorted(splitters, "right")
    return splitters.tobytes(), ((quantiles - low) / (high - low)).tolist()


def _map(records: Bytes, context: Context) -> list[Bytes]:
    packed, shares = context.shared
    splitters = np.frombuffer(packed, f"S{KEY}")
    records = _sorted(records)
    keys = _keys(records)
    low, high = keys.searchsorted(splitters, "left"), keys.searchsorted(splitters, "right")
    cuts = low + np.rint((high - low) * np.array(shares)).astype(np.intp)
    return [records[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(records)])]


def _reduce(pieces: Sequence[Bytes], context: Context) -> Iterator[Bytes]:
    runs = [piece.reshape(-1, RECORD) for piece in pieces if len(piece)]
    if not runs:
        return
    batch = max(1, min(max(_BATCH, _RUN * len(runs)), context.setting.memory // (8 * RECORD)))
    if sum(map(len, runs)) <= batch:
        yield _sorted(np.concatenate(runs))
        return
    scratch = np.empty((0, RECORD), np.uint8)
    for starts, stops, one_key in _ranges(runs, batch):
        residency.trim()
        parts = [run[a:b] for run, a, b in zip(runs, starts, stops, strict=True) if a < b]
        if one_key or len(parts) < 2:
            yield from parts
            continue
        count = sum(stops) - sum(starts)
        if count > len(scratch):
            scratch = np.empty((count + count // 4, RECORD), np.uint8)
        yield _sorted(np.concatenate(parts, out=scratch[:count]))


def _ranges(runs: list[Bytes], batch: int) -> Iterator[tuple[list[int], list[int], bool]]:
    """Where each range of keys starts and stops in every run, and whether it is a single key.

    A range that needs sorting has at most about twice `batch` records.
    """
    stride = max(1, batch // (2 * len(runs)))
    sampled = [run[stride - 1 :: stride, :KEY].copy() for run in residency.Trimming(runs)]
    fences = _sorted_keys(np.concatenate(sampled))
    del sampled
    bounds = fences[batch // stride :: batch // stride]
    bounds = bounds[run_starts(bounds)]
    lows = np.empty((len(bounds), len(runs)), np.intp)
    highs = np.empty_like(lows)
    for column, keys in enumerate(map(_keys, residency.Trimming(runs))):
        lows[:, column] = keys.searchsorted(bounds, "left")
        highs[:, column] = keys.searchsorted(bounds, "right")
    starts = [0] * len(runs)
    for low, high, repeats in zip(lows, highs, (highs - lows).sum(axis=1), strict=True):
        yield starts, (starts := low.tolist()), False
        if repeats > batch // 2:
            yield starts, (starts := high.tolist()), True
    yield starts, [len(run) for run in runs], False


def _rounds(sample: Bytes, setting: Setting) -> Rounds:
    yield Round(_map, _reduce, _splitters(sample, setting.functions), "sort", last=True)


def _generate(start: int, stop: int, seed: int) -> Bytes:
    return random_bytes(seed, start * RECORD, stop * RECORD)


job = Job("terasort", Records(RECORD), _rounds, _generate, params=())
