"""A file's state at first look, and reading the file as it was then."""

import io
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import xxhash

from netcdc.errors import InputError
from netcdc.jobs.account import HEAD_BYTES
from netcdc.jobs.files import Inode, blaming
from netcdc.jobs.formats import Array, Format, Records

CHUNK = 1 << 20
# A file that ends in mid-record is finished once nobody has written to it for this long.
QUIET_SECONDS = 0.5
_POLL_SECONDS = 0.01

_Stamp = tuple[int, int, int]  # A size, and the times of the last write and the last change.


@dataclass(frozen=True)
class FileState:
    path: str
    inode: Inode
    length: int | None = None  # What is to be read. None for a pipe, which is read to its end.
    growing: bool = False
    stamp: _Stamp = (0, 0, 0)
    edges: tuple[int, int] = (0, 0)  # Digests of its first and last HEAD_BYTES.

    def has_grown(self) -> bool:
        with blaming(self.path):
            return self.length is not None and os.stat(self.path).st_size > self.length

    def read(self, offset: int, length: int) -> bytes:
        """What is there now."""
        with blaming(self.path), open(self.path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), length, offset)

    def appended(self) -> bytes:
        """The first bytes that were added to it. Nothing, if it is gone or is now another file."""
        if self.length is None:
            return b""
        with suppress(OSError), open(self.path, "rb", buffering=0) as file:
            if _digests(*_edges(file.fileno(), self.stamp[0])) == self.edges:
                return os.pread(file.fileno(), HEAD_BYTES, self.length)
        return b""

    def watch(self) -> bool:
        """Whether it grows before it has been quiet for long enough to count as finished."""
        written = self.stamp[1] / 1e9
        quiet = QUIET_SECONDS
        if written.is_integer():  # The file system keeps whole seconds.
            quiet *= 3
        age = time.time() - written
        deadline = time.monotonic() + (quiet - max(0, age) if age > -quiet else 0)
        while not (grown := self.has_grown()) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return grown


def look(paths: Sequence[str], format: Format | None) -> list[FileState]:
    """The state of each file now. With a `format`, one that ends in mid-record is watched."""
    glanced = [_glance(path, format) for path in paths]
    return [state if whole else replace(state, growing=state.watch()) for state, whole in glanced]


def _glance(path: str, format: Format | None) -> tuple[FileState, bool]:
    """The file's state, and whether it surely ends with a whole record."""
    with blaming(path):
        status = os.stat(path)
        inode = status.st_dev, status.st_ino
        if not stat.S_ISREG(status.st_mode):
            return FileState(path, inode), True
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            size = status.st_size
            if not size and file.read(1) and not os.fstat(file.fileno()).st_size:
                return FileState(path, inode), True  # As in /proc: content, but no length.
            head, tail = _edges(file.fileno(), size)
    state = FileState(path, inode, size, False, _stamp(status), _digests(head, tail))
    if isinstance(format, Records):
        return state, size % format.size == 0
    return state, format is None or isinstance(format, Array) or not tail or tail.endswith(b"\n")


def changed(path: str) -> InputError:
    return InputError(
        f"The input {path} changed during the run: it was replaced, rewritten or cut. "
        "Run again when nothing writes to it but to append."
    )


@contextmanager
def opened(state: FileState) -> Iterator[io.BufferedReader]:
    """The file up to its length at first look. Raises if more than an append has happened to it."""
    with blaming(state.path), open(state.path, "rb", buffering=0) as file:
        if state.length is None:
            yield io.BufferedReader(_Beginning(file, None))
            return
        _require_unchanged(state, file.fileno())
        yield io.BufferedReader(_Beginning(file, state.length))
        _require_unchanged(state, file.fileno())


def streamed(state: FileState) -> AbstractContextManager[io.BufferedReader]:
    """Like `opened`, but perhaps with no descriptor, which is cheaper for a short file.

    The digest of such a file's head covers all of it, so one read proves it unchanged.
    """
    size = state.stamp[0]
    if state.length is None or size > HEAD_BYTES:
        return opened(state)
    content = state.read(0, size)
    if len(content) != size or xxhash.xxh3_64_intdigest(content) != state.edges[0]:
        raise changed(state.path)
    return io.BufferedReader(io.BytesIO(content[: state.length]))


def digest_beginnings(state: FileState, lengths: Sequence[int]) -> list[str]:
    """A digest of the file's first bytes for each of the ascending `lengths`."""
    digests, running, done = [], xxhash.xxh3_128(), 0
    with streamed(state) as file:
        for length in lengths:
            for start in range(done, length, CHUNK):
                running.update(file.read(min(CHUNK, length - start)))
            digests.append(running.hexdigest())
            done = length
    return digests


class _Beginning(io.RawIOBase):
    """The first `length` bytes of a file. A read is short only at the end, even from a pipe."""

    def __init__(self, file: io.FileIO, length: int | None) -> None:
        self._file, self._length, self._position = file, length, 0

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno()

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        left = None if self._length is None else self._length - self._position
        view, filled = memoryview(buffer)[:left], 0
        while filled < len(view) and (count := self._file.readinto(view[filled:])):
            filled += count
        self._position += filled
        return filled


def _require_unchanged(state: FileState, descriptor: int) -> None:
    size = state.stamp[0]
    now = _stamp(os.fstat(descriptor))
    if _digests(*_edges(descriptor, size)) != state.edges:
        raise changed(state.path)
    # An append sets the times first, and the size a moment later.
    if now != state.stamp and now[0] <= size and not replace(state, length=size, stamp=now).watch():
        raise changed(state.path)


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _edges(descriptor: int, size: int) -> tuple[bytes, bytes]:
    length = min(size, HEAD_BYTES)
    head = os.pread(descriptor, length, 0)
    return head, head if length == size else os.pread(descriptor, length, size - length)


def _digests(head: bytes, tail: bytes) -> tuple[int, int]:
    return xxhash.xxh3_64_intdigest(head), xxhash.xxh3_64_intdigest(tail)
