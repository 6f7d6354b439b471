"""Where a process keeps data for later: in memory up to a budget, and on disk beyond it."""

import mmap
import os
import tempfile
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

from netcdc.buffers import Bytes
from netcdc.errors import InputError, RunError

_MEMORY_SEGMENT, _DISK_SEGMENT = 8 << 20, 256 << 20
_SMALL = 256  # Bytes that cost less to keep as they are than to track.
_ALIGNMENT = 16  # So that a job may view a buffer as any dtype at full speed.


@dataclass
class _Segment:
    memory: mmap.mmap
    file: IO[bytes] | None = None
    used: int = 0


class Spool:
    """Copies buffers into large segments. A segment is freed when its last buffer is dropped.

    Spill files have no name, so the system removes them however the process ends.
    """

    def __init__(self, budget: int, folder: str | None) -> None:
        if folder and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise InputError(f"--spill {folder} is not a folder that can be written to.")
        self.spilled = 0
        self._budget, self._folder = budget, folder
        self._in_memory: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._segment: _Segment | None = None
        self._lock = threading.Lock()

    def hold(self, buffer: Bytes) -> Bytes:
        size = len(buffer)
        if size <= _SMALL:
            return buffer.copy()
        try:
            with self._lock:
                segment = self._segment
                if segment is None or segment.used + size > len(segment.memory):
                    segment = self._segment = self._new_segment(size)
                start = segment.used
                segment.used += -(-size // _ALIGNMENT) * _ALIGNMENT
                held = np.frombuffer(segment.memory, np.uint8, size, start)
                if segment.file:
                    # Written, not stored through the map: a full disk is then an error, not SIGBUS.
                    segment.file.seek(start)
                    segment.file.write(buffer.data)
                    segment.file.flush()
                    self.spilled += size
                    return held
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise RunError(
                f"Cannot spill to {folder}: {error.strerror}. "
                "Free some space there, choose another folder with --spill, or raise --memory."
            ) from None
        held[:] = buffer
        return held

    def _new_segment(self, size: int) -> _Segment:
        if self._segment and self._segment.file:
            self._segment.file.close()
        self._segment = None
        length = max(size, _MEMORY_SEGMENT)
        if sum(map(len, self._in_memory)) + length <= self._budget:
            memory = mmap.mmap(-1, length, mmap.MAP_PRIVATE)
            with suppress(AttributeError, OSError):  # Page faults cost more than the copy does.
                memory.madvise(mmap.MADV_HUGEPAGE)
            self._in_memory.add(memory)
            return _Segment(memory)
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        os.truncate(file.fileno(), length := max(size, _DISK_SEGMENT))
        return _Segment(mmap.mmap(file.fileno(), length, prot=mmap.PROT_READ), file)
