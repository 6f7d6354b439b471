"""Congestion control by queueing delay.

A window aims to keep a small allowance of its own bytes waiting at the bottleneck, as TCP Vegas and
FAST do. A queue that is never empty keeps the link busy, and equal allowances share it fairly.
Scattered loss says nothing about queues and is ignored. Clustered loss is a queue overflowing, and
shrinks the allowance until it fits.
"""

import math
from collections import deque
from collections.abc import Collection
from functools import reduce
from operator import and_
from typing import NamedTuple

QUEUE_BYTES = 8_000
QUEUE_SECONDS = 0.004  # Fast flows queue more, to ride out a process that is not scheduled.
# Losses that chance seldom explains: at 5% random loss, about one frame in a thousand shows them.
_OVERFLOW_RUN, _OVERFLOW_LOSSES, _OVERFLOW_WITNESSES = 4, 9, 4
_FIRST_DATAGRAMS, _LEAST_DATAGRAMS = 10, 2
_GAIN = 0.3  # Of the way to its target, that a window moves in a round trip. More oscillates.
_FIRST_GAIN = 0.6
_LEAST_SHARE = 1 / 16
_FLOOR_BYTES = 6_000
_REGROWTH_BYTES = 16e6  # Sent without overflow, to win back the whole allowance.
_STANDING_BURSTS = 4


def shows_overflow(lost: int) -> bool:
    """Whether one receiver's mask of lost fragments has a long run, or a great many."""
    runs = lost
    for _ in range(_OVERFLOW_RUN - 1):
        runs &= runs >> 1
    return bool(runs) or lost.bit_count() >= _OVERFLOW_LOSSES


def shows_common_overflow(lost: Collection[int]) -> bool:
    """Whether several receivers all lost the same fragments, as they do at a queue they share."""
    return len(lost) > 1 and reduce(and_, lost).bit_count() * len(lost) >= _OVERFLOW_WITNESSES


class Flight(NamedTuple):
    """A window as one burst left."""

    bytes: int  # Outstanding, that burst included.
    since: float  # When they began to be.


class CongestionWindow:
    """How many bytes may be in flight through one bottleneck."""

    def __init__(self, datagram: int) -> None:
        self.size = self._first = float(_FIRST_DATAGRAMS * datagram)
        self.flight = 0
        self.allowance = float(QUEUE_BYTES)
        self.limit = math.inf  # The receiver's credit.
        self._since = 0.0
        self._bytes = self._seconds = 0.0  # Smoothed apart, so that stalls weigh in the rate.
        self._starting = True  # Until a queue is first seen.
        self._least = _LEAST_DATAGRAMS * datagram
        self._share = 1.0  # Of the full allowance, as far as the queue has room for it.
        self._doubles_below = math.inf
        self._cut_at = -math.inf

    def start_smaller(self, weight: float) -> None:
        if self._starting:
            self._resize(min(self.size, weight * self._first))

    def send(self, size: int, now: float) -> Flight:
        if not self.flight:
            self._since = now
        self.flight += size
        return Flight(self.flight, self._since)

    def release(self, size: int, now: float) -> None:
        self.flight -= size
        self._since = now

    def adapt(
        self,
        released: int,
        flight: Flight,
        delay: float,
        now: float,
        weight: float = 1.0,
        common: float = 0.0,
    ) -> None:
        """A burst that left with `flight` has just been heard of, and spent `delay` in queues.

        `weight` scales the allowance. The `common` part of the delay does not slow the window's
        growth, but it does count against the allowance: otherwise a sender whose receivers are all
        busy would gain on those with an idle one, and starve them.
        """
        self._bytes += (flight.bytes - self._bytes) / 4
        self._seconds += (max(now - flight.since, delay, 1e-6) - self._seconds) / 4
        rate = self._bytes / self._seconds
        self.allowance = (QUEUE_BYTES + rate * QUEUE_SECONDS) * self._share * weight
        spare = self.allowance - rate * delay
        empty = spare > 0 and rate * (delay - common) < self.allowance / 10
        self._starting &= empty
        if spare < 0:
            target = min(self.size, flight.bytes) + spare
        else:
            target = max(self.size + spare, min(3 * self.size, self._doubles_below) if empty else 0)
            target = min(target, max(self.size, 4 * flight.bytes))  # Only a window in use grows.
        round_trips = min(1.0, released / self.size)
        self._resize(
            self.size
            + (target - self.size) * round_trips * (_FIRST_GAIN if self._starting else _GAIN)
        )
        self._share = min(1.0, self._share + released / _REGROWTH_BYTES)
        self._doubles_below *= 1 + round_trips / 50

    def overflowed(self, sent_at: float, now: float) -> None:
        if sent_at > self._cut_at:  # Losses from before the last cut have been answered.
            self._cut_at, self._starting = now, False
            self._cut()

    def _cut(self) -> None:
        self._share = max(_LEAST_SHARE, self._share * 0.6)
        self._resize(self.size * 0.7)
        self._doubles_below = self.size

    def _resize(self, size: float) -> None:
        self.size = max(self._least, min(size, self.limit))


class FarWindow(CongestionWindow):
    """One receiver's window. It has a floor while that receiver has no queue of its own.

    A receiver reports twice a window, and so do the others on its channels. The floor keeps all
    those reports to a few hundredths of the payload.
    """

    def __init__(self, datagram: int) -> None:
        super().__init__(datagram)
        self.companions = 0  # The most other receivers on any of its channels.
        self._floor_share = 0.3

    def compare(self, delay: float, near_delay: float) -> None:
        """Its latest burst queued for `delay`, and the quickest receiver's for `near_delay`."""
        own_queue = delay > 1.5 * near_delay + QUEUE_SECONDS
        self._scale_floor(0.5 if own_queue else 1.25)

    def _cut(self) -> None:
        self._scale_floor(0.5)
        super()._cut()

    def _scale_floor(self, factor: float) -> None:
        self._floor_share = max(_LEAST_SHARE, min(1.0, self._floor_share * factor))

    def _resize(self, size: float) -> None:
        super()._resize(max(size, self._floor_share * self.companions * _FLOOR_BYTES))


class Delays:
    """Times on the way to one receiver and back.

    The network's come from the kernel's timestamps, so they do not grow when a process is busy. The
    whole round trip, which does, sets the timeout.
    """

    def __init__(self) -> None:
        self.queueing = 0.0  # On the way there, for the latest burst.
        self.elapsed = 0.0  # From sending that burst to hearing of it.
        self._recent = deque([0.0], _STANDING_BURSTS)
        self._least_there = self._least_trip = math.inf
        self._mean, self._spread = 0.01, 0.005

    def measure(self, there: float, trip: float, elapsed: float) -> None:
        """`there` is the difference of two clocks, so only its changes mean anything."""
        self._least_there = min(self._least_there, there)
        self._least_trip = min(self._least_trip, trip)
        # Reports that queue on the way back say nothing of the way there, so the round trip
        # serves only to bound what the drift of the clocks can do.
        both_ways = trip - self._least_trip
        self.queueing = min(max(there - self._least_there, both_ways / 8), both_ways)
        self._recent.append(self.queueing)
        self.elapsed = elapsed
        self._spread += (abs(elapsed - self._mean) - self._spread) / 4
        self._mean += (elapsed - self._mean) / 8

    @property
    def standing(self) -> float:
        """What each of the last few bursts queued for.

        One burst proves no queue: its sender may have lost the processor after timing it.
        """
        return min(self._recent)

    @property
    def timeout(self) -> float:
        return 1.25 * self._mean + 4 * self._spread + 0.004
