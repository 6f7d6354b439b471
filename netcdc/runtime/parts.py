"""The outputs that a worker has reduced, and the ways in which it hands them out."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import numpy as np
import xxhash

from netcdc.buffers import Bytes
from netcdc.runtime import outputs
from netcdc.runtime.local_output import LocalOutput
from netcdc.runtime.node import Requests, by_name
from netcdc.runtime.spool import Spool
from netcdc.transport.mesh import Mesh


class Parts:
    def __init__(self, mesh: Mesh, spool: Spool) -> None:
        self.blocks: dict[int, list[Bytes]] = {}  # By function.
        self._mesh, self._spool = mesh, spool
        self._ends: dict[int, list[int]] = {}  # Where each block of a part ends.
        self._folder: LocalOutput | None = None

    def requests(self) -> Requests:
        """Those that wait for a disk."""
        local = by_name(self.open_output, self.stage_output, self.clear_output, self.commit_output)
        return local | by_name(self.write_part)

    def store(self, function: int, blocks: Iterable[Bytes], keep: bool) -> tuple[int, int]:
        """The size and digest of the blocks."""
        size, state, kept = 0, xxhash.xxh3_64(), []
        for block in blocks:
            size += len(block)
            state.update(block.data)
            if keep:
                kept.append(self._spool.hold(block))
        self.blocks[function], self._ends[function] = kept, list(accumulate(map(len, kept)))
        return size, state.intdigest()

    def send_part(self, function: int, start: int, size: int, channel: int, tag: int) -> None:
        blocks, ends = self.blocks[function], self._ends[function]
        first, last = bisect_right(ends, start), bisect_left(ends, start + size)
        skipped = start - (ends[first - 1] if first else 0)
        pieces = [blocks[first][skipped : skipped + size], *blocks[first + 1 : last + 1]]
        if last > first:
            pieces[-1] = pieces[-1][: start + size - ends[last - 1]]
        self._mesh.send(channel, tag, np.concatenate(pieces))

    def write_part(self, function: int, staging: str) -> None:
        outputs.write_part(Path(staging), function, self.blocks[function])

    def open_output(self, parent: str, worker: int, overwrite: bool, run: str) -> None:
        self._folder = LocalOutput(parent, worker, overwrite, run)

    def stage_output(self) -> None:
        assert self._folder
        self._folder.stage(self.blocks)

    def clear_output(self, living: list[int]) -> None:
        assert self._folder
        self._folder.clear(living)

    def commit_output(self) -> None:
        assert self._folder
        self._folder.commit()

    def keep_old_output(self) -> None:
        if self._folder:
            self._folder.keep_old()

    def close(self) -> None:
        if self._folder:
            self._folder.close()
