"""Files of binary records."""

import numpy as np

from netcdc.buffers import Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.files import chunks, open_input
from netcdc.jobs.noise import random_shares
from netcdc.jobs.sources.extents import Extent, Extents, is_worth_mapping
from netcdc.jobs.sources.source import BLOCKS_PER_SLICE, DealtFiles, Source

SAMPLE_RECORDS = 1 << 17  # Quantiles of this many keys cost about 0.5% padding.
MAX_SAMPLE_BYTES = 16 << 20


def open_records(paths: list[str], size: int, extents: Extents) -> Source:
    for path in paths:
        _add(path, size, extents)
    return _RecordFiles(extents.all(), size)


def _add(path: str, size: int, extents: Extents) -> None:
    with open_input(path, any_bytes=True) as file:
        if is_worth_mapping(file):
            length = len(extents.add_in_place(path, file))
        else:
            length = extents.add_copy(chunks(file))
    if length % size:
        raise InputError(
            f"The input {path} ends with a record cut short: {length % size} bytes at offset "
            f"{length - length % size}, where a record has {size}. Check that the file is whole."
        )


class _RecordFiles(DealtFiles):
    def __init__(self, extents: list[Extent], record: int) -> None:
        super().__init__(extents)
        self._record = record

    def read(self, index: int, count: int) -> Bytes:
        views: list[Bytes] = []
        block = max(1, self.size // self._record // (count * BLOCKS_PER_SLICE)) * self._record
        for extent, offsets in self._deal(index, count, block):
            data = np.frombuffer(extent.mapped(), np.uint8, extent.stop)
            whole = len(offsets) - (offsets[-1] + block > extent.stop)
            if whole:
                views.append(
                    np.ndarray((whole, block), np.uint8, data, offsets[0], (offsets.step, 1))
                )
            if whole < len(offsets):
                views.append(data[offsets[-1] :])
        out = np.empty(sum(view.size for view in views), np.uint8)
        filled = 0
        for view in views:
            out[filled : filled + view.size].reshape(view.shape)[...] = view
            filled += view.size
        return out

    def sample(self) -> Bytes:
        total = self.size // self._record
        wanted = sampled_records(self._record)
        if total <= wanted:
            return self.read(0, 1)
        # One record at random from each stretch: a fixed stride could resonate with the data.
        bounds = np.arange(wanted + 1) * total // wanted
        picks = bounds[:-1] + (random_shares(0, 0, wanted, 1)[:, 0] * np.diff(bounds)).astype(int)
        parts, first = [], 0
        for extent in self._extents:
            records = np.frombuffer(extent.mapped(), np.uint8, extent.stop)
            records = records.reshape(-1, self._record)
            low, high = np.searchsorted(picks, [first, first + len(records)])
            parts.append(records.take(picks[low:high] - first, axis=0))
            first += len(records)
        return as_bytes(parts[0] if len(parts) == 1 else np.concatenate(parts))


def sampled_records(size: int) -> int:
    return max(1, min(SAMPLE_RECORDS, MAX_SAMPLE_BYTES // size))
