"""The real senders and receivers on a simulated network, with no socket and no sleep."""

import heapq
import itertools
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from netcdc.exchange.route import as_messages
from netcdc.plans.link_time import link_limit
from netcdc.protocol import frames
from netcdc.protocol.datagrams import Geometry
from netcdc.protocol.receiver import Receiver
from netcdc.protocol.sender import Sender

KEY = bytes(32)
PACKET_HEADERS = 42


@dataclass
class Link:
    """A token bucket with a drop-tail queue."""

    rate: float
    queue: int
    burst: int
    busy_until: float = -math.inf

    def carry(self, datagrams, now):
        """The datagrams that fit, and when the last of them leaves."""
        self.busy_until = max(self.busy_until, now - self.burst * 8 / self.rate)
        passed = []
        for datagram in datagrams:
            size = len(datagram) + PACKET_HEADERS
            if (self.busy_until - now) * self.rate / 8 + size <= self.queue:
                self.busy_until += size * 8 / self.rate
                passed.append(datagram)
        return passed, max(now, self.busy_until)


@dataclass
class Network:
    topology: str = "shared"
    rate: float = 100e6
    queue: int = 250_000
    burst: int = 3_000
    delay: float = 0.0
    loss: float = 0.0
    duplication: float = 0.0
    reordering: float = 0.0  # The most that a datagram is held back, in seconds.
    lag: float = 0.0001  # The mean time for a process to be scheduled.
    credit: int = 3 << 20
    host_rates: dict = field(default_factory=dict)  # Limits on what single hosts receive.
    stopped: dict = field(default_factory=dict)  # By host, from when until when.
    tamper: object = None  # tamper(sender, receiver, datagram) gives the datagrams that arrive.


