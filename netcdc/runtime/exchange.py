"""One node's side of one exchange: encode and send its sums, then decode and check what arrives.

Coding runs on the event loop, one message or system at a time. Each step is a few numpy calls, and
the receivers' credit keeps datagrams from overflowing meanwhile.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from netcdc import coding
from netcdc.buffers import Bytes, digest
from netcdc.errors import CheckError
from netcdc.plans.plan import Part, Term, Transmission
from netcdc.plans.systems import System
from netcdc.runtime import manifest
from netcdc.runtime.meter import Meter
from netcdc.runtime.route import IV, Route
from netcdc.transport.mesh import Mesh

Bundle = dict[IV, Bytes]  # One wave's buffers. One that is absent is empty.
EMPTY: Bytes = np.empty(0, np.uint8)
_TURN_SECONDS = 0.001  # How long coding may keep the sockets waiting.


class Assembly:
    """Collects decoded parts, from an exchange and from its patches, into a bundle's IVs."""

    def __init__(self, bundle: Bundle, hold: Callable[[Bytes], Bytes] | None) -> None:
        self.bundle = bundle
        self._hold = hold
        self._parts: defaultdict[IV, dict[int, Bytes]] = defaultdict(dict)

    def add(self, part: Part, data: Bytes, expected: int, senders: Callable[[], str]) -> None:
        iv = part.function, part.file
        if part.parts > 1:
            parts = self._parts[iv]
            parts[part.part] = data
            if len(parts) < part.parts:
                return
            data = np.concatenate([parts[index] for index in range(part.parts)])
            del self._parts[iv]
        if len(data):
            if digest([data]) != expected:
                raise CheckError(
                    f"The value of function {part.function} on file {part.file}, from "
                    f"{senders()}, does not match its holders' digest."
                )
            self.bundle[iv] = self._hold(data) if self._hold else data


class Exchange:
    """`encode` and `transfer` are for staged runs; `finish` does whatever is left, overlapped."""

    def __init__(
        self, mesh: Mesh, route: Route, tag: int, told: bytes, assembly: Assembly, meter: Meter
    ) -> None:
        self._mesh, self._route, self._tag = mesh, route, tag
        self._assembly, self._bundle, self._meter = assembly, assembly.bundle, meter
        self._told = dict(zip(route.unknown, manifest.entries(told).tolist(), strict=True))
        self._outgoing = self._messages()
        self._turn_ends = 0.0
        self._arrived: deque[tuple[int, Bytes | None]] = deque()
        self._outstanding = 0
        self._news = asyncio.Event()
        self._bounds: list[list[int]] = []
        for index, (channel, transmissions) in enumerate(route.receives):
            self._bounds.append(bounds := self._lay_out(transmissions))
            if bounds[-1]:
                self._outstanding += 1
                arrival = mesh.inbox.expect(channel.sender, channel.id, tag)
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
        systems, (feeds, needs) = self._route.systems, self._route.waiting_on
        needs, sums = needs.copy(), dict[int, Bytes]()
        firsts = np.cumsum([0] + [len(each) for _, each in self._route.receives]).tolist()
        while self._arrived or self._outstanding:
            if not self._arrived:
                await self._wait()
                continue
            index, message = self._arrived.popleft()
            if message is None:
                continue
            bounds = self._bounds[index]
            for offset in range(len(bounds) - 1):
                sums[firsts[index] + offset] = message[bounds[offset] : bounds[offset + 1]]
            for number in feeds[index]:
                needs[number] -= 1
                if not needs[number]:
                    self._solve(systems[number], [sums.pop(i) for i in systems[number].inputs])
                    await self._share_the_loop()
        unsolved = (system for system, need in zip(systems, needs, strict=True) if need)
        missing = (part for system in unsolved for part in system.outputs)
        # Empty parts too, unless the whole IV is empty: the assembly waits for every part.
        return [part for part in missing if self._told[part.function, part.file][0]]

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

    def _length(self, part: Part | Term) -> int:
        iv = part.function, part.file
        length = self._told[iv][0] if iv in self._told else len(self._bundle.get(iv, EMPTY))
        if part.parts == 1:
            return length
        start, end = Part(*part[:4]).span(length)
        return end - start

    def _known(self, part: Part) -> Bytes:
        value = self._bundle.get((part.function, part.file), EMPTY)
        return value if part.parts == 1 else value[slice(*part.span(len(value)))]

    def _lay_out(self, transmissions: Sequence[Transmission]) -> list[int]:
        bounds = [0]
        for transmission in transmissions:
            bounds.append(bounds[-1] + max(map(self._length, transmission.terms)))
        return bounds

    def _messages(self) -> Iterator[tuple[int, Bytes]]:
        for channel, transmissions in self._route.sends:
            began, bounds = time.monotonic(), self._lay_out(transmissions)
            if not bounds[-1]:
                continue
            terms = transmissions[0].terms
            if len(transmissions) == len(terms) == terms[0].coefficient == 1:
                message = self._known(terms[0].symbol)
            else:
                message = np.empty(bounds[-1], np.uint8)
                for index, (_, _, terms) in enumerate(transmissions):
                    out = message[bounds[index] : bounds[index + 1]]
                    coding.encode(terms, self._known, out)
                    self._meter.padding += len(out) - sum(map(self._length, terms)) / len(terms)
            self._meter.mark("encode", began)
            yield channel.id, message

    async def _send(self) -> None:
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        for channel, message in self._outgoing:
            self._meter.mark("transfer")
            self._mesh.send(channel, self._tag, message)
            await self._share_the_loop()

    def _solve(self, system: System, sums: list[Bytes]) -> None:
        def senders() -> str:
            workers = sorted({self._route.received[index].sender for index in system.inputs})
            return "worker " + " and ".join(map(str, workers))

        began = time.monotonic()
        for part, data in zip(system.outputs, coding.solve(system, sums, self._known), strict=True):
            expected = self._told[part.function, part.file][1]
            self._assembly.add(part, data[: self._length(part)], expected, senders)
        self._meter.mark("decode", began)
