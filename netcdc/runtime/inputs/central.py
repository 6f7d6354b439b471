"""Input that the coordinator can read itself."""

import asyncio
import os
from dataclasses import asdict, replace

from netcdc.buffers import Bytes
from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs import sources
from netcdc.jobs.account import Account, Copy, File
from netcdc.jobs.files import find_files
from netcdc.jobs.job import Job
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.runtime import manifest
from netcdc.runtime.courier import Courier
from netcdc.runtime.crew import Crew
from netcdc.runtime.inputs.base import Input, first_difference, reading_for
from netcdc.runtime.own_output import OwnOutput
from netcdc.transport.tally import PLACEMENT


class AtCoordinator(Input):
    def __init__(self, source: sources.Source, config: Config) -> None:
        self.source, self._config = source, config
        self.size, self.sample = source.size, source.sample()

    def close(self) -> None:
        self.source.close()

    def _size_as_slices(self, count: int) -> int:
        return self.source.size_as_slices(count)

    async def _have_holders_read(self, bundle: str, wave: int, waves: int) -> dict[int, int]:
        """Nothing crosses the network. Returns the length of each slice, by its index."""
        files, workers = len(self._plan.files), self._crew.alive()
        indices = {w: [wave * files + file for file in self._plan.files_of(w)] for w in workers}
        common = {"bundle": bundle, "count": waves * files}
        requests = {
            w: common | {"files": self._plan.files_of(w), "indices": indices[w]} for w in workers
        }
        answers = await self._crew.ask_each("read", requests)
        return {
            index: length
            for worker, lengths in answers.items()
            for index, length in zip(indices[worker], lengths, strict=True)
        }


class Generated(AtCoordinator):
    """The holders make their own slices, whose lengths are known only then."""

    def __init__(self, job: Job, config: Config) -> None:
        super().__init__(sources.generated(job, config.records or 0, config.seed), config)

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        self._made = 0
        await crew.ask_all("generate", records=self._config.records, seed=self._config.seed)

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        lengths = await self._have_holders_read(bundle, wave, waves)
        self._made += sum(lengths.values())

    def _size_as_slices(self, count: int) -> int:
        return self._made


class _Files(AtCoordinator):
    """The files of --input, as they were when the coordinator looked."""

    def __init__(self, job: Job, config: Config, plan: Plan, own: OwnOutput) -> None:
        self._own, self._paths = own, find_files(config.input)
        own.refuse_as_input(self._paths)
        self._states = sources.look(self._paths, job.reads)
        self._check_states()
        self.account = Account(tuple(File(s.path, s.length, s.growing, ()) for s in self._states))
        self._reading = reading_for(config, len(plan.files), sampled=True)
        source = sources.open_states(job.reads, self._states, self._reading)
        self._contents = source.contents
        super().__init__(source, config)

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        if self._config.local_output:  # Only now do its folders bear this run's mark.
            await asyncio.to_thread(self._own.refuse_as_input, self._paths)

    def _check_states(self) -> None:
        """Refuse what cannot be read in this way, before reading any of it."""


class Shared(_Files):
    """The holders read the coordinator's list of files, up to the coordinator's lengths."""

    _is_open = False

    def _check_states(self) -> None:
        if pipes := [state.path for state in self._states if state.length is None]:
            raise InputError(f"Only one process can read {pipes[0]}. Leave out --shared-fs.")

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        if self._is_open:
            return
        files = [(os.fsencode(f.path), f.length, f.growing) for f in self.account.files]
        reading = asdict(replace(self._reading, sampled=False))
        answers = await crew.ask_all("open_shared", files=files, reading=reading)
        for worker, (lengths, contents) in answers.items():
            for state, length in zip(self._states, lengths, strict=True):
                # A longer copy is in order only if the file here has had an append too.
                if length != state.length and not (length > state.length and state.has_grown()):
                    raise self._differs(state.path, worker, f"{length:,} bytes", state.length)
            if (position := first_difference(self._contents, contents)) is not None:
                raise self._differs(self._states[position].path, worker, "other content", None)
        self.account = Account(
            tuple(
                replace(file, copies=tuple(Copy(worker, position) for worker in sorted(answers)))
                for position, file in enumerate(self.account.files)
            )
        )
        self._is_open = True

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        await self._have_holders_read(bundle, wave, waves)

    def _differs(self, path: str, worker: int, theirs: str, length: int | None) -> InputError:
        ours = "than here" if length is None else f"but {length:,} here"
        return InputError(
            f"The input {path} has {theirs} on {self._crew.name(worker)} {ours}. "
            "Make the copies equal, or leave out --shared-fs."
        )


class Sent(_Files):
    """The coordinator multicasts each slice once, to its holders."""

    _room: asyncio.Semaphore | None

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        self._room = None
        self._route = await courier.install(
            (Transmission(crew.coordinator, on, (Term(0, n),)) for n, on in enumerate(plan.files)),
            PLACEMENT,
        )

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        files, own = len(self._plan.files), self._crew.own

        def read() -> tuple[list[Bytes], bytes]:
            indices = range(wave * files, (wave + 1) * files)
            slices = self.source.read_several(indices, waves * files)
            return slices, manifest.describe(slices)

        if self._room is None:
            # The coordinator holds all of a wave, where a worker holds only its share.
            fitting = self._config.memory // 2 * waves // max(1, self.size)
            self._room = asyncio.Semaphore(max(1, fitting))
        async with self._room:
            slices, entries = await asyncio.to_thread(read)
            own.bundles[bundle].update({(0, n): data for n, data in enumerate(slices)})
            described = manifest.entries(entries).reshape(1, files)
            await self._courier.deliver(self._route, bundle, described, lambda _: ())
            own.drop([bundle])
