"""Making the contents of files readable at any offset, without loading them."""

import io
import mmap
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from netcdc.errors import InputError, RunError
from netcdc.jobs.files import blaming

# A mapping holds a descriptor. Files beyond this many are mapped anew for each read.
MAX_MAPPED = 64
# Smaller files are copied together, which costs less than visiting each for every slice.
SMALL_FILE = 256 << 10


def is_worth_mapping(file: IO[bytes]) -> bool:
    return isinstance(file, io.BufferedReader) and os.fstat(file.fileno()).st_size >= SMALL_FILE


class Extent:
    """The bytes of a file from `start` to `stop`."""

    def __init__(self, path: str, start: int, stop: int, kept: mmap.mmap | None) -> None:
        self.path, self.start, self.stop, self._kept = path, start, stop, kept

    def __len__(self) -> int:
        return self.stop - self.start

    def mapped(self) -> mmap.mmap:
        """The whole file. It is unmapped when the last view of it goes."""
        with blaming(self.path):
            if self._kept is None:
                with open(self.path, "rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    memory = _map(file) if size else None
            else:
                memory, size = self._kept, self._kept.size()
        if memory is None or size < self.stop:  # Reading past the end would kill the process.
            raise InputError(f"The input {self.path} shrank during the run. Run again.")
        return memory


def _map(file: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class Extents:
    """Gathers the input: large plain files where they lie, the rest in one unlinked file."""

    def __init__(self, spill: str | None) -> None:
        self._spill = spill
        self._in_place: list[Extent] = []
        self._copies: IO[bytes] | None = None
        self.copied = 0

    def add_in_place(self, path: str, file: IO[bytes], start: int = 0) -> Extent:
        kept = _map(file) if len(self._in_place) < MAX_MAPPED else None
        self._in_place.append(Extent(path, start, os.fstat(file.fileno()).st_size, kept))
        return self._in_place[-1]

    def add_copy(self, contents: Iterable[bytes]) -> int:
        """Append `contents` to the copies, and return its length."""
        before = self.copied
        for chunk in contents:
            try:
                if self._copies is None:
                    self._copies = tempfile.TemporaryFile(dir=self._spill)  # noqa: SIM115
                self.copied += self._copies.write(chunk)
                self._copies.flush()
            except OSError as error:
                raise RunError(
                    f"Cannot unpack the input into {self._spill or tempfile.gettempdir()}: "
                    f"{error.strerror}. Free some space, or choose another folder with --spill."
                ) from None
        return self.copied - before

    def copies(self) -> list[Extent]:
        if self._copies is None or not self.copied:
            return []
        return [Extent("copy", 0, self.copied, _map(self._copies))]

    def all(self) -> list[Extent]:
        return self._in_place + self.copies()

    def close(self) -> None:
        """Mappings outlive this."""
        if self._copies is not None:
            with suppress(OSError):  # A full disk fails the last flush too.
                self._copies.close()
