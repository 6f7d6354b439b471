"""What workers and the coordinator have in common: bundles of buffers, and routes to move them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from netcdc.plans.plan import Part
from netcdc.runtime.exchange import Assembly, Bundle, Exchange
from netcdc.runtime.meter import Meter
from netcdc.runtime.route import Route
from netcdc.runtime.spool import Spool
from netcdc.transport.mesh import Mesh
from netcdc.transport.peers import Channel


class Node:
    """Each coroutine here is a request that the coordinator may make, of a worker or of itself."""

    def __init__(self, mesh: Mesh, spool: Spool) -> None:
        self.mesh, self.spool = mesh, spool
        self.meter = Meter()
        self.bundles: defaultdict[str, Bundle] = defaultdict(dict)
        self._assemblies: dict[str, Assembly] = {}
        self._routes: dict[int, Route] = {}
        self._staged: dict[int, Exchange] = {}

    async def install(self, route: int, packed: bytes) -> None:
        share = self._routes[route] = Route.unpack(self.mesh.node, packed)
        self.mesh.add_channels([channel for channel, _ in share.sends + share.receives])
        share.waiting_on  # noqa: B018  Compiled now, and not in the time of the first exchange.

    async def connect(self, channels: list[Any]) -> None:
        self.mesh.add_channels([Channel(*fields) for fields in channels])

    async def probe(self) -> None:
        await self.mesh.probe()

    async def exchange(
        self, route: int, tag: int, bundle: str, told: bytes, step: str, lasting: bool, timed: bool
    ) -> tuple[list[Part], dict[str, Any] | None]:
        """The parts still missing, and a reading in case this worker does not live to give one."""
        if bundle not in self._assemblies:
            hold = self.spool.hold if lasting else None
            self._assemblies[bundle] = Assembly(self.bundles[bundle], hold)
        exchange = self._staged.pop(tag, None) or Exchange(
            self.mesh, self._routes[route], tag, told, self._assemblies[bundle],
            self.meter if timed else Meter(),
        )  # fmt: skip
        if step == "finish":
            return await exchange.finish(), self.reading()
        await (exchange.encode() if step == "encode" else exchange.transfer())
        self._staged[tag] = exchange
        return [], None

    async def forget(self, peer: int) -> None:
        self.mesh.forget(peer)

    async def drop(self, prefixes: Sequence[str]) -> None:
        for name in [name for name in list(self.bundles) if name.startswith(tuple(prefixes))]:
            del self.bundles[name]
            self._assemblies.pop(name, None)

    async def account(self) -> dict[str, Any]:
        return self.reading() | {"facts": self.mesh.facts() | {"spilled": self.spool.spilled}}

    def reading(self) -> dict[str, Any]:
        """The bytes so far, and the times of this round."""
        tallies = {
            transport: [(*key, count) for key, count in tally.items() if count]
            for transport, tally in self.mesh.tallies().items()
        }
        return {"tallies": tallies, "padding": self.meter.padding, "spans": dict(self.meter.spans)}