class Simulation:
    """`messages` are (sender, receivers, bytes), each on a channel of its own."""

    def __init__(self, messages, network, seed=0, mtu=1500):
        self.messages, self.network, self.geometry = messages, network, Geometry.for_mtu(mtu)
        self.now, self.sent, self.finished_at = 0.0, Counter(), {}
        self.received = defaultdict(dict)  # By message and receiver, the payloads by offset.
        self._random, self._events, self._order = random.Random(seed), [], itertools.count()
        self._links, self._timers, self._ready, self._ids = {}, {}, {}, {}
        nodes = {node for sender, receivers, _ in messages for node in (sender, *receivers)}
        self.senders = {node: Sender(node, KEY, self.geometry) for node in nodes}
        self.receivers = {node: Receiver(node, KEY, self.geometry) for node in nodes}
        self._filled, channels = Counter(), Counter()
        for number, (sender, receivers, _) in enumerate(messages):
            id = channels[sender]
            channels[sender] += 1
            self._ids[sender, id] = number
            self.senders[sender].add_channel(id, receivers)
            for position, receiver in enumerate(receivers):
                self.receivers[receiver].add_channel(sender, id, position)
                self.receivers[receiver].credits[sender] = network.credit

    def run(self, limit=600.0, keep=True):
        """Probe the paths and then send, as a run does. Time starts at the sending."""
        self._keep, self.now = keep, -1000.0
        for sender in self.senders.values():
            sender.probe()
        self._settle(limit)
        self.now, self.sent = 0.0, Counter()
        for (sender, id), number in self._ids.items():
            data = memoryview(self.messages[number][2])
            cut = frames.cut(id, 0, number, data, self.geometry.payload)
            self.senders[sender].submit(id, list(cut))
        self._settle(limit)
        return self

    def _settle(self, limit):
        for node in self.senders:
            self._on_host(node, self.now, self._pump, node)
        while self._events:
            self.now, _, action, arguments = heapq.heappop(self._events)
            assert self.now < limit, "the transfer does not end"
            action(*arguments)

    def delivered(self, number, receiver):
        return b"".join(payload for _, payload in sorted(self.received[number, receiver].items()))

    @property
    def seconds(self):
        return max(self.finished_at.values())

    @property
    def over_limit(self):
        sizes = [(sender, receivers, len(data)) for sender, receivers, data in self.messages]
        return self.seconds / link_limit(sizes, self.network.topology, self.network.rate)

    def share(self, kind):
        return self.sent[kind] / sum(len(data) for _, _, data in self.messages)

    def _at(self, when, action, *arguments):
        heapq.heappush(self._events, (when, next(self._order), action, arguments))

    def _on_host(self, node, when, action, *arguments):
        if self._ready.get(node, -math.inf) < when:
            self._ready[node] = when + self._random.expovariate(1 / self.network.lag)
        start, end = self.network.stopped.get(node, (0, 0))
        if start <= self._ready[node] < end:
            self._ready[node] = end
        self._at(self._ready[node], action, *arguments)

    def _pump(self, node):
        sender, size = self.senders[node], self.geometry.datagram
        while burst := sender.next_burst(self.now):
            self.sent[burst.kind] += len(burst.data)
            datagrams = [bytes(burst.data[i : i + size]) for i in range(0, len(burst.data), size)]
            receivers = self.messages[self._ids[node, burst.channel]][1]
            self._send(node, receivers, datagrams, self._take_data)
        deadline = max(sender.deadline(self.now), self.now + 0.001)
        if deadline < self._timers.get(node, math.inf):
            self._timers[node] = deadline
            self._at(deadline, self._wake, node, deadline)

    def _wake(self, node, deadline):
        if self._timers.get(node) == deadline:
            del self._timers[node]
            self._on_host(node, self.now, self._pump, node)

    def _link(self, name, rate):
        network = self.network
        return self._links.setdefault(name, Link(rate, network.queue, network.burst))

    def _send(self, sender, receivers, datagrams, take):
        name = "medium" if self.network.topology == "shared" else ("up", sender)
        passed, when = self._link(name, self.network.rate).carry(datagrams, self.now)
        self._at(when + self.network.delay, self._switch, sender, receivers, passed, take)

    def _switch(self, sender, receivers, datagrams, take):
        network, chance = self.network, self._random.random
        for receiver in receivers:
            passed, when = datagrams, self.now
            if network.topology == "switched" or receiver in network.host_rates:
                rate = network.host_rates.get(receiver, network.rate)
                passed, when = self._link(("down", receiver), rate).carry(datagrams, self.now)
            if network.tamper:
                passed = [d for each in passed for d in network.tamper(sender, receiver, each)]
            if network.loss or network.duplication:
                passed = [d for d in passed if chance() >= network.loss]
                passed += [d for d in passed if chance() < network.duplication]
            for batch in [[d] for d in passed] if network.reordering else [passed]:
                at = when + chance() * network.reordering
                self._at(at, self._on_host, receiver, at, take, sender, receiver, batch, at)

    def _take_data(self, sender, node, datagrams, arrived):
        receiver, size = self.receivers[node], self.geometry.datagram
        joinable = datagrams and all(len(d) == size for d in datagrams[:-1])
        for batch in [b"".join(datagrams)] if joinable else datagrams:
            data = np.frombuffer(batch, np.uint8)
            for frame in receiver.receive(sender, data, min(size, len(data)), arrived):
                self._deliver(node, frame)
        for to, _, report in receiver.reports(lambda: self.now):
            self.sent["report"] += len(report) + PACKET_HEADERS
            self._send(node, [to], [report], self._take_reports)

    def _deliver(self, node, frame):
        key = frame.tag, node
        assert frame.offset not in self.received[key], "a frame was delivered twice"
        self.received[key][frame.offset] = bytes(frame.payload) if self._keep else b""
        self._filled[key] += len(frame.payload)
        if self._filled[key] == frame.total:
            self.finished_at[key] = self.now

    def _take_reports(self, receiver, node, reports, arrived):
        for report in reports:
            for fallback in self.senders[node].receive(receiver, report, arrived, self.now):
                self.sent["tcp"] += len(fallback.frame.payload)
                if self.receivers[receiver].accept(node, fallback.frame):
                    self._deliver(receiver, fallback.frame)
        self._pump(node)


def shuffle_of(plan, size):
    """The plan's messages for `size` bytes of equal IVs, all of them zeros."""
    iv = size / len(plan.files) / len(plan.functions)
    messages = as_messages(plan.transmissions)
    sizes = [sum(math.ceil(iv / terms[0].parts) for *_, terms in each) for each in messages]
    zeros = memoryview(bytes(max(sizes)))
    return [(*each[0][:2], zeros[:length]) for each, length in zip(messages, sizes, strict=True)]
