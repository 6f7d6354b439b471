"""The coordinator's side of exchanges: hands out a plan's shares, and sees each wave delivered.

Everything that moves between nodes in bulk is a plan: the shuffle, the placing of input, the
handover between rounds, and the patch that replaces what a lost worker had not yet sent.
"""

import asyncio
import itertools
import secrets
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network

import numpy as np
from numpy.typing import NDArray

from netcdc.errors import InputError, WorkerLost
from netcdc.plans.plan import Part, Plan, Term, Transmission
from netcdc.protocol.datagrams import MAX_CHANNELS
from netcdc.runtime.crew import Crew
from netcdc.runtime.ledger import Ledger
from netcdc.runtime.manifest import Manifest
from netcdc.runtime.route import Route, as_messages
from netcdc.transport.peers import Channel
from netcdc.transport.tally import RECOVERY

GROUPS = IPv4Network("239.192.0.0/14")  # For use within an organisation (RFC 2365).

Holders = Callable[[Part], Sequence[int]]


class Orphaned(WorkerLost):
    """Some file or function has lost all its workers."""


@dataclass(frozen=True)
class Installed:
    id: int
    account: str
    asks: dict[int, NDArray[np.intp]]  # By node, the functions and files of its unknown IVs.


class Courier:
    def __init__(self, crew: Crew, ledger: Ledger, groups: int) -> None:
        """`groups` is the most multicast groups to use; zero for none."""
        self.tags = itertools.count(1)
        self._crew, self._ledger = crew, ledger
        self._budget = min(groups, GROUPS.num_addresses)
        self._first_group = secrets.randbelow(GROUPS.num_addresses)  # Apart from other runs.
        self._groups: dict[tuple[int, ...], int] = {}
        self._channels = Counter[int]()
        self._routes = itertools.count()
        self._patches: dict[tuple[str, tuple[Transmission, ...]], asyncio.Task[Installed]] = {}

    @property
    def groups(self) -> int:
        return len(set(self._groups.values()))

    def new_channel(self, sender: int, receivers: tuple[int, ...], account: str) -> Channel:
        id = self._channels[sender]
        if id == MAX_CHANNELS:
            raise InputError(f"A worker may send to at most {MAX_CHANNELS} sets of receivers.")
        self._channels[sender] += 1
        group = None
        if receivers in self._groups:
            offset = (self._first_group + self._groups[receivers]) % GROUPS.num_addresses
            group = str(GROUPS[offset])
        return Channel(sender, id, account, receivers, group)

    async def install(
        self, transmissions: Iterable[Transmission], account: str, plan: Plan | None = None
    ) -> Installed:
        """Give each node its share. Without a `plan` to decode by, receivers want all they get."""
        messages = as_messages(transmissions)
        self._assign_groups({each[0].receivers for each in messages if len(each[0].receivers) > 1})
        routes: dict[int, Route] = {}
        for each in messages:
            sender, receivers, _ = each[0]
            channel = self.new_channel(sender, receivers, account)
            for node in (sender, *receivers):
                routes.setdefault(node, Route(node, (), ())).add(channel, each)
        for node, route in routes.items():
            if plan:
                route.files = set(plan.files_of(node))
                route.functions = set(plan.functions_of(node))
            else:
                route.functions = {function for function, _ in route.unknown}
        id = next(self._routes)
        shares = {node: {"route": id, "packed": route.pack()} for node, route in routes.items()}
        await self._crew.ask_each("install", shares)
        asks = {n: np.array(route.unknown, np.intp).reshape(-1, 2).T for n, route in routes.items()}
        return Installed(id, account, asks)

    async def deliver(
        self,
        route: Installed,
        bundle: str,
        manifest: Manifest,
        holders: Holders,
        *,
        lasting: bool = False,
        timed: bool = False,
        barrier: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """Run one exchange, then patch it until every living receiver has its IVs.

        `lasting` buffers go to the spool. `timed` counts the exchange as the shuffle. With a
        `barrier`, encoding, sending and decoding each wait at it for the other waves.
        """
        steps = ["encode", "transfer", "finish"] if barrier else ["finish"]
        while True:
            common = {"route": route.id, "tag": next(self.tags), "bundle": bundle}
            requests = {
                node: common
                | {"told": manifest[*ivs].tobytes(), "lasting": lasting, "timed": timed}
                for node, ivs in route.asks.items()
            }
            for step in steps:
                if barrier and len(steps) > 1:
                    await barrier()
                stepped = {node: request | {"step": step} for node, request in requests.items()}
                answers = await self._crew.ask_each("exchange", stepped)
            needers = defaultdict(list)
            for node in self._crew.alive(sorted(answers)):
                missing, reading = answers[node]
                self._ledger.read(node, reading)
                for part in missing:
                    needers[Part(*part)].append(node)
            if not needers:
                return
            account = RECOVERY if timed else route.account
            route, steps = await self._patch(needers, holders, account), ["finish"]

    async def _patch(
        self, needers: dict[Part, list[int]], holders: Holders, account: str
    ) -> Installed:
        """Each missing part goes once, uncoded, from the least burdened holder that is left."""
        burden, patch = Counter[int](), []
        for part, receivers in sorted(needers.items()):
            senders = self._crew.alive(holders(part))
            if not senders:
                raise Orphaned(f"Data of file {part.file} was only on lost workers")
            sender = min(senders, key=burden.__getitem__)
            burden[sender] += 1
            patch.append(Transmission(sender, tuple(receivers), (Term(*part),)))
        key = account, tuple(patch)
        if key not in self._patches:  # Later waves miss the same parts.
            self._patches[key] = asyncio.create_task(self.install(patch, account))
        return await asyncio.shield(self._patches[key])

    def _assign_groups(self, sets: set[tuple[int, ...]]) -> None:
        """One group for each set while they last. After that, sets that sort together share."""
        new = sorted(sets - self._groups.keys()) if self._budget else []
        used = self.groups
        first, room = (used, self._budget - used) if used < self._budget else (0, self._budget)
        for rank, receivers in enumerate(new):
            self._groups[receivers] = first + rank * min(room, len(new)) // len(new)
