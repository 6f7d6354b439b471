"""What a job keeps on a worker from round to round, and the calls of its code."""

import pickle
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgpack
import xxhash

from netcdc.buffers import Bytes, as_bytes
from netcdc.control.jobs import Mapped, Reduce, Reduced, Slice
from netcdc.errors import CheckError
from netcdc.exchange import manifest
from netcdc.exchange.meter import Meter
from netcdc.exchange.spool import Spool
from netcdc.exchange.store import EMPTY, Buffers, joined
from netcdc.jobs import calls
from netcdc.jobs.formats import Format
from netcdc.jobs.job import Context, Round, Setting
from netcdc.jobs.slices import cut


@dataclass
class Reduction:
    result: Reduced
    blocks: list[Bytes]  # Empty unless they are kept.
    changes: list[Bytes] = field(default_factory=list)  # To static data, packed to be moved.


class JobState:
    """Only the job's thread uses it. Every buffer that it returns is held by the spool."""

    def __init__(self, job: bytes, functions: Collection[int], spool: Spool, meter: Meter) -> None:
        self._pickled_job, self._functions = job, functions
        self._spool, self._meter = spool, meter
        self._statics: defaultdict[int, dict[str, Bytes]] = defaultdict(dict)
        self._running: tuple[Format, Setting, Round] | None = None

    def begin(self, round: bytes, changes: Iterable[tuple[int, Bytes]]) -> None:
        """`changes` are those that other workers' reduces made to each partition's static data."""
        reads, setting = self._running[:2] if self._running else pickle.loads(self._pickled_job)
        self._running = reads, setting, pickle.loads(round)
        for partition, packed in changes:
            for name, value in msgpack.unpackb(packed.data).items():
                if value is None:
                    self._statics[partition].pop(name, None)
                else:
                    self._statics[partition][name] = self._spool.hold(as_bytes(value))

    def map(
        self, slices: deque[tuple[Slice, list[Bytes]]], part: tuple[int, int]
    ) -> tuple[list[Mapped], list[Buffers]]:
        """Returns the answer for each slice, and the IVs of each batch. Empties `slices`."""
        assert self._running
        reads, _, round = self._running
        answers, values = [], defaultdict[int, Buffers](dict)
        while slices:  # Each is freed as soon as it is mapped.
            (file, partition), pieces = slices.popleft()
            with self._meter.timing("map"):
                whole = cut(reads, joined(pieces), *part)
                answer = Mapped([], len(whole) if partition is None else 0)
                data = reads.parse(whole) if partition is None else whole
                del pieces, whole
                batches = calls.map_batches(round, data, self._context(partition), self._keep)
                for batch, buffers in enumerate(batches):
                    answer.batches.append(manifest.describe(buffers))
                    values[batch] |= {(q, file): iv for q, iv in enumerate(buffers) if len(iv)}
            answers.append(answer)
        return answers, [values[batch] for batch in range(len(values))]

    def reduce(self, call: Reduce, pieces: Mapping[int, Sequence[Bytes]]) -> dict[int, Reduction]:
        with self._meter.timing("reduce"):
            return {function: self._reduce(function, pieces[function], call) for function in pieces}

    def finish(self, blocks: Mapping[int, Sequence[Bytes]]) -> dict[int, Reduction]:
        assert self._running
        _, _, round = self._running
        return {
            function: self._store(calls.call_finish(round, each, self._context(function)), True)
            for function, each in blocks.items()
        }

    def _reduce(self, function: int, pieces: Sequence[Bytes], call: Reduce) -> Reduction:
        assert self._running
        _, setting, round = self._running
        if (found := sum(map(len, pieces))) != (made := call.functions[function]):
            raise CheckError(
                f"Function {function} has {found:,} bytes to reduce, but the maps made {made:,}."
            )
        context = self._context(function, call.sources)
        before = dict(context.static)
        reduction = self._store(calls.call_reduce(round, pieces, context), function in call.keep)
        reduction.result.note = msgpack.packb(context.note)
        changed = self._hold_static(context, before)
        if round.finish or not round.last:  # Otherwise it may be reduced again, as it was.
            self._statics[function] = context.static
        if round.last:
            return reduction
        if call.moves:
            gone = sorted(before.keys() - context.static.keys())
            packed = _packed_changes(changed, gone, setting.memory // (8 * setting.functions))
            reduction.changes = [self._spool.hold(each, brief=True) for each in packed]
        reduction.result.blocks = manifest.describe(reduction.blocks)
        reduction.result.packed_static = manifest.describe(reduction.changes)
        reduction.result.static = manifest.describe(changed.values())
        return reduction

    def _store(self, blocks: Iterable[Bytes], keep: bool) -> Reduction:
        size, digest, kept = 0, xxhash.xxh3_64(), []
        for block in blocks:
            size += len(block)
            digest.update(block.data)
            if keep:
                kept.append(self._spool.hold(block) if len(block) else EMPTY)
        return Reduction(Reduced(size, digest.intdigest()), kept)

    def _keep(self, function: int, value: Bytes) -> Bytes:
        return self._spool.hold(value, brief=function not in self._functions)

    def _context(self, partition: int | None, sources: Sequence[int] = ()) -> Context:
        assert self._running
        _, setting, round = self._running
        static = {} if partition is None else self._statics[partition]
        hold = partial(self._spool.hold, brief=True)
        return calls.new_context(setting, round, partition, sources, static, hold)

    def _hold_static(self, context: Context, before: dict[str, Bytes]) -> dict[str, Bytes]:
        """Take the static buffers that a reduce has set out of the job's hands."""
        names = [name for name, value in context.static.items() if value is not before.get(name)]
        for name in names:
            context.static[name] = self._spool.hold(context.static[name])
        return {name: context.static[name] for name in sorted(names)}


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
