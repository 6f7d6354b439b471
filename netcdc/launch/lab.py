"""A run in a test network: the coordinator and each worker on a host of its own."""

import asyncio
import json
import logging
import os
import platform
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from subprocess import PIPE, Popen
from typing import Any

from netcdc import errors
from netcdc.errors import InputError, RunError
from netcdc.jobs import shipping
from netcdc.lab import SWITCH, Lab, Network, open_lab
from netcdc.lab.docker import prepare_image
from netcdc.lab.lab import Place
from netcdc.lab.netns import NetnsLab
from netcdc.launch import local
from netcdc.launch.audit import add_kernel_counts
from netcdc.launch.conduct import OPENING
from netcdc.launch.invitation import WORKER_ENVIRONMENT
from netcdc.launch.lab_paths import shared_folders, with_absolute_paths
from netcdc.report import Report
from netcdc.runtime.greeting import Greeting
from netcdc.runtime.progress import JOINED, Progress
from netcdc.runtime.request import Request
from netcdc.runtime.tasks import in_background, unless
from netcdc.transport.identity import new_token

log = logging.getLogger(__name__)

PORT = 7000


@dataclass(frozen=True)
class Tenant:
    """A worker's process in the namespace lab."""

    pid: int

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


async def conduct_in_lab(request: Request, progress: Callable[[Progress], None]) -> Report:
    config, folders = with_absolute_paths(request.config), shared_folders(request.config)
    network = Network.from_config(config, request.choice.plan.workers)
    progress(Progress("starting the lab"))
    image = config.image
    if config.lab == "docker":  # Building an image is no part of the run, so the clock skips it.
        paused = time.monotonic()
        image = await in_background(partial(prepare_image, image))
        request = replace(request, began=request.began + time.monotonic() - paused)
    with ExitStack() as stack:
        opening = open_lab(str(config.lab), network, paths=folders, image=image)
        lab = await asyncio.to_thread(stack.enter_context, opening)
        if config.pcap:
            stack.enter_context(lab.capture(config.pcap))
        report = await run_on(lab, replace(request, config=config), progress)
        counts = await asyncio.to_thread(lab.count)
    add_kernel_counts(report, config, network, counts)
    report["seconds"]["total"] = time.monotonic() - request.began
    return report


async def run_on(
    lab: Lab,
    request: Request,
    progress: Callable[[Progress], None],
    started: Callable[[list[Tenant]], None] = lambda _: None,
) -> Report:
    """Run in a lab that is up. `started` is shown a namespace lab's workers, to inject faults."""
    address, token = (lab.address(lab.network.workers), PORT), f"{new_token()}\n".encode()
    hosts = range(request.choice.plan.workers)
    forks = isinstance(lab, NetnsLab)  # Only Docker can give a process a container's limits.
    environment = WORKER_ENVIRONMENT | (local.import_path() if forks else {})

    async with local.holding() as children:

        def start(place: Place, arguments: list[str], stdout: int = PIPE) -> Popen[bytes]:
            options = {"stdin": PIPE, "stdout": stdout, "start_new_session": True}
            children.append(lab.spawn(place, [*lab.python, *arguments], env=environment, **options))
            return children[-1]

        hosted = _Hosted(start(lab.network.workers, ["-m", "netcdc.launch.hosted"]), progress)
        if forks:
            homes = [lab.namespaces[host] for host in hosts]
            workers = [start(SWITCH, ["-m", "netcdc.launch.tenants", *map(str, address), *homes])]
        else:
            workers = [
                start(host, local.worker_arguments(address, host), local.STANDARD_ERROR)
                for host in hosts
            ]
        await hosted.begin(token, replace(request, config=replace(request.config, listen=address)))
        # A worker that has the token soon gives up on a coordinator that does not answer.
        await hosted.follow(until=lambda phase: phase != OPENING)
        for process in workers:
            local.send(process, token)
        if pids := workers[0].stdout:
            started([Tenant(int(pid)) for pid in (await in_background(pids.readline)).split()])
        await unless(local.watch_start(workers), hosted.follow(until=lambda phase: phase == JOINED))
        return await hosted.report()


class _Hosted:
    """This end of the talk with the module `hosted`."""

    def __init__(self, process: Popen[bytes], progress: Callable[[Progress], None]) -> None:
        self._process, self._progress = process, progress
        self._ships_code = False

    async def begin(self, token: bytes, request: Request) -> None:
        # A job that has a name is found again there, where Python may be of another version.
        self._ships_code = not request.config.job
        job = request.job if self._ships_code else None
        fields = request.config, job, request.choice, request.planning_seconds, request.began
        await in_background(partial(local.send, self._process, token + shipping.dumps(fields)))

    async def follow(self, until: Callable[[str], bool]) -> None:
        while not until(Progress(*await self._next("progress")).phase):
            pass

    async def report(self) -> Report:
        return dict(await self._next("report"))

    async def _next(self, wanted: str) -> Any:
        """The next message of this kind. Those up to it are acted on."""
        assert self._process.stdout
        while line := await in_background(self._process.stdout.readline):
            kind, value = json.loads(line)
            if kind == "error":
                raise errors.rebuild(*value)
            if kind == "greeting":
                self._check(Greeting(*value))
            elif kind == "log":
                log.warning("%s", value)
            elif kind == "progress":
                self._progress(Progress(*value))
            if kind == wanted:
                return value
        raise RunError("The lab's coordinator ended without a report. See its message above.")

    def _check(self, greeting: Greeting) -> None:
        if not self._ships_code:
            greeting = greeting._replace(python=platform.python_version())
        if mismatch := greeting.mismatch():
            raise InputError(f"The lab's image {mismatch}, through NETCDC_BASE_IMAGE or --image.")
