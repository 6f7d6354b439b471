"""What a lab's network is like: its hosts, their links and where the rate applies."""

from dataclasses import dataclass, replace
from ipaddress import IPv4Network
from typing import Self

from netcdc.config import Config
from netcdc.errors import InputError
from netcdc.plans.link_time import Rates

SUBNET = IPv4Network("10.77.0.0/16")
MAX_WORKERS = 255
MIN_RATE, MAX_RATE = 8_000, 100_000_000_000
MIN_QUEUE, MAX_QUEUE = 4_000, 1 << 30
MAX_DELAY = 10.0


@dataclass(frozen=True)
class Link:
    """Bits a second, the share of arriving packets lost, seconds added to sent ones, and bytes."""

    rate: int | None = None
    loss: float = 0.0
    delay: float = 0.0
    queue: int | None = None

    def check(self, whose: str) -> Self:
        if self.rate is not None and not MIN_RATE <= self.rate <= MAX_RATE:
            raise InputError(f"The rate of {whose} must be from 8kbit to 100gbit.")
        if self.queue is not None and not MIN_QUEUE <= self.queue <= MAX_QUEUE:
            raise InputError(f"The queue of {whose} must be from 4kB to 1GiB.")
        if self.delay > MAX_DELAY:
            raise InputError(f"The delay of {whose} must be at most 10s.")
        return self


@dataclass(frozen=True)
class Network:
    """Hosts 0 to workers - 1 are the workers, and host `workers` is the coordinator."""

    topology: str
    medium: Link  # Its rate and queue are those that all hosts share, if any.
    links: tuple[Link, ...]  # By host.

    @classmethod
    def from_config(cls, config: Config, workers: int) -> Self:
        if not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"A lab takes 1 to {MAX_WORKERS} workers, not {workers}.")
        topology = config.topology or "shared"
        usual = Link(config.rate, config.loss, config.delay, config.queue).check("the lab")
        medium = Link()
        if topology == "shared":
            medium, usual = Link(usual.rate, queue=usual.queue), replace(usual, rate=None)

        own: dict[int, Link] = {}
        for name, settings in config.links.items():
            if (host := host_number(name, workers)) in own:
                raise InputError(f"The links name host {name} twice. Keep one.")
            own[host] = replace(usual, **settings).check(f"host {name}")
            if "queue" in settings and not own[host].rate:
                raise InputError(f"Host {name} has a queue but no rate of its own. Give it one.")
        links = tuple(own.get(host, usual) for host in range(workers + 1))
        if config.queue and not any(link.rate for link in (medium, *links)):
            raise InputError("Nothing queues on a link with no limit. Give --rate with --queue.")
        return cls(topology, medium, links)

    @property
    def workers(self) -> int:
        return len(self.links) - 1

    @property
    def hosts(self) -> range:
        return range(len(self.links))

    def address(self, host: int) -> str:
        return str(SUBNET[self.hosts[host] + 1])

    def rates(self) -> Rates:
        sending = {host: link.rate for host, link in enumerate(self.links)}
        receiving = {host: rate for host, rate in sending.items() if self.limits_receiving(host)}
        return Rates(self.medium.rate, sending, receiving)

    def limits_receiving(self, host: int) -> bool:
        return self.topology != "uplink" and self.links[host].rate is not None


def host_number(name: str, workers: int) -> int:
    """The host that a user means by a worker's index or by "coordinator"."""
    if name == "coordinator":
        return workers
    if name.isdecimal() and len(name) < 10 and int(name) < workers:
        return int(name)
    raise InputError(
        f"The lab has no host {name!r}. Name a worker from 0 to {workers - 1}, or coordinator."
    )
