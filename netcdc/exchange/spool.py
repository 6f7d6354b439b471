"""Where a process keeps data for later: in memory up to a budget, and on disk beyond it."""

import mmap
import os
import tempfile
import threading
import weakref
from collections import deque
from typing import IO

import numpy as np

from netcdc import residency
from netcdc.buffers import Bytes
from netcdc.errors import InputError, RunError

_SEGMENT_BYTES = 256 << 20
_SMALL = 256  # Bytes that cost less to keep than to track.
_ALIGNMENT = 16  # So that a job may view a buffer as any dtype at full speed.


class Spool:
    """Memory and disk are given back when the last view of a buffer is dropped.

    Spill files have no name, so the system removes them however the process ends.
    """

    def __init__(self, budget: int, folder: str | None) -> None:
        self.spilled = 0
        self._room, self._reserve = budget, budget // 4
        self.folder = folder
        self._disks = self._new_disks()
        self._freed: deque[int] = deque()  # Any thread may add to it, even while the lock is held.
        self._lock = threading.Lock()

    def check_folder(self) -> None:
        if self.folder and not (os.path.isdir(self.folder) and os.access(self.folder, os.W_OK)):
            raise InputError(f"--spill {self.folder} is not a folder that can be written to.")

    def begin_operation(self) -> None:
        """Count from zero, and spill to new files, so that what is kept holds no other's disk."""
        self.spilled, self._disks = 0, self._new_disks()

    def _new_disks(self) -> dict[bool, "_Disk"]:
        # Apart, so that what lasts does not keep the disk of what was brief.
        return {brief: _Disk(self.folder, self._reserve) for brief in (False, True)}

    def hold(self, buffer: Bytes, brief: bool = False) -> Bytes:
        """The same bytes, in a place where they may stay. A read-only buffer is always copied.

        What is `brief` may overdraw the budget a little, so that waves pass through a full spool
        without touching the disk.
        """
        if len(buffer) <= _SMALL:
            return buffer.copy()
        residency.trim()  # The buffer may lie on disk already.
        with self._lock:
            while self._freed:
                self._room += self._freed.pop()
            if len(buffer) > self._room + (self._reserve if brief else 0):
                self.spilled += len(buffer)
                return self._disks[brief].write(buffer)
            if (owner := _sole_owner(buffer)) is None:
                owner = buffer = buffer.copy()
            self._room -= owner.nbytes
        weakref.finalize(owner, self._freed.append, owner.nbytes).atexit = False
        return buffer


class _Disk:
    """Unlinked files that buffers are appended to. About `resident` bytes of them stay mapped."""

    _file: IO[bytes]

    def __init__(self, folder: str | None, resident: int) -> None:
        self._folder, self._resident = folder, resident
        self._segment: mmap.mmap | None = None
        self._end = 0

    def write(self, buffer: Bytes) -> Bytes:
        size = len(buffer)
        try:
            if self._segment is None or self._end + size > len(self._segment):
                self._segment = self._new_segment(max(size, _SEGMENT_BYTES))
                residency.watch(self._segment, self._resident)
            # Written, not stored through the map: a full disk is then an error, and not SIGBUS.
            self._file.seek(start := self._end)
            self._file.write(buffer.data)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"Cannot spill to {self._folder or tempfile.gettempdir()}: {error.strerror}. "
                "Free some space there, choose another folder with --spill, or raise --memory."
            ) from None
        self._end += -(-size // _ALIGNMENT) * _ALIGNMENT
        return np.frombuffer(self._segment, np.uint8, size, start)

    def _new_segment(self, length: int) -> mmap.mmap:
        if self._segment is not None:
            self._file.close()  # Its map keeps it.
        self._file, self._end = tempfile.TemporaryFile(dir=self._folder), 0  # noqa: SIM115
        os.truncate(self._file.fileno(), length)
        return mmap.mmap(self._file.fileno(), length, prot=mmap.PROT_READ)


def _sole_owner(buffer: Bytes) -> Bytes | None:
    """The array whose memory `buffer` is, unless keeping that would waste much of it."""
    owner = buffer if buffer.base is None else buffer.base
    if isinstance(owner, np.ndarray) and owner.flags.owndata and buffer.flags.writeable:
        aligned = not buffer.ctypes.data % _ALIGNMENT
        return owner if aligned and owner.nbytes <= len(buffer) * 9 / 8 else None
    return None
