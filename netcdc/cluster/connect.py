"""Joins a pool's nodes in a mesh: addresses, clocks, the MTU and a key."""

import asyncio
import ipaddress
import itertools
import math
import secrets
import time
from collections.abc import Hashable, Mapping

from netcdc.cluster import packet_size
from netcdc.cluster.packet_size import PacketSize
from netcdc.cluster.pool import Pool
from netcdc.cluster.transfers import Transfers
from netcdc.config import Config
from netcdc.control.exchanges import Bind, Bound, Connect
from netcdc.control.joining import Clock
from netcdc.transport.mesh import UNREACHED
from netcdc.transport.peers import Endpoint, MeshSettings
from netcdc.transport.tally import Tally

_CLOCK_SAMPLES = 3
_CLOCK_SECONDS = 10.0  # Clocks drift apart by less than a millisecond in this time.


class Connector:
    """Keeps one mesh for as long as it serves, since making one costs more than a small job.

    Replacing it is also how channels, routes, groups and stray messages are let go.
    """

    def __init__(self, pool: Pool, config: Config) -> None:
        self.probes = Tally()  # Of the search for the MTU, which no mesh counts.
        self._pool, self._config = pool, config
        self._meshes = itertools.count()
        self._transfers: Transfers | None = None
        self._purpose: Hashable = None
        self._packet_size: PacketSize | None = None
        self._clocks_set_at = -math.inf

    async def connect(self, purpose: Hashable) -> Transfers:
        """The mesh that was last made for this `purpose` if it is still sound, or a new one."""
        if time.monotonic() > self._clocks_set_at + _CLOCK_SECONDS:
            await _set_clocks(self._pool)
            self._clocks_set_at = time.monotonic()
        # A receiver that multicast once served gets another chance.
        is_sound = self._pool.mesh is not None and set(self._pool.demotions.values()) <= {UNREACHED}
        serves = is_sound and purpose == self._purpose
        if not self._transfers or self._transfers.is_worn or not serves:
            self.disconnect()
            self._transfers, self._purpose = await self._new_mesh(), purpose
        return self._transfers

    def disconnect(self) -> None:
        if self._transfers:
            self._transfers.close()
        self._transfers = None
        self._pool.disconnect()

    async def _new_mesh(self) -> Transfers:
        pool, config = self._pool, self._config
        # A worker on this machine may have come by loopback, where the others cannot follow.
        host = min((member.dialled for member in pool.members), key=_is_loopback)
        ports = (config.ports.start, config.ports.stop) if config.ports else None
        hosts = [host if _is_loopback(member.host) else None for member in pool.members] + [host]
        bound = await pool.ask_each({node: Bind(each, ports) for node, each in enumerate(hosts)})
        self._packet_size = self._packet_size or await self._find_packet_size(bound)

        nowhere = Endpoint(host, 0, 0, 0)
        peers = [bound[node].endpoint if node in bound else nowhere for node in range(len(hosts))]
        settings = MeshSettings(
            config.transport,
            self._packet_size.mtu,
            config.socket_buffer,
            config.lost_after,
            # Groups have addresses of their own, so they can share the number of a port in use.
            group_port=peers[pool.coordinator].data,
            key=secrets.token_bytes(32),
        )
        mesh = next(self._meshes)
        for node in bound:
            pool.tell(node, Connect(mesh, node, peers, settings))
        pool.connected(mesh)
        groups = 0 if config.transport == "fanout" else config.groups
        return Transfers(pool, groups, self._packet_size)

    async def _find_packet_size(self, bound: Mapping[int, Bound]) -> PacketSize:
        routed = min([self._config.mtu, *(each.mtu for each in bound.values() if each.mtu)])
        workers = {node: each.endpoint for node, each in bound.items()}
        del workers[self._pool.coordinator]
        return await packet_size.settle(self._pool, self._config, workers, routed, self.probes)


async def _set_clocks(pool: Pool) -> None:
    async def measure(worker: int) -> None:
        low, high = -math.inf, math.inf
        for _ in range(_CLOCK_SAMPLES):
            sent = time.monotonic()
            theirs = await pool.ask(worker, Clock())
            low, high = max(low, theirs - time.monotonic()), min(high, theirs - sent)
            if low <= 0 <= high:  # It reads as the same clock, as it is on one machine.
                low = high = 0
                break
        pool.members[worker].clock_offset = (low + high) / 2

    await asyncio.gather(*map(measure, pool.alive()), return_exceptions=True)


def _is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback
