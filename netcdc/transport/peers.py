"""How the nodes of a run find each other. Workers are nodes 0 to K − 1; the coordinator is K."""

from collections.abc import Sequence
from typing import NamedTuple


class Endpoint(NamedTuple):
    host: str
    tcp: int
    data: int
    feedback: int


class Channel(NamedTuple):
    """Messages from one sender to a fixed set of receivers."""

    sender: int
    id: int  # Unique for its sender.
    account: str
    receivers: Sequence[int]
    group: str | None  # A multicast address. None with one receiver, or on TCP alone.


class MeshSettings(NamedTuple):
    transport: str
    mtu: int
    socket_buffer: int
    lost_after: float
    group_port: int
    key: bytes  # Fresh for each mesh.
