"""The least time that a network's links allow."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from netcdc.config import TOPOLOGIES
from netcdc.errors import unknown
from netcdc.plans.handover import handover
from netcdc.plans.plan import Plan

HEADERS = 0.044  # What packet headers and framing add to a payload at MTU 1500.
COORDINATOR = -1  # As a sender.

Message = tuple[int, Sequence[int], float]  # Sender, receivers, bytes.


def link_limit(
    messages: Iterable[Message],
    topology: str,
    rate: float,
    host_rates: Mapping[int, float] = MappingProxyType({}),
) -> float:
    """Seconds that the busiest link needs. Rates are bits a second.

    A message crosses a link once, however many receivers it has. A host in `host_rates` is held to
    that rate in each direction, on top of the topology's limits.
    """
    if topology not in TOPOLOGIES:
        raise unknown("topology", topology, TOPOLOGIES)
    sent: defaultdict[int, float] = defaultdict(float)
    received: defaultdict[int, float] = defaultdict(float)
    for sender, receivers, size in messages:
        sent[sender] += size
        for receiver in receivers:
            received[receiver] += size
    links = {
        "shared": [sum(sent.values())],
        "uplink": [*sent.values()],
        "switched": [*sent.values(), *received.values()],
    }[topology]
    times = [size / rate for size in links]
    times += [max(sent[host], received[host]) / own for host, own in host_rates.items()]
    return max(times, default=0.0) * 8 * (1 + HEADERS)


def shuffle_messages(plan: Plan, size: float) -> list[Message]:
    """The plan's transmissions, when all IVs are equal and add up to `size` bytes."""
    iv = size / (len(plan.files) * len(plan.functions))
    return [(sender, to, iv / terms[0].parts) for sender, to, terms in plan.transmissions]


def placement_messages(plan: Plan, size: float) -> list[Message]:
    """The coordinator multicasts each file of a `size`-byte input once, to its holders."""
    return [(COORDINATOR, holders, size / len(plan.files)) for holders in plan.files]


def handover_messages(plan: Plan, size: float) -> list[Message]:
    """The moves between two rounds, when all outputs are equal and add up to `size` bytes."""
    return [(sender, to, size / len(plan.functions)) for sender, to, _ in handover(plan)]


class Prediction(NamedTuple):
    """Seconds at the link limit. Map and reduce are not included."""

    placement: float
    shuffle: float  # Of one round.
    handover: float  # Between two rounds.
    total: float


def predict(plan: Plan, topology: str, rate: float, size: float, rounds: int = 1) -> Prediction:
    """For a job whose input, IVs and output are `size` bytes each, as in a sort."""
    placement, shuffle, between = (
        link_limit(messages(plan, size), topology, rate)
        for messages in (placement_messages, shuffle_messages, handover_messages)
    )
    total = placement + rounds * shuffle + (rounds - 1) * between
    return Prediction(placement, shuffle, between, total)
