"""Workers as children of this process. Each reads the token from its input, and ends with it."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from subprocess import PIPE, Popen
from typing import NoReturn

from netcdc import pipes, tasks
from netcdc.errors import NetworkError
from netcdc.launch.spec import WORKER_ENVIRONMENT, LaunchSpec, Token, Watch
from netcdc.transport.sockets import Address

STANDARD_ERROR = 2  # Where a job's prints go. sys.stderr may have no descriptor, as in a notebook.
_EXIT_SECONDS = 5.0
_POLL_SECONDS = 0.05


@asynccontextmanager
async def launch(spec: LaunchSpec) -> AsyncIterator[Watch]:
    arguments = worker_arguments(spec.listening, 0, spec.workers)
    async with child_processes() as children:
        workers = start_python(arguments, WORKER_ENVIRONMENT, stdout=STANDARD_ERROR)
        children.append(workers)
        pipes.send(workers, Token(spec.token))
        yield partial(watch_start, children)


def start_python(arguments: Sequence[str], variables: dict[str, str], stdout: int) -> Popen[bytes]:
    return Popen(
        [sys.executable, "-P", *arguments],
        stdin=PIPE,
        stdout=stdout,
        env=os.environ | variables | import_path(),
        start_new_session=True,  # So that Ctrl-C reaches only this process.
    )


def worker_arguments(coordinator: Address, index: int, processes: int = 1) -> list[str]:
    """For `python -P`. Without -P, a file in the current folder could stand in for a library."""
    options = ["--managed", f"--index={index}", f"--processes={processes}"]
    return ["-m", "netcdc", "worker", "{}:{}".format(*coordinator), *options]


def import_path() -> dict[str, str]:
    """For workers on this machine, so that they find the modules that a job imports."""
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


async def watch_start(children: Sequence[Popen[bytes]]) -> NoReturn:
    while not (ended := [child for child in children if child.poll() is not None]):
        await asyncio.sleep(_POLL_SECONDS)
    raise NetworkError(
        f"A worker ended with status {ended[0].returncode} before it joined. See its message above."
    )


@asynccontextmanager
async def child_processes() -> AsyncIterator[list[Popen[bytes]]]:
    """Gives a list for children, which are then ended with the block."""
    children: list[Popen[bytes]] = []

    def wait() -> None:
        for child in children:
            child.wait()  # Given a timeout, this would poll, and see the end late.
            if child.stdout:
                child.stdout.close()

    try:
        yield children
    finally:
        for child in children:
            assert child.stdin
            with suppress(BrokenPipeError):
                child.stdin.close()
        try:
            await asyncio.wait_for(tasks.in_background(wait), _EXIT_SECONDS)
        except TimeoutError:
            for child in children:
                child.kill()
