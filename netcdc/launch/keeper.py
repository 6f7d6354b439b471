"""What runs inside a Dask worker: it holds an agent's pipes, and sees no secret."""

import asyncio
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
_LISTEN_SECONDS, _POLL_SECONDS = 2.0, 0.02
_LINGER_SECONDS = 60.0  # For the launcher to fetch the last lines, if it is still there.


class _Agent:
    def __init__(self, process: Popen[bytes]) -> None:
        self.process = process
        self.lines = deque[str](maxlen=_LINES_KEPT)


_agents: dict[str, _Agent] = {}


def start(name: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
    process = Popen(
        [sys.executable, *arguments], stdin=PIPE, stdout=PIPE, stderr=STDOUT,
        env={**os.environ, **environment}, start_new_session=True,
    )  # fmt: skip
    _agents[name] = _Agent(process)
    threading.Thread(target=_keep, args=[name], daemon=True).start()


def _keep(name: str) -> None:
    agent = _agents[name]
    with suppress(BrokenPipeError), agent.process as process:
        assert process.stdout
        for line in iter(partial(process.stdout.readline, _LINE_BYTES), b""):
            agent.lines.append(line.decode(errors="replace"))
    agent.lines.append("")
    time.sleep(_LINGER_SECONDS)
    del _agents[name]


async def listen(name: str) -> list[str]:
    """The lines since the last call, after a short wait for some. An empty one is the end."""
    lines, deadline = _agents[name].lines, time.monotonic() + _LISTEN_SECONDS
    while not lines and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    return [lines.popleft() for _ in range(len(lines))]


def say(name: str, line: str) -> None:
    pipe = _agents[name].process.stdin
    assert pipe
    with suppress(BrokenPipeError, ValueError):  # It has ended, and its lines say why.
        pipe.write(line.encode())
        pipe.flush()


def stop(name: str) -> None:
    if (agent := _agents.get(name)) and agent.process.stdin:
        with suppress(BrokenPipeError):
            agent.process.stdin.close()
