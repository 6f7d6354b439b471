"""The largest packet that really passes. A switch drops larger ones, and tells nobody."""

import socket
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from netcdc.protocol.datagrams import IP_UDP_BYTES
from netcdc.transport import udp
from netcdc.transport.sockets import Address
from netcdc.transport.tally import DATAGRAM_HEADERS

LEAST = 576  # Every IPv4 host must take this.
# Control connections open before anything is known, so they keep to what any IPv6 link carries.
CAUTIOUS = 1280
_COPIES = 4
_FRUITLESS_ROUNDS = 6  # Then 30% loss passes for a limit less than once in 10**12 tries.
_LARGEST_PACKET = 65535

# Sends so many copies of a packet of this size to and from each worker: (size, copies, workers).
# Gives the workers that got one, and those from which one came.
Trial = Callable[[int, int, set[int]], Awaitable[tuple[set[int], set[int]]]]


class Found(NamedTuple):
    mtu: int  # For the workers that UDP reaches.
    narrowest: set[int]  # Those that set it, if it is less than was asked.
    untested: set[int]  # Those that no probe reaches, or leaves.


async def search(trial: Trial, most: int, workers: Collection[int]) -> Found:
    """The largest size up to `most` that passes. Where `most` does, that takes one trial."""
    failing = await _failing(trial, most, set(workers))
    untested = await _failing(trial, LEAST, failing)
    narrowest = failing - untested
    if not narrowest:
        return Found(most, set(), untested)
    passes, fails = LEAST, most
    while fails - passes > 1:
        size = (passes + fails) // 2
        if failing := await _failing(trial, size, narrowest):
            fails, narrowest = size, failing
        else:
            passes = size
    return Found(passes, narrowest, untested)


async def _failing(trial: Trial, size: int, workers: set[int]) -> set[int]:
    """Probes can overflow a queue, so only rounds in which none at all arrived count against."""
    unreached, unheard = workers, workers
    copies, fruitless = 1, 0
    while (failing := unreached | unheard) and fruitless < _FRUITLESS_ROUNDS:
        reached, heard = await trial(size, copies, failing)
        fruitless = 0 if reached & unreached or heard & unheard else fruitless + 1
        unreached, unheard, copies = unreached - reached, unheard - heard, _COPIES
    return failing


class Prober:
    """Borrows a node's data socket, before the mesh has it."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        udp.forbid_fragments(sock)

    def send(self, size: int, copies: int, address: Address) -> int:
        """Returns the bytes that went on the wire."""
        sent = 0
        for _ in range(copies):
            with suppress(OSError):  # It then does not arrive, like any that is too large.
                sent += self._socket.sendto(bytes(size - IP_UDP_BYTES), address) + DATAGRAM_HEADERS
        return sent

    def arrived(self, size: int) -> set[Address]:
        """The sources of the probes of this size that came since the last call."""
        sources = set()
        with suppress(BlockingIOError):
            while True:
                datagram, source = self._socket.recvfrom(_LARGEST_PACKET)
                if len(datagram) + IP_UDP_BYTES == size:
                    sources.add(source)
        return sources
