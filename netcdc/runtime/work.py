"""A worker's part in a run: reading, mapping, reducing, and readying the next round's input."""

import os
import pickle
import resource
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgpack
import numpy as np

from netcdc.buffers import Bytes, as_bytes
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

IV_BUNDLES = "iv/"
_STATIC_BUNDLES = "static/"  # In which changed static data moves to the next round's holders.


def iv_bundle(wave: int, batch: int) -> str:
    return f"{IV_BUNDLES}{wave}/{batch}"


def static_bundle(index: int) -> str:
    return f"{_STATIC_BUNDLES}{index}"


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
            **by_name(
                self.release, self.reduce, self._parts.send_part, self._parts.keep_old_output
            ),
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
        for bundle in [name for name in list(self.bundles) if name.startswith(_STATIC_BUNDLES)]:
            for (partition, _), packed in self.bundles[bundle].items():
                for name, value in msgpack.unpackb(packed.data).items():
                    if value is None:
                        self._statics[partition].pop(name, None)
                    else:
                        self._statics[partition][name] = self.spool.hold(as_bytes(value))
            self.bundles[bundle].clear()

    def map(
        self, source: str, wave: int, slices: list[tuple[int, int | None]]
    ) -> list[tuple[list[bytes], int]]:
        """Map a slice of each file: input, or the block of a partition.

        Answers for each with a description of the IVs of each batch, and the bytes of its input.
        """
        answers, inputs = [], self.bundles[source]
        for file, partition in slices:
            with self.meter.timing("map"):
                if partition is None:
                    found = [inputs.pop(key) for key in sorted(inputs) if key[1] == file]
                    whole = found[0] if len(found) == 1 else np.concatenate([EMPTY, *found])
                    data = self._job.reads.parse(whole)
                else:
                    whole, data = EMPTY, inputs.get((partition, file), EMPTY)
                described = []
                batches = calls.map_batches(self._round, data, self._context(partition), self._keep)
                for batch, buffers in enumerate(batches):
                    described.append(manifest.describe(buffers))
                    values = {(q, file): iv for q, iv in enumerate(buffers) if len(iv)}
                    self.bundles[iv_bundle(wave, batch)].update(values)
                answers.append((described, len(whole)))
        return answers

    def _keep(self, function: int, value: Bytes) -> Bytes:
        return self.spool.hold(value, brief=function not in self._functions)

    def release(self, bundle: str) -> None:
        """Every receiver has this batch, so only the IVs that are reduced here need stay."""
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
                before = dict(context.static)
                blocks = calls.call_reduce(self._round, pieces, context)
                size, digest = self._parts.store(function, blocks, function in keep)
                changed = self._hold_static(context, before)
                gone = sorted(before.keys() - context.static.keys())
                last = self._round.last
                handover = () if last else self._hand_over(function, changed, gone, moves)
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
        static = {} if partition is None else self._statics[partition]
        hold = partial(self.spool.hold, brief=True)
        return calls.new_context(self._setting, self._round, partition, sources, static, hold)

    def _hold_static(self, context: Context, before: dict[str, Bytes]) -> dict[str, Bytes]:
        """Take the static buffers that a reduce has set out of the job's hands."""
        names = [name for name, value in context.static.items() if value is not before.get(name)]
        for name in names:
            context.static[name] = self.spool.hold(context.static[name])
        return {name: context.static[name] for name in sorted(names)}

    def _hand_over(
        self, function: int, changed: dict[str, Bytes], gone: list[str], moves: bool
    ) -> tuple[bytes, bytes, bytes]:
        """Ready the next round's input. Describes the blocks, and the static data that changed."""
        iv, blocks = (function, self._next_files[function]), self._parts.blocks[function]
        for index, block in enumerate(blocks):
            self.bundles[blocks_bundle(self._number, index)][iv] = block
        packed = []
        if moves:
            limit = self._setting.memory // (8 * self._setting.functions)
            for index, changes in enumerate(_packed_changes(changed, gone, limit)):
                packed.append(self.spool.hold(changes, brief=True))
                self.bundles[static_bundle(index)][iv] = packed[-1]
        described = manifest.describe
        return described(blocks), described(packed), described(changed.values())


def _packed_changes(changed: dict[str, Bytes], gone: list[str], limit: int) -> Iterator[Bytes]:
    """Maps from names to their new buffers, or to None, of about `limit` bytes each."""
    waiting: dict[str, memoryview | None] = dict.fromkeys(gone)
    size = 0
    for name, value in changed.items():
        waiting[name] = value.data
        size += len(value)
        if size >= limit:
            yield as_bytes(msgpack.packb(waiting))
            waiting, size = {}, 0
    if waiting:
        yield as_bytes(msgpack.packb(waiting))
