"""Input as slices.

Files are dealt, not cut: block i of the input goes to slice i mod count. Every slice then looks
like the whole input, so the terms of a coded sum have like lengths even if the input is sorted.
"""

import codecs
import io
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Buffer, Bytes, as_bytes
from netcdc.errors import InputError
from netcdc.jobs import text
from netcdc.jobs.calls import running
from netcdc.jobs.files import Extent, Extents, chunks, find_files, is_worth_mapping, open_input
from netcdc.jobs.formats import Array, Band, Format, Lines, Records, Rows
from netcdc.jobs.job import Job

BLOCKS_PER_SLICE = 1024
SAMPLE_BYTES = 1 << 20  # Of text and arrays.
SAMPLE_RECORDS = 1 << 17  # Quantiles of this many keys cost about 0.5% padding.
MAX_SAMPLE_BYTES = 16 << 20

_LINE_END = re.compile(rb"[\r\n]")


class Source(ABC):
    """Every record is in exactly one of `count` slices, which depend on the input alone."""

    size: int  # In bytes.

    @abstractmethod
    def read(self, index: int, count: int) -> Bytes:
        """Slice `index` of `count`. Any thread may call this."""

    @abstractmethod
    def sample(self) -> Bytes:
        """A small slice, spread over the whole input."""

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""


def open_files(
    format: Format, patterns: Sequence[str], encoding: str = "utf-8", spill: str | None = None
) -> Source:
    """The files, folders and globs in `patterns`. What must be unpacked goes to `spill`."""
    paths = find_files(patterns)
    with closing(Extents(spill)) as extents:
        if isinstance(format, Array):
            return _open_arrays(paths, extents)
        if isinstance(format, Records):
            for path in paths:
                _add_records(path, format.size, extents)
            return _RecordFiles(extents.all(), format.size)
        for path in paths:
            _add_text(path, format, encoding, extents)
        return _TextFiles(extents.all())


def generated(job: Job, records: int, seed: int) -> Source:
    """`records` records from the job's own generator."""
    if job.generate is None:
        raise InputError(f"The job {job.name} cannot generate --records. Give it --input.")
    return _Generated(job, records, seed)


class _Files(Source):
    def __init__(self, extents: list[Extent]) -> None:
        self._extents = extents
        self.size = sum(map(len, extents))

    def close(self) -> None:
        self._extents = []

    def _deal(self, index: int, count: int, unit: int) -> Iterator[tuple[Extent, range, int]]:
        """Each extent with the offsets of this slice's blocks in it, and the size of a block."""
        block = max(1, self.size // unit // (count * BLOCKS_PER_SLICE)) * unit
        dealt = 0
        for extent in self._extents:
            first = extent.start + (index - dealt) % count * block
            if first < extent.stop:
                yield extent, range(first, extent.stop, count * block), block
            dealt += -(-len(extent) // block)


def _add_text(path: str, format: Format, encoding: str, extents: Extents) -> None:
    with open_input(path) as file:
        texts = text.decode(path, file, encoding)
        if isinstance(format, Rows):
            extents.add_copy(map(str.encode, text.rows_as_json(path, texts, format)))
        elif codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and is_worth_mapping(file):
            deque(texts, maxlen=0)  # Bad bytes stop the run before it starts.
            file.seek(0)
            mark = codecs.BOM_UTF8
            extents.add_in_place(path, file, len(mark) if file.read(len(mark)) == mark else 0)
        else:
            extents.add_copy(map(str.encode, text.ended(texts)))


class _TextFiles(_Files):
    """A line belongs to the block in which it begins."""

    def read(self, index: int, count: int) -> Bytes:
        parts = []
        for extent, offsets, block in self._deal(index, count, 1):
            memory = extent.mapped()
            for offset in offsets:
                limit = min(offset + block, extent.stop)
                start = offset
                if offset > extent.start:
                    # Searching no further than the block keeps a very long line linear in cost.
                    start = _next_line(memory, offset - 1, limit)
                if start < limit:
                    lines = memory[start : _next_line(memory, limit - 1, extent.stop)]
                    if b"\r" in lines:
                        lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                    parts.append(lines if lines.endswith(b"\n") else lines + b"\n")
        return as_bytes(b"".join(parts))

    def sample(self) -> Bytes:
        count = max(1, self.size // SAMPLE_BYTES)
        return self.read(count // 2, count)


def _next_line(memory: Any, offset: int, limit: int) -> int:
    """Where the first line after the byte at `offset` begins, or `limit` or more if none does."""
    end = _LINE_END.search(memory, offset, limit)
    if end is None:
        return limit
    return end.end() + int(memory[end.start() : end.end() + 1] == b"\r\n")


def _add_records(path: str, size: int, extents: Extents) -> None:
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


class _RecordFiles(_Files):
    def __init__(self, extents: list[Extent], record: int) -> None:
        super().__init__(extents)
        self._record = record

    def read(self, index: int, count: int) -> Bytes:
        views: list[Bytes] = []
        for extent, offsets, block in self._deal(index, count, self._record):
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
        wanted = _sampled_records(self._record)
        if total <= wanted:
            return self.read(0, 1)
        # One record at random from each stretch: a fixed stride could resonate with the data.
        bounds = np.arange(wanted + 1) * total // wanted
        picks = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
        parts, first = [], 0
        for extent in self._extents:
            records = np.frombuffer(extent.mapped(), np.uint8, extent.stop)
            records = records.reshape(-1, self._record)
            low, high = np.searchsorted(picks, [first, first + len(records)])
            parts.append(records.take(picks[low:high] - first, axis=0))
            first += len(records)
        return as_bytes(parts[0] if len(parts) == 1 else np.concatenate(parts))


def _sampled_records(size: int) -> int:
    return max(1, min(SAMPLE_RECORDS, MAX_SAMPLE_BYTES // size))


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


def _open_arrays(paths: list[str], extents: Extents) -> Source:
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
        return self._band(_share(self._height, index, count))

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


def _share(total: int, index: int, count: int) -> range:
    return range(total * index // count, total * (index + 1) // count)


class _Generated(Source):
    _SAMPLE_RUNS = 128

    def __init__(self, job: Job, records: int, seed: int) -> None:
        self._job, self._records, self._seed = job, records, seed
        if isinstance(job.reads, Records):
            self.size = records * job.reads.size
            self._sampled = _sampled_records(job.reads.size)
        else:
            probes = self._spread(32, 2)
            self.size = len(self._slice(probes)) * records // max(1, sum(map(len, probes)))
            self._sampled = max(1, SAMPLE_BYTES * records // max(1, self.size))

    def read(self, index: int, count: int) -> Bytes:
        return self._slice([_share(self._records, index, count)])

    def sample(self) -> Bytes:
        runs = min(self._SAMPLE_RUNS, self._sampled)
        return self._slice(self._spread(runs, -(-self._sampled // runs)))

    def _spread(self, runs: int, length: int) -> list[range]:
        return [_share(self._records, run, runs)[:length] for run in range(runs)]

    def _slice(self, runs: list[range]) -> Bytes:
        job = self._job
        assert job.generate is not None
        with running("generate", job.listing):
            made: list[Buffer] = [job.generate(run.start, run.stop, self._seed) for run in runs]
            if isinstance(job.reads, Array):
                return Band(np.concatenate(made), runs[0].start, self._records).pack()
            parts = [as_bytes(part) for part in made]
            if isinstance(job.reads, Lines) and any(len(p) and p[-1] != ord("\n") for p in parts):
                raise ValueError("Generated text must end each line.")
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
