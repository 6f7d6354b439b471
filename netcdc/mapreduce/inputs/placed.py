"""A dataset as input. Its slices are on their holders already, in memory or on disk."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial

from netcdc.buffers import Bytes, digest
from netcdc.control.exchanges import Drop
from netcdc.control.inputs import KeepSlices, ListHoldings, LoadSlices, OpenSeat
from netcdc.control.jobs import Slice
from netcdc.errors import CheckError, InputError, WorkerLost
from netcdc.exchange import manifest
from netcdc.exchange.manifest import Manifest
from netcdc.exchange.store import BufferSet, Kind, joined
from netcdc.jobs import slices
from netcdc.jobs.formats import Array, Format
from netcdc.jobs.sources.source import share
from netcdc.mapreduce.attempt import Attempt, name_workers
from netcdc.mapreduce.dataset import HeldDataset
from netcdc.mapreduce.inputs.base import Input, OpenInput
from netcdc.mapreduce.waves import Cell, RoundInput, Wave
from netcdc.plans.plan import Part
from netcdc.storage.description import PlacedSlice
from netcdc.transport.tally import PLACEMENT

log = logging.getLogger(__name__)


class Placed(Input):
    def __init__(self, dataset: HeldDataset, reads: Format) -> None:
        """`reads` is the job's format. One that the dataset cannot serve is refused."""
        self.dataset = dataset
        self._reads = reads.for_placed(dataset.description.reads, dataset.description.beginnings)

    def can_start_again(self, survivors: Collection[int]) -> bool:
        return not any(map(set(survivors).isdisjoint, self.dataset.choice.plan.files))

    async def open(self, attempt: Attempt) -> OpenInput:
        dataset, plan = self.dataset, self.dataset.choice.plan
        for file, holders in enumerate(plan.files):
            attempt.require(f"File {file} of the dataset", holders)
        if dataset.folder:
            id, workers = dataset.description.id, range(plan.workers)
            await attempt.pool.ask_each(
                {w: OpenSeat(dataset.folder, w, id, False, []) for w in workers}
            )
        return OpenDataset(attempt, dataset, self._reads)


