"""The calls that every node serves, the coordinator's own too: the mesh, exchanges and counts."""

from typing import Literal

from netcdc.control.message import Call, Record
from netcdc.exchange.meter import Span
from netcdc.exchange.store import BufferSet, Kind
from netcdc.plans.plan import Part
from netcdc.report import WorkerFacts
from netcdc.transport.peers import Channel, Endpoint, MeshSettings
from netcdc.transport.sockets import Address


class Snapshot(Record):
    """A node's counts since its operation began, and the times of its latest round."""

    number: int = 0  # Replies can be read out of order.
    counts: list[tuple[str, str, str, int]] = []  # Transport, account, kind and bytes.
    padding: float = 0.0
    round: int = -1
    spans: dict[str, Span] = {}
    facts: WorkerFacts = {}  # Only in the answer to `FinalSnapshot`.


# An operation is one placement or one job. A node takes part in one at a time.


class BeginOperation(Call[None]):
    """Counts start from zero. The operation owns the buffers that are made during it."""

    operation: int


class FinalSnapshot(Call[Snapshot]):
    pass


class EndOperation(Call[None]):
    """Drop its buffers, but for these kinds, and stop whatever of it is still running."""

    keep: list[Kind]


class Drop(Call[None]):
    owner: int
    kinds: list[Kind]
    major: int | None = None  # Only the sets with this number.


# A mesh is the sockets, channels and routes of all nodes. It serves one plan, for many operations.


class Bound(Record):
    endpoint: Endpoint
    mtu: int | None  # Of its route to the coordinator.


class Bind(Call[Bound]):
    """Leave any mesh, and make sockets for a new one."""

    host: str | None  # By default, the address from which the node reached the coordinator.
    ports: tuple[int, int] | None


class TriedSize(Record):
    arrived: bool  # Whether the coordinator's probe has come.
    sent: int  # The bytes of those that were sent back.


class TrySize(Call[TriedSize]):
    size: int
    copies: int
    coordinator: Address


class Connect(Call[None]):
    mesh: int  # Its number, which this node's notices repeat.
    node: int
    peers: list[Endpoint]
    settings: MeshSettings


class Disconnect(Call[None]):
    """Close the mesh, which leaves its groups and drops whatever is in flight."""


class Install(Call[None]):
    route: int
    packed: bytes


class OpenChannel(Call[None]):
    channel: Channel


class Probe(Call[None]):
    """Answers once each receiver has answered by multicast, or has been moved to TCP."""


class Forget(Call[None]):
    peer: int  # It is lost.


class Exchanged(Record):
    missing: list[Part]  # What lost senders have left the node without.
    snapshot: Snapshot  # In case the node does not live to give a later one.


class RunExchange(Call[Exchanged]):
    route: int
    tag: int
    buffers: BufferSet
    unknown: bytes  # The manifest's entries for the IVs that the node does not have.
    step: Literal["encode", "transfer", "finish"]
    lasting: bool  # Whether what arrives goes to the spool.
    timed: bool  # Whether this is the shuffle.


class SendRange(Call[None]):
    """Send the coordinator these bytes of a set's buffers for one file, laid end to end."""

    source: BufferSet
    file: int
    start: int
    size: int
    channel: int
    tag: int


# Notices from a node. Those about an earlier mesh or operation are ignored.


class Unreachable(Call[None]):
    mesh: int
    peer: int
    why: str


class Demoted(Call[None]):
    """The peer is served over TCP from now on."""

    mesh: int
    peer: int
    why: str


class CannotJoin(Call[None]):
    mesh: int
    why: str


class OperationFailed(Call[None]):
    """The error of a callback, or of a call that was told."""

    operation: int
    kind: str
    text: str
