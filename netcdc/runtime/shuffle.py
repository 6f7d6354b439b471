"""One round's map and shuffle, a wave at a time.

A map that expands gives its output in several batches, and the whole plan runs once for each.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from netcdc.plans.plan import Plan
from netcdc.runtime import manifest, tasks
from netcdc.runtime.courier import Courier, Installed, Orphaned
from netcdc.runtime.crew import Crew
from netcdc.runtime.ledger import Ledger
from netcdc.runtime.manifest import Manifest
from netcdc.runtime.sizing import Window
from netcdc.runtime.work import iv_bundle

_HEAVY_AT_ONCE = 2


@dataclass(frozen=True)
class Wave:
    source: str  # The bundle with its slices.
    slices: Mapping[int, int | None]  # By file, the partition whose block it maps; None for input.
    place: Callable[[], Awaitable[None]] | None = None  # Fills the bundle, if it is not full yet.


@dataclass(frozen=True)
class Shuffled:
    made: list[int]  # The bytes that the maps made for each function.
    batches: dict[tuple[int, int], int]  # How many each slice gave, by wave and file.


def name_workers(workers: Sequence[int]) -> str:
    return f"worker{'s' * (len(workers) > 1)} {', '.join(map(str, workers))}"


@dataclass
class Shuffle:
    crew: Crew
    courier: Courier
    ledger: Ledger
    plan: Plan
    route: Installed
    staged: bool
    mapped_input: int = 0  # The bytes of input that the maps have got, each slice once.

    async def run(
        self, waves: Sequence[Wave], window: Window, advance: Callable[[], None]
    ) -> Shuffled:
        made = np.zeros(len(self.plan.functions), np.int64)
        counts: dict[tuple[int, int], int] = {}
        mapped: dict[int, list[Manifest]] = {}
        heavy = asyncio.Semaphore(_HEAVY_AT_ONCE)

        async def map_wave(number: int) -> None:
            if self.crew.lost:
                self.require_reducers()
            if place := waves[number].place:
                await place()
            by_file = await self._map(waves[number], number)
            counts.update({(number, file): len(each) for file, each in by_file.items()})
            mapped[number] = self._manifests(by_file)

        async def exchange(wave: int, batch: int, barrier: asyncio.Barrier | None = None) -> None:
            bundle, described = iv_bundle(wave, batch), mapped[wave][batch]
            self.ledger.expect(described)
            made[:] += described["length"].sum(axis=1)
            is_heavy = len(mapped[wave]) > 1 or described["length"].sum() > window.light
            async with heavy if is_heavy and not barrier else nullcontext():
                await self.courier.deliver(
                    self.route,
                    bundle,
                    described,
                    lambda part: self.plan.files[part.file],
                    lasting=True,
                    timed=True,
                    barrier=barrier.wait if barrier else None,
                )
            if len(waves) > 1 or len(mapped[wave]) > 1:
                self.crew.tell_all("release", bundle=bundle)

        async def step(number: int) -> None:
            await map_wave(number)
            await tasks.in_window(len(mapped[number]), _HEAVY_AT_ONCE, partial(exchange, number))
            del mapped[number]
            advance()

        if self.staged and waves:
            await tasks.together(map(map_wave, range(len(waves))))
            every = [(wave, n) for wave in range(len(waves)) for n in range(len(mapped[wave]))]
            barrier = asyncio.Barrier(len(every))
            await tasks.together(exchange(wave, batch, barrier) for wave, batch in every)
            for _ in waves:
                advance()
        else:
            await tasks.in_window(len(waves), window.waves, step)
        return Shuffled([int(size) for size in made], counts)

    def require_reducers(self) -> None:
        for function, reducers in enumerate(self.plan.functions):
            self.require(f"Function {function}", reducers)

    def require(self, what: str, workers: Sequence[int]) -> None:
        if not self.crew.alive(workers):
            raise Orphaned(f"{what} was only on {name_workers(workers)}, now lost")

    async def _map(self, wave: Wave, number: int) -> dict[int, list[bytes]]:
        """Map on every holder. Returns the description of each batch, by file."""
        jobs: dict[int, list[tuple[int, int | None]]] = {}
        for file, partition in wave.slices.items():
            for worker in self.plan.files[file]:
                jobs.setdefault(worker, []).append((file, partition))
        requests = {w: {"source": wave.source, "wave": number, "slices": jobs[w]} for w in jobs}
        reports: dict[int, dict[int, list[bytes]]] = {file: {} for file in wave.slices}
        sizes = {}
        for worker, answer in (await self.crew.ask_each("map", requests)).items():
            for (file, _), (batches, size) in zip(jobs[worker], answer, strict=True):
                reports[file][worker], sizes[file] = batches, size
        self.mapped_input += sum(sizes.values())
        return {file: self._agree(file, by_worker) for file, by_worker in reports.items()}

    def _agree(self, file: int, reports: Mapping[int, list[bytes]]) -> list[bytes]:
        """Compare the holders' batches: one wrong replica would decode to garbage."""
        self.require(f"File {file}", self.plan.files[file])
        (first, expected), *others = reports.items()
        for worker, report in others:
            if report != expected:
                ours, theirs = (manifest.entries(b"".join(each)) for each in (expected, report))
                common = min(len(ours), len(theirs))
                function = (ours[:common] != theirs[:common]).argmax() % len(self.plan.functions)
                raise self.crew.disagreement(
                    f"The map of file {file} gave different values for function {function}",
                    first,
                    worker,
                    "A map must be deterministic (no clock, randomness or set order, in a list or "
                    "a dict), and with --shared-fs every host needs the same copy of the input.",
                )
        return expected

    def _manifests(self, by_file: Mapping[int, list[bytes]]) -> list[Manifest]:
        """One for each batch. A file whose map has ended has empty IVs in the later ones."""
        shape = len(self.plan.functions), len(self.plan.files)
        manifests = [manifest.blank(*shape) for _ in range(max(map(len, by_file.values())))]
        for file, batches in by_file.items():
            for described, batch in zip(manifests, batches, strict=False):
                described[:, file] = manifest.entries(batch)
        return manifests
