"""Files of binary records."""

import io
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from netcdc.buffers import Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs.noise import random_shares
from netcdc.jobs.sources.state import FileState
from netcdc.jobs.sources.stored import Reading, StoredFiles, chunks_of

SAMPLE_RECORDS = 1 << 17  # Quantiles of this many keys cost about 0.5% padding.
MAX_SAMPLE_BYTES = 16 << 20
_SAMPLE_SHARE = 8  # The sample takes at most one part in this many of the memory.


def sampled_records(size: int, most_bytes: int = MAX_SAMPLE_BYTES) -> int:
    return max(1, min(SAMPLE_RECORDS, min(MAX_SAMPLE_BYTES, most_bytes) // size))


class RecordFiles(StoredFiles):
    any_bytes = True

    def __init__(self, states: Sequence[FileState], record: int, reading: Reading) -> None:
        self._record = record
        super().__init__(states, reading)

    def read_several(self, indices: Sequence[int], count: int) -> list[Bytes]:
        return self._blocks.read(self._deal(indices, count))

    def sample(self) -> Bytes:
        return as_bytes(self._sample[: self._picks.searchsorted(self.size // self._record)])

    def _start_in_place(self, state: FileState, file: io.BufferedReader) -> int:
        self._require_whole(state, state.length or 0)
        return 0

    def _to_copy(self, state: FileState, file: IO[bytes]) -> Iterator[bytes]:
        length, rest = 0, b""
        for chunk in chunks_of(file):
            length, data = length + len(chunk), rest + chunk
            whole = len(data) - len(data) % self._record
            yield data[:whole]
            rest = data[whole:]
        self._require_whole(state, length)

    def _check_in_place(self, state: FileState, offset: int, chunks: Iterator[memoryview]) -> int:
        return sum(map(len, chunks))

    def _require_whole(self, state: FileState, length: int) -> None:
        if (extra := length % self._record) and not state.growing:
            raise InputError(
                f"The input {state.path} ends with a record cut short: {extra} bytes at offset "
                f"{length - extra}, where a record has {self._record}. "
                "Check that the file is whole."
            )

    def _prepare(self, total: int) -> None:
        reading, records = self._reading, total // self._record
        self._block = max(1, reading.block_size(total) // self._record) * self._record
        most = sampled_records(self._record, reading.memory // _SAMPLE_SHARE)
        wanted = min(records, most) if reading.sampled else 0
        # One record at random from each stretch: a fixed stride could resonate with the data.
        bounds = np.arange(wanted + 1) * records // max(1, wanted)
        shares = random_shares(0, 0, wanted, 1)[:, 0]
        self._picks = bounds[:-1] + (shares * np.diff(bounds)).astype(int)
        self._sample = np.empty((wanted, self._record), np.uint8)

    def _cut(self, data: bytes, is_last: bool) -> list[int]:
        ends = list(range(self._block, len(data) + 1, self._block))
        whole = len(data) - len(data) % self._record
        if is_last and whole % self._block:
            ends.append(whole)
        return ends

    def _scan(self, path: str, descriptor: int, offset: int, stop: int) -> Iterator[memoryview]:
        """The sample is taken on the way, as its records lie in nearly every block."""
        for chunk in super()._scan(path, descriptor, offset, stop):
            records = as_bytes(chunk).reshape(-1, self._record)
            first = self._blocks.size // self._record - len(records)
            low, high = self._picks.searchsorted([first, first + len(records)])
            self._sample[low:high] = records.take(self._picks[low:high] - first, axis=0)
            yield chunk
