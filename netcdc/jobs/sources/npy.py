"""Files of 2-D arrays, stacked by rows."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Bytes
from netcdc.errors import InputError
from netcdc.jobs.formats import Band
from netcdc.jobs.job import SAMPLE_BYTES
from netcdc.jobs.sources.source import share
from netcdc.jobs.sources.state import CHUNK, FileState
from netcdc.jobs.sources.stored import Reading, StoredFiles, chunks_of

_WORTH_SKIPPING = 32 << 10  # A smaller gap costs less to read than to read around.


@dataclass(frozen=True)
class _Header:
    path: str
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]

    @classmethod
    def read(cls, path: str, file: IO[bytes]) -> "_Header":
        npy = np.lib.format
        try:
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            header = cls(path, *read_header(file))
        except ValueError:
            raise InputError(f"The input {path} is no .npy file. Use numpy.save.") from None
        if len(header.shape) != 2 or header.dtype.kind not in "biufc":
            raise InputError(
                f"The input {path} holds {header.dtype} in shape {header.shape}. "
                "This job needs a 2-D array of numbers."
            )
        return header

    def require(self, length: int) -> None:
        if length != (needed := self.shape[0] * self.shape[1] * self.dtype.itemsize):
            raise InputError(
                f"The input {self.path} has {length} bytes of data where its shape {self.shape} "
                f"needs {needed}. Check that the file is whole and holds one array."
            )


def _require_clear_order(paths: list[str]) -> None:
    """A folder is read in name order, which puts band10 before band2."""
    if paths != sorted(paths):
        return
    for pair in pairwise(paths):
        first, second = ([*map(int, re.findall("[0-9]+", path))] for path in pair)
        if first > second and len({re.sub("[0-9]+", "0", path) for path in pair}) == 1:
            raise InputError(
                f"Name order puts {pair[0]} before {pair[1]}. Pad the numbers with zeros, or give "
                "each file with its own --input, in the order of the rows."
            )


class ArrayFiles(StoredFiles):
    """Rows cost the same wherever they are, so arrays are cut into bands, and not dealt."""

    def __init__(self, states: Sequence[FileState], reading: Reading) -> None:
        _require_clear_order([state.path for state in states])
        self._arrays: list[_Header] = []
        super().__init__(states, reading)
        arrays = self._arrays
        self._dtype = np.result_type(*{array.dtype for array in arrays} or {np.dtype(float)})
        self.height = sum(array.shape[0] for array in arrays)
        self._width = arrays[0].shape[1] if arrays else 0
        self._first_row, self._whole_height = 0, self.height
        self.size = self.height * self._width * self._dtype.itemsize

    def stack(self, first_row: int, height: int) -> None:
        """Make these rows a part of a taller array, whose other rows are elsewhere."""
        self._first_row, self._whole_height = first_row, height

    def read(self, index: int, count: int) -> Bytes:
        return self._band(share(self.height, index, count))

    def sample(self) -> Bytes:
        return self.thinned(1 + self.size // SAMPLE_BYTES)

    def thinned(self, count: int) -> Bytes:
        return self._band(range(0, self.height, count))

    def _start_in_place(self, state: FileState, file: io.BufferedReader) -> int:
        header = self._add_header(state.path, file)
        header.require((state.length or 0) - file.tell())
        return file.tell()

    def _to_copy(self, state: FileState, file: IO[bytes]) -> Iterator[bytes]:
        if state.length == 0:
            return
        header, length = self._add_header(state.path, file), 0
        for chunk in chunks_of(file):
            length += len(chunk)
            yield chunk
        header.require(length)

    def _add_header(self, path: str, file: IO[bytes]) -> _Header:
        self._arrays.append(header := _Header.read(path, file))
        if header.shape[1] != (width := self._arrays[0].shape[1]):
            raise InputError(
                f"The input {path} has {header.shape[1]} columns, and the files before it have "
                f"{width}. Arrays are stacked by rows, so their widths must agree."
            )
        return header

    def _check_in_place(self, state: FileState, offset: int, chunks: Iterator[memoryview]) -> int:
        return sum(map(len, chunks))

    def _cut(self, data: bytes, is_last: bool) -> list[int]:
        ends = list(range(self._block, len(data), self._block))
        return [*ends, len(data)] if is_last else ends

    def _band(self, rows: range) -> Bytes:
        band = np.empty((len(rows), self._width), self._dtype)
        columns, first, filled = range(self._width), 0, 0
        for array in self._arrays:
            stop = min(rows.stop - first, array.shape[0])
            local = range(rows.start + filled * rows.step - first, stop, rows.step)
            target = band[filled : filled + len(local)]
            if array.by_columns:
                self._fill(target.T, array, columns, local)
            else:
                self._fill(target, array, local, columns)
            first, filled = first + array.shape[0], filled + len(local)
        return Band(band, self._first_row + rows.start, self._whole_height).pack()

    def _fill(self, target: NDArray[Any], array: _Header, lines: range, items: range) -> None:
        """Read these items of these lines, a tile at a time. A line is a stored row or column."""
        item = array.dtype.itemsize
        line = array.shape[0 if array.by_columns else 1] * item
        strides = lines.step * line, items.step * item
        gap = strides[0] - len(items) * strides[1]
        tall = max(1, CHUNK // max(1, strides[0])) if gap < _WORTH_SKIPPING else 1
        wide = max(1, CHUNK // strides[1])
        for top in range(0, len(lines), tall):
            for left in range(0, len(items), wide):
                tile = target[top : top + tall, left : left + wide]
                start = self._starts[array.path] + lines[top] * line + items[left] * item
                span = (tile.shape[0] - 1) * strides[0] + (tile.shape[1] - 1) * strides[1] + item
                data = self._blocks.read_between(start, start + span)
                tile[...] = np.ndarray(tile.shape, array.dtype, data, 0, strides)
