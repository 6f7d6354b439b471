"""Input that the coordinator can read itself."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from netcdc.buffers import Bytes
from netcdc.cluster.transfers import RouteHandle
from netcdc.config import Config
from netcdc.control.inputs import Generate, OpenShared, Read, Reads, SharedFile
from netcdc.errors import InputError
from netcdc.exchange import manifest
from netcdc.exchange.store import BufferSet
from netcdc.jobs import sources
from netcdc.jobs.account import Account, Copy, File
from netcdc.jobs.files import find_files
from netcdc.jobs.job import Job
from netcdc.jobs.sources import FileState, Source
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.inputs import base
from netcdc.mapreduce.inputs.base import Input, OpenInput, Unplaced
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.storage.own_output import OwnOutput
from netcdc.transport.tally import PLACEMENT


class Generated(Input):
    """The holders make their own slices."""

    def __init__(self, job: Job, config: Config) -> None:
        self._call = Generate(config.records or 0, config.seed)
        self._source = sources.generated(job, self._call.records, self._call.seed)
        self._sample = self._source.sample()

    async def open(self, attempt: Attempt) -> OpenInput:
        base.send_format(attempt)
        await attempt.pool.ask_workers(self._call)
        return _MadeByHolders(attempt, self._source, self._sample, Account(()))


class _Files(Input):
    """The files of --input, as they were when the coordinator looked."""

    def __init__(self, job: Job, config: Config, plan: Plan, own: OwnOutput) -> None:
        self._own, self._paths = own, find_files(config.input)
        own.refuse_as_input(self._paths)
        self._states = sources.look(self._paths, job.reads)
        self._check_states(self._states)
        self._account = Account(tuple(File(s.path, s.length, s.growing, ()) for s in self._states))
        self._reading = base.reading_for(config, len(plan.files), sampled=True)
        self._source = sources.open_states(job.reads, self._states, self._reading)
        self._sample = self._source.sample()

    def close(self) -> None:
        self._source.close()

    def _check_states(self, states: Sequence[FileState]) -> None:
        """Refuse what cannot be read in this way, before reading any of it."""

    async def _refuse_local_output(self, config: Config) -> None:
        if config.local_output:  # Only now do its folders bear this run's mark.
            await asyncio.to_thread(self._own.refuse_as_input, self._paths)


class SentByCoordinator(_Files):
    """The coordinator multicasts each slice once, to its holders."""

    async def open(self, attempt: Attempt) -> OpenInput:
        await self._refuse_local_output(attempt.config)
        coordinator, files = attempt.pool.coordinator, enumerate(attempt.plan.files)
        sends = [Transmission(coordinator, holders, (Term(0, file),)) for file, holders in files]
        route = await attempt.transfers.install(sends, PLACEMENT)
        return _Multicast(attempt, self._source, self._sample, self._account, route)


class Shared(_Files):
    """The holders read the coordinator's list of files, up to the coordinator's lengths."""

    def _check_states(self, states: Sequence[FileState]) -> None:
        if pipes := [state.path for state in states if state.length is None]:
            raise InputError(f"Only one process can read {pipes[0]}. Leave out --shared-fs.")

    async def open(self, attempt: Attempt) -> OpenInput:
        await self._refuse_local_output(attempt.config)
        if not any(file.copies for file in self._account.files):  # Else they have them open.
            self._account = await self._open_on_workers(attempt)
        return _ReadByHolders(attempt, self._source, self._sample, self._account)

    async def _open_on_workers(self, attempt: Attempt) -> Account:
        def differs(path: str, worker: int, theirs: str, ours: str) -> InputError:
            return InputError(
                f"The input {path} has {theirs} on {attempt.pool.name(worker)} {ours} here. "
                "Make the copies equal, or leave out --shared-fs."
            )

        base.send_format(attempt)
        files = [SharedFile(os.fsencode(s.path), s.length or 0, s.growing) for s in self._states]
        call = OpenShared(files, replace(self._reading, sampled=False))
        answers = await attempt.pool.ask_workers(call)
        for worker, answer in answers.items():
            for state, length in zip(self._states, answer.lengths, strict=True):
                ours = state.length or 0
                # A longer copy is in order only if the file here has had an append too.
                if length != ours and not (length > ours and state.has_grown()):
                    raise differs(state.path, worker, f"{length:,} bytes", f"but {ours:,}")
            position = base.first_difference(self._source.contents, answer.contents)
            if position is not None:
                raise differs(self._states[position].path, worker, "other content", "than")
        return Account(
            tuple(
                replace(file, copies=tuple(Copy(worker, position) for worker in sorted(answers)))
                for position, file in enumerate(self._account.files)
            )
        )


class _AtCoordinator(Unplaced):
    is_at_coordinator = True

    def __init__(self, attempt: Attempt, source: Source, sample: Bytes, account: Account) -> None:
        super().__init__(attempt, source.size, sample, account.summary())
        self._source, self._files = source, len(attempt.plan.files)

    def beginnings(self) -> list[str] | None:
        return self._source.beginnings()

    async def slices(self, waves: int) -> list[Callable[[], Bytes]]:
        count = waves * self._files
        return [partial(self._source.read, index, count) for index in range(count)]


class _ReadByHolders(_AtCoordinator):
    """Nothing crosses the network."""

    async def place(self, target: BufferSet, wave: int, waves: int) -> None:
        await self._read(target, wave, waves)

    async def _read(self, target: BufferSet, wave: int, waves: int) -> int:
        """Returns the bytes of the wave's slices."""
        plan, calls = self._attempt.plan, {}
        for worker in range(plan.workers):
            if files := plan.files_of(worker):
                indices = [wave * self._files + file for file in files]
                reads = Reads(0, waves * self._files, indices, files)
                calls[worker] = Read(target, 0, [reads], digests=False)
        answers = await self._attempt.pool.ask_each(calls)
        entries = {file: entry for each in answers.values() for file, entry in each.items()}
        return int(manifest.entries(b"".join(entries.values()))["length"].sum())


class _MadeByHolders(_ReadByHolders):
    """The size of generated input is known only once it is made."""

    _made = 0

    async def place(self, target: BufferSet, wave: int, waves: int) -> None:
        size = await self._read(target, wave, waves)
        self._made += size

    def size_as_waves(self, waves: int) -> int:
        return self._made


class _Multicast(_AtCoordinator):
    def __init__(
        self, attempt: Attempt, source: Source, sample: Bytes, account: Account, route: RouteHandle
    ) -> None:
        super().__init__(attempt, source, sample, account)
        self._route = route
        self._room: asyncio.Semaphore | None = None

    def fit(self, waves: int) -> int:
        """The coordinator holds all of a wave, where a worker holds only its share."""
        return self._attempt.config.waves or max(waves, -(-self.size // self._budget))

    @property
    def _budget(self) -> int:
        return self._attempt.config.memory // 2

    async def place(self, target: BufferSet, wave: int, waves: int) -> None:
        files, store = self._files, self._attempt.pool.own.store

        def read() -> tuple[list[Bytes], bytes]:
            indices = range(wave * files, (wave + 1) * files)
            slices = self._source.read_several(indices, waves * files)
            return slices, manifest.describe(slices)

        if self._room is None:
            self._room = asyncio.Semaphore(max(1, self._budget * waves // max(1, self.size)))
        async with self._room:
            slices, entries = await asyncio.to_thread(read)
            store[target].update({(0, file): data for file, data in enumerate(slices)})
            described = manifest.entries(entries).reshape(1, files)
            await self._attempt.transfers.deliver(self._route, target, described, lambda _: ())
            store.pop(target)