class OpenDataset(OpenInput):
    """A job's wave is several of the dataset's, or a part of one. Arrays are never joined."""

    def __init__(self, attempt: Attempt, dataset: HeldDataset, reads: Format) -> None:
        described = dataset.description
        super().__init__(attempt, described.size, dataset.sample, described.input_files)
        self.reads = reads
        self._dataset, self._holders = dataset, dataset.choice.plan.files
        self._stored: list[list[PlacedSlice]] = [[] for _ in range(described.waves)]
        for each in sorted(described.slices):
            self._stored[each.wave].append(each)

    def fit(self, waves: int) -> int:
        stored = len(self._stored)
        if waves <= stored and not isinstance(self.reads, Array):
            return waves
        return -(-waves // stored) * stored

    def as_waves(self, waves: int) -> RoundInput:
        parts = max(1, waves // len(self._stored))
        listed = []
        for wave in range(waves):
            stored = self._stored_waves(wave, waves)
            sources = [self._source(number, wave) for number in stored]
            files = sorted({each.file for number in stored for each in self._stored[number]})
            fill = partial(self._load_all, sources) if self._dataset.folder else None
            part = wave % parts, parts
            listed.append(
                Wave(sources, [Slice(file, None) for file in files], fill, not fill, part)
            )
        return RoundInput(listed, self._order(waves), self.size)

    def size_as_waves(self, waves: int) -> int:
        placed = self._dataset.description.slices
        added = len(self._order(waves)) - len(placed)
        return sum(each.length for each in placed) + slices.overhead(self.reads) * added

    async def slices(self, waves: int) -> list[Callable[[], Bytes]]:
        pool, fetched = self._attempt.pool, {}
        for number, stored in enumerate(self._stored):
            source = self._source(number, waves)
            if self._dataset.folder:
                await self._load(source)
            for each in stored:
                fetched[number, each.file] = await self._fetch(source, each)
            if self._dataset.folder:
                pool.tell_workers(Drop(pool.operation, [Kind.SLICES], number))
        parts = max(1, waves // len(self._stored))

        def read(wave: int, file: int) -> Bytes:
            found = [
                fetched[n, file] for n in self._stored_waves(wave, waves) if (n, file) in fetched
            ]
            return slices.cut(self.reads, joined(found), wave % parts, parts)

        return [partial(read, *cell) for cell in self._order(waves)]

    def _stored_waves(self, wave: int, waves: int) -> range:
        """The dataset's waves that one of the job's is made from."""
        stored = share(len(self._stored), wave, waves)
        return range(stored.start, max(stored.stop, stored.start + 1))

    def _order(self, waves: int) -> list[Cell]:
        using = defaultdict(list)
        for wave in range(waves):
            for number in self._stored_waves(wave, waves):
                using[number].append(wave)
        placed = self._dataset.description.slices
        return list(dict.fromkeys(Cell(wave, s.file) for s in placed for wave in using[s.wave]))

    def _source(self, stored: int, wave: int) -> BufferSet:
        if self._dataset.owner is not None:
            return BufferSet(self._dataset.owner, Kind.SLICES, stored)
        return self._attempt.buffers(Kind.SLICES, stored, wave)

    async def _load_all(self, targets: Sequence[BufferSet]) -> None:
        with self._attempt.ledger.placing():
            for target in targets:
                await self._load(target)

    async def _load(self, target: BufferSet) -> None:
        """Have the holders read one of the dataset's waves, and restore what they find damaged."""
        described = manifest.blank(1, len(self._holders))
        files = defaultdict[int, list[int]](list)
        for _, file, length, expected in self._stored[target.major]:
            described[0, file] = length, expected
            for worker in self._holders[file]:
                files[worker].append(file)
        calls = {
            w: LoadSlices(target, own, described[0, own].tobytes()) for w, own in files.items()
        }
        answers = await self._attempt.pool.ask_each(calls)
        if damaged := {worker: each for worker, each in answers.items() if each}:
            await self._restore(target, described, damaged)
            await self._attempt.pool.ask_each(
                {w: KeepSlices(target, files[w], True) for w in damaged}
            )

    async def _restore(
        self, target: BufferSet, described: Manifest, damaged: dict[int, list[int]]
    ) -> None:
        attempt, needers = self._attempt, defaultdict[Part, list[int]](list)
        for worker, files in sorted(damaged.items()):
            for file in files:
                needers[Part(0, file)].append(worker)

        def sound(part: Part) -> list[int]:
            return [worker for worker in self._holders[part.file] if worker not in needers[part]]

        for part in needers:
            if not attempt.pool.alive(sound(part)):
                await self._refuse_if_gone()
                raise InputError(
                    f"Every copy of slice {target.major} of file {part.file} of the dataset in "
                    f"{self._dataset.folder} is damaged or missing; it belongs on "
                    f"{name_workers(self._holders[part.file])}. Bring back a copy of one of their "
                    "folders, or place the input again with --input and --overwrite."
                )
        if not attempt.ledger.restored_slices:
            names = ", ".join(map(attempt.pool.name, sorted(damaged)))
            log.warning("Restoring damaged or missing slices of the dataset on %s.", names)
        attempt.ledger.restored_slices += sum(map(len, needers.values()))
        await attempt.transfers.send_uncoded(needers, target, described, sound, PLACEMENT)

    async def _refuse_if_gone(self) -> None:
        folder, id = str(self._dataset.folder), self._dataset.description.id
        found = await self._attempt.pool.ask_workers(ListHoldings(folder))
        if not any(holding.dataset == id for each in found.values() for holding in each):
            raise InputError(
                f"The dataset in {folder} has been replaced or deleted since it was opened. "
                "Open what is there now, or place the input again."
            )

    async def _fetch(self, source: BufferSet, placed: PlacedSlice) -> Bytes:
        attempt, (_, file, length, expected) = self._attempt, placed
        pieces = None
        while pieces is None:
            worker = attempt.require(f"File {file} of the dataset", self._holders[file])[0]
            with suppress(WorkerLost):
                pieces = [p async for p in attempt.transfers.fetch(worker, source, file, length)]
        if digest(pieces) != expected:
            raise CheckError(
                f"File {file} from {attempt.pool.name(worker)} does not match its digest."
            )
        return attempt.pool.own.spool.hold(joined(pieces))
