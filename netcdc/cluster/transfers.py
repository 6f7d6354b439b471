"""The coordinator's side of exchanges: hands out a plan's shares, and sees each wave delivered.

Everything that moves between nodes in bulk is a plan: the shuffle, the placing of input, the
handover between rounds, and the patch that replaces what a lost worker had not yet sent.
"""

import asyncio
import itertools
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from netcdc.buffers import Bytes
from netcdc.cluster.packet_size import PacketSize
from netcdc.cluster.pool import Pool
from netcdc.control.exchanges import Install, OpenChannel, Probe, RunExchange, SendRange
from netcdc.errors import InputError, WorkerLost
from netcdc.exchange import repair
from netcdc.exchange.manifest import Manifest
from netcdc.exchange.route import Route, as_messages
from netcdc.exchange.store import BufferSet
from netcdc.plans.plan import Part, Plan, Transmission
from netcdc.protocol.datagrams import MAX_CHANNELS
from netcdc.transport.peers import Channel
from netcdc.transport.tally import OUTPUT, RECOVERY

GROUPS = IPv4Network("239.192.0.0/14")  # For use within an organisation (RFC 2365).
MOST_ROUTES = 32  # That a mesh takes into another operation.
_FETCHED_BYTES = 2 << 20
_FETCHES_AHEAD = 2

ExchangeStep = Literal["encode", "transfer", "finish"]


@dataclass(frozen=True)
class RouteHandle:
    id: int
    account: str
    unknown: dict[int, NDArray[np.intp]]  # By node, the functions and files of its unknown IVs.


