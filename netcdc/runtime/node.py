"""What workers and the coordinator have in common: bundles of buffers, and routes to move them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from netcdc.plans.plan import Part
from netcdc.runtime.exchange import Assembly, Bundle, Exchange
from netcdc.runtime.meter import Meter
from netcdc.runtime.route import Route
from netcdc.runtime.spool import Spool
from netcdc.transport.mesh import Mesh
from netcdc.transport.peers import Channel

# What the coordinator may ask, by name. Each gives its answer, or an awaitable of it.
Requests = dict[str, Callable[..., Any]]


def by_name(*methods: Callable[..., Any]) -> Requests:
    return {method.__name__: method for method in methods}


class Node:
    def __init__(self, mesh: Mesh, spool: Spool) -> None:
        self.mesh, self.spool = mesh, spool
        self.meter = Meter()
        self.bundles: defaultdict[str, Bundle] = defaultdict(dict)
        self._assemblies: dict[str, Assembly] = {}
        self._routes: dict[int, Route] = {}
        self._staged: dict[int, Exchange] = {}
        self._readings = itertools.count(1)

    def requests(self) -> Requests:
        return by_name(
            self.install, self.connect, self.mesh.probe, self.exchange, self.mesh.forget,
            self.drop, self.account,
        )  # fmt: skip

    def install(self, route: int, packed: bytes) -> None:
        share = self._routes[route] = Route.unpack(self.mesh.node, packed)
        self.mesh.add_channels([channel for channel, _ in share.sends + share.receives])
        share.waiting_on  # noqa: B018  Compiled now, and not in the time of the first exchange.

    def connect(self, channels: list[Any]) -> None:
        self.mesh.add_channels([Channel(*fields) for fields in channels])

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

    def drop(self, prefixes: Sequence[str]) -> None:
        for name in [name for name in list(self.bundles) if name.startswith(tuple(prefixes))]:
            del self.bundles[name]
            self._assemblies.pop(name, None)

    def discard_all(self, first_tag: int) -> None:
        """Forget an attempt that lost too many workers. The next one starts with `first_tag`."""
        self.mesh.inbox.discard_below(first_tag)
        self._staged.clear()
        self.drop([""])

    def account(self) -> dict[str, Any]:
        return self.reading() | {"facts": self.mesh.facts() | {"spilled": self.spool.spilled}}

    def reading(self) -> dict[str, Any]:
        """The bytes so far, and the times of this round."""
        counts = [
            (transport, *key, count)
            for transport, tally in self.mesh.tallies().items()
            for key, count in tally.items()
            if count
        ]
        return {
            "number": next(self._readings),
            "counts": counts,
            "padding": self.meter.padding,
            "spans": dict(self.meter.spans),
        }
