"""The least time that a network's links allow."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from netcdc.config import TOPOLOGIES
from netcdc.errors import unknown
from netcdc.plans.handover import handover
from netcdc.plans.plan import Plan

HEADERS = 0.044  # What packet headers and framing add to a payload at MTU 1500.
COORDINATOR = -1  # As a sender.

Flow = tuple[int, Sequence[int], float]  # Sender, receivers, bytes.


class Rates(NamedTuple):
    """Bits a second of a network's links. One that is not given has no limit."""

    medium: float | None  # Which every message crosses.
    sending: Mapping[int, float | None]  # By host.
    receiving: Mapping[int, float | None]


def busiest_link(messages: Iterable[Flow], rates: Rates) -> float:
    """The seconds that it needs. A message crosses a link once, however many receivers it has."""
    sent: defaultdict[int, float] = defaultdict(float)
    received: defaultdict[int, float] = defaultdict(float)
    for sender, receivers, size in messages:
        sent[sender] += size
        for receiver in receivers:
            received[receiver] += size
    links = [(sum(sent.values()), rates.medium)]
    links += [(size, rates.sending.get(host)) for host, size in sent.items()]
    links += [(size, rates.receiving.get(host)) for host, size in received.items()]
    return max((size / rate for size, rate in links if rate), default=0.0) * 8 * (1 + HEADERS)


def link_limit(messages: Sequence[Flow], topology: str, rate: float) -> float:
    """Seconds that the busiest link needs, where the topology's links all have one rate."""
    if topology not in TOPOLOGIES:
        raise unknown("topology", topology, TOPOLOGIES)
    hosts = {host: rate for sender, receivers, _ in messages for host in (sender, *receivers)}
    rates = {
        "shared": Rates(rate, {}, {}),
        "uplink": Rates(None, hosts, {}),
        "switched": Rates(None, hosts, hosts),
    }
    return busiest_link(messages, rates[topology])


def shuffle_messages(plan: Plan, size: float) -> list[Flow]:
    """The plan's transmissions, when all IVs are equal and add up to `size` bytes."""
    iv = size / (len(plan.files) * len(plan.functions))
    return [(sender, to, iv / terms[0].parts) for sender, to, terms in plan.transmissions]


def placement_messages(plan: Plan, size: float) -> list[Flow]:
    """The coordinator multicasts each file of a `size`-byte input once, to its holders."""
    return [(COORDINATOR, holders, size / len(plan.files)) for holders in plan.files]


def handover_messages(plan: Plan, size: float) -> list[Flow]:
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
