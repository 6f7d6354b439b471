"""One channel on its sender: the frames not yet acknowledged, and what each receiver lacks."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from netcdc.buffers import Bytes
from netcdc.protocol import frames, repair
from netcdc.protocol.congestion import shows_common_overflow, shows_overflow
from netcdc.protocol.datagrams import BatchWriter, Geometry
from netcdc.protocol.feedback import MAX_HOLES, REFUSED, ChannelStatus
from netcdc.protocol.frames import Frame
from netcdc.protocol.receiver import OPEN_FRAMES
from netcdc.protocol.sealing import TAG_BYTES, Seal

_MOST_ROUNDS = 64  # Of repair. Even with half of all datagrams lost, no frame needs so many.


class TcpFallback(NamedTuple):
    """A frame that one receiver must get over TCP after all."""

    receiver: int
    frame: Frame
    first: int  # Bytes of its payload that multicast will never have carried.
    again: bool  # Whether multicast had begun to send it to this receiver.


@dataclass(slots=True)
class _Chunk:
    frame: Frame
    length: int  # Sealed.
    rows: Bytes
    waiting: set[int]
    sent: int = 0  # Fragments.
    sent_at: float = 0.0  # When the first went.
    burst_number: int = 0  # Of the last burst that carried some of it.
    repairs: int = 0  # Queued and not yet sent.
    rounds: int = 0  # Of repair.
    lacking: dict[int, int] = field(default_factory=dict)  # As reported since that burst.

    def payload_within(self, fragments: int) -> int:
        end = fragments * self.rows.shape[1] - frames.HEADER_BYTES
        return max(0, min(end, len(self.frame.payload)))


class Outgoing:
    def __init__(self, id: int, receivers: Iterable[int], seal: Seal, geometry: Geometry) -> None:
        self.id = id
        self.receivers = set(receivers)
        self.queue: deque[Frame] = deque()
        self._seal, self._geometry = seal, geometry
        self._chunks: dict[int, _Chunk] = {}
        self._unfinished: _Chunk | None = None
        self._repairs: deque[tuple[_Chunk, int]] = deque()

    @property
    def has_repairs(self) -> bool:
        return bool(self._repairs)

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished or self.queue or self._repairs)

    @property
    def waiting(self) -> set[int]:
        """The receivers that have yet to acknowledge some frame."""
        return set().union(*(chunk.waiting for chunk in self._chunks.values()))

    @property
    def struggles(self) -> bool:
        return any(chunk.rounds > 2 for chunk in self._chunks.values())

    @property
    def starved(self) -> set[int]:
        """The receivers that keep reporting, but that no amount of repair brings some frame."""
        hopeless = (chunk for chunk in self._chunks.values() if chunk.rounds > _MOST_ROUNDS)
        return set().union(*(chunk.waiting for chunk in hopeless))

    @property
    def can_send(self) -> bool:
        if self._unfinished or self._repairs:
            return True
        if not self.queue:
            return False
        following = self.queue[0].sequence
        return following - next(iter(self._chunks), following) < OPEN_FRAMES

    def write_fresh(
        self, batch: BatchWriter, most: int, burst_number: int, now: float
    ) -> tuple[int, int, int]:
        """Add about `most` new fragments. Returns their number, payload and unused bytes."""
        chunk = self._unfinished or self._sealed(self.queue.popleft(), now)
        first, count = chunk.sent, len(chunk.rows)
        # A stub left over would cost a system call and a report of its own.
        chunk.sent = count if count - first <= most + most // 2 else first + most
        chunk.burst_number = burst_number
        self._unfinished = chunk if chunk.sent < count else None
        rows = chunk.rows[first : chunk.sent]
        batch.add(
            self.id, burst_number, chunk.frame.sequence, rows, length=chunk.length, index=first
        )
        payload = chunk.payload_within(chunk.sent) - chunk.payload_within(first)
        return len(rows), payload, 0 if self._unfinished else chunk.rows.size - chunk.length

    def write_repairs(self, batch: BatchWriter, most: int, burst_number: int) -> int:
        """Add up to `most` repairs. Returns their number."""
        count = min(most, len(self._repairs))
        for _ in range(count):
            chunk, mask = self._repairs.popleft()
            chunk.repairs -= 1
            chunk.burst_number = burst_number
            sequence, row = chunk.frame.sequence, repair.xor_rows(chunk.rows, mask)
            if mask.bit_count() > 1:
                batch.add(self.id, burst_number, sequence, row, mask=mask)
            else:  # Plain, because a receiver that has nothing yet must learn the length.
                index = mask.bit_length() - 1
                batch.add(self.id, burst_number, sequence, row, length=chunk.length, index=index)
        return count

    def hear(
        self, receiver: int, burst_number: int, status: ChannelStatus
    ) -> tuple[list[TcpFallback], float | None]:
        """Apply a status. Returns the frames it refused, and when any that overflowed was sent."""
        holes = dict(status.holes)
        fallbacks, overflow = [], None
        for sequence, chunk in list(self._chunks.items()):
            if sequence >= status.top and len(holes) == MAX_HOLES:
                break  # The status was cut short here.
            if receiver not in chunk.waiting:
                continue
            have = holes.get(sequence, 0)
            passed = chunk.sent if chunk.burst_number <= burst_number else have.bit_length()
            lacking = ~have & (1 << passed) - 1
            if chunk is self._unfinished:
                overflow = chunk.sent_at if shows_overflow(lacking) else overflow
                continue
            if have == REFUSED:
                fallbacks.append(TcpFallback(receiver, chunk.frame, 0, True))
            if have == REFUSED or (sequence < status.top and sequence not in holes):
                self._excuse(chunk, receiver)
            elif chunk.burst_number <= burst_number and not chunk.repairs:
                chunk.lacking[receiver] = lacking
                everyone = len(chunk.lacking) == len(self.receivers)
                if shows_overflow(lacking) or (
                    everyone and shows_common_overflow(chunk.lacking.values())
                ):
                    overflow = chunk.sent_at
                self._plan_repairs(chunk)
        return fallbacks, overflow

    def remove(self, receiver: int) -> list[TcpFallback]:
        """Stop serving `receiver`. Returns what it has not acknowledged."""
        self.receivers.remove(receiver)
        fallbacks = []
        for chunk in list(self._chunks.values()):
            if receiver in chunk.waiting:
                unsent = len(chunk.frame.payload) - chunk.payload_within(chunk.sent)
                fallbacks.append(
                    TcpFallback(receiver, chunk.frame, 0 if self.receivers else unsent, True)
                )
                self._excuse(chunk, receiver)
        for frame in self.queue:
            fallbacks.append(
                TcpFallback(receiver, frame, 0 if self.receivers else len(frame.payload), False)
            )
        if not self.receivers:
            self.queue.clear()
            self._repairs.clear()
            self._unfinished = None
        return fallbacks

    def _sealed(self, frame: Frame, now: float) -> _Chunk:
        plain = frame.header() + frame.payload
        length, fragment = len(plain) + TAG_BYTES, self._geometry.fragment
        flat = np.empty(-(-length // fragment) * fragment, np.uint8)
        flat[length:] = 0
        self._seal.close(self.id, frame.sequence, plain, flat.data[:length])
        chunk = _Chunk(frame, length, flat.reshape(-1, fragment), set(self.receivers), sent_at=now)
        self._chunks[frame.sequence] = chunk
        return chunk

    def _excuse(self, chunk: _Chunk, receiver: int) -> None:
        chunk.waiting.remove(receiver)
        chunk.lacking.pop(receiver, None)
        if chunk.waiting:
            self._plan_repairs(chunk)
        else:
            del self._chunks[chunk.frame.sequence]

    def _plan_repairs(self, chunk: _Chunk) -> None:
        """Wait for every receiver's word, so that their losses can share datagrams."""
        if len(chunk.lacking) == len(chunk.waiting):
            masks = repair.combine(chunk.lacking.values())
            self._repairs.extend((chunk, mask) for mask in masks)
            chunk.repairs = len(masks)
            chunk.rounds += 1
            chunk.lacking.clear()
