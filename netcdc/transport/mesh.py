"""Reliable messages between the nodes of a run, by multicast where it serves and TCP elsewhere."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from netcdc.buffers import Bytes
from netcdc.protocol import frames
from netcdc.protocol.datagrams import Geometry
from netcdc.protocol.frames import Frame
from netcdc.protocol.outgoing import TcpFallback
from netcdc.report import WorkerFacts
from netcdc.transport import sockets, tcp
from netcdc.transport.fanout import Fanout
from netcdc.transport.guard import Guard
from netcdc.transport.inbox import Inbox
from netcdc.transport.multicast import Multicast
from netcdc.transport.peers import Channel, Endpoint, MeshSettings
from netcdc.transport.tally import COPIES, OUTPUT, REPAIR, Tally

SILENT_SECONDS = 0.75
# How long a peer that answers over TCP may still be silent. Only auto has another way to go on.
GRACE_SECONDS = {"auto": 0.75, "multicast": 3.0}
SLOW_SECONDS = 0.03  # Multicast that queues this long is compared with unicast,
SLOW_FACTOR = 10  # and given up if it waits this many times longer.
_SLOW_RECHECK_SECONDS = 30.0
_WATCH_SECONDS = 0.25

UNREACHED = "multicast does not reach it"
STOPPED = "multicast stopped reaching it"
STARVED = "polls reach it but data does not"
SLOW = "multicast to it is much slower than unicast"


class Ports(NamedTuple):
    """A node's sockets, bound before it knows its peers."""

    tcp: socket.socket
    data: socket.socket
    feedback: socket.socket

    @classmethod
    def bind(cls, host: str, ports: range | None) -> "Ports":
        kinds = (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_DGRAM)
        return cls(*(sockets.bound(kind, host, ports) for kind in kinds))

    def close(self) -> None:
        for sock in self:
            sock.close()

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.tcp.getsockname()[0], *(sock.getsockname()[1] for sock in self))


