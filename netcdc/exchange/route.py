"""One node's share of a plan: what it sends on each channel, and how it decodes what it gets."""

import random
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import msgpack

from netcdc.exchange.store import IV
from netcdc.plans.plan import Term, Transmission
from netcdc.plans.systems import System, compile_systems
from netcdc.transport.peers import Channel


class Dependencies(NamedTuple):
    """How the messages that a node receives feed its linear systems."""

    firsts: list[int]  # By message, the index of its first sum among all that are received.
    feeds: list[list[int]]  # By message, the systems that need it.
    needs: list[int]  # By system, how many messages it needs.


def as_messages(transmissions: Iterable[Transmission]) -> list[list[Transmission]]:
    """The transmissions by sender and receivers, in the order in which to send them.

    In a plan's own order, every sender would begin with the same receivers and swamp them.
    """
    grouped = defaultdict(list)
    for transmission in transmissions:
        grouped[transmission.sender, transmission.receivers].append(transmission)
    return random.Random(0).sample(list(grouped.values()), len(grouped))


@dataclass
class Route:
    """A channel's transmissions travel end to end, as one message for each exchange."""

    node: int
    files: Collection[int]  # Whose IVs this node has.
    functions: Collection[int]  # Whose IVs it wants.
    sends: list[tuple[Channel, Sequence[Transmission]]] = field(default_factory=list)
    receives: list[tuple[Channel, Sequence[Transmission]]] = field(default_factory=list)

    @cached_property
    def received(self) -> list[Transmission]:
        return [each for _, transmissions in self.receives for each in transmissions]

    @cached_property
    def unknown(self) -> list[IV]:
        """The IVs whose lengths and digests this node must be given, in their order."""
        terms = (term for transmission in self.received for term in transmission.terms)
        return sorted({(t.function, t.file) for t in terms if t.file not in self.files})

    @cached_property
    def systems(self) -> list[System]:
        return compile_systems(self.received, self.files, self.functions)

    @cached_property
    def dependencies(self) -> Dependencies:
        message_of = [index for index, (_, each) in enumerate(self.receives) for _ in each]
        feeds: list[list[int]] = [[] for _ in self.receives]
        needs = []
        for number, system in enumerate(self.systems):
            messages = {message_of[index] for index in system.inputs}
            needs.append(len(messages))
            for message in messages:
                feeds[message].append(number)
        firsts = list(accumulate((len(each) for _, each in self.receives), initial=0))
        return Dependencies(firsts, feeds, needs)

    def add(self, channel: Channel, transmissions: Sequence[Transmission]) -> None:
        side = self.sends if channel.sender == self.node else self.receives
        side.append((channel, transmissions))

    def pack(self) -> bytes:
        messages = [(c, [t.terms for t in each]) for c, each in self.sends + self.receives]
        return zlib.compress(msgpack.packb((list(self.files), list(self.functions), messages)), 1)

    @classmethod
    def unpack(cls, node: int, packed: bytes) -> "Route":
        files, functions, messages = msgpack.unpackb(zlib.decompress(packed), use_list=False)
        route = cls(node, frozenset(files), frozenset(functions))
        for fields, sums in messages:
            channel = Channel(*fields)
            route.add(channel, [_transmission(channel, terms) for terms in sums])
        return route


def _transmission(channel: Channel, terms: Iterable[Iterable[int]]) -> Transmission:
    return Transmission(channel.sender, tuple(channel.receivers), tuple(map(Term._make, terms)))
