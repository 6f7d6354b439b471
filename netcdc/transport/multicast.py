"""Drives the reliable-multicast state machines with real sockets and one timer."""

import asyncio
import errno
import ipaddress
import math
import socket
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from netcdc.protocol import sender as sending
from netcdc.protocol.datagrams import Geometry
from netcdc.protocol.frames import Frame
from netcdc.protocol.outgoing import TcpFallback
from netcdc.protocol.receiver import Receiver
from netcdc.protocol.sender import Burst, Sender
from netcdc.report import WorkerFacts
from netcdc.transport import udp
from netcdc.transport.guard import Guard
from netcdc.transport.peers import Channel, Endpoint, MeshSettings
from netcdc.transport.sockets import Address
from netcdc.transport.tally import (
    CODED,
    DATAGRAM_HEADERS,
    FEEDBACK,
    FRAMING,
    HEADERS,
    REPAIR,
    Tally,
)

_OVERHEAD = {sending.FRESH: FRAMING, sending.REPAIR: REPAIR, sending.POLL: FEEDBACK}
_BURSTS_A_TURN = 16
# The kernel charges a buffer for its own bookkeeping, and a window can overshoot by a burst.
_USABLE_BUFFER = 0.4
_JOIN_REMEDIES = {
    errno.ENOBUFS: "raise its sysctls net.ipv4.igmp_max_memberships and net.core.optmem_max",
    errno.ENOMEM: "raise its sysctl net.core.optmem_max",
    errno.EMFILE: "raise its ulimit -Hn, or lower --groups",
}
_SEND_REMEDIES = {
    errno.ENOBUFS: "raise the sender's sysctl net.ipv4.neigh.default.gc_thresh3",
    errno.EMSGSIZE: "lower --mtu",
    errno.EPERM: "see the sender's firewall",
}


