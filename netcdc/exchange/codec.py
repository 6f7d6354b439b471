"""One node's coding in one exchange, with no I/O: buffers to messages, and messages to buffers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from netcdc import coding
from netcdc.buffers import Bytes, digest
from netcdc.errors import CheckError
from netcdc.exchange import manifest
from netcdc.exchange.route import Route
from netcdc.exchange.store import EMPTY, IV, Buffers
from netcdc.plans.plan import Part, Term, Transmission
from netcdc.plans.systems import System


class Assembly:
    """Collects decoded parts, from an exchange and from its patches, into whole IVs.

    An IV enters `buffers` only once it matches its holders' digest. `hold` says where it may stay.
    """

    def __init__(self, buffers: Buffers, hold: Callable[[Bytes], Bytes] | None = None) -> None:
        self.buffers = buffers
        self._hold = hold
        self._parts: defaultdict[IV, dict[int, Bytes]] = defaultdict(dict)

    @property
    def is_waiting(self) -> bool:
        """Whether it has some parts of an IV, and needs a patch for the rest."""
        return bool(self._parts)

    def add(self, part: Part, data: Bytes, expected: int, senders: Callable[[], str]) -> None:
        iv = part.function, part.file
        if part.parts > 1:
            parts = self._parts[iv]
            parts[part.part] = data
            if len(parts) < part.parts:
                return
            data = np.concatenate([parts[index] for index in range(part.parts)])
            del self._parts[iv]
        if digest([data]) != expected:
            raise CheckError(
                f"The value of function {part.function} on file {part.file}, from "
                f"{senders()}, does not match its holders' digest."
            )
        self.buffers[iv] = self._hold(data) if self._hold else data


class Codec:
    """A message is all the sums of one channel, end to end. Both ends know each sum's length.

    `unknown` has the manifest's entries for `route.unknown`. Messages may come in any order, and
    some never; `missing` then names what a patch must bring.
    """

    def __init__(self, route: Route, unknown: bytes, assembly: Assembly) -> None:
        self.padding = 0.0  # In the sums that have been encoded.
        self._route, self._assembly = route, assembly
        entries = manifest.entries(unknown).tolist()
        self._unknown: dict[IV, tuple[int, int]] = dict(zip(route.unknown, entries, strict=True))
        self._bounds = [self._lay_out(sums) for _, sums in route.receives]
        self._sums: dict[int, Bytes] = {}  # By their index in `route.received`.
        self._needs = route.dependencies.needs.copy()

    def message_length(self, index: int) -> int:
        """Of the message for `route.receives[index]`. An empty one is not sent."""
        return self._bounds[index][-1]

    def encode(self) -> Iterator[tuple[int, Bytes]]:
        """Each channel's id with its message."""
        for channel, transmissions in self._route.sends:
            bounds = self._lay_out(transmissions)
            if not bounds[-1]:
                continue
            terms = transmissions[0].terms
            if len(transmissions) == len(terms) == terms[0].coefficient == 1:
                yield channel.id, self._known(terms[0].symbol)
                continue
            message = np.empty(bounds[-1], np.uint8)
            for (_, _, terms), (start, end) in zip(transmissions, pairwise(bounds), strict=True):
                coding.encode(terms, self._known, message[start:end])
                self.padding += end - start - sum(map(self._length, terms)) / len(terms)
            yield channel.id, message

    def receive(self, index: int, message: Bytes) -> list[System]:
        """Take in the message for `route.receives[index]`. Returns what can now be solved."""
        dependencies = self._route.dependencies
        spans = pairwise(self._bounds[index])
        for number, (start, end) in enumerate(spans, dependencies.firsts[index]):
            self._sums[number] = message[start:end]
        ready = []
        for number in dependencies.feeds[index]:
            self._needs[number] -= 1
            if not self._needs[number]:
                ready.append(self._route.systems[number])
        return ready

    def solve(self, system: System) -> None:
        def senders() -> str:
            workers = sorted({self._route.received[index].sender for index in system.inputs})
            return "worker " + " and ".join(map(str, workers))

        sums = [self._sums.pop(index) for index in system.inputs]
        for part, data in zip(system.outputs, coding.solve(system, sums, self._known), strict=True):
            length, expected = self._unknown[part.function, part.file]
            if length:  # No patch brings the rest of an empty IV, so none of it may be waiting.
                self._assembly.add(part, data[: self._length(part)], expected, senders)

    def missing(self) -> list[Part]:
        systems = zip(self._route.systems, self._needs, strict=True)
        parts = (part for system, need in systems if need for part in system.outputs)
        # Empty parts too, unless the whole IV is empty: the assembly waits for every part.
        return [part for part in parts if self._unknown[part.function, part.file][0]]

    def _length(self, part: Part | Term) -> int:
        iv = part.function, part.file
        if iv in self._unknown:
            length, _ = self._unknown[iv]
        else:
            length = len(self._assembly.buffers.get(iv, EMPTY))
        if part.parts == 1:
            return length
        start, end = Part(*part[:4]).span(length)
        return end - start

    def _known(self, part: Part) -> Bytes:
        value = self._assembly.buffers.get((part.function, part.file), EMPTY)
        return value if part.parts == 1 else value[slice(*part.span(len(value)))]

    def _lay_out(self, transmissions: Sequence[Transmission]) -> list[int]:
        """Where each sum begins in the message, and where the last ends."""
        lengths = (max(map(self._length, each.terms)) for each in transmissions)
        return list(accumulate(lengths, initial=0))
