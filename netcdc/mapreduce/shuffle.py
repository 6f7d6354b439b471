"""One round's map and shuffle, a wave at a time.

A map that expands gives its output in several batches, and the whole plan runs once for each.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from netcdc import tasks
from netcdc.cluster.transfers import RouteHandle
from netcdc.control.jobs import Map, Slice, Trim
from netcdc.exchange import manifest
from netcdc.exchange.manifest import Manifest
from netcdc.exchange.store import Kind
from netcdc.mapreduce.attempt import Attempt
from netcdc.mapreduce.sizing import Window
from netcdc.mapreduce.waves import Cell, Wave
from netcdc.progress import Steps

_HEAVY_AT_ONCE = 2


@dataclass(frozen=True)
class Shuffled:
    made: list[int]  # The bytes that the maps made for each function.
    batches: dict[Cell, int]  # How many each slice gave.
    input_bytes: int  # What the maps got of the job's input, each slice once.


class Shuffle:
    """After `run`, every living reducer has all the IVs of its functions."""

    def __init__(
        self, attempt: Attempt, route: RouteHandle, waves: Sequence[Wave], window: Window
    ) -> None:
        self._attempt, self._route, self._waves, self._window = attempt, route, waves, window
        self._pool, self._plan = attempt.pool, attempt.plan
        self._made = np.zeros(len(self._plan.functions), np.int64)
        self._batches: dict[Cell, int] = {}
        self._input_bytes = 0
        self._heavy = asyncio.Semaphore(_HEAVY_AT_ONCE)

    async def run(self, steps: Steps) -> Shuffled:
        if self._attempt.config.staged and self._waves:
            await self._run_staged(steps)
        else:
            step = partial(self._run_wave, steps)
            await tasks.in_window(len(self._waves), self._window.waves, step)
        return Shuffled([int(size) for size in self._made], self._batches, self._input_bytes)

    async def _run_wave(self, steps: Steps, wave: int) -> None:
        batches = await self._map(wave)
        await tasks.in_window(len(batches), _HEAVY_AT_ONCE, partial(self._exchange, wave, batches))
        steps.advance()

    async def _run_staged(self, steps: Steps) -> None:
        mapped = await tasks.together(map(self._map, range(len(self._waves))))
        barrier = asyncio.Barrier(sum(map(len, mapped)))
        await tasks.together(
            self._exchange(wave, batches, batch, barrier)
            for wave, batches in enumerate(mapped)
            for batch in range(len(batches))
        )
        for _ in mapped:
            steps.advance()

    async def _map(self, number: int) -> list[Manifest]:
        """Map on every holder. Returns the manifest of each batch."""
        wave = self._waves[number]
        if self._pool.lost:
            self._attempt.require_reducers()
        if wave.fill:
            await wave.fill()
        # A worker that maps nothing may still have something of the sources to drop.
        slices: list[list[Slice]] = [[] for _ in range(self._plan.workers)]
        for each in wave.slices:
            for worker in self._plan.files[each.file]:
                slices[worker].append(each)
        calls = {
            worker: Map(list(wave.sources), wave.part, number, own, not wave.lasting)
            for worker, own in enumerate(slices)
        }
        reports, sizes = defaultdict[int, dict[int, list[bytes]]](dict), {}
        for worker, answers in (await self._pool.ask_each(calls)).items():
            for (file, _), mapped in zip(slices[worker], answers, strict=True):
                reports[file][worker], sizes[file] = mapped.batches, mapped.input_bytes
        self._input_bytes += sum(sizes.values())
        by_file = {file: self._agree(file, reports[file]) for file, _ in wave.slices}
        self._batches |= {Cell(number, file): len(batches) for file, batches in by_file.items()}
        return self._manifests(by_file)

    async def _exchange(
        self, wave: int, batches: list[Manifest], batch: int, barrier: asyncio.Barrier | None = None
    ) -> None:
        values, described = self._attempt.buffers(Kind.VALUES, wave, batch), batches[batch]
        self._attempt.ledger.expect(described)
        self._made += described["length"].sum(axis=1)
        is_heavy = len(batches) > 1 or described["length"].sum() > self._window.light
        async with self._heavy if is_heavy and not barrier else nullcontext():
            await self._attempt.transfers.deliver(
                self._route,
                values,
                described,
                lambda part: self._plan.files[part.file],
                lasting=True,
                timed=True,
                barrier=barrier.wait if barrier else None,
            )
        if len(self._waves) > 1 or len(batches) > 1:
            self._pool.tell_workers(Trim(values))

    def _agree(self, file: int, reports: Mapping[int, list[bytes]]) -> list[bytes]:
        """Compare the holders' batches: one wrong replica would decode to garbage."""
        self._attempt.require(f"File {file}", self._plan.files[file])
        (first, expected), *others = reports.items()
        for worker, report in others:
            if report != expected:
                ours, theirs = (manifest.entries(b"".join(each)) for each in (expected, report))
                common = min(len(ours), len(theirs))
                function = (ours[:common] != theirs[:common]).argmax() % len(self._plan.functions)
                raise self._pool.disagreement(
                    f"The map of file {file} gave different values for function {function}",
                    first,
                    worker,
                    "A map must be deterministic (no clock, randomness or set order, in a list or "
                    "a dict).",
                )
        return expected

    def _manifests(self, by_file: Mapping[int, list[bytes]]) -> list[Manifest]:
        """One for each batch. A file whose map has ended has empty IVs in the later ones."""
        shape = len(self._plan.functions), len(self._plan.files)
        manifests = [manifest.blank(*shape) for _ in range(max(map(len, by_file.values())))]
        for file, batches in by_file.items():
            for described, batch in zip(manifests, batches, strict=False):
                described[:, file] = manifest.entries(batch)
        return manifests