class Multicast:
    def __init__(
        self,
        node: int,
        peers: Sequence[Endpoint],
        settings: MeshSettings,
        data: socket.socket,
        feedback: socket.socket,
        deliver: Callable[[int, Frame], None],
        fallback: Callable[[list[TcpFallback]], None],
        cannot_join: Callable[[str], None],
        guard: Guard,
    ) -> None:
        self._geometry = Geometry.for_mtu(settings.mtu)
        self.sender = Sender(node, settings.key, self._geometry)
        self.tally = Tally()
        self._receiver = Receiver(node, settings.key, self._geometry)
        self._node, self._peers, self._settings = node, peers, settings
        self._deliver, self._send_over_tcp, self._guarded = deliver, fallback, guard.call
        self._cannot_join = cannot_join
        self._data = udp.prepare(data, settings.socket_buffer)
        self._feedback = udp.prepare(feedback, settings.socket_buffer)
        self._batches = udp.BatchSocket(data, self._geometry.datagram)
        self._senders = {(peer.host, peer.data): index for index, peer in enumerate(peers)}
        self._reporters = {(peer.host, peer.feedback): index for index, peer in enumerate(peers)}
        self._destinations: dict[int, Address] = {}
        self._accounts: dict[tuple[int, int], str] = {}
        self._groups: dict[str | None, socket.socket] = {None: data}
        self._sharers: defaultdict[str | None, set[int]] = defaultdict(set)
        self._space = np.empty(1 << 16, np.uint8)
        self._strangers = 0
        self._stuck: tuple[memoryview, Address] | None = None
        self._timer: asyncio.Handle | None = None
        self._timer_at = math.inf
        self._reporting = self._closed = False
        self._loop = asyncio.get_running_loop()
        self._aim(data)
        self._loop.add_reader(data.fileno(), self._guarded, self._read_data, data)
        self._loop.add_reader(feedback.fileno(), self._guarded, self._read_feedback)

    @property
    def rejected(self) -> int:
        return self._strangers + self._receiver.rejected + self.sender.rejected

    @property
    def facts(self) -> WorkerFacts:
        buffer = self._data.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        return {"groups": len(self._groups) - 1, "buffer": buffer, "gso": self._batches.segments}

    def add_outgoing(self, channel: Channel, without: set[int]) -> None:
        self._accounts[channel.sender, channel.id] = channel.account
        first = self._peers[channel.receivers[0]]
        self._destinations[channel.id] = (
            (channel.group, self._settings.group_port)
            if channel.group
            else (first.host, first.data)
        )
        self.sender.add_channel(channel.id, channel.receivers, without)

    def add_incoming(self, channels: Iterable[Channel]) -> None:
        for sender, id, account, receivers, group in channels:
            self._accounts[sender, id] = account
            self._receiver.add_channel(sender, id, receivers.index(self._node))
            self._sharers[group].add(sender)
            if group and group not in self._groups:
                self._join(group)
        # Every socket has the same size of buffer, shared by the senders that reach it.
        usable = int(self.facts["buffer"] * _USABLE_BUFFER)
        credits = Counter[int]()
        for senders in filter(None, self._sharers.values()):
            credits.update(dict.fromkeys(senders, usable // len(senders)))
        self._receiver.credits = {sender: min(each, usable) for sender, each in credits.items()}

    def accept(self, sender: int, frame: Frame) -> bool:
        return self._receiver.accept(sender, frame)

    def send_error(self, channels: Iterable[int], since: float) -> str | None:
        """Why the system has refused to send on one of these channels since then, if it has."""
        for channel in channels:
            when, error = self._batches.errors.get(self._destinations[channel], (0.0, None))
            if error and when >= since:
                remedy = _SEND_REMEDIES.get(error.errno or 0, "see the sender's `ip route`")
                return f"sending to it fails: {error.strerror} ({remedy})"
        return None

    def pump(self) -> None:
        """Send whatever the windows allow, and set the timer for what they do not."""
        if self._stuck or self._closed:
            return
        for _ in range(_BURSTS_A_TURN):
            burst = self.sender.next_burst(now := time.monotonic())
            if burst is None:
                self._wake_at(self.sender.deadline(now))
                return
            self._count(burst)
            if not self._send(burst.data, self._destinations[burst.channel]):
                return
        self._loop.call_soon(self._guarded, self.pump)

    def close(self) -> None:
        self._closed = True
        self._loop.remove_writer(self._data.fileno())
        for sock in (*self._groups.values(), self._feedback):
            self._loop.remove_reader(sock.fileno())
            sock.close()

    def _aim(self, data: socket.socket) -> None:
        host = self._peers[self._node].host
        hops = 0 if ipaddress.ip_address(host).is_loopback else 1
        neighbours = sum(peer.host == host for peer in self._peers) > 1
        with suppress(OSError):  # The probe finds out whether multicast works.
            data.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, hops)
            data.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, neighbours or not hops)
            data.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(host))

    def _join(self, group: str) -> None:
        address, host = (group, self._settings.group_port), self._peers[self._node].host
        try:
            sock = self._groups[group] = udp.join(address, host, self._settings.socket_buffer)
        except OSError as error:
            remedy = _JOIN_REMEDIES.get(error.errno or 0, f"see its interface for {host}")
            self._cannot_join(f"it cannot join a multicast group: {error.strerror} ({remedy})")
        else:
            self._loop.add_reader(sock.fileno(), self._guarded, self._read_data, sock)

    def _count(self, burst: Burst) -> None:
        account, size = self._accounts[self._node, burst.channel], len(burst.data)
        self.tally[account, CODED] += burst.payload
        self.tally[account, _OVERHEAD[burst.kind]] += size - burst.payload
        self.tally[account, HEADERS] += -(-size // self._geometry.datagram) * DATAGRAM_HEADERS

    def _send(self, batch: memoryview, address: Address) -> bool:
        if rest := self._batches.send(batch, address):
            self._stuck = rest, address
            self._loop.add_writer(self._data.fileno(), self._guarded, self._unstick)
        return not rest

    def _unstick(self) -> None:
        self._loop.remove_writer(self._data.fileno())
        stuck, self._stuck = self._stuck, None
        if stuck and self._send(*stuck):
            self.pump()

    def _wake_at(self, when: float) -> None:
        if when < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = when
            delay = max(0.001, when - time.monotonic())
            self._timer = self._loop.call_later(delay, self._guarded, self._wake)

    def _wake(self) -> None:
        self._timer, self._timer_at = None, math.inf
        if not self._closed:
            self._read_feedback()  # Reports that wait in the socket must not look like silence.

    def _read_data(self, sock: socket.socket) -> None:
        for source, batch, segment, arrived in udp.drain(sock, self._space):
            sender = self._senders.get(source)
            if sender is None:
                self._strangers += 1
                continue
            for frame in self._receiver.receive(sender, batch, segment, arrived):
                self._deliver(sender, frame)
        if not self._reporting:  # One report then covers every socket read in this turn.
            self._reporting = True
            self._loop.call_soon(self._guarded, self._report)

    def _report(self) -> None:
        self._reporting = False
        for sender, channel, datagram in self._receiver.reports(time.monotonic):
            peer, account = self._peers[sender], self._accounts[sender, channel]
            with suppress(OSError):  # The sender will ask again.
                self._feedback.sendto(datagram, (peer.host, peer.feedback))
                self.tally[account, FEEDBACK] += len(datagram)
                self.tally[account, HEADERS] += DATAGRAM_HEADERS

    def _read_feedback(self) -> None:
        for source, batch, segment, arrived in udp.drain(self._feedback, self._space):
            receiver = self._reporters.get(source)
            if receiver is None:
                self._strangers += 1
                continue
            for start in range(0, len(batch), segment):
                report = batch.data[start : start + segment]
                if refused := self.sender.receive(receiver, report, arrived, time.monotonic()):
                    self._send_over_tcp(refused)
        self.pump()
