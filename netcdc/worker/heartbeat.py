"""A small process beside each worker that tells the coordinator that the worker is alive.

A job can hold Python's lock for minutes, so no thread of the worker could tell a busy worker from a
frozen one. The heartbeat also ends a worker that is too busy or frozen to see that its run is over.
"""

import faulthandler
import os
import select
import signal
import socket
import ssl
import time
from contextlib import suppress
from pathlib import Path

import msgpack

from netcdc.control.connection import encode, sent
from netcdc.control.joining import Heartbeat
from netcdc.transport import tcp, timeouts
from netcdc.transport.sockets import Address

BEAT_SECONDS = 0.5
_GRACE_SECONDS = 3.0  # For the worker to end by itself.


class HeartbeatProcess:
    """Make it before any thread or event loop. `lifeline` ends the worker when it closes."""

    def __init__(self, context: ssl.SSLContext, lifeline: int | None) -> None:
        worker, (orders, self._orders) = os.getpid(), os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                os.close(self._orders)
                with suppress(OSError):
                    _beat(worker, orders, context, [] if lifeline is None else [lifeline])
                if not select.select([orders], [], [], _GRACE_SECONDS)[0]:
                    os.kill(worker, signal.SIGKILL)
            finally:
                os._exit(0)
        os.close(orders)

    def start(self, coordinator: Address, badge: str, patience: float) -> None:
        os.write(self._orders, msgpack.packb((coordinator, badge, patience)))

    def stop(self) -> None:
        """The worker then has a few seconds to end."""
        # A job's thread can still take Python's lock for good. This timer needs no lock.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        faulthandler.dump_traceback_later(_GRACE_SECONDS, file=nowhere, exit=True)
        os.close(self._orders)
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _beat(worker: int, orders: int, context: ssl.SSLContext, lifelines: list[int]) -> None:
    """Returns when the worker, its coordinator or its launcher has gone."""
    if orders not in select.select([orders, *lifelines], [], [])[0]:
        return
    if not (order := os.read(orders, 4096)):
        return
    coordinator, badge, patience = msgpack.unpackb(order, use_list=False)
    plain = _dial(coordinator, patience, [orders, *lifelines])
    plain.settimeout(None)
    tcp.send_at_once(plain)
    timeouts.give_up_after(plain, patience)
    with context.wrap_socket(plain) as connection:
        connection.sendall(encode(Heartbeat(badge)))
        while not select.select([orders, connection.fileno(), *lifelines], [], [], BEAT_SECONDS)[0]:
            if os.getppid() != worker:
                return
            if not _is_stopped(worker):
                connection.sendall(encode(sent(tcp.statistics(connection))))  # The beat.


def _dial(coordinator: Address, patience: float, pipes: list[int]) -> socket.socket:
    """Rides out a break in the network, unless one of `pipes` closes."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return socket.create_connection(coordinator, tcp.DIAL_SECONDS)
        except OSError as error:
            hopeless = isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline
            if hopeless or select.select(pipes, [], [], tcp.RETRY_SECONDS)[0]:
                raise


def _is_stopped(pid: int) -> bool:
    with suppress(FileNotFoundError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] in b"Tt"
    return False
