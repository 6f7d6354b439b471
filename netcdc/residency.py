"""Keeps the pages of spill files from piling up in a process's memory as they are read.

A page that was read through a map stays resident until the system needs it, and counts against
the limits that batch systems set. Dropping it loses nothing: it is read again when next touched.
Linux tells how many such pages there are. Elsewhere they are left alone.
"""

import mmap
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress

from netcdc.buffers import Bytes

# A job's own code may read on without a call of `trim`, so a thread makes some too. Each takes
# Python's lock from the job, which rules out making many.
_POLL_SECONDS = 0.02


class _Maps:
    """The spill files that this process has mapped."""

    def __init__(self) -> None:
        self._maps = weakref.WeakSet[mmap.mmap]()
        self._lock = threading.Lock()
        self._statistics: int | None = None  # An open descriptor, while there are maps to watch.
        self._allowance = self._floor = 0

    def watch(self, memory: mmap.mmap, allowance: int) -> None:
        """Let about `allowance` bytes of all the watched maps be resident."""
        with self._lock, suppress(FileNotFoundError):
            self._maps.add(memory)
            self._allowance = allowance
            if self._statistics is None:
                self._statistics = os.open("/proc/self/statm", os.O_RDONLY)
                self._floor = self._resident()
                threading.Thread(target=self._poll, daemon=True).start()

    def trim(self) -> None:
        """Drop the pages now, if they are too many. It costs microseconds otherwise."""
        if self._statistics is None:
            return
        with self._lock:
            if self._statistics is not None and self._resident() > self._floor + self._allowance:
                for memory in self._maps:
                    memory.madvise(mmap.MADV_DONTNEED)
                self._floor = self._resident()

    def _resident(self) -> int:
        """The bytes of files that are in this process's memory, those of its libraries too."""
        assert self._statistics is not None
        return int(os.pread(self._statistics, 256, 0).split()[2]) * mmap.PAGESIZE

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            self.trim()
            with self._lock:
                if not self._maps and self._statistics is not None:
                    os.close(self._statistics)
                    self._statistics = None
                    return


_MAPS = _Maps()
watch, trim = _MAPS.watch, _MAPS.trim


class Trimming(list[Bytes]):
    """A list of buffers. A loop over it does not depend on the thread getting its turn."""

    def __iter__(self) -> Iterator[Bytes]:
        for buffer in super().__iter__():
            trim()
            yield buffer
