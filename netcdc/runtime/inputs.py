"""The three ways that input reaches its holders."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

from netcdc.buffers import Bytes, as_bytes
from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.jobs import sources
from netcdc.jobs.formats import Array
from netcdc.jobs.job import Job
from netcdc.plans.plan import Plan, Term, Transmission
from netcdc.runtime import manifest
from netcdc.runtime.courier import Courier, Installed, Orphaned
from netcdc.runtime.crew import Crew
from netcdc.transport.tally import PLACEMENT

_LOCAL_SAMPLE_BYTES = 4 << 20


class Input(ABC):
    size: int
    sample: Bytes
    at_hand = True  # Whether it can be placed again after any loss.

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        self._crew, self._courier, self._plan = crew, courier, plan

    @abstractmethod
    async def place(self, bundle: str, wave: int, waves: int) -> None:
        """Put each file's slice for this wave into `bundle`, on all its living holders."""

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""


def find_input(job: Job, config: Config) -> Input:
    """Checks what can be checked before any worker starts."""
    kinds = (bool(config.input), config.records is not None, bool(config.local_input))
    if sum(kinds) != 1:
        raise InputError(
            f"Give {'only ' * any(kinds)}one of --input PATH, --records N and --local-input GLOB."
        )
    if config.local_input:
        if isinstance(job.reads, Array):
            raise InputError(
                f"The rows of {job.name} have an order. Use --input, not --local-input."
            )
        return _Brought(config)
    if config.records is not None:
        return _ReadByHolders(sources.generated(job, config.records, config.seed), config)
    source = sources.open_files(job.reads, config.input, config.encoding, config.spill)
    return (_ReadByHolders if config.shared_fs else _Sent)(source, config)


class AtCoordinator(Input):
    def __init__(self, source: sources.Source, config: Config) -> None:
        self.source, self._config = source, config
        self.size, self.sample = source.size, source.sample()

    def close(self) -> None:
        self.source.close()


class _ReadByHolders(AtCoordinator):
    """Generated, or on a shared file system: nothing crosses the network."""

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        config = self._config
        if config.records is not None:
            await crew.ask_all("generate", records=config.records, seed=config.seed)
            return
        opened = await crew.ask_all("open_input", patterns=config.input, encoding=config.encoding)
        for worker, (size, _) in opened.items():
            if size != self.size:
                raise InputError(
                    f"The input {', '.join(config.input)} is {size:,} bytes on "
                    f"{crew.name(worker)} but {self.size:,} here. "
                    "Make the copies equal, or leave out --shared-fs."
                )

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        files = len(self._plan.files)
        common = {"bundle": bundle, "count": waves * files, "origin": None}
        requests = {}
        for worker in self._crew.alive():
            slices = [(file, wave * files + file) for file in self._plan.files_of(worker)]
            requests[worker] = common | {"slices": slices}
        await self._crew.ask_each("read", requests)


class _Sent(AtCoordinator):
    """The coordinator multicasts each slice once, to its holders."""

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        self._route = await courier.install(
            (Transmission(crew.coordinator, on, (Term(0, n),)) for n, on in enumerate(plan.files)),
            PLACEMENT,
        )

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        files, own = len(self._plan.files), self._crew.own

        def read() -> tuple[list[Bytes], bytes]:
            slices = [self.source.read(wave * files + n, waves * files) for n in range(files)]
            return slices, manifest.describe(slices)

        slices, entries = await asyncio.to_thread(read)
        own.bundles[bundle].update({(0, n): data for n, data in enumerate(slices)})
        described = manifest.entries(entries).reshape(1, files)
        await self._courier.deliver(self._route, bundle, described, lambda _: ())
        own.drop([bundle])


class _Brought(Input):
    """Each worker deals its own data among the files that it holds, and sends it to their other
    holders. Workers that see the very same files divide them."""

    at_hand = False
    _route: Installed

    def __init__(self, config: Config) -> None:
        self._config = config
        # By worker: the slices of its source in one wave, and which of them go to which file.
        self._slices: dict[int, int] = {}
        self._shares: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    async def open(self, crew: Crew, courier: Courier, plan: Plan) -> None:
        await super().open(crew, courier, plan)
        pattern, workers = str(self._config.local_input), range(plan.workers)
        encoding = self._config.encoding
        if idle := [worker for worker in workers if not plan.files_of(worker)]:
            raise InputError(f"Worker {idle[0]} holds no file in this plan, so it can bring none.")
        opened = self._from_all(await crew.ask_each("open_input", {
            w: {"patterns": [pattern.replace("{worker}", str(w))], "encoding": encoding}
            for w in workers
        }))  # fmt: skip
        sharing = defaultdict(list)
        for worker, (size, identity) in opened.items():
            sharing[size, identity].append(worker)
        self.size = sum(size for size, _ in sharing)
        for group in sharing.values():
            dealt = [(worker, file) for worker in group for file in plan.files_of(worker)]
            for position, (worker, file) in enumerate(dealt):
                self._shares[worker].append((file, position))
                self._slices[worker] = len(dealt)
        count = max(1, self.size // _LOCAL_SAMPLE_BYTES)
        firsts = {group[0]: {"index": count // 2, "count": count} for group in sharing.values()}
        self.sample = as_bytes(b"".join((await crew.ask_each("sample", firsts)).values()))
        self._route = await courier.install(
            (
                Transmission(origin, tuple(w for w in holders if w != origin), (Term(origin, n),))
                for n, holders in enumerate(plan.files)
                for origin in holders
                if len(holders) > 1
            ),
            PLACEMENT,
        )

    async def place(self, bundle: str, wave: int, waves: int) -> None:
        plan, requests = self._plan, {}
        for worker, count in self._slices.items():
            slices = [(file, wave * count + position) for file, position in self._shares[worker]]
            requests[worker] = {
                "bundle": bundle, "slices": slices, "count": waves * count, "origin": worker,
            }  # fmt: skip
        described = manifest.blank(plan.workers, len(plan.files))
        for worker, answer in self._from_all(await self._crew.ask_each("read", requests)).items():
            described[worker, plan.files_of(worker)] = manifest.entries(answer)
        await self._courier.deliver(self._route, bundle, described, lambda part: [part.function])

    def _from_all(self, answers: dict[int, Any]) -> dict[int, Any]:
        for worker in range(self._plan.workers):
            if worker not in answers:
                raise Orphaned(f"The input of {self._crew.name(worker)} had no other copy yet")
        return answers
