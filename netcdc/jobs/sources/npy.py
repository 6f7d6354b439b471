"""Files of 2-D arrays, stacked by rows."""

import io
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Bytes
from netcdc.errors import InputError
from netcdc.jobs.files import chunks, open_input
from netcdc.jobs.formats import Band
from netcdc.jobs.job import SAMPLE_BYTES
from netcdc.jobs.sources.extents import Extent, Extents, is_worth_mapping
from netcdc.jobs.sources.source import Source, share


class _Npy:
    """One array file: its header, and where its numbers lie."""

    def __init__(self, path: str, file: IO[bytes], extents: Extents) -> None:
        npy = np.lib.format
        try:
            old = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            self.shape, self._fortran, self.dtype = read_header(file)
        except ValueError:
            raise InputError(f"The input {path} is no .npy file. Use numpy.save.") from None
        if len(self.shape) != 2 or self.dtype.kind not in "biufc":
            raise InputError(
                f"The input {path} holds {self.dtype} in shape {self.shape}. "
                "This job needs a 2-D array of numbers."
            )
        self.extent: Extent | None = None  # Until all copies are made.
        if is_worth_mapping(file):
            self.extent = extents.add_in_place(path, file, file.tell())
            self._offset, length = self.extent.start, len(self.extent)
        else:
            self._offset = extents.copied
            length = extents.add_copy(chunks(file))
        if length != (needed := self.shape[0] * self.shape[1] * self.dtype.itemsize):
            raise InputError(
                f"The input {path} has {length} bytes of data where its shape {self.shape} "
                f"needs {needed}. Check that the file is whole and holds one array."
            )

    def array(self) -> NDArray[Any]:
        memory: Any = self.extent.mapped() if self.extent else b""
        return np.ndarray(
            self.shape, self.dtype, memory, self._offset, order="F" if self._fortran else "C"
        )


def open_arrays(paths: list[str], extents: Extents) -> Source:
    arrays: list[_Npy] = []
    for path in paths:
        with open_input(path) as file:
            if isinstance(file, io.BufferedReader) and not file.peek():
                continue
            arrays.append(_Npy(path, file, extents))
        if arrays[-1].shape[1] != arrays[0].shape[1]:
            raise InputError(
                f"The input {path} has {arrays[-1].shape[1]} columns, and the files before it have "
                f"{arrays[0].shape[1]}. Arrays are stacked by rows, so their widths must agree."
            )
    for copies in extents.copies():
        for array in arrays:
            array.extent = array.extent or copies
    return _ArrayFiles(arrays)


class _ArrayFiles(Source):
    """Rows cost the same wherever they are, so arrays are cut into bands."""

    def __init__(self, arrays: list[_Npy]) -> None:
        self._arrays = arrays
        self._dtype = np.result_type(*{array.dtype for array in arrays} or {np.dtype(float)})
        self._height = sum(array.shape[0] for array in arrays)
        self._width = arrays[0].shape[1] if arrays else 0
        self.size = self._height * self._width * self._dtype.itemsize

    def read(self, index: int, count: int) -> Bytes:
        return self._band(share(self._height, index, count))

    def sample(self) -> Bytes:
        return self._band(range(0, self._height, 1 + self.size // SAMPLE_BYTES))

    def close(self) -> None:
        self._arrays = []

    def _band(self, rows: range) -> Bytes:
        parts, first = [np.empty((0, self._width), self._dtype)], 0
        for array in self._arrays:
            local = rows[len(range(rows.start, first, rows.step)) :]
            if local and local.start < first + array.shape[0]:
                parts.append(array.array()[local.start - first : local.stop - first : local.step])
            first += array.shape[0]
        return Band(np.concatenate(parts), rows.start, self._height).pack()
