"""Delay for kernels without netem: holds each frame that a host sends, then passes it on."""

import errno
import heapq
import itertools
import select
import socket
import sys
import time
from collections.abc import Mapping
from typing import IO, Any

from netcdc.lab import frames


class Relay:
    def __init__(self, delays: Mapping[int, float]) -> None:
        """`delays` has the seconds for each host whose frames pass through here."""
        self._routes = {
            frames.open_device(f"host{host}", reads=True, batches=True): (
                frames.open_device(f"up{host}", reads=False, batches=True),
                delay,
            )
            for host, delay in delays.items()
        }
        self._held: list[tuple[float, int, socket.socket, bytes]] = []
        self._order = itertools.count()
        self._latest = dict.fromkeys(self._routes, 0.0)

    def run_until_readable(self, stop: IO[str]) -> None:
        watched: list[Any] = [stop, *self._routes]
        # select, because the timeouts of poll and epoll are whole milliseconds.
        while True:
            wait = max(self._held[0][0] - time.monotonic(), 0) if self._held else None
            readable = select.select(watched, [], [], wait)[0]
            if stop in readable:
                break
            for source in readable:
                self._hold(source)
            self._release()
        if missed := sum(map(frames.missed, self._routes)):
            print(
                f"netcdc: The lab's delay fell behind and lost {missed} frames. Lower --rate,"
                " raise the sysctl net.core.rmem_max, or use a kernel with netem.",
                file=sys.stderr,
            )

    def _hold(self, source: socket.socket) -> None:
        target, delay = self._routes[source]
        arrived = frames.read_waiting(source, 64)
        # The delay runs from the kernel's stamp, so time spent waiting for a core is not added.
        now, wall = time.monotonic(), time.time()
        for microseconds, frame in arrived:
            waited = max(wall - microseconds / 1e6, 0)
            # Never before an earlier frame of the same host: a link keeps order.
            self._latest[source] = due = max(now - waited + delay, self._latest[source])
            heapq.heappush(self._held, (due, next(self._order), target, frame))

    def _release(self) -> None:
        now = time.monotonic()
        while self._held and self._held[0][0] <= now:
            _, _, target, frame = heapq.heappop(self._held)
            try:
                target.send(frame)
            except OSError as error:
                if error.errno not in (errno.ENOBUFS, errno.EAGAIN):  # The link's queue is full.
                    raise
