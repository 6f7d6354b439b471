"""One round's map and shuffle, a wave at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netcdc.plans.plan import Plan
from netcdc.runtime import manifest, tasks
from netcdc.runtime.courier import Courier, Installed, Orphaned
from netcdc.runtime.crew import Crew
from netcdc.runtime.ledger import Ledger
from netcdc.runtime.manifest import Manifest

IV_BUNDLES = "iv/"


@dataclass(frozen=True)
class Wave:
    source: str  # The bundle with its slices.
    slices: Mapping[int, int | None]  # By file, the partition whose block it maps; None for input.
    place: Callable[[], Awaitable[None]] | None = None  # Fills the bundle, if it is not full yet.


def iv_bundle(wave: int) -> str:
    return f"{IV_BUNDLES}{wave}/"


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
        self, waves: Sequence[Wave], window: int, advance: Callable[[], None]
    ) -> list[int]:
        """Returns the bytes that the maps made for each function."""
        made = np.zeros(len(self.plan.functions), np.int64)
        barrier = asyncio.Barrier(len(waves)).wait if self.staged and waves else None

        async def step(number: int) -> None:
            wave, bundle = waves[number], iv_bundle(number)
            if self.crew.lost:
                self.require_reducers()
            if wave.place:
                await wave.place()
            described = await self._map(wave, bundle)
            self.ledger.expect(described)
            made[:] += described["length"].sum(axis=1)
            await self.courier.deliver(
                self.route, bundle, described, lambda part: self.plan.files[part.file],
                lasting=True, timed=True, barrier=barrier,
            )  # fmt: skip
            if len(waves) > 1:
                self.crew.tell_all("release", bundle=bundle)
            advance()

        await tasks.in_window(len(waves), window, step)
        return [int(size) for size in made]

    def require_reducers(self) -> None:
        for function, reducers in enumerate(self.plan.functions):
            self.require(f"Function {function}", reducers)

    def require(self, what: str, workers: Sequence[int]) -> None:
        if not self.crew.alive(workers):
            raise Orphaned(f"{what} was only on {name_workers(workers)}, now lost")

    async def _map(self, wave: Wave, bundle: str) -> Manifest:
        """Map on every holder, and compare: one wrong replica would decode to garbage."""
        jobs: dict[int, list[tuple[int, int | None]]] = {}
        for file, partition in wave.slices.items():
            for worker in self.plan.files[file]:
                jobs.setdefault(worker, []).append((file, partition))
        requests = {w: {"source": wave.source, "target": bundle, "slices": jobs[w]} for w in jobs}
        reports: dict[int, dict[int, tuple[bytes, int]]] = {file: {} for file in wave.slices}
        for worker, answer in (await self.crew.ask_each("map", requests)).items():
            for (file, _), report in zip(jobs[worker], answer, strict=True):
                reports[file][worker] = report
        described = manifest.blank(len(self.plan.functions), len(self.plan.files))
        for file, by_worker in reports.items():
            self.require(f"File {file}", self.plan.files[file])
            (first, (expected, size)), *others = by_worker.items()
            self.mapped_input += size
            described[:, file] = manifest.entries(expected)
            for worker, (report, _) in others:
                if report != expected:
                    function = int((manifest.entries(report) != described[:, file]).argmax())
                    raise self.crew.disagreement(
                        f"The map of file {file} gave different values for function {function}",
                        first,
                        worker,
                        "A map must be deterministic (no clock, randomness or set order), and "
                        "with --shared-fs every host needs the same copy of the input.",
                    )
        return described
