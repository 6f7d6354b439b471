"""What every launcher is given, and what it must give back."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from netcdc.config import Config
from netcdc.pipes import Message
from netcdc.transport.sockets import Address

# Replicas must agree, and the order of a set follows the hash seed.
WORKER_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}


class Token(Message, frozen=True):
    """All that a managed worker reads from its input. It ends with that input."""

    secret: str


class Forked(Message, frozen=True):
    """The answer of a process that forks workers into a lab's hosts."""

    pids: list[int]


@dataclass(frozen=True)
class LaunchSpec:
    config: Config
    workers: int
    listening: Address  # The host may be 0.0.0.0.
    token: str


# Raises if a worker fails to start. It is cancelled once all have joined.
Watch = Callable[[], Awaitable[None]]
# Starts the workers. None outlives the block, or this process.
Launcher = Callable[[LaunchSpec], AbstractAsyncContextManager[Watch]]
