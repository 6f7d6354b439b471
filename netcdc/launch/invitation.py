"""What every launcher is given, and the command with which it starts workers."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import Popen, TimeoutExpired
from typing import NoReturn

from netcdc.config import Config
from netcdc.errors import NetworkError
from netcdc.transport.sockets import Address

# Replicas must agree, and the order of a set follows the hash seed.
WORKER_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
_EXIT_SECONDS = 5.0
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Invitation:
    config: Config
    workers: int
    listening: Address  # The host may be 0.0.0.0.
    token: str


# Starts the workers, and gives a call that raises if one of them fails to start. The call is
# cancelled once all have joined. No worker outlives the block, or this process.
Launcher = Callable[[Invitation], AbstractAsyncContextManager[Callable[[], Awaitable[None]]]]


def import_path() -> dict[str, str]:
    """For workers on this machine, so that they find the modules that a job imports."""
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def worker_arguments(
    coordinator: Address, processes: int = 1, index: int | None = None
) -> list[str]:
    """For a Python that has netcdc. It reads the token from its input, and ends with that input."""
    # Without -P, a file in the current folder could stand in for a library.
    arguments = ["-P", "-m", "netcdc", "worker", "{}:{}".format(*coordinator), "--managed"]
    return [
        *arguments,
        f"--processes={processes}",
        *([] if index is None else [f"--index={index}"]),
    ]


@asynccontextmanager
async def holding(token: str) -> AsyncIterator[Callable[[Popen[bytes]], Popen[bytes]]]:
    """Gives a call that hands a started process the token, and has it ended with the block."""
    processes: list[Popen[bytes]] = []

    def hold(process: Popen[bytes]) -> Popen[bytes]:
        processes.append(process)
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(f"{token}\n".encode())
            process.stdin.flush()
        return process

    try:
        yield hold
    finally:
        await asyncio.to_thread(_end, processes)


async def first_to_exit(processes: Sequence[Popen[bytes]]) -> int:
    while True:
        for index, process in enumerate(processes):
            if process.poll() is not None:
                return index
        await asyncio.sleep(_POLL_SECONDS)


async def watch_start(processes: Sequence[Popen[bytes]]) -> NoReturn:
    process = processes[await first_to_exit(processes)]
    raise NetworkError(
        f"A worker ended with status {process.returncode} before it joined. See its message above."
    )


def _end(processes: Sequence[Popen[bytes]]) -> None:
    for process in processes:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.close()
    for process in processes:
        try:
            process.wait(_EXIT_SECONDS)
        except TimeoutExpired:
            process.kill()
            process.wait()
