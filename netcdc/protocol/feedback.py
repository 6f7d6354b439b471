"""Reports from a receiver to a sender: what arrived, when, and how much more it can take.

On the wire a report is the msgpack array [counter, sealed [credit, clock, [status, ...]]].
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgpack

from netcdc.protocol.frames import Malformed
from netcdc.protocol.sealing import TAG_BYTES, Seal

MAX_HOLES = 24  # With this many, a status still fits the smallest MTU.
_MAX_BODY = 480
REFUSED = -1  # In place of a mask: the frame's seal did not open.


class ChannelStatus(NamedTuple):
    """One channel, as a receiver sees it."""

    channel: int
    burst_number: int  # The last that it saw.
    held: int | None  # Microseconds since that burst's last datagram arrived, if it did.
    top: int  # Frames below this are complete, except for the holes.
    holes: Sequence[tuple[int, int]]  # Sequence, and the mask of fragments that arrived.


class ReceiverReport(NamedTuple):
    credit: int  # The most bytes that the sender may have in flight to this receiver.
    clock: int  # Microseconds, from any start.
    statuses: Sequence[ChannelStatus]


class ReportWriter:
    def __init__(self, run_key: bytes, node: int) -> None:
        self._seal = Seal(run_key, node, "feedback")
        self._counter = 0

    def write(self, sender: int, report: ReceiverReport) -> Iterator[bytes]:
        body = msgpack.packb(report)
        if len(body) > _MAX_BODY and (half := len(report.statuses) // 2):
            yield from self.write(sender, report._replace(statuses=report.statuses[:half]))
            yield from self.write(sender, report._replace(statuses=report.statuses[half:]))
            return
        self._counter += 1
        sealed = memoryview(bytearray(len(body) + TAG_BYTES))
        self._seal.close(sender, self._counter, body, sealed)
        yield msgpack.packb((self._counter, sealed))


class ReportReader:
    """Opens one receiver's reports to `node`. A replayed or overtaken report is refused."""

    def __init__(self, run_key: bytes, node: int, receiver: int) -> None:
        self._seal = Seal(run_key, receiver, "feedback")
        self._node = node
        self._counter = 0

    def read(self, datagram: bytes | memoryview) -> ReceiverReport:
        try:
            counter, sealed = msgpack.unpackb(datagram)
        except (ValueError, TypeError, msgpack.UnpackException):
            raise Malformed("not a report") from None
        if type(counter) is not int or type(sealed) is not bytes or counter <= self._counter:
            raise Malformed("not a fresh report")
        body = self._seal.open(self._node, counter, sealed, memoryview(bytearray(len(sealed))))
        self._counter = counter
        credit, clock, statuses = msgpack.unpackb(body)
        return ReceiverReport(credit, clock, [ChannelStatus(*status) for status in statuses])
