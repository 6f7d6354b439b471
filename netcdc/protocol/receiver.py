"""The receiving side of reliable multicast: datagrams in; frames, once each, and reports out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from netcdc.buffers import Bytes
from netcdc.protocol import datagrams
from netcdc.protocol.datagrams import FragmentRun, Geometry
from netcdc.protocol.feedback import MAX_HOLES, REFUSED, ChannelStatus, ReceiverReport, ReportWriter
from netcdc.protocol.frames import Frame, Malformed, read_frame
from netcdc.protocol.repair import xor_rows
from netcdc.protocol.sealing import Seal

OPEN_FRAMES = 256  # How far a channel may run ahead of its oldest incomplete frame.
MAX_PARTIAL = 1024  # Incomplete frames in all, which bounds what false headers can allocate.


@dataclass(slots=True)
class _Partial:
    length: int
    rows: Bytes
    have: int = 0  # A mask of fragments, or REFUSED.


@dataclass(slots=True, eq=False)
class _ReceiverChannel:
    id: int
    sender: int
    ask_flag: int  # The flag that asks this receiver to report.
    base: int = 0  # Every frame below is delivered,
    delivered: set[int] = field(default_factory=set)  # and so are these.
    top: int = 0
    burst_number: int = 0
    arrived: float | None = None


class Receiver:
    def __init__(self, node: int, run_key: bytes, geometry: Geometry) -> None:
        self.credits: dict[int, int] = {}  # Bytes that each sender may have in flight to here.
        self.rejected = 0
        self._run_key, self._geometry = run_key, geometry
        self._writer = ReportWriter(run_key, node)
        self._seals: dict[int, Seal] = {}
        self._channels: dict[tuple[int, int], _ReceiverChannel] = {}
        self._partial: dict[tuple[_ReceiverChannel, int], _Partial] = {}
        self._news: dict[int, dict[int, _ReceiverChannel]] = {}
        self._asking: dict[int, int] = {}  # By sender, the channel on which it asked.
        self._epoch = math.inf
        self._plain = memoryview(bytearray(geometry.fragments * geometry.fragment))

    def add_channel(self, sender: int, channel: int, position: int) -> None:
        if sender not in self._seals:
            self._seals[sender] = Seal(self._run_key, sender, "frames")
            self._news[sender] = {}
        self._channels[sender, channel] = _ReceiverChannel(
            channel, sender, datagrams.ask_flag(position)
        )

    def receive(self, sender: int, batch: Bytes, segment: int, arrived: float) -> Iterator[Frame]:
        """The frames that a batch completes. Each payload is valid only until the next."""
        try:
            for run in datagrams.read_batch(batch, segment, self._geometry):
                channel = self._channels.get((sender, run.channel))
                if channel is None:
                    continue  # Channels can share a group.
                if (run.length or run.mask) and (frame := self._assemble(channel, run)):
                    yield frame
                channel.burst_number = run.burst_number
                channel.arrived = arrived if run.flags & datagrams.END else None
                self._news[sender][channel.id] = channel
                if run.flags & channel.ask_flag:
                    self._asking[sender] = channel.id
        except Malformed:
            self.rejected += 1

    def accept(self, sender: int, frame: Frame) -> bool:
        """Take note of a frame that came over TCP. False if it was delivered before."""
        channel = self._channels.get((sender, frame.channel))
        if channel is None:
            raise Malformed("a frame on an unknown channel")
        if frame.sequence < channel.base or frame.sequence in channel.delivered:
            return False
        self._settle(channel, frame.sequence)
        return True

    def reports(self, clock: Callable[[], float]) -> Iterator[tuple[int, int, bytes]]:
        """The reports that were asked for: to which sender, on which channel, and the datagram."""
        while self._asking:
            sender, asked_on = self._asking.popitem()
            news, self._news[sender] = self._news[sender], {}
            now = clock()  # Sending one report can cost the processor before the next is made.
            statuses = [self._status(channel, now) for channel in news.values()]
            # Only the latest arrival is of use, and times are the longest part of a status.
            least = min((held for _, _, held, *_ in statuses if held is not None), default=None)
            statuses = [s if s.held == least else s._replace(held=None) for s in statuses]
            self._epoch = min(self._epoch, now)  # Small numbers pack small.
            report = ReceiverReport(
                self.credits[sender], round((now - self._epoch) * 1e6), statuses
            )
            for datagram in self._writer.write(sender, report):
                yield sender, asked_on, datagram

    def _assemble(self, channel: _ReceiverChannel, run: FragmentRun) -> Frame | None:
        ahead = (run.sequence - channel.base) % datagrams.SEQUENCES
        sequence = channel.base + ahead
        if ahead >= datagrams.SEQUENCES // 2 or sequence in channel.delivered:
            return None  # Half of the numbers stand for frames that are behind.
        partial = self._partial.get((channel, sequence))
        if partial is None:
            if run.mask:
                return None
            partial = self._begin(channel, sequence, run.length)
        if partial.have == REFUSED:
            return None
        try:
            if run.mask:
                _mend(partial, run)
            else:
                _fill(partial, run)
            if partial.have + 1 < 1 << len(partial.rows):
                return None
            sealed = partial.rows.reshape(-1).data[: partial.length]
            plain = self._seals[channel.sender].open(channel.id, sequence, sealed, self._plain)
        except Malformed:
            partial.have = REFUSED  # Some fragment is false, and nothing says which.
            self.rejected += 1
            return None
        self._settle(channel, sequence)
        return read_frame(plain)

    def _begin(self, channel: _ReceiverChannel, sequence: int, length: int) -> _Partial:
        count = -(-length // self._geometry.fragment)
        if sequence >= channel.base + OPEN_FRAMES or count > self._geometry.fragments:
            raise Malformed("a frame out of range")
        if len(self._partial) >= MAX_PARTIAL:
            self._partial.popitem()  # The newest goes, so that the oldest always get finished.
        channel.top = max(channel.top, sequence + 1)
        rows = np.empty((count, self._geometry.fragment), np.uint8)
        partial = self._partial[channel, sequence] = _Partial(length, rows)
        return partial

    def _settle(self, channel: _ReceiverChannel, sequence: int) -> None:
        self._partial.pop((channel, sequence), None)
        channel.top = max(channel.top, sequence + 1)
        channel.delivered.add(sequence)
        while channel.base in channel.delivered:
            channel.delivered.remove(channel.base)
            channel.base += 1

    def _status(self, channel: _ReceiverChannel, now: float) -> ChannelStatus:
        holes, top = [], channel.top
        for sequence in range(channel.base, channel.top):
            if sequence not in channel.delivered:
                partial = self._partial.get((channel, sequence))
                holes.append((sequence, partial.have if partial else 0))
                if len(holes) == MAX_HOLES:
                    top = sequence + 1
                    break
        held = None if channel.arrived is None else max(0, round((now - channel.arrived) * 1e6))
        return ChannelStatus(channel.id, channel.burst_number, held, top, holes)


def _fill(partial: _Partial, run: FragmentRun) -> None:
    whole = run.start + len(run.rows)
    end = whole + bool(len(run.rest))
    if run.length != partial.length or end > len(partial.rows):
        raise Malformed("a fragment that does not fit its frame")
    partial.rows[run.start : whole] = run.rows
    if end > whole:
        partial.rows[whole, : len(run.rest)] = run.rest
        partial.rows[whole, len(run.rest) :] = 0  # As on the sender, for the sake of repairs.
    partial.have |= (1 << end) - (1 << run.start)


def _mend(partial: _Partial, run: FragmentRun) -> None:
    if run.mask >> len(partial.rows) or len(run.rows) != 1:
        raise Malformed("a repair that does not fit its frame")
    lacking = run.mask & ~partial.have
    if lacking.bit_count() == 1:
        partial.rows[lacking.bit_length() - 1] = run.rows ^ xor_rows(
            partial.rows, run.mask ^ lacking
        )
        partial.have |= lacking
