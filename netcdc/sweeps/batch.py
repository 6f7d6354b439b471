"""Consecutive runs on one set of workers."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from netcdc import api, tasks
from netcdc.config import Config
from netcdc.errors import RunError
from netcdc.lab.docker import prepare_image
from netcdc.launch.lab.paths import shared_folders
from netcdc.launch.start import open_coordinator
from netcdc.launch.start_cost import StartCost
from netcdc.mapreduce.request import Coordinates, Request
from netcdc.progress import Progress
from netcdc.report import Report
from netcdc.sweeps import sharing
from netcdc.sweeps.points import Point


class _Placed(NamedTuple):
    key: str
    held: int
    report: Report


class Batch:
    """Measures points that may share workers. Each report reads as that of a run on its own.

    The workers start at the first `measure`, and end with `stack`. After an error or a lost worker,
    the other points need a new Batch.
    """

    def __init__(
        self, points: Sequence[Point], timeout: float | None, stack: AsyncExitStack
    ) -> None:
        self._points, self._timeout, self._stack = points, timeout, stack
        self._image: str | None = None
        self._coordinator: Coordinates | None = None
        self._start: tuple[float, StartCost] | None = None  # Seconds and bytes, if it is shared.
        self._placed: _Placed | None = None
        self._unfit: set[str] = set()  # Inputs that proved unfit for sharing.
        self._step = Progress("starting")

    async def measure(self, point: Point) -> Report:
        """The points must come in their order."""
        point.check_files()
        config = Config.from_options(point.options)
        if config.lab == "docker" and not self._coordinator:  # No part of the run, nor its limit.
            self._image = await tasks.in_background(partial(prepare_image, config.image))
        async with self._time_limit():
            report, placed = await self._run(point, may_share_input=True)
        if placed and not (report["lost_workers"] or sharing.ran_as_if_alone(report, placed)):
            async with self._time_limit():
                report, placed = await self._run(point, may_share_input=False)
        point.check_files()
        if self._start:
            sharing.enter_start(report, *self._start)
        if placed:
            sharing.enter_placement(report, placed)
        return report

    async def _run(self, point: Point, *, may_share_input: bool) -> tuple[Report, Report | None]:
        """The reports of the run alone, and of the shared placement that it read, if any."""
        prepare = partial(api.prepare, point.options["job"], point.options)
        request = replace(await tasks.in_background(prepare), cold=True)
        prepared = time.monotonic()
        coordinator = self._coordinator or await self._open(request)
        key = point.sharing.input if may_share_input else None
        if self._placed and self._placed.key != key:
            self._release(coordinator)
        if key and not self._placed and self._is_worth_placing(point):
            await self._place(coordinator, key, request)
        # The clock skips what is shared, which is entered afterwards. A lab of its own counts.
        if self._start or not request.config.lab:
            request = replace(request, began=request.began + time.monotonic() - prepared)
        placed = self._placed
        request = replace(request, held=placed.held if placed else None)
        report, _ = await coordinator.run(request, self._note)
        return report, placed.report if placed else None

    def _note(self, step: Progress) -> None:
        self._step = step

    @asynccontextmanager
    async def _time_limit(self) -> AsyncIterator[None]:
        self._step = Progress("starting")
        try:
            async with asyncio.timeout(self._timeout) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise RunError(
                f"Stopped after {self._timeout:g} s; its last step was {self._step.phase!r}. "
                "If it is only slow, raise --timeout."
            ) from None

    async def _open(self, request: Request) -> Coordinates:
        began = time.monotonic()

        def started(cost: StartCost) -> None:
            self._start = time.monotonic() - began, cost

        configs = (Config.from_options(point.options) for point in self._points)
        mounts = {folder for each in configs if each.lab for folder in shared_folders(each)}
        is_shared = len(self._points) > 1
        opening = open_coordinator(
            replace(request.config, image=self._image),
            request.workers,
            sorted(mounts),
            on_start=started if is_shared else None,
            killable=self._timeout is not None,
        )
        self._coordinator = await self._stack.enter_async_context(opening)
        if not request.config.lab:  # Only the time limit needs a coordinator's process here.
            began = time.monotonic()
        if is_shared:
            await self._coordinator.start(self._note)
        return self._coordinator

    def _is_worth_placing(self, point: Point) -> bool:
        later = self._points[self._points.index(point) + 1 :]
        is_read_again = any(each.sharing == point.sharing for each in later)
        return is_read_again and point.sharing.input not in self._unfit

    async def _place(self, coordinator: Coordinates, key: str, request: Request) -> None:
        placing = replace(request, began=time.monotonic())
        report, held = await coordinator.place(placing, self._note)
        assert held is not None
        self._placed = _Placed(key, held, report)
        if not sharing.can_stand_in(report, request):
            self._release(coordinator)
            self._unfit.add(key)

    def _release(self, coordinator: Coordinates) -> None:
        if self._placed:
            coordinator.release(self._placed.held)
        self._placed = None