class Mesh:
    """`unreachable(peer, why)` is told of a peer that TCP cannot reach, and `demoted(peer, why)`
    of one that is served over TCP from then on. `cannot_join(why)` is told of this node's own
    failure to join a group, which its senders see only as silence."""

    def __init__(
        self,
        node: int,
        peers: Sequence[Endpoint],
        settings: MeshSettings,
        ports: Ports,
        token: str,
        unreachable: Callable[[int, str], None],
        demoted: Callable[[int, str], None],
        cannot_join: Callable[[str], None],
        guard: Guard,
    ) -> None:
        self.node = node
        self._inbox = Inbox()
        self._settings, self._unreachable, self._demoted = settings, unreachable, demoted
        self._guard = guard
        self._frame_bytes = Geometry.for_mtu(settings.mtu).payload
        self._multicast = Multicast(
            node,
            peers,
            settings,
            ports.data,
            ports.feedback,
            self._inbox.add,
            self._send_over_tcp,
            cannot_join,
            guard,
        )
        self._fanout = Fanout(
            node, peers, settings, ports.tcp, token, self._accept, unreachable, guard
        )
        self._sender = self._multicast.sender
        self._outgoing: dict[int, Channel] = {}
        self._sequences: dict[int, int] = {}
        self._by_tcp: set[int] = set()
        self._lost: set[int] = set()
        self._checks: dict[int, asyncio.Task[None]] = {}
        self._compare_at = 0.0
        self._watcher = self._guard.start(self._watch())

    def tallies(self) -> dict[str, Tally]:
        return {"multicast": self._multicast.tally, "fanout": self._fanout.tally}

    def facts(self) -> WorkerFacts:
        return self._multicast.facts | {
            "rejected_datagrams": self._multicast.rejected,
            "rejected_connections": self._fanout.rejected,
        }

    def add_channels(self, channels: Sequence[Channel]) -> None:
        for channel in channels:
            if channel.sender == self.node:
                self._outgoing[channel.id], self._sequences[channel.id] = channel, 0
                if self._may_multicast(channel):
                    self._multicast.add_outgoing(channel, self._by_tcp | self._lost)
        self._multicast.add_incoming(c for c in channels if c.sender != self.node)

    async def probe(self) -> None:
        """Find the receivers that multicast does not reach. A join alone proves nothing."""
        self._sender.probe()
        self._multicast.pump()
        pause = 0.001
        while self._sender.unproven():  # The watcher demotes those that stay silent.
            await asyncio.sleep(pause := min(2 * pause, 0.05))

    def send(self, channel_id: int, tag: int, message: Bytes) -> None:
        """Queue a message, which must not be empty or change afterwards."""
        channel, sequence = self._outgoing[channel_id], self._sequences[channel_id]
        cut = list(frames.cut(channel_id, sequence, tag, message.data, self._frame_bytes))
        self._sequences[channel_id] += len(cut)
        alive = [peer for peer in channel.receivers if peer not in self._lost]
        by_tcp = [p for p in alive if p in self._by_tcp] if self._may_multicast(channel) else alive
        carried = len(by_tcp) < len(alive)
        if carried:
            self._sender.submit(channel_id, cut)
            self._multicast.pump()
        for frame in cut:
            for position, peer in enumerate(by_tcp):
                first = 0 if carried or position else len(frame.payload)
                self._fanout.send(peer, channel.account, frame, first, COPIES)

    def expect(self, sender: int, channel: int, tag: int) -> asyncio.Future[Bytes | None]:
        return self._inbox.expect(sender, channel, tag)

    def forget(self, peer: int) -> None:
        """Stop sending to a lost peer, and stop waiting for it."""
        self._lost.add(peer)
        self._sender.remove(peer, time.monotonic())
        self._multicast.pump()
        self._fanout.forget(peer)
        self._inbox.give_up(peer)

    def close(self) -> None:
        for task in (self._watcher, *self._checks.values()):
            task.cancel()
        self._multicast.close()
        self._fanout.close()

    def _may_multicast(self, channel: Channel) -> bool:
        return self._settings.transport != "fanout" and channel.account != OUTPUT

    def _accept(self, sender: int, frame: Frame) -> None:
        if self._multicast.accept(sender, frame):
            self._inbox.add(sender, frame)

    def _send_over_tcp(self, fallbacks: Iterable[TcpFallback]) -> None:
        for receiver, frame, first, again in fallbacks:
            account = self._outgoing[frame.channel].account
            self._fanout.send(receiver, account, frame, first, REPAIR if again else COPIES)

    def _demote(self, peer: int, why: str) -> None:
        if peer not in self._lost and peer not in self._by_tcp:
            self._by_tcp.add(peer)
            self._demoted(peer, why)
            self._send_over_tcp(self._sender.remove(peer, time.monotonic()))
            self._multicast.pump()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._checks = {peer: task for peer, task in self._checks.items() if not task.done()}
            now = time.monotonic()
            for peer in self._sender.silent(now - SILENT_SECONDS) - set(self._checks):
                self._checks[peer] = self._guard.start(self._check_silence(peer))
            for peer in self._sender.starved():
                self._demote(peer, STARVED)
            if self._settings.transport == "auto" and now > self._compare_at:
                delays = self._sender.delays()
                slow = {peer for peer in delays if delays[peer] > SLOW_SECONDS} - set(self._checks)
                if slow:
                    self._compare_at = now + _SLOW_RECHECK_SECONDS
                    peer = max(slow, key=delays.__getitem__)
                    self._checks[peer] = self._guard.start(self._check_speed(peer))

    async def _reach(self, peer: int) -> float | None:
        try:
            return await self._fanout.reach(peer)
        except OSError as error:
            self._unreachable(peer, tcp.why(error))
            return None

    async def _check_silence(self, peer: int) -> None:
        """A peer that answers over TCP is not merely busy; its multicast is at fault."""
        began = time.monotonic()
        if await self._reach(peer) is not None:
            await asyncio.sleep(GRACE_SECONDS[self._settings.transport])
            if peer in self._sender.silent(began):
                self._demote(peer, self._why_silent(peer, began))

    def _why_silent(self, peer: int, since: float) -> str:
        channels = [
            channel.id
            for channel in self._outgoing.values()
            if peer in channel.receivers and self._may_multicast(channel)
        ]
        unexplained = UNREACHED if peer in self._sender.unproven() else STOPPED
        return self._multicast.send_error(channels, since) or unexplained

    async def _check_speed(self, peer: int) -> None:
        """Where unicast does not wait in multicast's queue, multicast has a slower path."""
        for _ in range(2):
            trip = await self._reach(peer)
            await asyncio.sleep(_WATCH_SECONDS)
            delay = self._sender.delays().get(peer, 0.0)
            if not trip or delay < max(SLOW_SECONDS, SLOW_FACTOR * trip):
                return
        self._demote(peer, SLOW)
        self._compare_at = 0.0
