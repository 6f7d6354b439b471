"""The launcher's end of the talk with an agent, whichever channel carries it."""

import asyncio
import json
import logging
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn

from netcdc import __version__
from netcdc.control.joining import Hello
from netcdc.errors import NetworkError
from netcdc.launch import addresses
from netcdc.launch.agent import FAILED, READY
from netcdc.launch.envelope import seal
from netcdc.launch.spec import LaunchSpec, Watch

log = logging.getLogger(__name__)

INSTALL = f"Install netcdc {__version__} there"
_LINES_KEPT, _FAILURES_SHOWN = 6, 8
_HEARING_SECONDS = 0.5  # For other hosts to fail too, so that one message names them all.


class Outpost(ABC):
    """One agent. A method that raises NetworkError leaves the host's name to its caller."""

    address: str | None = None

    def __init__(self, name: str, processes: int) -> None:
        self.name, self.processes = name, processes

    @abstractmethod
    def lines(self) -> AsyncIterator[str]:
        """Start the agent, and give what it prints until it ends."""

    @abstractmethod
    async def say(self, line: str) -> None:
        """Write to its input."""

    @abstractmethod
    async def remedy(self, printed: str) -> str:
        """What to do about an agent that printed this, and ended before it was ready."""

    @abstractmethod
    async def close(self) -> None:
        """Close its input, which ends its workers."""

    async def attend(self, spec: LaunchSpec) -> NoReturn:
        """Give the agent its orders and show its output. Raises once it ends."""
        printed, ready = deque[str](maxlen=_LINES_KEPT), False
        async for line in self.lines():
            if line.startswith(FAILED):
                raise NetworkError(line.removeprefix(FAILED).strip())
            if ready:
                log.warning("%s: %s", self.name, line.rstrip())
            elif ready := line.startswith(READY):
                await self._instruct(spec, *json.loads(line.removeprefix(READY))[:2])
            elif line.strip():
                printed.append(line.strip())
        if ready:
            raise NetworkError("Its workers ended before they joined. See their message above.")
        text = "\n  ".join(printed) or "It ended without a message."
        raise NetworkError(f"{text}\n  {await self.remedy(text)}")

    async def _instruct(self, spec: LaunchSpec, greeting: list[str], key: str) -> None:
        versions = Hello(*greeting[:3])  # type: ignore[arg-type]
        if mismatch := versions.mismatch():
            raise NetworkError(f"It {mismatch}.")
        hosts, port = addresses.candidates(spec, self.address), spec.listening[1]
        orders = spec.token, hosts, port, self.processes, os.getcwd()
        await self.say(seal(json.dumps(orders), key) + "\n")


@asynccontextmanager
async def attending(outposts: Sequence[Outpost], spec: LaunchSpec) -> AsyncIterator[Watch]:
    """The body of a Launcher."""
    talks = [asyncio.create_task(outpost.attend(spec)) for outpost in outposts]

    async def watch() -> None:
        await asyncio.wait(talks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(talks, timeout=_HEARING_SECONDS)
        failures = []
        for outpost, talk in zip(outposts, talks, strict=True):
            try:
                if talk.done():
                    talk.result()
            except NetworkError as error:
                failures.append(f"Cannot start workers on {outpost.name}: {error}")
        if len(failures) > _FAILURES_SHOWN:
            failures[_FAILURES_SHOWN:] = [f"{len(failures) - _FAILURES_SHOWN} more failed."]
        raise NetworkError("\n".join(failures))

    try:
        yield watch
    finally:
        # The talks go on meanwhile, so that the workers' last words are shown.
        try:
            await asyncio.gather(*(outpost.close() for outpost in outposts))
        finally:
            for talk in talks:
                talk.cancel()
            await asyncio.gather(*talks, return_exceptions=True)
