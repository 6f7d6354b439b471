"""What runs inside a Dask worker: it holds an agent's pipes, and sees no secret."""

import asyncio
import importlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from subprocess import PIPE, STDOUT, Popen

_LINES_KEPT, _LINE_BYTES = 1000, 1 << 16
_READ_SECONDS = 2.0
_LINGER_SECONDS = 60.0  # For the launcher to fetch the last lines, if it is still there.


class _Agent:
    def __init__(self, process: Popen[bytes]) -> None:
        self.process = process
        self.lines = deque[bytes](maxlen=_LINES_KEPT)
        self.has_lines = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def add(self, line: bytes) -> None:
        self.lines.append(line)
        with suppress(RuntimeError):  # The Dask worker has closed.
            self._loop.call_soon_threadsafe(self.has_lines.set)


_agents: dict[str, _Agent] = {}


async def start(name: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
    process = Popen(
        [sys.executable, *arguments],
        stdin=PIPE,
        stdout=PIPE,
        stderr=STDOUT,
        env={**os.environ, **environment},
        start_new_session=True,
    )
    _agents[name] = _Agent(process)
    threading.Thread(target=_collect_lines, args=[name], daemon=True).start()


def _collect_lines(name: str) -> None:
    agent = _agents[name]
    with suppress(BrokenPipeError), agent.process as process:
        assert process.stdout
        for line in iter(partial(process.stdout.readline, _LINE_BYTES), b""):
            agent.add(line)
    agent.add(b"")
    time.sleep(_LINGER_SECONDS)
    del _agents[name]


def wait_for_exit(name: str) -> None:
    """A task that lasts as long as the agent. A scheduler with no task takes itself for idle."""
    # It needs none of the worker's threads. Dask is optional, and has no types for this call.
    importlib.import_module("distributed").secede()
    if agent := _agents.get(name):
        agent.process.wait()


async def read(name: str) -> list[bytes]:
    """The lines since the last call, after a short wait for some. An empty one is the end."""
    agent = _agents[name]
    with suppress(TimeoutError):
        await asyncio.wait_for(agent.has_lines.wait(), _READ_SECONDS)
    agent.has_lines.clear()
    return [agent.lines.popleft() for _ in range(len(agent.lines))]


def write(name: str, line: bytes) -> None:
    pipe = _agents[name].process.stdin
    assert pipe
    with suppress(BrokenPipeError, ValueError):  # It has ended, and its lines say why.
        pipe.write(line)
        pipe.flush()


def stop(name: str) -> None:
    if (agent := _agents.get(name)) and agent.process.stdin:
        with suppress(BrokenPipeError):
            agent.process.stdin.close()
