"""A worker's part in a run: reading, mapping, reducing and handing over output."""

import asyncio
import os
import pickle
import resource
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from itertools import accumulate
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgpack
import numpy as np
import xxhash

from netcdc.buffers import Bytes, as_bytes
from netcdc.jobs import calls, sources
from netcdc.jobs.files import find_files
from netcdc.jobs.job import Context, Job, Round, Setting
from netcdc.runtime import manifest, outputs
from netcdc.runtime.exchange import EMPTY
from netcdc.runtime.node import Node
from netcdc.runtime.spool import Spool
from netcdc.transport import sockets
from netcdc.transport.mesh import Mesh

STATIC = "static"  # The bundle in which changed static data moves to the next round's holders.

P = ParamSpec("P")
T = TypeVar("T")


def blocks_bundle(round: int, index: int) -> str:
    return f"blocks/{round}/{index}"


def _off_loop(
    method: "Callable[Concatenate[Work, P], T]",
) -> "Callable[Concatenate[Work, P], Coroutine[Any, Any, T]]":
    """Run on the job's one thread, in the order of the requests."""

    @wraps(method)
    async def submitted(work: "Work", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(work.thread.submit(method, work, *args, **kwargs))

    return submitted


def _yield_to_sockets() -> None:
    if sockets.LINUX:  # Where a thread has a priority of its own.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 5)


class Work(Node):
    _job: Job
    _setting: Setting
    _source: sources.Source
    _round: Round

    def __init__(self, mesh: Mesh, spool: Spool, spill: str | None) -> None:
        super().__init__(mesh, spool)
        self.thread = ThreadPoolExecutor(1, initializer=_yield_to_sockets)
        self._spill = spill
        self._number = 0
        self._functions: Sequence[int] = ()
        self._next_files: dict[int, int] = {}
        self._statics: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._parts: dict[int, list[Bytes]] = {}
        self._ends: dict[int, list[int]] = {}  # Where each block of a part ends.
        self._folder: outputs.OutputFolder | None = None

    @_off_loop
    def start(self, job: bytes, setting: bytes, functions: dict[int, int]) -> None:
        """`functions` gives, for each one reduced here, the file that its output joins."""
        self._job, self._setting = pickle.loads(job), pickle.loads(setting)
        self._functions, self._next_files = list(functions), functions
        self._statics.clear()
        self._parts.clear()

    @_off_loop
    def generate(self, records: int, seed: int) -> None:
        self._source = sources.generated(self._job, records, seed)

    @_off_loop
    def open_input(self, patterns: list[str], encoding: str) -> tuple[int, str]:
        """The input's size, and a mark that is equal on workers that see the very same files."""
        self._source = sources.open_files(self._job.reads, patterns, encoding, self._spill)
        stats = map(os.stat, find_files(patterns))
        identity = sorted((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)
        return self._source.size, xxhash.xxh3_128_hexdigest(repr(identity).encode())

    @_off_loop
    def sample(self, index: int, count: int) -> bytes:
        return self._source.read(index, count).tobytes()

    @_off_loop
    def read(self, bundle: str, slices: list[list[int]], count: int, origin: int | None) -> bytes:
        """Read slices by file and index. Those with an origin are to be sent, and are described."""
        data = {(origin or 0, file): self._source.read(index, count) for file, index in slices}
        self.bundles[bundle].update(data)
        return b"" if origin is None else manifest.describe(data.values())

    @_off_loop
    def begin(self, number: int, round: bytes) -> None:
        self._number, self._round = number, pickle.loads(round)
        self.meter.spans = {}
        for (partition, _), packed in self.bundles[STATIC].items():
            for name, value in msgpack.unpackb(packed.data).items():
                if value is None:
                    self._statics[partition].pop(name, None)
                else:
                    self._statics[partition][name] = self.spool.hold(as_bytes(value))
        self.bundles[STATIC].clear()

    @_off_loop
    def map(self, source: str, target: str, slices: list[tuple[int, int | None]]) -> list[bytes]:
        """Map a slice of each file: input, or the block of a partition. Describes their IVs."""
        described, inputs, values = [], self.bundles[source], self.bundles[target]
        for file, partition in slices:
            with self.meter.timing("map"):
                if partition is None:
                    found = [inputs.pop(key) for key in sorted(inputs) if key[1] == file]
                    whole = found[0] if len(found) == 1 else np.concatenate([EMPTY, *found])
                    data = self._job.reads.parse(whole)
                else:
                    data = inputs.get((partition, file), EMPTY)
                buffers = calls.call_map(self._round, data, self._context(partition))
                described.append(manifest.describe(buffers))
                for function in self._functions:
                    buffers[function] = self.spool.hold(buffers[function])
                values.update({(function, file): iv for function, iv in enumerate(buffers)})
        return described

    async def release(self, bundle: str) -> None:
        """Every receiver has this wave, so only the IVs that are reduced here need stay."""
        values, wanted = self.bundles[bundle], set(self._functions)
        for iv in [iv for iv in values if iv[0] not in wanted]:
            del values[iv]

    async def reduce(self, **order: Any) -> tuple[list[Any], dict[str, Any]]:
        return await self._reduce(**order), self.reading()

    @_off_loop
    def _reduce(
        self,
        functions: list[int],
        order: list[tuple[str, int]],
        sources: list[int],
        keep: list[int],
        moves: bool,
    ) -> list[Any]:
        """Reduce the pieces in `order`, and store the blocks of the functions in `keep`."""
        results = []
        for function in functions:
            with self.meter.timing("reduce"):
                pieces = [self.bundles[name].get((function, file), EMPTY) for name, file in order]
                context = self._context(function, sources)
                blocks = calls.call_reduce(self._round, pieces, context)
                size, digest = self._store(function, blocks, function in keep)
                handover = self._hand_over(context, function, moves) if not self._round.last else ()
                results.append((size, digest, msgpack.packb(context.note), *handover))
                if self._round.finish or not self._round.last:  # Else it may be reduced again.
                    self._statics[function] = context.static
        return results

    @_off_loop
    def finish(self, functions: list[int]) -> list[tuple[int, int]]:
        results = []
        for function in functions:
            blocks = calls.call_finish(self._round, self._parts[function], self._context(function))
            results.append(self._store(function, blocks, True))
        return results

    async def send_part(self, function: int, start: int, size: int, channel: int, tag: int) -> None:
        blocks, ends = self._parts[function], self._ends[function]
        first, last = bisect_right(ends, start), bisect_left(ends, start + size)
        skipped = start - (ends[first - 1] if first else 0)
        pieces = [blocks[first][skipped : skipped + size], *blocks[first + 1 : last + 1]]
        if last > first:
            pieces[-1] = pieces[-1][: start + size - ends[last - 1]]
        self.mesh.send(channel, tag, np.concatenate(pieces))

    @_off_loop
    def write_part(self, function: int, staging: str) -> None:
        outputs.write_part(Path(staging), function, self._parts[function])

    @_off_loop
    def open_output(self, path: str, overwrite: bool) -> None:
        self._folder = outputs.OutputFolder(path, overwrite)

    @_off_loop
    def commit_output(self) -> None:
        assert self._folder
        for function in self._functions:
            outputs.write_part(self._folder.staging, function, self._parts[function])
        self._folder.commit({q: sum(map(len, self._parts[q])) for q in self._functions})

    async def account(self) -> dict[str, Any]:
        account = await super().account()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        account["facts"]["peak_resident"] = peak * 1024 if sockets.LINUX else peak
        return account

    def close(self) -> None:
        self.mesh.close()
        if self._folder:
            self._folder.close()

    def _context(self, partition: int | None, sources: Sequence[int] = ()) -> Context:
        static = {} if partition is None else dict(self._statics[partition])
        return Context(self._setting, self._round.shared, partition, sources, static)

    def _store(self, function: int, blocks: Iterable[Bytes], keep: bool) -> tuple[int, int]:
        """The size and digest of the blocks."""
        size, state, kept = 0, xxhash.xxh3_64(), []
        for block in blocks:
            size += len(block)
            state.update(block.data)
            if keep:
                kept.append(self.spool.hold(block))
        self._parts[function], self._ends[function] = kept, list(accumulate(map(len, kept)))
        return size, state.intdigest()

    def _hand_over(
        self, context: Context, function: int, moves: bool
    ) -> tuple[bytes, bytes, bytes]:
        """Ready the next round's input. Describes the blocks, and the static data that changed."""
        iv, before = (function, self._next_files[function]), self._statics[function]
        for index, block in enumerate(self._parts[function]):
            self.bundles[blocks_bundle(self._number, index)][iv] = block
        changed = {n: v for n, v in sorted(context.static.items()) if v is not before.get(n)}
        context.static.update({name: self.spool.hold(value) for name, value in changed.items()})
        packed = EMPTY
        if moves:
            gone = dict.fromkeys(sorted(before.keys() - context.static.keys()))
            packed = as_bytes(msgpack.packb(gone | {n: v.data for n, v in changed.items()}))
            self.bundles[STATIC][iv] = self.spool.hold(packed)
        blocks, static = self._parts[function], changed.values()
        return manifest.describe(blocks), manifest.describe([packed]), manifest.describe(static)
