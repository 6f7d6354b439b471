"""The launcher's end of an agent, whichever channel carries its lines."""

import asyncio
import logging
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn

import msgspec

from netcdc import __version__, pipes
from netcdc.control.joining import Hello
from netcdc.errors import NetworkError, RunError
from netcdc.launch import addresses, agent
from netcdc.launch.spec import LaunchSpec, Watch
from netcdc.launch.token_encryption import encrypt

log = logging.getLogger(__name__)

INSTALL = f"Install netcdc {__version__} there"
_LINES_KEPT, _FAILURES_SHOWN = 6, 8
_GATHER_SECONDS = 0.5  # For other hosts to fail too, so that one message names them all.


class RemoteAgent(ABC):
    """One agent. A method that raises NetworkError leaves the host's name to its caller."""

    address: str | None = None

    def __init__(self, name: str, processes: int) -> None:
        self.name, self.processes = name, processes

    @abstractmethod
    def lines(self) -> AsyncIterator[bytes]:
        """Start the agent, and give what it prints until it ends."""

    @abstractmethod
    async def write(self, line: bytes) -> None:
        """Write to its input."""

    @abstractmethod
    async def remedy(self, printed: str) -> str:
        """What to do about an agent that printed this, and ended before it was ready."""

    @abstractmethod
    async def close(self) -> None:
        """Close its input, which ends its workers."""

    async def run(self, spec: LaunchSpec) -> NoReturn:
        """Have the agent start its workers, and show what they print. Raises once it ends."""
        printed, is_ready = deque[str](maxlen=_LINES_KEPT), False
        async for line in self.lines():
            ready = pipes.parse(line, agent.Ready)
            text = line.decode(errors="replace").rstrip()
            if is_ready:
                log.warning("%s: %s", self.name, text)
            elif ready:
                is_ready = True
                await self._start(spec, ready)
            elif text:
                printed.append(text.strip())
        if is_ready:
            raise NetworkError("Its workers ended before they joined. See their message above.")
        text = "\n  ".join(printed) or "It ended without a message."
        raise NetworkError(f"{text}\n  {await self.remedy(text)}")

    async def _start(self, spec: LaunchSpec, ready: agent.Ready) -> None:
        if mismatch := Hello(*msgspec.structs.astuple(ready.versions)).mismatch():
            raise NetworkError(f"It {mismatch}.")
        hosts, port = addresses.candidates(spec, self.address), spec.listening[1]
        start = agent.Start(spec.token, hosts, port, self.processes, os.getcwdb())
        encrypted = encrypt(msgspec.json.encode(start), ready.public_key)
        await self.write(agent.Encrypted(encrypted).line())


@asynccontextmanager
async def running_agents(agents: Sequence[RemoteAgent], spec: LaunchSpec) -> AsyncIterator[Watch]:
    """The body of a Launcher."""
    runs = [asyncio.create_task(each.run(spec)) for each in agents]

    async def watch() -> None:
        await asyncio.wait(runs, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(runs, timeout=_GATHER_SECONDS)
        failures = []
        for each, run in zip(agents, runs, strict=True):
            try:
                if run.done():
                    run.result()
            except RunError as error:
                failures.append(f"Cannot start workers on {each.name}: {error}")
        if len(failures) > _FAILURES_SHOWN:
            failures[_FAILURES_SHOWN:] = [f"{len(failures) - _FAILURES_SHOWN} more failed."]
        raise NetworkError("\n".join(failures))

    try:
        yield watch
    finally:
        # Their lines are read meanwhile, so that the last of them are shown.
        try:
            await asyncio.gather(*(each.close() for each in agents))
        finally:
            for run in runs:
                run.cancel()
            await asyncio.gather(*runs, return_exceptions=True)
