"""Serves a job's calls: takes their buffers from the store, and stores what comes back."""

from collections import deque
from collections.abc import Mapping

from netcdc.buffers import Bytes
from netcdc.control import jobs as calls
from netcdc.control.message import Handler
from netcdc.control.node import Node
from netcdc.control.repeats import Repeats
from netcdc.exchange.store import EMPTY, BufferSet, Kind
from netcdc.tasks import Background
from netcdc.worker.job_state import JobState, Reduction


class JobService:
    def __init__(self, node: Node, thread: Background) -> None:
        self._node, self._store, self._thread = node, node.store, thread
        self._state = JobState(b"", (), node.spool, node.meter)
        self._next_files: dict[int, int] = {}
        self._repeats = Repeats()

    def handlers(self) -> list[Handler]:
        return [
            calls.StartJob.served_by(self._start),
            calls.BeginRound.served_by(self._begin),
            calls.Map.served_by(self._map),
            calls.Trim.served_by(self._trim),
            calls.Reduce.served_by(self._reduce),
            calls.Finish.served_by(self._finish),
        ]

    def _set(self, kind: Kind, major: int = 0, minor: int = 0) -> BufferSet:
        return BufferSet(self._node.operation, kind, major, minor)

    def _start(self, call: calls.StartJob) -> None:
        self._next_files, self._repeats = call.next_files, Repeats()
        self._state = JobState(call.job, set(call.next_files), self._node.spool, self._node.meter)

    async def _begin(self, call: calls.BeginRound) -> None:
        self._node.meter.begin_round(call.number)
        self._store.pop(self._set(Kind.PARTS))
        changes = [
            (partition, packed)
            for name in self._store.names(self._node.operation, [Kind.STATIC])
            for (partition, _), packed in self._store.pop(name).items()
        ]
        round = self._repeats.expand(call.round) if call.is_shrunk else call.round
        await self._thread.call(self._state.begin, round, changes)

    async def _map(self, call: calls.Map) -> list[calls.Mapped]:
        slices = deque((each, self._take(call.sources, each)) for each in call.slices)
        for source in call.sources:
            if call.consumes and source.kind == Kind.SLICES:
                self._store.pop(source)
        answers, batches = await self._thread.call(self._state.map, slices, call.part)
        for batch, values in enumerate(batches):
            self._store[self._set(Kind.VALUES, call.wave, batch)].update(values)
        return answers

    def _take(self, sources: list[BufferSet], slice: calls.Slice) -> list[Bytes]:
        if slice.partition is None:
            return [piece for source in sources for piece in self._store.column(source, slice.file)]
        [blocks] = sources  # Other waves may map other blocks of this set.
        return [self._store[blocks].pop((slice.partition, slice.file), EMPTY)]

    def _trim(self, call: calls.Trim) -> None:
        values = self._store[call.values]
        for iv in [iv for iv in values if iv[0] not in self._next_files]:
            del values[iv]

    async def _reduce(self, call: calls.Reduce) -> calls.Reductions:
        places = [
            (self._store[self._set(Kind.VALUES, wave, batch)], file)
            for wave, batch, file in call.pieces
        ]
        pieces = {
            function: [values.get((function, file), EMPTY) for values, file in places]
            for function in call.functions
        }
        return self._keep(await self._thread.call(self._state.reduce, call, pieces))

    async def _finish(self, call: calls.Finish) -> calls.Reductions:
        parts = self._set(Kind.PARTS)
        blocks = {
            function: self._store.pop_column(parts, function) for function in self._next_files
        }
        return self._keep(await self._thread.call(self._state.finish, blocks))

    def _keep(self, reductions: Mapping[int, Reduction]) -> calls.Reductions:
        """The blocks are the parts, unless a round follows. Then they are its slices."""
        parts, round = self._store[self._set(Kind.PARTS)], self._node.meter.round
        for function, reduction in reductions.items():
            parts |= {(index, function): block for index, block in enumerate(reduction.blocks)}
            iv = function, self._next_files[function]
            if reduction.result.blocks:
                for index, block in enumerate(reduction.blocks):
                    self._store[self._set(Kind.BLOCKS, round, index)][iv] = block
            for index, changes in enumerate(reduction.changes):
                self._store[self._set(Kind.STATIC, index)][iv] = changes
        results = {function: reduction.result for function, reduction in reductions.items()}
        return calls.Reductions(results, self._node.snapshot())
