"""The calls that a node serves for as long as one mesh lasts."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate

from netcdc.buffers import Bytes
from netcdc.control import exchanges as calls
from netcdc.exchange.codec import Assembly
from netcdc.exchange.exchange import Exchange
from netcdc.exchange.meter import Meter
from netcdc.exchange.route import Route
from netcdc.exchange.spool import Spool
from netcdc.exchange.store import BufferSet, Store, joined
from netcdc.transport.mesh import Mesh


class MeshService:
    def __init__(
        self,
        mesh: Mesh,
        store: Store,
        spool: Spool,
        meter: Callable[[], Meter],
        snapshot: Callable[[], calls.Snapshot],
    ) -> None:
        self.mesh = mesh
        self.handlers = [
            calls.Install.served_by(self._install),
            calls.OpenChannel.served_by(lambda call: mesh.add_channels([call.channel])),
            calls.Probe.served_by(lambda _: mesh.probe()),
            calls.Forget.served_by(lambda call: mesh.forget(call.peer)),
            calls.RunExchange.served_by(self._run_exchange),
            calls.SendRange.served_by(self._send_range),
        ]
        self._store, self._spool, self._meter, self._snapshot = store, spool, meter, snapshot
        self._routes: dict[int, Route] = {}
        self._staged: dict[int, tuple[Exchange, Assembly]] = {}  # By tag, between their steps.
        self._unfinished: dict[BufferSet, Assembly] = {}  # These wait for a patch.
        self._columns: dict[tuple[BufferSet, int], _Column] = {}  # These are being fetched.

    def forget_buffers(self) -> None:
        self._unfinished.clear()
        self._columns.clear()

    def _install(self, call: calls.Install) -> None:
        route = self._routes[call.route] = Route.unpack(self.mesh.node, call.packed)
        self.mesh.add_channels([channel for channel, _ in route.sends + route.receives])
        route.dependencies  # noqa: B018  Compiled now, and not in the time of the first exchange.

    async def _run_exchange(self, call: calls.RunExchange) -> calls.Exchanged:
        staged = self._staged.pop(call.tag, None)
        exchange, assembly = staged or self._new_exchange(call)
        if call.step != "finish":
            await (exchange.encode() if call.step == "encode" else exchange.transfer())
            self._staged[call.tag] = exchange, assembly
            return calls.Exchanged([], self._snapshot())
        missing = await exchange.finish()
        if assembly.is_waiting:
            self._unfinished[call.buffers] = assembly
        return calls.Exchanged(missing, self._snapshot())

    def _new_exchange(self, call: calls.RunExchange) -> tuple[Exchange, Assembly]:
        assembly = self._unfinished.pop(call.buffers, None)
        if assembly is None:
            hold = self._spool.hold if call.lasting else None
            assembly = Assembly(self._store[call.buffers], hold)
        meter = self._meter() if call.timed else Meter()
        route = self._routes[call.route]
        return Exchange(self.mesh, route, call.tag, call.unknown, assembly, meter), assembly

    def _send_range(self, call: calls.SendRange) -> None:
        key = call.source, call.file
        column = self._columns.pop(key, None) or _Column(self._store.column(*key))
        stop = call.start + call.size
        self.mesh.send(call.channel, call.tag, column.between(call.start, stop))
        if stop < column.size:
            self._columns[key] = column


class _Column:
    """Buffers, read as if they lay end to end."""

    def __init__(self, buffers: list[Bytes]) -> None:
        self._buffers = buffers
        self._starts = list(accumulate(map(len, buffers), initial=0))
        self.size = self._starts[-1]

    def between(self, start: int, stop: int) -> Bytes:
        touched = range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop))
        offsets = [(self._buffers[index], self._starts[index]) for index in touched]
        return joined([buffer[max(0, start - at) : stop - at] for buffer, at in offsets])
