"""TLS connections whose every segment is counted, and an acceptor that strangers cannot block."""

import asyncio
import os
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

from netcdc.transport import sockets, timeouts
from netcdc.transport.sockets import Address, try_linux_option
from netcdc.transport.tally import FRAMING, HEADERS, REPAIR, Tally

MAX_HANDSHAKES = 256
RETRY_SECONDS = 0.1
DIAL_SECONDS = 3.0  # For one attempt. The kernel would wait ever longer between its own.
# From Linux's struct tcp_info: options, unacked, last_ack_recv, bytes_received, segs_out, segs_in,
# min_rtt, bytes_sent and bytes_retrans.
_TCP_INFO = struct.Struct("=5x B 18x I 28x I 68x Q I I 4x I 48x Q Q")
_HAS_TIMESTAMPS = 1
_LARGEST_SEGMENT = 32767  # That TCP_MAXSEG takes.


class Statistics(NamedTuple):
    sent: int = 0  # Bytes of the stream, TLS included.
    resent: int = 0
    headers: int = 0
    received: int = 0
    received_headers: int = 0
    unanswered: float = 0.0  # Seconds for which segments in flight have drawn no acknowledgement.
    least_trip: float = 0.0


class Stream(asyncio.BaseProtocol):
    """The base of every protocol over TCP."""

    def __init__(self) -> None:
        self.transport: asyncio.Transport
        self.written = 0
        self._socket: socket.socket | None = None
        self._statistics = Statistics()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # A second descriptor, to read the kernel's counts by once the loop has shut its own.
        number = transport.get_extra_info("socket").fileno()
        self._socket = socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._socket:
            self.statistics()
            self._socket.close()
            self._socket = None

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.written += len(data)
            self.transport.write(data)

    def outlast(self, patience: float) -> None:
        if self._socket:
            timeouts.outlast(self._socket, patience)

    def statistics(self) -> Statistics:
        if self._socket:
            self._statistics = statistics(self._socket)
        return self._statistics

    def count(self, tally: Tally, account: str, counted: int = 0) -> None:
        """Add this end's bytes, less the `counted` that are in the tally already."""
        statistics = self.statistics()
        tally[account, FRAMING] += max(statistics.sent, self.written) - counted
        tally[account, REPAIR] += statistics.resent
        tally[account, HEADERS] += statistics.headers


Made = TypeVar("Made", bound=Stream)


def statistics(sock: socket.socket) -> Statistics:
    if not sockets.LINUX:
        return Statistics()
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    fields = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    options, unacked, quiet, received, segments_out, segments_in, trip, sent, resent = fields
    header = 14 + 20 + 20 + (12 if options & _HAS_TIMESTAMPS else 0)
    return Statistics(
        sent=sent - resent,
        resent=resent,
        headers=segments_out * header,
        received=received,
        received_headers=segments_in * header,
        unanswered=quiet / 1e3 if unacked else 0.0,
        least_trip=trip / 1e6,
    )


def send_at_once(sock: socket.socket) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def limit_packets(sock: socket.socket, mtu: int) -> None:
    """For both directions. It must come before the connection; a listener passes it on."""
    try_linux_option(sock, socket.IPPROTO_TCP, socket.TCP_MAXSEG, min(mtu - 40, _LARGEST_SEGMENT))


async def connect(
    address: Address,
    context: ssl.SSLContext,
    make: Callable[[], Made],
    patience: float,
    mtu: int | None = None,
) -> Made:
    """A TLS connection. It rides out a break of `patience` seconds, but not a refusal."""
    deadline = time.monotonic() + patience
    while True:
        try:
            sock = await _dial(address, min(patience, DIAL_SECONDS), mtu)
            timeouts.give_up_after(sock, patience)
            _, connection = await asyncio.get_running_loop().create_connection(
                make,
                sock=sock,
                ssl=context,
                server_hostname="",
                ssl_handshake_timeout=max(patience, timeouts.BUSY_SECONDS),
            )
            return connection
        except OSError as error:
            refused = isinstance(error, ConnectionRefusedError | ssl.SSLError)
            if refused or time.monotonic() > deadline:
                raise
        await asyncio.sleep(RETRY_SECONDS)


async def _dial(address: Address, timeout: float, mtu: int | None) -> socket.socket:
    sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        send_at_once(sock)
        if mtu:  # On loopback too, which then pays the headers of a real link.
            limit_packets(sock, mtu)
        await asyncio.wait_for(asyncio.get_running_loop().sock_connect(sock, address), timeout)
    except BaseException:
        sock.close()
        raise
    return sock


def why(error: OSError) -> str:
    if error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError):
        return os.strerror(error.errno)
    return error.strerror or "no answer"


class Acceptor:
    """Accepts connections that prove the token, and counts those that do not."""

    def __init__(
        self,
        listener: socket.socket,
        context: ssl.SSLContext,
        make: Callable[[], Made],
        admit: Callable[[Made], object],
        patience: float,
    ) -> None:
        self.address: Address = listener.getsockname()
        self.rejected = 0
        self._listener, self._context, self._make, self._admit = listener, context, make, admit
        self._patience = patience
        self._handshakes: dict[asyncio.Task[Any], None] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(listener.fileno(), self._accept)

    @property
    def unfinished(self) -> int:
        return len(self._handshakes)

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()
        for handshake in self._handshakes:
            handshake.cancel()

    def _accept(self) -> None:
        with suppress(OSError):
            sock, _ = self._listener.accept()
            send_at_once(sock)
            timeouts.outlast(sock, self._patience)
            if len(self._handshakes) >= MAX_HANDSHAKES:
                oldest = next(iter(self._handshakes))
                del self._handshakes[oldest]
                oldest.cancel()
            handshake = self._loop.create_task(self._shake(sock))
            self._handshakes[handshake] = None
            handshake.add_done_callback(self._shaken)

    async def _shake(self, sock: socket.socket) -> None:
        connection = self._make()  # Kept here: uvloop would return its TLS layer in its place.
        # A busy peer is waited for; strangers are pushed out by number.
        seconds = max(self._patience, timeouts.BUSY_SECONDS)
        await self._loop.connect_accepted_socket(
            lambda: connection, sock, ssl=self._context, ssl_handshake_timeout=seconds
        )
        self._admit(connection)

    def _shaken(self, handshake: asyncio.Task[Any]) -> None:
        self._handshakes.pop(handshake, None)
        if handshake.cancelled() or handshake.exception():
            self.rejected += 1
