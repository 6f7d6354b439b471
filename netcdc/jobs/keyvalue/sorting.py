"""Sorts more frozen values than fit in memory: sorted runs go to the spool, and are merged."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from netcdc import residency
from netcdc.buffers import Bytes
from netcdc.jobs.job import Context
from netcdc.jobs.keyvalue import codec
from netcdc.jobs.keyvalue.pages import OBJECT_GROWTH

_CHUNKS_IN_MEMORY = 16
_VALUE_BYTES = 128  # A decoded atom or extension and its sort key, without their contents.


class Chunk(NamedTuple):
    data: Bytes
    length: int  # In values.

    def frozen(self) -> list[Any]:
        residency.trim()
        return list(codec.unpack(self.data.data, codec.left_frozen))


SortedRun = list[Chunk]


class Sorter:
    """For values whose types are `kinds`."""

    def __init__(self, kinds: set[type], context: Context) -> None:
        self._kinds, self._context = kinds, context
        self._order = codec.order_of(kinds)
        self._memory = context.setting.memory
        self._length = 1  # Of the next chunk. It follows the size of the values.

    def sort(self, sources: Iterable[tuple[Sequence[Any], int]]) -> SortedRun:
        """`sources` gives some values at a time, with the size of their encoding."""
        runs = list(self._first_runs(sources))
        while len(runs) > 1:
            largest = max(self._decoded(len(c.data), c.length) for run in runs for c in run)
            width = max(2, self._memory * 3 // 4 // largest)
            merged = []
            while runs:
                some, runs = runs[:width], runs[width:]
                merged.append(self._write(self._merge(some)) if len(some) > 1 else some[0])
            runs = merged
        return runs[0]

    def _decoded(self, size: int, count: int) -> int:
        """The memory for so many values, which had `size` bytes."""
        return OBJECT_GROWTH * size if tuple in self._kinds else 2 * size + _VALUE_BYTES * count

    def _first_runs(self, sources: Iterable[tuple[Sequence[Any], int]]) -> Iterator[SortedRun]:
        waiting: list[Any] = []
        used = 0
        for values, size in sources:
            if waiting and used > self._memory // 2:
                yield self._write([sorted(waiting, key=self._order)])
                waiting, used = [], 0
            waiting += values
            used += self._decoded(size, len(values))
        yield self._write([sorted(waiting, key=self._order)])

    def _merge(self, runs: list[SortedRun]) -> Iterator[list[Any]]:
        """Each step takes from every run what cannot come after the end of any run's chunk."""
        key = self._order or (lambda value: value)
        heads: list[tuple[list[Any], Iterator[Chunk]]] = [([], iter(run)) for run in runs]
        while True:
            for values, rest in heads:
                if not values and (chunk := next(rest, None)):
                    values += chunk.frozen()
            if not (heads := [head for head in heads if head[0]]):
                return
            bound, step = min(key(values[-1]) for values, _ in heads), []
            for values, _ in heads:
                stop = bisect_right(values, bound, key=self._order)
                step += values[:stop]
                del values[:stop]
            step.sort(key=self._order)
            yield step

    def _write(self, steps: Iterable[list[Any]]) -> SortedRun:
        run: SortedRun = []
        for values in steps:
            start = 0
            while start < len(values):
                some = values[start : start + self._length]
                data = codec.pack(some)
                fill = self._decoded(len(data), len(some)) / (self._memory / _CHUNKS_IN_MEMORY)
                if fill > 1 and len(some) > 1:
                    self._length = max(1, int(len(some) / fill / 2))
                    continue
                if fill < 1 / 2 and len(some) == self._length:
                    self._length *= 2
                run.append(Chunk(self._context.hold(data), len(some)))
                start += len(some)
        return run
