"""Datagrams: fragments of sealed frames, written and parsed a batch at a time.

A datagram is one msgpack ext16 value. From its type byte come the flags (4 bytes), channel (2),
burst number (2), sequence (2), detail (6) and the fragment. The detail of a plain fragment is the
sealed length (2) and the fragment's index (4). That of a repair is the bit mask of the fragments
that it XORs. A length of zero makes a poll.

Headers are not sealed. A false one can cost a repair, but never changes what is delivered.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netcdc.buffers import Bytes
from netcdc.protocol import frames, sealing
from netcdc.protocol.frames import Malformed

_HEADER = struct.Struct(">BH I HHH HI")
HEADER_BYTES = _HEADER.size
_EXT16, _EXT_PREFIX = 0xC8, 4
_TYPE_AT, _INDEX_AT = 3, HEADER_BYTES - 1
_COUNTING = bytes(range(256))

IP_UDP_BYTES = 28
MAX_BATCH_BYTES = 65507  # The most that one segmented send may carry.
MAX_FRAGMENTS = 48  # The bits of a repair's mask.
MAX_CHANNELS = 1 << 16
BURST_NUMBERS = SEQUENCES = 1 << 16  # Datagrams carry only the low bits of both.

# The flags. A burst's last datagram carries the burst's number, and says who must report. The
# others carry the number before it: a number promises that all bursts up to it have gone by.
REPAIR, END = 1 << 30, 1 << 29


def ask_flag(position: int) -> int:
    """Asks the receiver at this position in a channel to report. Far-apart ones share one."""
    return 1 << position % (END.bit_length() - 1)


@dataclass(frozen=True)
class Geometry:
    """The sizes that follow from the run's MTU."""

    datagram: int
    fragment: int
    fragments: int  # In a full frame.
    payload: int  # Of a full frame.

    @classmethod
    def for_mtu(cls, mtu: int) -> "Geometry":
        datagram = min(mtu - IP_UDP_BYTES, MAX_BATCH_BYTES)
        fragment = datagram - HEADER_BYTES
        fragments = min(MAX_FRAGMENTS, MAX_BATCH_BYTES // datagram)
        payload = fragments * fragment - frames.HEADER_BYTES - sealing.TAG_BYTES
        return cls(datagram, fragment, fragments, payload)


class FragmentRun(NamedTuple):
    """Consecutive fragments of one frame, or one repair, or one poll."""

    channel: int
    burst_number: int
    flags: int
    sequence: int
    length: int  # Of the sealed frame; zero for a repair or a poll.
    start: int  # The index of the first fragment.
    mask: int  # Non-zero for a repair.
    rows: Bytes  # Whole fragments, one a row.
    rest: Bytes  # A last, shorter fragment.


class BatchWriter:
    """Lays datagrams end to end, as a segmented send wants them. One batch exists at a time."""

    def __init__(self, geometry: Geometry) -> None:
        self._size = geometry.datagram
        self._rows = np.zeros((geometry.fragments, self._size), np.uint8)
        self._flat = self._rows.reshape(-1).data
        self._indices = np.frombuffer(_COUNTING, np.uint8)
        self._count = 0

    def add(
        self,
        channel: int,
        burst_number: int,
        sequence: int,
        rows: Bytes,
        *,
        length: int = 0,
        index: int = 0,
        mask: int = 0,
    ) -> None:
        """Append a datagram for each row, for the burst that will get `burst_number`."""
        high, low = divmod(mask, 1 << 32) if mask else (length, 0)
        header = _HEADER.pack(
            _EXT16,
            self._size - _EXT_PREFIX,
            REPAIR if mask else 0,
            channel,
            (burst_number - 1) % BURST_NUMBERS,
            sequence % SEQUENCES,
            high,
            low,
        )
        added = self._rows[self._count : self._count + len(rows)]
        added[:, :HEADER_BYTES] = np.frombuffer(header, np.uint8)
        added[:, HEADER_BYTES:] = rows
        if not mask:
            added[:, _INDEX_AT] = self._indices[index : index + len(rows)]
        self._count += len(rows)

    def finish(self, flags: int, unused: int = 0) -> memoryview:
        """The batch, less the `unused` bytes at the end of its last datagram."""
        last, self._count = (self._count - 1) * self._size, 0
        _, size, kind, channel, burst_number, *rest = _HEADER.unpack_from(self._flat, last)
        burst_number = (burst_number + 1) % BURST_NUMBERS
        _HEADER.pack_into(
            self._flat,
            last,
            _EXT16,
            size - unused,
            kind | END | flags,
            channel,
            burst_number,
            *rest,
        )
        return self._flat[: last + self._size - unused]


def read_batch(batch: Bytes, segment: int, geometry: Geometry) -> list[FragmentRun]:
    """The runs in datagrams of `segment` bytes laid end to end; the last may be shorter."""
    count = -(-len(batch) // segment)
    last = (count - 1) * segment
    if len(batch) - last < HEADER_BYTES or segment > geometry.datagram:
        raise Malformed("a datagram of impossible size")
    data = batch.data
    marker, _, kind, channel, burst_number, sequence, high, low = _HEADER.unpack_from(data)
    if count > 1:
        _, _, kind, last_channel, burst_number, last_sequence, _, _ = _HEADER.unpack_from(
            data, last
        )
        if not (
            (segment, last_channel, last_sequence) == (geometry.datagram, channel, sequence)
            and kind < REPAIR
            and batch[_INDEX_AT::segment].tobytes() == _COUNTING[low : low + count]
            and batch[_TYPE_AT:last:segment].tobytes() == bytes(count - 1)
        ):
            singles = (batch[start : start + segment] for start in range(0, len(batch), segment))
            return [run for single in singles for run in read_batch(single, segment, geometry)]
    if marker != _EXT16:
        raise Malformed("not a datagram")
    whole = len(batch) // geometry.datagram * geometry.datagram
    rows = batch[:whole].reshape(-1, geometry.datagram)[:, HEADER_BYTES:]
    rest = batch[whole + HEADER_BYTES :]
    if kind & REPAIR:
        return [
            FragmentRun(
                channel, burst_number, kind - REPAIR, sequence, 0, 0, high << 32 | low, rows, rest
            )
        ]
    return [FragmentRun(channel, burst_number, kind, sequence, high, low, 0, rows, rest)]
