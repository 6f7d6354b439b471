"""The kernel's count of a lab's traffic, from the statistics of the queues that `wiring` sets."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

from netcdc.lab.network import Network
from netcdc.lab.wiring import MEDIUM

Queues = Sequence[Mapping[str, Any]]  # What `tc -statistics -json qdisc` prints.


@dataclass(frozen=True)
class Counts:
    """Totals since the lab came up. Subtract two to get what happened between them.

    `bytes` and `packets` are all Ethernet frames that hosts have sent, each once, whatever became
    of them. `drops` and `dropped_bytes` are the frames that found a queue full; they are exact
    once nothing is in flight. Frames that `loss` or a partition takes are not among them.
    """

    bytes: int
    packets: int
    drops: int
    dropped_bytes: int

    def __sub__(self, earlier: Self) -> Self:
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return type(self)(*(max(now - then, 0) for now, then in pairs))

    @classmethod
    def from_queues(cls, network: Network, switch: Queues, hosts: Sequence[Queues]) -> Self:
        queues = _by_device(switch)
        sent = [_by_device(host)["eth0"] for host in hosts]

        # The kernel counts a dropped batch as one drop, and not its bytes. So take the difference
        # between each limited queue and the queues that feed it.
        stages: list[tuple[Queues, Mapping[str, Any]]] = []
        offered = list(sent)
        for host, link in enumerate(network.links):
            if link.rate:
                offered[host] = queues[f"up{host}"]
                stages.append(([sent[host]], offered[host]))
            if network.limits_receiving(host):
                stages.append(([queues[f"port{host}"]], queues[f"host{host}"]))
        if network.medium.rate:
            stages.append((offered, queues[MEDIUM]))

        def dropped(passed: str, waiting: str) -> int:
            return sum(
                max(_total(feeders, passed) - queue[passed] - queue[waiting], 0)
                for feeders, queue in stages
                if queue["drops"]  # Otherwise the difference is only frames on their way.
            )

        return cls(
            bytes=_total(sent, "bytes"),
            packets=_total(sent, "packets"),
            drops=dropped("packets", "qlen"),
            dropped_bytes=dropped("bytes", "backlog"),
        )


def _by_device(queues: Queues) -> dict[str, Mapping[str, Any]]:
    return {queue["dev"]: queue for queue in queues if queue.get("root")}


def _total(queues: Queues, counter: str) -> int:
    return sum(queue[counter] for queue in queues)
