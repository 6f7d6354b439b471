"""Brings a lab up, starts the coordinator and the workers in it, and has the kernel count."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

from netcdc import pipes
from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.lab import SWITCH, Counts, Lab, Network, open_lab
from netcdc.lab.docker import DockerLab, prepare_image
from netcdc.lab.lab import Place
from netcdc.lab.netns import NetnsLab
from netcdc.launch import local, remote
from netcdc.launch.lab.audit import add_kernel_counts
from netcdc.launch.lab.paths import shared_folders, with_absolute_paths
from netcdc.launch.spec import WORKER_ENVIRONMENT, Forked, Token
from netcdc.launch.start_cost import OnStart, StartCost
from netcdc.mapreduce.request import Coordinates, Outcome, Request
from netcdc.progress import ShowProgress
from netcdc.tasks import in_background
from netcdc.transport.identity import new_token

PORT = 7000


@asynccontextmanager
async def coordinator_in_lab(
    config: Config, workers: int, mounts: Sequence[Path], on_start: OnStart | None
) -> AsyncIterator[Coordinates]:
    """Docker hosts see the folders that `config` names, and `mounts`."""
    network, image = Network.from_config(config, workers), config.image
    began = time.monotonic()
    if config.lab == "docker":
        image = await in_background(partial(prepare_image, image))
    building = began, time.monotonic()
    with ExitStack() as stack:
        folders = [*shared_folders(config), *mounts]
        opening = open_lab(str(config.lab), network, paths=folders, image=image)
        lab = await asyncio.to_thread(stack.enter_context, opening)
        if config.pcap:
            stack.enter_context(lab.capture(config.pcap))

        def count_start(cost: StartCost) -> None:
            assert on_start
            on_start(cost._replace(kernel=lab.count()))

        counting = count_start if on_start else None
        async with coordinator_on(lab, config, on_start=counting) as coordinator:
            yield _Counted(coordinator, lab, building)


@asynccontextmanager
async def coordinator_on(
    lab: Lab,
    config: Config,
    started: Callable[[list[int]], None] = lambda _: None,
    on_start: OnStart | None = None,
) -> AsyncIterator[Coordinates]:
    """In a lab that is up. `started` is shown the process ids of a namespace lab's workers."""
    hosts = range(lab.network.workers)
    address, token = (lab.address(len(hosts)), PORT), new_token()
    forks = isinstance(lab, NetnsLab)  # Only Docker can give a process a container's limits.
    environment = WORKER_ENVIRONMENT | (local.import_path() if forks else {})

    async with local.child_processes() as children:

        def spawn(place: Place, arguments: Sequence[str], stdout: int = PIPE) -> Popen[bytes]:
            options = {"stdin": PIPE, "stdout": stdout, "start_new_session": True}
            children.append(lab.spawn(place, [*lab.python, *arguments], env=environment, **options))
            return children[-1]

        child = spawn(len(hosts), remote.ARGUMENTS)
        if forks:
            namespaces = [lab.namespaces[host] for host in hosts]
            main = ["-m", "netcdc.launch.lab.workers_main", *map(str, address), *namespaces]
            workers = [spawn(SWITCH, main)]
            receive = pipes.Pipe.to_child(workers[0]).receive
        else:
            workers = [
                spawn(host, local.worker_arguments(address, host), local.STANDARD_ERROR)
                for host in hosts
            ]

        async def start_workers() -> None:
            # Only now, since a worker that has the token soon gives up on a silent coordinator.
            for process in workers:
                pipes.send(process, Token(token))
            if forks and (forked := await in_background(partial(receive, Forked))):
                started(forked.pids)
            await local.watch_start(workers)

        there = replace(with_absolute_paths(config), listen=address)
        opening = remote.remote_coordinator(
            child, there, len(hosts), (token, start_workers), on_start
        )
        async with opening as coordinator:
            yield coordinator


class _Counted:
    """Adds to each report what the kernel counted during its operation."""

    def __init__(self, coordinator: Coordinates, lab: Lab, building: tuple[float, float]) -> None:
        self._coordinator, self._lab, self._building = coordinator, lab, building
        self._is_started = False

    async def start(self, progress: ShowProgress) -> None:
        await self._coordinator.start(progress)
        self._is_started = True

    async def place(self, request: Request, progress: ShowProgress) -> Outcome:
        return await self._count(self._coordinator.place, request, progress)

    async def run(self, request: Request, progress: ShowProgress) -> Outcome:
        return await self._count(self._coordinator.run, request, progress)

    def release(self, held: int) -> None:
        self._coordinator.release(held)

    async def _count(
        self,
        operate: Callable[[Request, ShowProgress], Awaitable[Outcome]],
        request: Request,
        progress: ShowProgress,
    ) -> Outcome:
        lab, config = self._lab, request.config
        _require_shared(lab, config)
        began, (build_began, built) = request.began, self._building
        if began < built:  # Building an image is no part of a run, so the clock skips it.
            began += built - max(began, build_began)
        before = await asyncio.to_thread(lab.count) if self._is_started else Counts(0, 0, 0, 0)
        self._is_started = True
        there = replace(request, config=with_absolute_paths(config), began=began)
        outcome = await operate(there, progress)
        try:
            counts = await asyncio.to_thread(lab.count) - before
            add_kernel_counts(outcome.report, config, lab.network, counts)
        except BaseException:
            if outcome.held is not None:
                self.release(outcome.held)
            raise
        return outcome


def _require_shared(lab: Lab, config: Config) -> None:
    if not isinstance(lab, DockerLab):
        return
    for folder in shared_folders(config):
        if not any(map(Path(os.path.abspath(folder)).is_relative_to, lab.folders)):
            raise InputError(
                f"The lab's containers do not see {folder}. Open the Cluster with mounts=[...]."
            )
