"""What workers and the coordinator have in common: buffers, and a mesh to move them over."""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Final

from netcdc.control import exchanges as calls
from netcdc.control.mesh_service import MeshService
from netcdc.control.message import Call, Server
from netcdc.errors import NetcdcError, as_utf8
from netcdc.exchange.meter import Meter
from netcdc.exchange.spool import Spool
from netcdc.exchange.store import Kind, Store
from netcdc.transport import udp
from netcdc.transport.guard import Guard
from netcdc.transport.mesh import Mesh, Ports
from netcdc.transport.mtu import Prober
from netcdc.transport.sockets import Address

TransportTally = Counter[tuple[str, str, str]]  # Bytes by transport, account and kind.
_REJECTED: Final = ("rejected_datagrams", "rejected_connections")


class Node:
    """Serves the calls of `exchanges`, and sends its notices to `notify`.

    Buffers outlast a mesh, and so do the counts of an operation.
    """

    def __init__(
        self,
        token: str,
        spool: Spool,
        notify: Callable[[Call[None]], None],
        host: str,
        coordinator: Address | None = None,
    ) -> None:
        self.store, self.spool, self.meter = Store(), spool, Meter()
        self.operation = 0
        self.ports: Ports | None = None  # Between `Bind` and `Connect`.
        self.server = Server(
            self.fail,
            calls.BeginOperation.served_by(self.begin_operation),
            calls.EndOperation.served_by(self.end_operation),
            calls.FinalSnapshot.served_by(self.account),
            calls.Drop.served_by(lambda call: self.store.drop(call.owner, call.kinds, call.major)),
            calls.Bind.served_by(self._bind),
            calls.TrySize.served_by(self._try_size),
            calls.Connect.served_by(self._connect),
            calls.Disconnect.served_by(lambda _: self.disconnect()),
        )
        self._token, self._notify = token, notify
        self._host, self._coordinator = host, coordinator
        self._service: MeshService | None = None
        self._snapshots = itertools.count(1)
        # What to add to the mesh's own counts: those of closed meshes, less those of the past.
        self._carried, self._carried_facts = TransportTally(), Counter[str]()

    @property
    def mesh(self) -> Mesh:
        assert self._service
        return self._service.mesh

    def fail(self, error: NetcdcError) -> None:
        self._notify(
            calls.OperationFailed(self.operation, type(error).__name__, as_utf8(str(error)))
        )

    def begin_operation(self, call: calls.BeginOperation) -> None:
        self.operation, self.meter = call.operation, Meter()
        self.spool.begin_operation()
        self._carried.subtract(self._counts())
        self._carried_facts.subtract(self._rejected())

    def end_operation(self, call: calls.EndOperation) -> None:
        self.store.drop(self.operation, set(Kind) - set(call.keep))
        if self._service:
            self._service.forget_buffers()

    def snapshot(self) -> calls.Snapshot:
        counts = [(*key, count) for key, count in self._counts().items() if count]
        meter = self.meter
        number = next(self._snapshots)
        return calls.Snapshot(number, counts, meter.padding, meter.round, dict(meter.spans))

    def account(self, call: calls.FinalSnapshot) -> calls.Snapshot:
        snapshot = self.snapshot()
        snapshot.facts = self.mesh.facts() | {"spilled": self.spool.spilled}
        rejected = self._rejected()
        for name in _REJECTED:
            snapshot.facts[name] = rejected[name]
        return snapshot

    def disconnect(self) -> None:
        if self.ports:
            self.ports.close()
        if self._service:
            self._carried, self._carried_facts = self._counts(), self._rejected()
            self.server.remove(self._service.handlers)
            self._service.mesh.close()
        self.ports = self._service = None

    def _counts(self) -> TransportTally:
        counts = self._carried.copy()
        if self._service:
            for transport, tally in self.mesh.tallies().items():
                for (account, kind), count in tally.items():
                    counts[transport, account, kind] += count
        return counts

    def _rejected(self) -> Counter[str]:
        rejected = self._carried_facts.copy()
        if self._service:
            rejected.update({name: self.mesh.facts()[name] for name in _REJECTED})
        return rejected

    def _bind(self, call: calls.Bind) -> calls.Bound:
        self.disconnect()
        self.ports = Ports.bind(call.host or self._host, range(*call.ports) if call.ports else None)
        mtu = udp.path_mtu(self._coordinator) if self._coordinator else None
        return calls.Bound(self.ports.endpoint, mtu)

    def _try_size(self, call: calls.TrySize) -> calls.TriedSize:
        assert self.ports
        prober = Prober(self.ports.data)
        arrived = call.coordinator in prober.arrived(call.size)
        return calls.TriedSize(arrived, prober.send(call.size, call.copies, call.coordinator))

    def _connect(self, call: calls.Connect) -> None:
        assert self.ports
        mesh = Mesh(
            call.node,
            call.peers,
            call.settings,
            self.ports,
            self._token,
            unreachable=lambda peer, why: self._notify(calls.Unreachable(call.mesh, peer, why)),
            demoted=lambda peer, why: self._notify(calls.Demoted(call.mesh, peer, why)),
            cannot_join=lambda why: self._notify(calls.CannotJoin(call.mesh, why)),
            guard=Guard(self.fail),
        )
        self.ports = None  # The mesh closes them.
        self._service = MeshService(mesh, self.store, self.spool, lambda: self.meter, self.snapshot)
        self.server.add(self._service.handlers)
