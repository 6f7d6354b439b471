"""Cutting, thinning and joining slices of input, always between records."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netcdc.buffers import Bytes, as_bytes
from netcdc.jobs.formats import BAND_HEADER, Array, Band, Format, Records
from netcdc.jobs.sources.source import share


def overhead(format: Format) -> int:
    """The bytes of a slice that are not records."""
    return BAND_HEADER.size if isinstance(format, Array) else 0


def cut(format: Format, data: Bytes, index: int, count: int) -> Bytes:
    """Part `index` of `count` consecutive parts, as a slice of its own."""
    if count == 1:
        return data
    if isinstance(format, Array):
        band = format.parse(data)
        rows = share(len(band.rows), index, count)
        return Band(band.rows[rows.start : rows.stop], band.start + rows.start, band.height).pack()
    starts = _record_starts(format, data)
    records = share(len(starts) - 1, index, count)
    return data[starts[records.start] : starts[records.stop]]


def thin(format: Format, data: Bytes, size: int) -> Bytes:
    """Records from all over the slice, of about `size` bytes in all."""
    step = -(-len(data) // size)
    if step <= 1:
        return data
    if isinstance(format, Array):
        band = format.parse(data)
        return replace(band, rows=band.rows[::step]).pack()
    if isinstance(format, Records):
        return as_bytes(format.parse(data)[::step])
    return as_bytes(b"".join(data.tobytes().splitlines(keepends=True)[::step]))


def join_samples(format: Format, samples: Sequence[bytes]) -> Bytes:
    if not isinstance(format, Array):
        return as_bytes(b"".join(samples))
    bands = [format.parse(as_bytes(sample)) for sample in samples]
    rows = [band.rows for band in bands if len(band.rows)] or [bands[0].rows]
    return Band(np.concatenate(rows), 0, bands[0].height).pack()


def _record_starts(format: Format, data: Bytes) -> Sequence[int]:
    """And where the last record ends."""
    if isinstance(format, Records):
        return range(0, len(data) + 1, format.size)
    return [0, *(np.flatnonzero(data == ord("\n")) + 1).tolist()]
