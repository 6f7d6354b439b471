"""One node's side of one exchange: send its messages, and decode those that arrive.

Coding runs on the event loop, one message or system at a time. Each step is a few numpy calls, and
the receivers' credit keeps datagrams from overflowing meanwhile.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Protocol

from netcdc.buffers import Bytes
from netcdc.exchange.codec import Assembly, Codec
from netcdc.exchange.meter import Meter
from netcdc.exchange.route import Route
from netcdc.exchange.store import EMPTY
from netcdc.plans.plan import Part

_TURN_SECONDS = 0.001  # How long coding may keep the sockets waiting.


class Links(Protocol):
    """Reliable messages, as a Mesh carries them. A `tag` tells one exchange's from another's."""

    def send(self, channel: int, tag: int, message: Bytes, /) -> None: ...

    def expect(self, sender: int, channel: int, tag: int, /) -> asyncio.Future[Bytes | None]:
        """The message, or None if its sender is lost first."""


class Exchange:
    """`finish` does it all, overlapped. A staged run calls `encode` and `transfer` before it."""

    def __init__(
        self, links: Links, route: Route, tag: int, unknown: bytes, assembly: Assembly, meter: Meter
    ) -> None:
        self._links, self._tag, self._meter = links, tag, meter
        self._codec = Codec(route, unknown, assembly)
        self._outgoing = self._encoded()
        self._turn_ends = 0.0
        self._arrived: deque[tuple[int, Bytes | None]] = deque()
        self._outstanding = 0
        self._news = asyncio.Event()
        for index, (channel, _) in enumerate(route.receives):
            if self._codec.message_length(index):
                self._outstanding += 1
                arrival = links.expect(channel.sender, channel.id, tag)
                arrival.add_done_callback(partial(self._arrive, index))
            else:
                self._arrived.append((index, EMPTY))

    async def encode(self) -> None:
        self._outgoing = iter(list(self._outgoing))

    async def transfer(self) -> None:
        await self._send()
        while self._outstanding:
            await self._wait()

    async def finish(self) -> list[Part]:
        """Returns the parts that lost senders have left this node without."""
        await self._send()
        while self._arrived or self._outstanding:
            if not self._arrived:
                await self._wait()
                continue
            index, message = self._arrived.popleft()
            if message is None:
                continue
            for system in self._codec.receive(index, message):
                began = time.monotonic()
                self._codec.solve(system)
                self._meter.mark("decode", began)
                await self._share_the_loop()
        return self._codec.missing()

    def _encoded(self) -> Iterator[tuple[int, Bytes]]:
        began = time.monotonic()
        for message in self._codec.encode():
            self._meter.mark("encode", began)
            yield message
            began = time.monotonic()
        self._meter.padding += self._codec.padding

    async def _send(self) -> None:
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        for channel, message in self._outgoing:
            self._meter.mark("transfer")
            self._links.send(channel, self._tag, message)
            await self._share_the_loop()

    def _arrive(self, index: int, arrival: asyncio.Future[Bytes | None]) -> None:
        self._arrived.append((index, arrival.result()))
        self._outstanding -= 1
        self._meter.mark("transfer")
        self._news.set()

    async def _wait(self) -> None:
        self._news.clear()
        await self._news.wait()
        self._turn_ends = time.monotonic() + _TURN_SECONDS

    async def _share_the_loop(self) -> None:
        if time.monotonic() > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + _TURN_SECONDS
