"""A worker's part in a run: reading, mapping, reducing, and readying the next round's input."""

import os
import pickle
import resource
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgpack
import numpy as np

from netcdc.buffers import as_bytes
from netcdc.errors import CheckError
from netcdc.jobs import calls
from netcdc.jobs.job import Context, Job, Round, Setting
from netcdc.runtime import manifest, tasks
from netcdc.runtime.exchange import EMPTY
from netcdc.runtime.node import Node, Requests, by_name
from netcdc.runtime.parts import Parts
from netcdc.runtime.reader import Reader
from netcdc.runtime.spool import Spool
from netcdc.transport import sockets
from netcdc.transport.mesh import Mesh

STATIC = "static"  # The bundle in which changed static data moves to the next round's holders.


def blocks_bundle(round: int, index: int) -> str:
    return f"blocks/{round}/{index}"


def _yield_to_sockets() -> None:
    if sockets.LINUX:  # Where a thread has a priority of its own.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 5)


class Work(Node):
    _job: Job
    _setting: Setting
    _round: Round

    def __init__(self, mesh: Mesh, spool: Spool, spill: str | None) -> None:
        super().__init__(mesh, spool)
        self._thread = tasks.Background()
        self._thread.call(_yield_to_sockets)
        self._reader = Reader(self.bundles, spill)
        self._number = 0
        self._functions: Sequence[int] = ()
        self._next_files: dict[int, int] = {}
        self._statics: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._parts = Parts(mesh, spool)

    def requests(self) -> Requests:
        """Those that run the job's code or wait for a disk go to one thread, in their order."""
        slow = by_name(self.start, self.begin, self.map, self.finish)
        slow |= self._reader.requests() | self._parts.requests()
        return {
            **super().requests(),
            **by_name(self.release, self.reduce, self._parts.send_part),
            **{name: partial(self._thread.call, method) for name, method in slow.items()},
        }

    def start(self, job: bytes, setting: bytes, functions: dict[int, int]) -> None:
        """`functions` gives, for each one reduced here, the file that its output joins."""
        self._job, self._setting = pickle.loads(job), pickle.loads(setting)
        self._reader.job = self._job
        self._functions, self._next_files = list(functions), functions
        self._statics.clear()
        self._parts.blocks.clear()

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

    def map(
        self, source: str, target: str, slices: list[tuple[int, int | None]]
    ) -> list[tuple[bytes, int]]:
        """Map a slice of each file: input, or the block of a partition.

        Answers for each with a description of its IVs, and the bytes of input that it had.
        """
        described, inputs, values = [], self.bundles[source], self.bundles[target]
        for file, partition in slices:
            with self.meter.timing("map"):
                if partition is None:
                    found = [inputs.pop(key) for key in sorted(inputs) if key[1] == file]
                    whole = found[0] if len(found) == 1 else np.concatenate([EMPTY, *found])
                    data = self._job.reads.parse(whole)
                else:
                    whole, data = EMPTY, inputs.get((partition, file), EMPTY)
                buffers = calls.call_map(self._round, data, self._context(partition))
                described.append((manifest.describe(buffers), len(whole)))
                for function in self._functions:
                    buffers[function] = self.spool.hold(buffers[function])
                values.update({(function, file): iv for function, iv in enumerate(buffers)})
        return described

    def release(self, bundle: str) -> None:
        """Every receiver has this wave, so only the IVs that are reduced here need stay."""
        values, wanted = self.bundles[bundle], set(self._functions)
        for iv in [iv for iv in values if iv[0] not in wanted]:
            del values[iv]

    async def reduce(self, **order: Any) -> tuple[list[Any], dict[str, Any]]:
        return await self._thread.call(self._reduce, **order), self.reading()

    def _reduce(
        self,
        functions: dict[int, int],
        order: list[tuple[str, int]],
        sources: list[int],
        keep: list[int],
        moves: bool,
    ) -> list[Any]:
        """Reduce the pieces in `order`, and store the blocks of the functions in `keep`.

        `functions` has the bytes that each must find, since an absent IV looks like an empty one.
        """
        results = []
        for function, made in functions.items():
            with self.meter.timing("reduce"):
                pieces = [self.bundles[name].get((function, file), EMPTY) for name, file in order]
                if (found := sum(map(len, pieces))) != made:
                    raise CheckError(
                        f"Function {function} has {found:,} bytes to reduce, "
                        f"but the maps made {made:,}."
                    )
                context = self._context(function, sources)
                blocks = calls.call_reduce(self._round, pieces, context)
                size, digest = self._parts.store(function, blocks, function in keep)
                handover = self._hand_over(context, function, moves) if not self._round.last else ()
                results.append((size, digest, msgpack.packb(context.note), *handover))
                if self._round.finish or not self._round.last:  # Else it may be reduced again.
                    self._statics[function] = context.static
        return results

    def finish(self, functions: list[int]) -> list[tuple[int, int]]:
        results = []
        for function in functions:
            blocks = calls.call_finish(
                self._round, self._parts.blocks[function], self._context(function)
            )
            results.append(self._parts.store(function, blocks, True))
        return results

    async def idle(self) -> None:
        """Wait until the job's last call has returned."""
        await self._thread.call(lambda: None)

    def account(self) -> dict[str, Any]:
        account = super().account()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        account["facts"]["peak_resident"] = peak * 1024 if sockets.LINUX else peak
        return account

    def close(self) -> None:
        self.mesh.close()
        self._parts.close()

    def _context(self, partition: int | None, sources: Sequence[int] = ()) -> Context:
        static = {} if partition is None else dict(self._statics[partition])
        return Context(self._setting, self._round.shared, partition, sources, static)

    def _hand_over(
        self, context: Context, function: int, moves: bool
    ) -> tuple[bytes, bytes, bytes]:
        """Ready the next round's input. Describes the blocks, and the static data that changed."""
        iv, before = (function, self._next_files[function]), self._statics[function]
        for index, block in enumerate(self._parts.blocks[function]):
            self.bundles[blocks_bundle(self._number, index)][iv] = block
        changed = {n: v for n, v in sorted(context.static.items()) if v is not before.get(n)}
        context.static.update({name: self.spool.hold(value) for name, value in changed.items()})
        packed = EMPTY
        if moves:
            gone = dict.fromkeys(sorted(before.keys() - context.static.keys()))
            packed = as_bytes(msgpack.packb(gone | {n: v.data for n, v in changed.items()}))
            self.bundles[STATIC][iv] = self.spool.hold(packed)
        blocks, static = self._parts.blocks[function], changed.values()
        return manifest.describe(blocks), manifest.describe([packed]), manifest.describe(static)
