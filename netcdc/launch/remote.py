"""A coordinator in another process: on a lab's host, or where it can be killed if it hangs.

`coordinator_main` is the other end.
"""

import asyncio
import itertools
import logging
import platform
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from subprocess import PIPE, Popen
from typing import Literal

import msgspec

from netcdc import errors, tasks
from netcdc.config import Config
from netcdc.control.joining import Hello
from netcdc.errors import InputError, RunError
from netcdc.jobs import shipping
from netcdc.launch import local
from netcdc.launch.start_cost import OnStart, StartCost
from netcdc.mapreduce.request import Outcome, Request
from netcdc.pipes import Message, Pipe
from netcdc.progress import Progress, ShowProgress
from netcdc.report import Report

log = logging.getLogger("netcdc")

ARGUMENTS = ("-m", "netcdc.launch.coordinator_main")

Action = Literal["start", "place", "run"]


class Setup(Message, frozen=True):
    config: bytes  # Pickled.
    workers: int
    token: str | None  # With one, the parent starts the workers.
    log_level: int
    measures_start: bool


class Ask(Message, frozen=True):
    number: int
    action: Action
    request: bytes  # Pickled. A job that has a name is left out, and found again.


class Interrupt(Message, frozen=True):
    number: int


class Release(Message, frozen=True):
    held: int


class Ready(Message, frozen=True):
    hello: Hello


class Log(Message, frozen=True):
    level: int
    text: str


class Listening(Message, frozen=True):
    """The workers may be started."""


class Joined(Message, frozen=True):
    pass


class Started(Message, frozen=True):
    control: int  # Bytes.


class Step(Message, frozen=True):
    number: int
    progress: Progress


class Done(Message, frozen=True):
    number: int
    report: Report | None  # A start has none.
    held: int | None

    @property
    def outcome(self) -> Outcome:
        assert self.report
        return Outcome(self.report, self.held)


class Refused(Message, frozen=True):
    number: int
    kind: str
    text: str


# Starts the workers, and then raises if one of them fails to. It is cancelled once all have joined.
StartWorkers = Callable[[], Awaitable[None]]


@asynccontextmanager
async def coordinator_in_child(
    config: Config, workers: int, on_start: OnStart | None
) -> AsyncIterator["RemoteCoordinator"]:
    """On this machine. It starts its workers itself."""
    async with local.child_processes() as children:
        children.append(child := local.start_python(ARGUMENTS, {}, stdout=PIPE))
        async with remote_coordinator(child, config, workers, None, on_start) as coordinator:
            await coordinator.ready()
            yield coordinator


@asynccontextmanager
async def remote_coordinator(
    child: Popen[bytes],
    config: Config,
    workers: int,
    launch: tuple[str, StartWorkers] | None,
    on_start: OnStart | None,
) -> AsyncIterator["RemoteCoordinator"]:
    """`launch` has the token and a way to start workers. Without it, the child starts its own."""
    token, start_workers = launch or (None, None)
    with closing(tasks.Background()) as sending, closing(tasks.Background()) as receiving:
        pipe = Pipe.to_child(child)
        level = log.getEffectiveLevel()
        setup = Setup(shipping.dumps(config), workers, token, level, on_start is not None)
        sending.call(pipe.send, setup)
        yield RemoteCoordinator(pipe, sending, receiving, start_workers, on_start)


class RemoteCoordinator:
    """`Coordinates` has the contract."""

    def __init__(
        self,
        pipe: Pipe,
        sending: tasks.Background,
        receiving: tasks.Background,
        start_workers: StartWorkers | None,
        on_start: OnStart | None,
    ) -> None:
        self._pipe, self._sending, self._start_workers = pipe, sending, start_workers
        self._on_start = on_start
        self._numbers = itertools.count()
        self._hello: Hello | None = None
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        receiving.call(self._receive_all, asyncio.get_running_loop())

    async def ready(self) -> Hello:
        """Wait until the process has loaded netcdc."""
        if self._hello is None:
            ready = await self._next()
            assert isinstance(ready, Ready)
            self._hello = ready.hello
        return self._hello

    async def start(self, progress: ShowProgress) -> None:
        await self._ask("start", None, progress)

    async def place(self, request: Request, progress: ShowProgress) -> Outcome:
        return (await self._ask("place", request, progress)).outcome

    async def run(self, request: Request, progress: ShowProgress) -> Outcome:
        return (await self._ask("run", request, progress)).outcome

    def release(self, held: int) -> None:
        self._send(Release(held))

    def _send(self, message: Message) -> None:
        self._sending.call(self._pipe.send, message)

    def _receive_all(self, loop: asyncio.AbstractEventLoop) -> None:
        kinds = Ready, Log, Listening, Joined, Started, Step, Done, Refused
        with suppress(RuntimeError, ValueError):  # The loop or the pipe has been closed.
            while message := self._pipe.receive(*kinds):
                if isinstance(message, Log):
                    log.log(message.level, "%s", message.text)
                else:
                    loop.call_soon_threadsafe(self._inbox.put_nowait, message)
            loop.call_soon_threadsafe(self._inbox.put_nowait, None)

    async def _ask(self, action: Action, request: Request | None, progress: ShowProgress) -> Done:
        number = next(self._numbers)
        has_name = request is None or request.config.job
        _check_versions(await self.ready(), sends_code=not has_name)
        if request and has_name:  # The other end's Python may be of another version.
            request = replace(request, job=None)  # type: ignore[arg-type]
        self._send(Ask(number, action, await tasks.in_background(lambda: shipping.dumps(request))))
        try:
            done = await self._follow(number, progress)
            while done is None:
                done = await self._follow_launch(number, progress)
            return done
        except BaseException:
            self._send(Interrupt(number))
            raise

    async def _follow_launch(self, number: int, progress: ShowProgress) -> Done | None:
        assert self._start_workers
        done = await tasks.unless(self._start_workers(), self._follow(number, progress))
        return done or await self._follow(number, progress)

    async def _follow(self, number: int, progress: ShowProgress) -> Done | None:
        """Returns None when the workers are to be started, and when they have joined."""
        while True:
            match await self._next():
                case Listening() | Joined():
                    return None
                case Started(control=control) if self._on_start:
                    self._on_start(StartCost(control))
                case Step() as step if step.number == number:
                    progress(step.progress)
                case Refused() as refused if refused.number == number:
                    raise errors.rebuild(refused.kind, refused.text)
                case Done() as done if done.number == number:
                    return done
                case Done(held=int(held)):  # It ended before its interrupt came.
                    self.release(held)

    async def _next(self) -> Message:
        if (message := await self._inbox.get()) is None:
            self._inbox.put_nowait(None)
            raise RunError("The coordinator's process has ended. See its message above.")
        return message


def _check_versions(hello: Hello, sends_code: bool) -> None:
    if not sends_code:
        hello = msgspec.structs.replace(hello, python=platform.python_version())
    if mismatch := hello.mismatch():
        raise InputError(f"The lab's image {mismatch}, through NETCDC_BASE_IMAGE or --image.")
