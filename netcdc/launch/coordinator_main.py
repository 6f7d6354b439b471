"""The coordinator as a subprocess. `remote` is the other end."""

import asyncio
import gc
import logging
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from netcdc import pipes, tasks
from netcdc.config import Config
from netcdc.control.joining import Hello
from netcdc.errors import as_utf8
from netcdc.jobs.catalog import find_job
from netcdc.launch import remote
from netcdc.launch.spec import LaunchSpec, Watch
from netcdc.launch.start import coordinator_here
from netcdc.launch.start_cost import StartCost
from netcdc.mapreduce.request import Coordinates, Request
from netcdc.pipes import Pipe
from netcdc.progress import Progress
from netcdc.transport.guard import explain

_GRACE_SECONDS = 4.0  # To end its workers in good order.


class _Forward(logging.Handler):
    def __init__(self, parent: Pipe) -> None:
        super().__init__()
        self._parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        self._parent.send(remote.Log(record.levelno, as_utf8(record.getMessage())))


def main() -> None:
    gc.freeze()  # The parent waits for our exit, which would otherwise scan every module.
    pipes.kill_when_input_closes(_GRACE_SECONDS)
    with pipes.to_parent() as parent:
        parent.send(remote.Ready(Hello.of_this_process()))
        if setup := parent.receive(remote.Setup):
            log = logging.getLogger("netcdc")
            log.addHandler(_Forward(parent))
            log.setLevel(setup.log_level)
            tasks.run(_serve(parent, setup))


async def _serve(parent: Pipe, setup: remote.Setup) -> None:
    @asynccontextmanager
    async def by_parent(spec: LaunchSpec) -> AsyncIterator[Watch]:
        async def until_joined() -> None:
            parent.send(remote.Listening())
            try:
                await asyncio.Future()
            finally:
                parent.send(remote.Joined())

        yield until_joined

    def report_start(cost: StartCost) -> None:
        parent.send(remote.Started(cost.control))

    config: Config = pickle.loads(setup.config)
    launch = (by_parent, setup.token) if setup.token else None
    asked: dict[int, asyncio.Task[None]] = {}
    turn = asyncio.Lock()
    receive = partial(parent.receive, remote.Ask, remote.Interrupt, remote.Release)
    on_start = report_start if setup.measures_start else None
    async with coordinator_here(config, setup.workers, launch, on_start) as coordinator:
        while message := await tasks.in_background(receive):
            asked = {number: task for number, task in asked.items() if not task.done()}
            if isinstance(message, remote.Ask):
                asked[message.number] = asyncio.create_task(
                    _answer(parent, coordinator, turn, message)
                )
            elif isinstance(message, remote.Release):
                coordinator.release(message.held)
            elif isinstance(message, remote.Interrupt) and message.number in asked:
                asked[message.number].cancel()
        await tasks.cancel(asked.values())


async def _answer(
    parent: Pipe, coordinator: Coordinates, turn: asyncio.Lock, ask: remote.Ask
) -> None:
    def show(progress: Progress) -> None:
        parent.send(remote.Step(ask.number, progress))

    async with turn:
        try:
            done = remote.Done(ask.number, None, None)
            if ask.action == "start":
                await coordinator.start(show)
            else:
                request = await tasks.in_background(partial(_unpickled, ask.request))
                operate = coordinator.place if ask.action == "place" else coordinator.run
                done = remote.Done(ask.number, *await operate(request, show))
            parent.send(done)
        except Exception as raised:
            error = explain(raised)
            parent.send(remote.Refused(ask.number, type(error).__name__, as_utf8(str(error))))


def _unpickled(pickled: bytes) -> Request:
    request: Request = pickle.loads(pickled)
    return replace(request, job=find_job(request.config.job)) if request.config.job else request


if __name__ == "__main__":
    main()
