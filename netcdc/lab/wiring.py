"""The ip, tc, bridge and nft commands that make a Network. Both labs run the same ones.

A frame is counted as it leaves its host's eth0, in a queue that never drops. Then it passes:

    eth0 ═ hostN ─► upN ═ portN ─► medium ─► bridge ─► portN ═ upN ─► hostN ═ eth0
              delay  rate          shared              count          rate    loss
                                   rate

═ is a veth pair, and a word under a device is what happens as a frame leaves it (loss: arrives).
A host with no rate or delay of its own needs no second pair, and its eth0 meets portN.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from netcdc.lab.network import SUBNET, Link, Network

BRIDGE, MEDIUM, MONITOR = "switch", "medium", "monitor"

_ENDLESS = "limit 1000000"  # Packets.
_WHOLE_BATCH = 80_000  # tbf cuts up a GSO batch that is larger than its burst.
_WHOLE_BATCHES_FROM = 50_000_000  # Below this rate, one would hold the link for over 10 ms.
_TWO_FRAMES = 3_100
_DAY = 24 * 60 * 60 * 100  # The bridge's timers count hundredths of a second.
_LOSS_STEPS = 1_000_000_000


@dataclass(frozen=True)
class Wiring:
    network: Network
    has_netem: bool

    def is_relayed(self, host: int) -> bool:
        return self.network.links[host].delay > 0 and not self.has_netem

    def switch_scripts(self, namespaces: Sequence[str]) -> dict[str, Iterable[str]]:
        """Lines by tool, to run in this order. `namespaces` has the path of each host's.

        They leave the bridge down: it sends queries, which no queue may see before all are ready.
        """
        return {"ip": self._devices(namespaces), "tc": self._queues()}

    def start_scripts(self) -> dict[str, Iterable[str]]:
        """The last lines for the switch, once every link has a carrier."""
        return {
            "ip": _bring_up(BRIDGE),
            "bridge": (
                f"fdb replace {_mac(host)} dev port{host} master static"
                for host in self.network.hosts
            ),
        }

    def host_scripts(self, host: int) -> dict[str, Iterable[str]]:
        link = self.network.links[host]
        by_netem = link.delay and self.has_netem
        counter = f"netem delay {round(link.delay * 1e6)}us" if by_netem else "pfifo"
        scripts: dict[str, Iterable[str]] = {
            "tc": [f"qdisc add dev eth0 root {counter} {_ENDLESS}"],
            "ip": self._interface(host),
        }
        if link.loss:
            scripts["nft"] = [
                "add table netdev lab",
                "add chain netdev lab loss { type filter hook ingress device eth0 priority 0; }",
                f"add rule netdev lab loss numgen random mod {_LOSS_STEPS}"
                f" <= {max(round(link.loss * _LOSS_STEPS) - 1, 0)} counter drop",
            ]
        return scripts

    def _has_own_link(self, host: int) -> bool:
        return self.network.links[host].rate is not None or self.is_relayed(host)

    def _devices(self, namespaces: Sequence[str]) -> Iterator[str]:
        network = self.network
        # Flooding needs no wait after a join, so snoop only where a port must be spared.
        snoops = network.topology == "switched" or any(map(network.limits_receiving, network.hosts))
        yield (
            f"link add {BRIDGE} type bridge mcast_snooping {snoops:d} mcast_igmp_version 3"
            f" mcast_hash_max 65536 mcast_query_response_interval 1 mcast_startup_query_count 1"
            f" mcast_query_interval {_DAY} mcast_startup_query_interval {_DAY}"
            f" mcast_membership_interval {3 * _DAY}"
        )
        # Only now: the bridge floods for the response interval that it had when querying began.
        yield f"link set {BRIDGE} type bridge mcast_querier {snoops:d}"
        yield f"link add mirror gso_max_segs 1 type veth peer name {MONITOR}"
        devices = ["mirror", MONITOR]
        if network.medium.rate:
            yield f"link add {MEDIUM} type ifb"
            devices.append(MEDIUM)
        for host, namespace in enumerate(namespaces):
            last = f"port{host}"
            devices.append(last)
            if self._has_own_link(host):
                yield f"link add port{host} type veth peer name up{host}"
                last = f"host{host}"
                devices += [last, f"up{host}"]
            # Batches are cut up before a lossy host, so that packets are lost one by one.
            one_by_one = "gso_max_segs 1" if network.links[host].loss else ""
            yield (
                f"link add {last} {one_by_one} type veth"
                f" peer name eth0 address {_mac(host)} netns {namespace}"
            )
            yield f"link set port{host} master {BRIDGE}"
            yield f"link set port{host} type bridge_slave fastleave on"
        for device in devices:
            yield from _bring_up(device)

    def _queues(self) -> Iterator[str]:
        network = self.network
        # The bridge itself hears every frame, but only while a capture makes it promiscuous.
        yield from _redirect(BRIDGE, "mirror")
        if network.medium.rate:
            yield _shaper(MEDIUM, network.medium)
        for host, link in enumerate(network.links):
            if network.medium.rate:
                yield from _redirect(f"port{host}", MEDIUM)
            if self._has_own_link(host):
                yield from _redirect(f"up{host}", f"host{host}")
                if not self.is_relayed(host):
                    yield from _redirect(f"host{host}", f"up{host}")
            if link.rate:
                yield _shaper(f"up{host}", link)
            if network.limits_receiving(host):
                yield f"qdisc add dev port{host} root pfifo {_ENDLESS}"
                yield _shaper(f"host{host}", link)

    def _interface(self, host: int) -> Iterator[str]:
        address = self.network.address
        yield "link set lo up"
        yield f"address add {address(host)}/{SUBNET.prefixlen} dev eth0"
        yield from _bring_up("eth0")
        yield "route add 224.0.0.0/4 dev eth0"
        for other in self.network.hosts:
            if other != host:
                yield f"neighbour add {address(other)} lladdr {_mac(other)} dev eth0 nud permanent"


def partition_script(hosts: Iterable[int]) -> Iterator[str]:
    """nft lines after which frames pass among `hosts`, and among the others, but not between."""
    yield "add table bridge partition"
    yield "add chain bridge partition cut { type filter hook forward priority 0; }"
    yield "flush chain bridge partition cut"
    if ports := ", ".join(f'"port{host}"' for host in hosts):
        yield f"add rule bridge partition cut iifname {{ {ports} }} oifname != {{ {ports} }} drop"
        yield f"add rule bridge partition cut iifname != {{ {ports} }} oifname {{ {ports} }} drop"


def _mac(host: int) -> str:
    return "02:00:00:00:" + (host + 1).to_bytes(2).hex(":")


def _bring_up(device: str) -> Iterator[str]:
    # With no address, IPv6 stays silent. A container could not turn it off in /proc/sys.
    if os.path.exists("/proc/sys/net/ipv6"):
        yield f"link set {device} addrgenmode none"
    yield f"link set {device} up"


def _redirect(source: str, target: str) -> Iterator[str]:
    yield f"qdisc add dev {source} ingress"
    yield (
        f"filter add dev {source} ingress protocol all u32 match u32 0 0"
        f" action mirred egress redirect dev {target}"
    )


def _shaper(device: str, link: Link) -> str:
    assert link.rate
    bytes_a_millisecond = link.rate // 8000
    queue = link.queue or max(150_000, 20 * bytes_a_millisecond)
    least = _WHOLE_BATCH if link.rate >= _WHOLE_BATCHES_FROM else _TWO_FRAMES
    # A few milliseconds of burst make up for a late timer. With at most half the queue, a batch
    # too large for a shallow queue is cut up, and loses its tail rather than all of it.
    burst = min(max(least, 4 * bytes_a_millisecond), queue // 2)
    return f"qdisc add dev {device} root tbf rate {link.rate}bit burst {burst} limit {queue}"
