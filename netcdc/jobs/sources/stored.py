"""Input files as a source: one pass checks them and notes their blocks, and slices read those."""

import io
import os
import tempfile
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO, NamedTuple

import xxhash

from netcdc.buffers import Bytes
from netcdc.errors import RunError
from netcdc.jobs.sources.blocks import INDEX_BYTES_PER_BLOCK, Blocks
from netcdc.jobs.sources.compression import compression_of, decompressed
from netcdc.jobs.sources.source import Source
from netcdc.jobs.sources.state import CHUNK, FileState, changed, opened, streamed

# Smaller files are copied together, which costs less than visiting each for every slice.
SMALL_FILE = 256 << 10
# Many blocks make a slice resemble the whole input, but each costs about a microsecond a visit.
BLOCKS_PER_SLICE = 1024
_FEWEST_BLOCKS_PER_SLICE = 16
_MOST_SMALL_BLOCKS = 1 << 15
_LARGE_BLOCK = 16 << 10
_INDEX_SHARE = 16  # The list of blocks takes at most one part in this many of the memory.


@dataclass(frozen=True)
class Reading:
    """How to read files. Equal files, read alike but for `spill`, give equal slices."""

    encoding: str = "utf-8"
    spill: str | None = None
    slices: int = 8  # The fewest that the input will be read in.
    memory: int = 1 << 30
    sampled: bool = True  # Whether `sample` will be asked for.

    def block_size(self, size: int) -> int:
        fine = max(size // (self.slices * BLOCKS_PER_SLICE), size // _MOST_SMALL_BLOCKS)
        wanted = min(fine, size // (self.slices * _FEWEST_BLOCKS_PER_SLICE), _LARGE_BLOCK)
        most_blocks = self.memory // _INDEX_SHARE // INDEX_BYTES_PER_BLOCK
        return max(1, wanted, size // most_blocks)


class Contents(NamedTuple):
    """What one file gives. Workers that have the same file must agree on it."""

    size: int  # Of its records as they travel.
    digest: int


class StoredFiles(Source):
    """Large plain files are read where they lie, and the rest from one unlinked copy.

    Files are dealt, not cut: block i goes to slice i mod count. Every slice then looks like the
    whole input, so the terms of a coded sum have like lengths even if the input is sorted.
    """

    any_bytes = False  # Whether a plain file may begin as a compressed one does.

    def __init__(self, states: Sequence[FileState], reading: Reading) -> None:
        self._reading, self._blocks = reading, Blocks()
        self._starts: dict[str, int] = {}  # By path, each file's position among the blocks.
        contents: dict[str, Contents] = {}
        with closing(_Copy(reading.spill)) as self._copy:
            offsets, copied = {}, {}
            for state in states:
                with streamed(state) as file:
                    compression = compression_of(state.path, file, self.any_bytes)
                    is_large = not compression and (state.length or 0) >= SMALL_FILE
                    if is_large and (offset := self._start_in_place(state, file)) is not None:
                        offsets[state] = offset
                        continue
                    copied[state.path] = self._copy.size
                    with decompressed(state.path, file, compression) as plain:
                        contents[state.path] = self._copy.add(self._to_copy(state, plain))
            total = self._copy.size + sum((s.length or 0) - start for s, start in offsets.items())
            self._prepare(total)
            for state, offset in offsets.items():
                contents[state.path] = self._add_in_place(state, offset)
            self._starts |= {path: self._blocks.size + start for path, start in copied.items()}
            self._add_copy()
        self.contents = [contents[state.path] for state in states]
        self.size = sum(size for size, _ in self.contents)

    @abstractmethod
    def _start_in_place(self, state: FileState, file: io.BufferedReader) -> int | None:
        """The offset of a plain file's first record, or None if the file must be converted."""

    @abstractmethod
    def _to_copy(self, state: FileState, file: IO[bytes]) -> Iterable[bytes]:
        """The file's records, checked and as they travel."""

    @abstractmethod
    def _check_in_place(self, state: FileState, offset: int, chunks: Iterator[memoryview]) -> int:
        """Check all the chunks of a file from `offset` on. Returns their size as they travel."""

    def _prepare(self, total: int) -> None:
        """Called before any block is cut, with about the size of them all."""
        self._block = self._reading.block_size(total)

    @abstractmethod
    def _cut(self, data: bytes, is_last: bool) -> Sequence[int]:
        """Where blocks end in `data`. What follows the last comes again, unless `is_last`."""

    def read(self, index: int, count: int) -> Bytes:
        return self.read_several([index], count)[0]

    def thinned(self, count: int) -> Bytes:
        """About one part in `count`, spread over the files."""
        return self.read(min(count, len(self._blocks)) // 2, count)

    def close(self) -> None:
        self._blocks = Blocks()

    def _deal(self, indices: Sequence[int], count: int) -> list[range]:
        return [range(index, len(self._blocks), count) for index in indices]

    def _add_in_place(self, state: FileState, offset: int) -> Contents:
        first, self._starts[state.path] = len(self._blocks), self._blocks.size
        with opened(state) as file:
            self._blocks.begin_file(state.path, file.fileno(), offset)
            chunks = self._scan(state.path, file.fileno(), offset, state.length or 0)
            size = self._check_in_place(state, offset, chunks)
        return Contents(size, self._blocks.digest_from(first))

    def _add_copy(self) -> None:
        if self._copy.size:
            name, descriptor = f"that was unpacked into {self._copy.folder}", self._copy.fileno()
            self._blocks.begin_file(name, descriptor, 0, keep_open=True)
            for _ in self._scan(name, descriptor, 0, self._copy.size):
                pass

    def _scan(self, path: str, descriptor: int, offset: int, stop: int) -> Iterator[memoryview]:
        """Add the blocks between two offsets, and give them in chunks. A cut record is left."""
        length = CHUNK
        while offset < stop:
            data = os.pread(descriptor, wanted := min(length, stop - offset), offset)
            if len(data) < wanted:
                raise changed(path)
            is_last = offset + wanted == stop
            if ends := self._cut(data, is_last):
                chunk = memoryview(data)[: ends[-1]]
                self._blocks.add(chunk, ends)
                yield chunk
                offset += len(chunk)
            if is_last:
                return
            length = CHUNK if ends else 2 * length


class _Copy:
    """An unlinked file in the spill folder, made when first needed."""

    def __init__(self, spill: str | None) -> None:
        self.folder, self.size = spill or tempfile.gettempdir(), 0
        self._file: IO[bytes] | None = None

    def add(self, chunks: Iterable[bytes]) -> Contents:
        before, digest = self.size, xxhash.xxh3_64()
        for chunk in filter(None, chunks):
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
                self.size += self._file.write(chunk)
            except OSError as error:
                raise self._unwritable(error) from None
            digest.update(chunk)
        return Contents(self.size - before, digest.intdigest())

    def fileno(self) -> int:
        assert self._file
        try:
            self._file.flush()
        except OSError as error:
            raise self._unwritable(error) from None
        return self._file.fileno()

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # A full disk fails the last flush too.
                self._file.close()

    def _unwritable(self, error: OSError) -> RunError:
        return RunError(
            f"Cannot unpack the input into {self.folder}: {error.strerror}. "
            "Free some space, or choose another folder with --spill."
        )


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")
