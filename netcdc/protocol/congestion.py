"""Congestion control by queueing delay.

A window aims to keep a small allowance of its own bytes waiting at the bottleneck, as TCP Vegas and
FAST do. A queue that is never empty keeps the link busy, and equal allowances share it fairly.
Scattered loss says nothing about queues and is ignored. A run of losses is a queue overflowing, and
shrinks the allowance until it fits.
"""

import math

QUEUE_BYTES = 12_000
QUEUE_SECONDS = 0.004  # Fast flows queue more, to ride out a process that is not scheduled.
OVERFLOW_RUN = 3  # Consecutive datagrams. At 5% random loss, one in 8,000 starts such a run.
_FIRST_DATAGRAMS, _LEAST_DATAGRAMS = 10, 4
_LEAST_SHARE = 1 / 16


def shows_overflow(lost: int) -> bool:
    """Whether a mask of lost fragments has a run that chance is unlikely to explain."""
    for _ in range(OVERFLOW_RUN - 1):
        lost &= lost >> 1
    return bool(lost)


class Window:
    """How many bytes may be in flight through one bottleneck."""

    def __init__(self, datagram: int) -> None:
        self.size = float(_FIRST_DATAGRAMS * datagram)
        self.flight = 0
        self.limit = math.inf  # The receiver's credit.
        self._least = _LEAST_DATAGRAMS * datagram
        self._share = 1.0  # Of the full allowance, as far as the queue has room for it.
        self._doubles_below = math.inf
        self._cut_at = -math.inf

    def adapt(self, acknowledged: int, flight: int, elapsed: float, delay: float) -> None:
        """A burst sent with `flight` outstanding took `elapsed`, of which `delay` in queues."""
        rate = flight / max(elapsed, delay, 1e-6)
        allowance = (QUEUE_BYTES + rate * QUEUE_SECONDS) * self._share
        queued = rate * delay
        target = flight - queued + allowance
        if queued < allowance / 4:
            target = max(target, self.size, min(3 * flight, self._doubles_below))
        round_trips = min(1.0, acknowledged / self.size)
        self._resize(self.size + (target - self.size) * round_trips / 2)
        self._share = min(1.0, self._share + round_trips / 200)
        self._doubles_below *= 1 + round_trips / 50

    def overflowed(self, sent_at: float, now: float) -> None:
        if sent_at > self._cut_at:  # Losses from before the last cut have been answered.
            self._cut_at = now
            self._share = max(_LEAST_SHARE, self._share * 0.7)
            self._resize(self.size * 0.7)
            self._doubles_below = self.size

    def _resize(self, size: float) -> None:
        self.size = max(self._least, min(size, self.limit))


class RoundTrip:
    """Round-trip times to one receiver.

    The network's part comes from the kernel's arrival times, so it does not grow when a process
    is busy. The whole, which does, sets the timeout.
    """

    def __init__(self) -> None:
        self.latest = 0.0
        self.delay = 0.0  # The part of the latest that was spent in queues.
        self._least = math.inf
        self._mean, self._spread = 0.01, 0.005

    def measure(self, network: float, whole: float) -> None:
        self._least = min(self._least, network)
        self.latest, self.delay = network, network - self._least
        self._spread += (abs(whole - self._mean) - self._spread) / 4
        self._mean += (whole - self._mean) / 8

    @property
    def timeout(self) -> float:
        return 1.25 * self._mean + 4 * self._spread + 0.004
