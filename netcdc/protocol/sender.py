"""The sending side of reliable multicast: which channel may send, and how much.

Two kinds of window hold a burst back. The near window stands for the links that all receivers
share, and any receiver's report opens it; so most bursts ask only one receiver to report. Each
receiver also has a far window, which binds only where that receiver's own link is the bottleneck;
so a slow receiver holds back its own channels and no more.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from netcdc.protocol import asking, datagrams
from netcdc.protocol.asking import MAX_POLL_GAP
from netcdc.protocol.congestion import CongestionWindow, FarWindow
from netcdc.protocol.datagrams import BURST_NUMBERS, BatchWriter, Geometry
from netcdc.protocol.feedback import ReportReader
from netcdc.protocol.frames import Frame, Malformed
from netcdc.protocol.outgoing import Outgoing, TcpFallback
from netcdc.protocol.sealing import Seal
from netcdc.protocol.sender_state import ChannelMember, ReceiverPath, SenderChannel, SentBurst

INTERLEAVED = 12  # Channels served in turn. Later ones wait, so that early messages finish early.
_FULL_ALLOWANCES = 8  # With more peers than this, their far windows divide that many allowances.
_FULL_NEAR_ALLOWANCES = 100  # Likewise the near windows, lest they overflow a queue that all share.
_SILENT_ASKS = 8
_TIMER_GRAIN = 0.002  # Timers are this coarse, so pacing lets this much go at once.

FRESH, REPAIR, POLL = "fresh", "repair", "poll"


class Burst(NamedTuple):
    """Datagrams for one system call. `data` is valid until the next burst."""

    channel: int
    data: memoryview
    kind: str
    payload: int  # Message bytes that go out for the first time.


class Sender:
    def __init__(self, node: int, run_key: bytes, geometry: Geometry) -> None:
        self.rejected = 0
        self._node, self._run_key, self._geometry = node, run_key, geometry
        self._seal = Seal(run_key, node, "frames")
        self._batch = BatchWriter(geometry)
        self._blank = np.zeros((1, geometry.fragment), np.uint8)
        self._paths: dict[int, ReceiverPath] = {}
        self._channels: dict[int, SenderChannel] = {}
        self._busy: dict[int, SenderChannel] = {}  # With something to send, oldest first.
        self._awaited: dict[int, SenderChannel] = {}  # With a burst that someone has not seen.
        self._unprobed: list[SenderChannel] = []
        self._next_check = math.inf  # No later than any awaited channel's.
        self._near = CongestionWindow(geometry.datagram)
        self._near_delay = self._near_elapsed = 0.0
        self._sent = self._passed = 0
        self._paced_until = -math.inf

    def add_channel(self, id: int, receivers: Sequence[int], without: Collection[int] = ()) -> None:
        members = {}
        for position, receiver in enumerate(receivers):
            if receiver in without:
                continue
            if receiver not in self._paths:
                reader = ReportReader(self._run_key, self._node, receiver)
                self._paths[receiver] = ReceiverPath(
                    receiver, reader, FarWindow(self._geometry.datagram)
                )
            path = self._paths[receiver]
            path.window.companions = max(path.window.companions, len(receivers) - 1)
            members[receiver] = ChannelMember(path, datagrams.ask_flag(position))
        if self._near_weight < 1:
            self._near.start_smaller(self._near_weight)
        self._channels[id] = SenderChannel(
            Outgoing(id, members, self._seal, self._geometry), members
        )

    def submit(self, id: int, frames: Sequence[Frame]) -> None:
        channel = self._channels[id]
        if id not in self._busy:
            channel.turn = min((other.turn for other in self._busy.values()), default=0.0)
            channel.backlog = 0
        channel.out.queue.extend(frames)
        channel.backlog += sum(len(frame.payload) for frame in frames)
        self._review(channel)

    def remove(self, receiver: int, now: float) -> list[TcpFallback]:
        """Stop serving `receiver` on every channel. Returns what it has not acknowledged."""
        fallbacks = []
        self._paths.pop(receiver, None)
        for channel in self._channels.values():
            if channel.members.pop(receiver, None):
                fallbacks += channel.out.remove(receiver)
                self._review(channel)
        self._release_near(self._sent, now)
        return fallbacks

    def probe(self) -> None:
        """Poll, at full size, enough channels to reach each receiver that has yet to answer."""
        unproven = self.unproven()
        while unproven:
            channel = max(self._channels.values(), key=lambda c: len(unproven & c.members.keys()))
            unproven -= channel.members.keys()
            self._unprobed.append(channel)

    def unproven(self) -> set[int]:
        return {receiver for receiver, path in self._paths.items() if not path.reported}

    def silent(self, since: float) -> set[int]:
        """The receivers that have owed an answer on some channel since that time."""
        return {
            receiver
            for channel in self._awaited.values()
            for receiver, member in channel.members.items()
            for asks in (member.polls, member.path.asks)
            if asks.count >= _SILENT_ASKS and asks.first <= since
        }

    def starved(self) -> set[int]:
        return set().union(*(c.out.starved for c in (self._busy | self._awaited).values()))

    def delays(self) -> dict[int, float]:
        """By receiver with bytes in flight, how long its bursts keep waiting in queues."""
        paths = self._paths.values()
        return {p.receiver: p.delays.standing for p in paths if p.window.flight}

    def deadline(self, now: float) -> float:
        """When to call `next_burst` again, if no report comes first."""
        paced = self._paced_until if self._busy and self._paced_until > now else math.inf
        return min(paced, self._next_check) if self._awaited else paced

    def next_burst(self, now: float) -> Burst | None:
        while self._unprobed:
            probed = self._unprobed.pop()
            if unproven := [m for m in probed.members.values() if not m.path.reported]:
                return self._poll(probed, unproven, now)
        if now >= self._next_check and (poll := self._poll_overdue(now)):
            return poll
        if self._near.flight >= self._near.size or now < self._paced_until:
            return None
        candidates = islice(filter(SenderChannel.is_open, self._busy.values()), INTERLEAVED)
        channel = min(candidates, key=lambda channel: channel.turn, default=None)
        if channel is None:
            return None
        # Half a window, so that the next burst can leave while this one's report is on its way.
        least = min([member.path.window.size for member in channel.members.values()])
        quantum = min(least / 2, self._near.size / 2, self._near.allowance)
        most = min(self._geometry.fragments, int(quantum) // self._geometry.datagram + 1)
        if channel.out.has_repairs:
            kind, payload, unused = REPAIR, 0, 0
            count = channel.out.write_repairs(self._batch, most, channel.burst_number + 1)
        else:
            kind = FRESH
            count, payload, unused = channel.out.write_fresh(
                self._batch, most, channel.burst_number + 1, now
            )
        size = count * self._geometry.datagram - unused
        self._record(channel, size, now)
        for receiver in channel.members if kind == FRESH else channel.out.waiting:
            channel.members[receiver].expect(channel.burst_number, size, now)
        asked = asking.due(channel)
        if self._near.flight * 4 >= self._near.size:
            asked = asking.with_quickest(channel, asked)
        data = self._batch.finish(self._ask(channel, asked, now), unused)
        # Without this, a window that opens at once would overflow its queue.
        gap = size * self._near_elapsed / (1.5 * self._near.size)
        self._paced_until = max(self._paced_until, now - _TIMER_GRAIN) + min(gap, MAX_POLL_GAP)
        return Burst(channel.out.id, data, kind, payload)

    def receive(
        self, receiver: int, datagram: bytes | memoryview, arrived: float, now: float
    ) -> list[TcpFallback]:
        """Apply a report. Returns the frames whose seals did not open at the receiver."""
        path = self._paths.get(receiver)
        if path is None:
            return []
        try:
            report = path.reader.read(datagram)
        except Malformed:
            self.rejected += 1
            return []
        path.window.limit, path.asks.count = report.credit, 0
        fallbacks: list[TcpFallback] = []
        latest: tuple[SentBurst, float] | None = None
        far_before, near_before = path.window.flight, self._passed
        overflows = []
        for status in report.statuses:
            channel = self._channels[status.channel]
            behind = (channel.burst_number - status.burst_number) % BURST_NUMBERS
            burst_number = channel.burst_number - behind
            sent = self._advance(channel, channel.members[receiver], burst_number, now)
            if sent and status.held is not None and (not latest or sent.at > latest[0].at):
                latest = sent, status.held / 1e6
            refused, overflow = channel.out.hear(receiver, burst_number, status)
            fallbacks += refused
            overflows.append(overflow)
            self._review(channel)
        if latest:
            sent, held = latest
            trip = max(0.0, arrived - sent.at - held)
            path.delays.measure(report.clock / 1e6 - held - sent.at, trip, now - sent.at)
            self._adapt(path, sent, far_before, near_before, now)
        for sent_at in filter(None, overflows):
            path.window.overflowed(sent_at, now)
            if path.delays.queueing <= 2 * self._near_delay:  # Else that queue is its own.
                self._near.overflowed(sent_at, now)
        return fallbacks

    @property
    def _near_weight(self) -> float:
        return min(1.0, _FULL_NEAR_ALLOWANCES / max(1, len(self._paths)))

    def _adapt(
        self, path: ReceiverPath, sent: SentBurst, far_before: int, near_before: int, now: float
    ) -> None:
        """Resize the windows by the delay that `path` has just measured for that burst."""
        delay = path.delays.queueing
        # The near window answers for a delay that the quickest receiver saw too.
        common = sent.first_delay or 0.0
        if sent.first_delay is None:
            sent.first_delay = delay
        released = far_before - path.window.flight
        weight = min(1.0, _FULL_ALLOWANCES / len(self._paths))
        path.window.compare(delay, self._near_delay)
        path.window.adapt(released, sent.far[path.receiver], delay, now, weight, common)
        if sent.in_all > near_before:
            self._near_delay, self._near_elapsed = delay, path.delays.elapsed
            self._near.adapt(self._passed - near_before, sent.near, delay, now, self._near_weight)

    def _advance(
        self, channel: SenderChannel, member: ChannelMember, burst_number: int, now: float
    ) -> SentBurst | None:
        """Take the bursts up to `burst_number` out of flight, whether they arrived or not."""
        if burst_number <= member.burst_number:
            return None
        sent = channel.log[burst_number]
        if burst_number < member.owed:
            member.pass_to(burst_number, sent.on_channel, now)
        else:  # What came after was for others.
            member.pass_to(channel.burst_number, channel.sent, now)
        member.path.reported = max(member.path.reported, sent.in_all)
        self._release_near(sent.in_all, now)
        return sent

    def _release_near(self, passed: int, now: float) -> None:
        # Shared links keep order, so a burst that arrived vouches for all before it.
        if passed > self._passed:
            self._near.release(passed - self._passed, now)
            self._passed = passed

    def _review(self, channel: SenderChannel) -> None:
        self._sort(channel)
        seen = min(
            (member.burst_number for member in channel.members.values()),
            default=channel.burst_number,
        )
        for burst_number in range(next(iter(channel.log), seen + 1), seen + 1):
            del channel.log[burst_number]
        if seen == channel.burst_number:
            self._awaited.pop(channel.out.id, None)

    def _sort(self, channel: SenderChannel) -> None:
        """File the channel as busy or not."""
        id, busy = channel.out.id, channel.out.has_work
        if busy != (id in self._busy):
            for member in channel.members.values():
                member.path.busy += 1 if busy else -1
            if busy:
                self._busy[id] = channel
            else:
                del self._busy[id]

    def _record(self, channel: SenderChannel, size: int, now: float) -> None:
        flights, timeout = {}, math.inf
        for receiver, member in channel.members.items():
            flights[receiver] = member.path.window.send(size, now)
            timeout = min(timeout, member.path.delays.timeout)
        channel.burst_number += 1
        channel.sent += size
        channel.turn += size / max(channel.backlog, size)
        self._sent += size
        near = self._near.send(size, now)
        channel.log[channel.burst_number] = SentBurst(now, channel.sent, self._sent, near, flights)
        channel.check_at = now + timeout
        self._next_check = min(self._next_check, channel.check_at)
        self._awaited[channel.out.id] = channel
        self._sort(channel)

    def _ask(self, channel: SenderChannel, members: Iterable[ChannelMember], now: float) -> int:
        """The flags that ask them about the burst just recorded. Excuses whoever owes nothing."""
        flags = 0
        for member in members:
            path = member.path
            path.asks.add(now)
            path.asked, path.unasked = self._sent, 0
            member.owed = channel.burst_number
            flags |= member.ask_flag
        for member in channel.members.values():
            if member.owed <= member.burst_number:
                member.pass_to(channel.burst_number, channel.sent, now)
        self._review(channel)
        return flags

    def _poll_overdue(self, now: float) -> Burst | None:
        peer_scale = max(1.0, len(self._paths) / _FULL_ALLOWANCES)
        for channel in self._awaited.values():
            if channel.check_at > now:
                continue
            if channel.log[channel.burst_number].in_all <= self._passed and channel.is_open():
                channel.check_at = now + MAX_POLL_GAP  # It only waits for its turn to send.
                continue
            late, channel.check_at = asking.overdue(channel, peer_scale, self._near_elapsed, now)
            if late:
                return self._poll(channel, late, now)
        self._next_check = min((c.check_at for c in self._awaited.values()), default=math.inf)
        return None

    def _poll(self, channel: SenderChannel, late: list[ChannelMember], now: float) -> Burst:
        # A path that drops only full datagrams must look silent, or it would be repaired forever.
        small = all(member.path.reported for member in late) and not channel.out.struggles
        unused = self._geometry.fragment if small else 0
        if all(member.path.asks.count > 1 for member in channel.members.values()):
            self._release_near(self._sent, now)  # A silent receiver must not hold back the others.
        for member in late:
            member.polls.add(now)
        if self._near.flight >= self._near.size:
            late = asking.with_quickest(channel, late)
        self._batch.add(channel.out.id, channel.burst_number + 1, 0, self._blank)
        self._record(channel, self._geometry.datagram - unused, now)
        data = self._batch.finish(self._ask(channel, late, now), unused)
        return Burst(channel.out.id, data, POLL, 0)
