"""The sending side of reliable multicast: which channel may send, how much, and who must report.

Two kinds of window hold a burst back. The near window stands for the links that all receivers
share, and any receiver's report opens it; so most bursts ask only one receiver to report. Each
receiver also has a far window, which binds only where that receiver's own link is the bottleneck;
so a slow receiver holds back its own channels and no more.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from netcdc.protocol import datagrams
from netcdc.protocol.congestion import Delays, Flight, Window
from netcdc.protocol.datagrams import STAMPS, BatchWriter, Geometry
from netcdc.protocol.feedback import ReportReader
from netcdc.protocol.frames import Frame, Malformed
from netcdc.protocol.outgoing import Detour, Outgoing
from netcdc.protocol.sealing import Seal

INTERLEAVED = 12  # Channels served in turn. Later ones wait, so that early messages finish early.
REPORT_BYTES = 192_000  # The most that a receiver gets between reports.
MAX_POLL_GAP = 0.1
_FULL_ALLOWANCES = 8  # With more peers than this, their far windows divide that many allowances.
_SILENT_ASKS = 6
_TIMER_GRAIN = 0.002  # Timers are this coarse, so pacing lets this much go at once.

FRESH, REPAIR, POLL = "fresh", "repair", "poll"


class Burst(NamedTuple):
    """Datagrams for one system call. `data` is valid until the next burst."""

    channel: int
    data: memoryview
    kind: str
    payload: int  # Message bytes that go out for the first time.


@dataclass(slots=True, eq=False)
class _Path:
    receiver: int
    reader: ReportReader
    window: Window
    delays: Delays = field(default_factory=Delays)
    unasked: int = 0  # Bytes sent since it was last asked to report.
    proven: bool = False


@dataclass(slots=True)
class _Member:
    """One receiver on one channel."""

    path: _Path
    position: int
    stamp: int = 0  # The last that it has seen.
    passed: int = 0  # The channel's bytes up to that stamp.
    asks: int = 0  # Since its last answer.
    first_ask: float = 0.0


@dataclass(slots=True)
class _Sent:
    at: float
    on_channel: int  # Bytes so far.
    in_all: int
    near: Flight
    far: dict[int, Flight]
    first_delay: float | None = None


@dataclass(slots=True, eq=False)
class _Channel:
    out: Outgoing
    members: dict[int, _Member]
    stamp: int = 0
    sent: int = 0
    # The channel whose turn is lowest goes first. It grows by the share of its backlog that a
    # channel sends, so channels of any size finish together and none is left to run alone.
    turn: float = 0.0
    backlog: int = 0  # Submitted since it was last idle.
    log: dict[int, _Sent] = field(default_factory=dict)  # By stamp, until all have seen it.
    poll_at: float = 0.0


class Sender:
    def __init__(self, node: int, run_key: bytes, geometry: Geometry) -> None:
        self.rejected = 0
        self._node, self._run_key, self._geometry = node, run_key, geometry
        self._seal = Seal(run_key, node, "frames")
        self._batch = BatchWriter(geometry)
        self._blank = np.zeros((1, geometry.fragment), np.uint8)
        self._paths: dict[int, _Path] = {}
        self._channels: dict[int, _Channel] = {}
        self._busy: dict[int, _Channel] = {}  # With something to send, oldest first.
        self._awaited: dict[int, _Channel] = {}  # With a stamp that someone has not seen.
        self._next_poll = math.inf  # No later than any awaited channel's.
        self._near = Window(geometry.datagram)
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
                self._paths[receiver] = _Path(receiver, reader, Window(self._geometry.datagram))
            members[receiver] = _Member(self._paths[receiver], position)
        self._channels[id] = _Channel(Outgoing(id, members, self._seal, self._geometry), members)

    def submit(self, id: int, frames: Sequence[Frame]) -> None:
        channel = self._channels[id]
        if id not in self._busy:
            channel.turn = min((other.turn for other in self._busy.values()), default=0.0)
            channel.backlog = 0
        channel.out.queue.extend(frames)
        channel.backlog += sum(len(frame.payload) for frame in frames)
        self._review(channel)

    def remove(self, receiver: int, now: float) -> list[Detour]:
        """Stop serving `receiver` on every channel. Returns what it has not acknowledged."""
        detours = []
        self._paths.pop(receiver, None)
        for channel in self._channels.values():
            if channel.members.pop(receiver, None):
                detours += channel.out.remove(receiver)
                self._review(channel)
        self._release_near(self._sent, now)
        return detours

    def probe(self) -> None:
        """Poll, at full size, enough channels to reach each receiver that has yet to answer."""
        unproven = self.unproven()
        while unproven:
            channel = max(self._channels.values(), key=lambda c: len(unproven & c.members.keys()))
            unproven -= channel.members.keys()
            self._awaited[channel.out.id] = channel
            channel.poll_at = self._next_poll = -math.inf

    def unproven(self) -> set[int]:
        return {receiver for receiver, path in self._paths.items() if not path.proven}

    def silent(self, since: float) -> set[int]:
        """The receivers that have owed an answer on some channel since that time."""
        return {
            receiver
            for channel in self._awaited.values()
            for receiver, member in channel.members.items()
            if member.asks >= _SILENT_ASKS and member.first_ask <= since
        }

    def delays(self) -> dict[int, float]:
        """By receiver with bytes in flight, how long its latest burst waited in queues."""
        paths = self._paths.values()
        return {p.receiver: p.delays.queueing for p in paths if p.window.flight}

    @property
    def idle(self) -> bool:
        return not self._busy and not self._awaited

    def deadline(self, now: float) -> float:
        """When to call `next_burst` again, if no report comes first."""
        paced = self._paced_until if self._busy and self._paced_until > now else math.inf
        return min(paced, self._next_poll) if self._awaited else paced

    def next_burst(self, now: float) -> Burst | None:
        if now >= self._next_poll and (poll := self._poll(now)):
            return poll
        if self._near.flight >= self._near.size or now < self._paced_until:
            return None
        candidates = islice(filter(_is_open, self._busy.values()), INTERLEAVED)
        channel = min(candidates, key=lambda channel: channel.turn, default=None)
        if channel is None:
            return None
        # Half a window, so that the next burst can leave while this one's report is on its way.
        least = min([member.path.window.size for member in channel.members.values()])
        quantum = min(least / 2, self._near.size / 2, self._near.allowance)
        most = min(self._geometry.fragments, int(quantum) // self._geometry.datagram + 1)
        if channel.out.has_repairs:
            kind, payload, unused = REPAIR, 0, 0
            count = channel.out.write_repairs(self._batch, most, channel.stamp + 1)
        else:
            kind = FRESH
            count, payload, unused = channel.out.write_fresh(
                self._batch, most, channel.stamp + 1, now
            )
        size = count * self._geometry.datagram - unused
        cue = self._cue(channel, size)
        data = self._batch.finish(cue, unused)
        self._record(channel, size, cue, now)
        # Without this, a window that opens at once would overflow its queue.
        gap = size * self._near_elapsed / (1.5 * self._near.size)
        self._paced_until = max(self._paced_until, now - _TIMER_GRAIN) + min(gap, MAX_POLL_GAP)
        return Burst(channel.out.id, data, kind, payload)

    def receive(
        self, receiver: int, datagram: bytes | memoryview, arrived: float, now: float
    ) -> list[Detour]:
        """Apply a report. Returns the frames whose seals did not open at the receiver."""
        path = self._paths.get(receiver)
        if path is None:
            return []
        try:
            report = path.reader.read(datagram)
        except Malformed:
            self.rejected += 1
            return []
        path.window.limit = report.credit
        detours: list[Detour] = []
        latest: tuple[_Sent, int] | None = None
        far_before, near_before = path.window.flight, self._passed
        overflows = []
        for status in report.statuses:
            channel = self._channels[status.channel]
            stamp = channel.stamp - (channel.stamp - status.stamp) % STAMPS
            sent = self._advance(channel, channel.members[receiver], stamp, now)
            if sent and status.held is not None and (not latest or sent.at > latest[0].at):
                latest = sent, status.held
            refused, overflow = channel.out.hear(receiver, stamp, status)
            detours += refused
            overflows.append(overflow)
            self._review(channel)
        if latest:
            sent, held = latest
            there = (report.clock - held) / 1e6 - sent.at
            path.delays.measure(there, max(0.0, arrived - sent.at - held / 1e6), now - sent.at)
            delay = path.delays.queueing
            # The near window answers for a delay that the quickest receiver saw too.
            common = sent.first_delay or 0.0
            if sent.first_delay is None:
                sent.first_delay = delay
            released = far_before - path.window.flight
            weight = min(1.0, _FULL_ALLOWANCES / len(self._paths))
            path.window.adapt(released, sent.far[receiver], delay, now, weight, common)
            if sent.in_all > near_before:
                self._near_delay, self._near_elapsed = delay, path.delays.elapsed
                self._near.adapt(self._passed - near_before, sent.near, delay, now)
        for sent_at in filter(None, overflows):
            path.window.overflowed(sent_at, now)
            if path.delays.queueing <= 2 * self._near_delay:  # Else that queue is its own.
                self._near.overflowed(sent_at, now)
        return detours

    def _advance(self, channel: _Channel, member: _Member, stamp: int, now: float) -> _Sent | None:
        """Take the bursts up to `stamp` out of flight, whether they arrived or not."""
        if stamp <= member.stamp:
            return None
        sent = channel.log[stamp]
        member.path.window.release(sent.on_channel - member.passed, now)
        member.path.proven = True
        member.stamp, member.passed, member.asks = stamp, sent.on_channel, 0
        self._release_near(sent.in_all, now)
        return sent

    def _release_near(self, passed: int, now: float) -> None:
        # Shared links keep order, so a burst that arrived vouches for all before it.
        if passed > self._passed:
            self._near.release(passed - self._passed, now)
            self._passed = passed

    def _review(self, channel: _Channel) -> None:
        id = channel.out.id
        if channel.out.has_work:
            self._busy[id] = channel
        else:
            self._busy.pop(id, None)
        seen = min((member.stamp for member in channel.members.values()), default=channel.stamp)
        for stamp in range(next(iter(channel.log), seen + 1), seen + 1):
            del channel.log[stamp]
        if seen == channel.stamp:
            self._awaited.pop(id, None)

    def _cue(self, channel: _Channel, size: int) -> int:
        members = channel.members.values()
        due = not channel.out.can_send
        for member in members:
            path = member.path
            path.unasked += size
            due = due or path.unasked >= min(path.window.size / 2, REPORT_BYTES)
        if due:
            for member in members:
                member.path.unasked = 0
            return datagrams.ASK_ALL
        if (self._near.flight + size) * 4 < self._near.size:
            return datagrams.END
        nearest = min(members, key=lambda member: (member.asks, member.path.delays.queueing))
        return datagrams.ask_one(nearest.position)

    def _record(self, channel: _Channel, size: int, cue: int, now: float) -> None:
        flights, timeout = {}, 0.0
        # Every receiver answers a poll, so a large run must poll less, or polls fill the link.
        crowd = max(1.0, len(self._paths) / _FULL_ALLOWANCES)
        for receiver, member in channel.members.items():
            flights[receiver] = member.path.window.send(size, now)
            patience = member.path.delays.timeout
            timeout = max(timeout, patience, crowd * min(patience * member.asks, MAX_POLL_GAP))
            if cue == datagrams.ASK_ALL:
                member.first_ask = member.first_ask if member.asks else now
                member.asks += 1
        channel.stamp += 1
        channel.sent += size
        channel.turn += size / max(channel.backlog, size)
        self._sent += size
        near = self._near.send(size, now)
        channel.log[channel.stamp] = _Sent(now, channel.sent, self._sent, near, flights)
        channel.poll_at = now + timeout
        self._next_poll = min(self._next_poll, channel.poll_at)
        self._awaited[channel.out.id] = channel
        self._review(channel)

    def _poll(self, now: float) -> Burst | None:
        while True:
            channel = min(self._awaited.values(), key=lambda c: c.poll_at, default=None)
            self._next_poll = channel.poll_at if channel else math.inf
            if channel is None or channel.poll_at > now:
                return None
            last = channel.log.get(channel.stamp)
            if not (last and last.in_all <= self._passed and _is_open(channel)):
                break
            channel.poll_at = now + MAX_POLL_GAP  # It only waits for its turn to send.
        # A path that drops only full datagrams must look silent, or it would be repaired forever.
        small = all(m.path.proven for m in channel.members.values()) and not channel.out.struggles
        self._batch.add(channel.out.id, channel.stamp + 1, 0, self._blank)
        data = self._batch.finish(datagrams.ASK_ALL, self._geometry.fragment if small else 0)
        if all(member.asks > 1 for member in channel.members.values()):
            self._release_near(self._sent, now)  # A silent receiver must not hold back the others.
        self._record(channel, len(data), datagrams.ASK_ALL, now)
        return Burst(channel.out.id, data, POLL, 0)


def _is_open(channel: _Channel) -> bool:
    for member in channel.members.values():
        window = member.path.window
        if window.flight >= window.size:
            return False
    return channel.out.can_send