class Transfers:
    """Lasts as long as one mesh, and so do its routes, channels and groups.

    After any error but the loss of a worker, messages may be astray, and the mesh must be replaced.
    """

    def __init__(self, pool: Pool, groups: int, packet_size: PacketSize) -> None:
        """`groups` is the most multicast groups to use; zero for none."""
        self.packet_size = packet_size
        self._pool = pool
        self._budget = min(groups, GROUPS.num_addresses)
        self._first_group = secrets.randbelow(GROUPS.num_addresses)  # Apart from other meshes.
        self._groups: dict[tuple[int, ...], int] = {}
        self._channels = Counter[int]()  # How many each sender has.
        self._fetch_channels: dict[int, int] = {}  # By worker.
        self._routes: dict[tuple[str, tuple[Transmission, ...]], asyncio.Task[RouteHandle]] = {}
        self._probed = 0  # How many routes there were at the last probe.
        self._tags = itertools.count(1)

    @property
    def groups(self) -> int:
        return len(set(self._groups.values()))

    @property
    def is_worn(self) -> bool:
        """Patches differ from job to job, and each leaves its route and channels on the nodes."""
        return len(self._routes) > MOST_ROUTES

    async def install(
        self, transmissions: Iterable[Transmission], account: str, plan: Plan | None = None
    ) -> RouteHandle:
        """Give each node its share, once. Without a `plan` to decode by, receivers want it all."""
        key = account, tuple(transmissions)
        if key not in self._routes:
            work = self._install(len(self._routes), *key, plan)
            self._routes[key] = asyncio.create_task(work)
        return await asyncio.shield(self._routes[key])

    async def probe(self) -> None:
        """Find out before any data is sent where multicast does not arrive."""
        if self._probed < len(self._routes):
            self._probed = len(self._routes)
            await self._pool.ask_nodes(Probe())

    async def deliver(
        self,
        route: RouteHandle,
        buffers: BufferSet,
        manifest: Manifest,
        holders: repair.Holders,
        *,
        lasting: bool = False,
        timed: bool = False,
        barrier: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """Run one exchange, then patch it until every living receiver has its IVs.

        `lasting` buffers go to the spool. `timed` counts the exchange as the shuffle. With a
        `barrier`, encoding, sending and decoding each wait at it for the other waves.
        """
        pool = self._pool
        while True:
            tag = next(self._tags)
            unknown = {node: manifest[*ivs].tobytes() for node, ivs in route.unknown.items()}
            steps: list[ExchangeStep] = ["encode", "transfer", "finish"] if barrier else ["finish"]
            for step in steps:
                if barrier:
                    await barrier()
                calls = {
                    node: RunExchange(route.id, tag, buffers, entries, step, lasting, timed)
                    for node, entries in unknown.items()
                }
                answers = await pool.ask_each(calls)
            needers = defaultdict(list)
            for node in pool.alive(sorted(answers)):
                pool.record(node, answers[node].snapshot)
                for part in answers[node].missing:
                    needers[part].append(node)
            if not needers:
                return
            account = RECOVERY if timed else route.account
            route, barrier = await self._patch(needers, holders, account), None

    async def send_uncoded(
        self,
        needers: Mapping[Part, list[int]],
        buffers: BufferSet,
        manifest: Manifest,
        holders: repair.Holders,
        account: str,
    ) -> None:
        """Bring each part to its needers, from one of its living holders."""
        if needers:
            route = await self._patch(needers, holders, account)
            await self.deliver(route, buffers, manifest, holders)

    async def fetch(
        self, worker: int, source: BufferSet, file: int, size: int
    ) -> AsyncIterator[Bytes]:
        """A worker's buffers for one file, end to end and in pieces. It may raise WorkerLost."""
        pool, channel = self._pool, self._fetch_channel(worker)
        starts = deque(range(0, size, _FETCHED_BYTES))
        awaited: deque[asyncio.Future[Bytes | None]] = deque()
        while starts or awaited:
            while starts and len(awaited) <= _FETCHES_AHEAD:
                start, tag = starts.popleft(), next(self._tags)
                length = min(_FETCHED_BYTES, size - start)
                pool.tell(worker, SendRange(source, file, start, length, channel, tag))
                awaited.append(pool.own.mesh.expect(worker, channel, tag))
            if (piece := await awaited.popleft()) is None:
                raise WorkerLost(f"Lost {pool.name(worker)}.")
            yield piece

    def close(self) -> None:
        for installing in self._routes.values():
            installing.cancel()

    async def _patch(
        self, needers: Mapping[Part, list[int]], holders: repair.Holders, account: str
    ) -> RouteHandle:
        transmissions = repair.patch(needers, lambda part: self._pool.alive(holders(part)))
        return await self.install(transmissions, account)

    async def _install(
        self, id: int, account: str, transmissions: Sequence[Transmission], plan: Plan | None
    ) -> RouteHandle:
        messages = as_messages(transmissions)
        self._assign_groups({each[0].receivers for each in messages if len(each[0].receivers) > 1})
        routes: dict[int, Route] = {}
        for each in messages:
            sender, receivers, _ = each[0]
            channel = self._new_channel(sender, receivers, account)
            for node in (sender, *receivers):
                routes.setdefault(node, Route(node, (), ())).add(channel, each)
        for node, route in routes.items():
            if plan:
                route.files = set(plan.files_of(node))
                route.functions = set(plan.functions_of(node))
            else:
                route.functions = {function for function, _ in route.unknown}
        await self._pool.ask_each({node: Install(id, r.pack()) for node, r in routes.items()})
        unknown = {n: np.array(r.unknown, np.intp).reshape(-1, 2).T for n, r in routes.items()}
        return RouteHandle(id, account, unknown)

    def _fetch_channel(self, worker: int) -> int:
        if worker not in self._fetch_channels:
            channel = self._new_channel(worker, (self._pool.coordinator,), OUTPUT)
            for node in (self._pool.coordinator, worker):
                self._pool.tell(node, OpenChannel(channel))
            self._fetch_channels[worker] = channel.id
        return self._fetch_channels[worker]

    def _new_channel(self, sender: int, receivers: tuple[int, ...], account: str) -> Channel:
        id = self._channels[sender]
        if id == MAX_CHANNELS:
            raise InputError(f"A worker may send to at most {MAX_CHANNELS} sets of receivers.")
        self._channels[sender] += 1
        group = None
        if receivers in self._groups:
            offset = (self._first_group + self._groups[receivers]) % GROUPS.num_addresses
            group = str(GROUPS[offset])
        return Channel(sender, id, account, receivers, group)

    def _assign_groups(self, sets: set[tuple[int, ...]]) -> None:
        """One group for each set while they last. After that, sets that sort together share."""
        new = sorted(sets - self._groups.keys()) if self._budget else []
        used = self.groups
        first, room = (used, self._budget - used) if used < self._budget else (0, self._budget)
        for rank, receivers in enumerate(new):
            self._groups[receivers] = first + rank * min(room, len(new)) // len(new)
