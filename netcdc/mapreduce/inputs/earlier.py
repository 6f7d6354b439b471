"""An earlier job's output as input. It goes from its reducers to its holders, or stays put.

As between rounds, the part of function q joins file q mod N. With fewer parts than files, it is
shared among the files n for which n mod Q is q.
"""

from collections import defaultdict
from collections.abc import Collection
from itertools import accumulate

from netcdc.buffers import Bytes
from netcdc.control import inputs as calls
from netcdc.exchange import manifest
from netcdc.exchange.store import BufferSet, Kind
from netcdc.jobs import slices
from netcdc.jobs.formats import Array
from netcdc.mapreduce import sizing
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.dataset import HeldOutput
from netcdc.mapreduce.inputs import base
from netcdc.mapreduce.inputs.base import Input, OpenInput, Unplaced
from netcdc.mapreduce.waves import Cell
from netcdc.plans.plan import Part
from netcdc.transport.tally import PLACEMENT


class Earlier(Input):
    def __init__(self, output: HeldOutput) -> None:
        self._output = output

    def can_start_again(self, survivors: Collection[int]) -> bool:
        return not any(map(set(survivors).isdisjoint, self._output.keepers))

    async def open(self, attempt: Attempt) -> OpenInput:
        pool, keepers = attempt.pool, self._output.keepers
        base.send_format(attempt)
        parts = BufferSet(self._output.owner, Kind.PARTS)
        slices_each = -(-len(attempt.plan.files) // len(keepers))
        reading = base.reading_for(attempt.config, slices_each, sampled=False)
        asked = {
            worker: calls.OpenParts(
                parts, [q for q, on in enumerate(keepers) if worker in on], reading
            )
            for worker in pool.alive()
        }
        answers = await pool.ask_each(asked)
        opened = [answers[_keepers(attempt, self._output, q)[0]][q] for q in range(len(keepers))]
        if isinstance(attempt.job.reads, Array):
            *firsts, height = accumulate((part.rows for part in opened), initial=0)
            await pool.ask_workers(calls.StackParts(dict(enumerate(firsts)), height))
        size = sum(part.size for part in opened)
        return _Parts(attempt, size, await self._take_sample(attempt, size), self._output)

    async def _take_sample(self, attempt: Attempt, size: int) -> Bytes:
        count, samples = max(1, size // sizing.sample_bytes(size)), dict[int, bytes]()
        functions = range(len(self._output.keepers))
        while wanted := [function for function in functions if function not in samples]:
            asked = defaultdict[int, calls.Sample](lambda: calls.Sample([], count))
            for function in wanted:
                asked[_keepers(attempt, self._output, function)[0]].sources.append(function)
            for answer in (await attempt.pool.ask_each(asked)).values():
                samples |= answer
        return slices.join_samples(attempt.job.reads, [samples[q] for q in functions])


class _Parts(Unplaced):
    """A wave has one slice of each file, so more parts than files take turns, in layers."""

    def __init__(self, attempt: Attempt, size: int, sample: Bytes, output: HeldOutput) -> None:
        super().__init__(attempt, size, sample, [])
        self._output = output
        self._parts, self._files = len(output.keepers), len(attempt.plan.files)
        self._layers = -(-self._parts // self._files)

    def fit(self, waves: int) -> int:
        return -(-waves // self._layers) * self._layers

    def cells(self, waves: int) -> list[Cell]:
        return [cell for part in range(self._parts) for cell in self._cells_of(part, waves)]

    async def place(self, target: BufferSet, wave: int, waves: int) -> None:
        attempt, plan = self._attempt, self._attempt.plan
        asked = defaultdict[int, calls.Read](lambda: calls.Read(target, 0, [], digests=True))
        readers: dict[int, list[int]] = {}  # By file.
        for part in range(self._parts):
            cells, keepers = self._cells_of(part, waves), _keepers(attempt, self._output, part)
            for index, (_, file) in (
                (n, cell) for n, cell in enumerate(cells) if cell.wave == wave
            ):
                readers[file] = [w for w in keepers if w in plan.files[file]] or keepers[:1]
                for worker in readers[file]:
                    asked[worker].reads.append(calls.Reads(part, len(cells), [index], [file]))
        described = manifest.blank(1, self._files)
        for entries in (await attempt.pool.ask_each(asked)).values():
            described[0, list(entries)] = manifest.entries(b"".join(entries.values()))
        needers = {}
        for file, have in readers.items():
            attempt.require(f"A slice of file {file}", have)
            if lacking := [worker for worker in plan.files[file] if worker not in have]:
                needers[Part(0, file)] = lacking
        await attempt.transfers.send_uncoded(
            needers, target, described, lambda part: readers[part.file], PLACEMENT
        )

    def _cells_of(self, part: int, waves: int) -> list[Cell]:
        layer, first = divmod(part, self._files)
        files = range(first, self._files, self._parts)
        return [Cell(wave, file) for wave in range(layer, waves, self._layers) for file in files]


def _keepers(attempt: Attempt, output: HeldOutput, part: int) -> list[int]:
    return attempt.require(f"Part {part} of the earlier result", output.keepers[part])
