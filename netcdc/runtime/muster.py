"""From processes that have joined to a mesh: seats, addresses, the MTU and the run's key."""

import ipaddress
import secrets
from collections.abc import Sequence
from functools import partial

from netcdc.config import Config
from netcdc.runtime import packet_size
from netcdc.runtime.crew import Crew
from netcdc.runtime.lobby import Member
from netcdc.runtime.node import Node
from netcdc.runtime.seating import seat
from netcdc.runtime.spool import Spool
from netcdc.transport.mesh import Mesh, Ports
from netcdc.transport.peers import Endpoint, MeshSettings


def seated(members: Sequence[Member], replica_sets: Sequence[Sequence[int]]) -> list[Member]:
    wishes = [member.greeting.wish for member in members]
    machines = [f"{member.greeting.machine} {member.host}" for member in members]
    return [members[process] for process in seat(wishes, machines, replica_sets)]


async def form_mesh(crew: Crew, config: Config, token: str, budget: int) -> MeshSettings:
    """Give every node its sockets and its peers' addresses. `budget` is for each one's spool."""
    # The coordinator holds data only to recompute the job.
    spool = Spool(budget, config.spill if config.verify == "full" else None)
    # A worker on this machine may have come by loopback, where the others cannot follow.
    host = min((member.dialled for member in crew.members), key=_is_loopback)
    ports = config.ports and (config.ports.start, config.ports.stop)
    own = Ports.bind(host, config.ports)
    try:
        bound = await crew.ask_each("bind", {
            worker: {"host": host if _is_loopback(m.host) else None, "ports": ports}
            for worker, m in enumerate(crew.members)
        })  # fmt: skip
        endpoints = {worker: Endpoint(*endpoint) for worker, (endpoint, _) in bound.items()}
        routed = min([config.mtu, *(mtu for _, mtu in bound.values() if mtu)])
        mtu = await packet_size.settle(crew, config, own, endpoints, routed)
    except BaseException:
        own.close()
        raise
    nowhere = Endpoint(host, 0, 0, 0)
    peers = [endpoints.get(worker, nowhere) for worker in range(crew.coordinator)] + [own.endpoint]
    # Groups have addresses of their own, so they can use the number of a port that is taken.
    settings = MeshSettings(
        config.transport, mtu, config.socket_buffer, config.lost_after,
        group_port=own.endpoint.data, key=secrets.token_bytes(32),
    )  # fmt: skip
    node = crew.coordinator
    complain, demote = partial(crew.unreachable, node), partial(crew.demoted, node)
    cannot_join = partial(crew.cannot_join, node)
    mesh = Mesh(node, peers, settings, own, token, complain, demote, cannot_join, crew.guard)
    common = {"peers": peers, "settings": settings, "budget": budget, "spill": config.spill}
    for worker in crew.alive():
        crew.members[worker].control.tell("meet", common | {"node": worker})
    crew.attach(Node(mesh, spool))
    return settings


def _is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback
