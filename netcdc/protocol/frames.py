"""The frame: one chunk of a message, the same on both transports.

It is the msgpack array [channel, sequence, tag, offset, total, payload]. Its integers have a fixed
width, which is valid msgpack and lets the payload be used where it lies.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = struct.Struct(">B BH BI BI BQ BQ BH")
_ARRAY, _UINT16, _UINT32, _UINT64, _BIN16 = 0x96, 0xCD, 0xCE, 0xCF, 0xC5
_MARKERS = (_UINT16, _UINT32, _UINT32, _UINT64, _UINT64, _BIN16)
HEADER_BYTES = _HEADER.size


class Malformed(ValueError):
    """Bytes that no correct peer sends."""


class Frame(NamedTuple):
    channel: int
    sequence: int  # Counts the channel's frames from zero, and is never reused.
    tag: int  # Names the message.
    offset: int
    total: int  # The length of the whole message.
    payload: memoryview

    @property
    def size(self) -> int:
        return HEADER_BYTES + len(self.payload)

    def header(self) -> bytes:
        return _HEADER.pack(
            _ARRAY,
            _UINT16,
            self.channel,
            _UINT32,
            self.sequence,
            _UINT32,
            self.tag,
            _UINT64,
            self.offset,
            _UINT64,
            self.total,
            _BIN16,
            len(self.payload),
        )


def cut(channel: int, sequence: int, tag: int, message: memoryview, size: int) -> Iterator[Frame]:
    """The frames of a message, numbered from `sequence`, with up to `size` bytes in each."""
    for number, offset in enumerate(range(0, len(message), size), sequence):
        yield Frame(channel, number, tag, offset, len(message), message[offset : offset + size])


def read_frame(data: memoryview) -> Frame | None:
    """The frame at the start of `data`, or None if only part of it is there."""
    if len(data) < HEADER_BYTES:
        return None
    fields = _HEADER.unpack_from(data)
    channel, sequence, tag, offset, total, length = fields[2::2]
    if fields[0] != _ARRAY or fields[1::2] != _MARKERS or not 0 < length <= total - offset:
        raise Malformed("not a frame")
    if len(data) < HEADER_BYTES + length:
        return None
    return Frame(channel, sequence, tag, offset, total, data[HEADER_BYTES : HEADER_BYTES + length])
