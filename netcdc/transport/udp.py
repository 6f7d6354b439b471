"""UDP sockets that move a batch of datagrams a system call, where the kernel can."""

import errno
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress

from netcdc.buffers import Bytes
from netcdc.transport import sockets
from netcdc.transport.sockets import Address, try_linux_option

# Linux's values, which Python does not name.
_IP_MTU_DISCOVER, _IP_PMTUDISC_DO, _IP_MTU = 10, 2, 14
_UDP_SEGMENT, _UDP_GRO, _SO_TIMESTAMPNS = 103, 104, 35
_TIMESPEC, _INT = struct.Struct("ll"), struct.Struct("i")
_ANCILLARY_BYTES = socket.CMSG_SPACE(_TIMESPEC.size) + socket.CMSG_SPACE(_INT.size)
_READS_A_TURN = 48  # So that one busy socket cannot starve the loop.


def prepare(sock: socket.socket, buffer: int) -> socket.socket:
    sock.setblocking(False)
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        with suppress(OSError):  # Linux caps a size that is too large; others refuse it.
            sock.setsockopt(socket.SOL_SOCKET, option, buffer)
    forbid_fragments(sock)
    try_linux_option(sock, socket.IPPROTO_UDP, _UDP_GRO, 1)
    try_linux_option(sock, socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
    return sock


def forbid_fragments(sock: socket.socket) -> None:
    try_linux_option(sock, socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_DO)


def join(group: Address, interface: str, buffer: int) -> socket.socket:
    """A socket bound to one group: it hears nothing else, and has a buffer to itself."""
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(group)
        request = socket.inet_aton(group[0]) + socket.inet_aton(interface)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    except OSError:
        sock.close()
        raise
    return prepare(sock, buffer)


def path_mtu(address: Address) -> int | None:
    """The MTU of this host's route to `address`, where the system tells. Nothing is sent."""
    if not sockets.LINUX:
        return None
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.connect(address)
        return sock.getsockopt(socket.IPPROTO_IP, _IP_MTU)


def drain(sock: socket.socket, space: Bytes) -> Iterator[tuple[Address, Bytes, int, float]]:
    """Each batch's source, bytes, datagram size and time of arrival. The bytes lie in `space`."""
    for _ in range(_READS_A_TURN):
        try:
            size, ancillary, _flags, source = sock.recvmsg_into([space.data], _ANCILLARY_BYTES)
        except OSError:
            return
        segment, age = size, 0.0
        for level, _kind, value in ancillary:
            if level == socket.IPPROTO_UDP:
                (segment,) = _INT.unpack(value)
            else:
                seconds, nanoseconds = _TIMESPEC.unpack(value)
                age = max(0.0, time.time() - seconds - nanoseconds / 1e9)
        if size:
            # This clock is read last, so that a pause between the two makes an arrival look late.
            # One that looked early would lower the path's least delay for good.
            yield source, space[:size], segment, time.monotonic() - age


class BatchSocket:
    """Sends datagrams of one size, laid end to end."""

    def __init__(self, sock: socket.socket, datagram: int) -> None:
        self._socket, self._datagram = sock, datagram
        self.errors: dict[Address, tuple[float, OSError]] = {}  # The latest, and its time.
        self.segments = try_linux_option(sock, socket.IPPROTO_UDP, _UDP_SEGMENT, datagram)

    def send(self, batch: memoryview, address: Address) -> memoryview:
        """Returns what the socket has no room for yet. Any other failure is a loss."""
        while batch:
            part = batch if self.segments else batch[: self._datagram]
            try:
                self._socket.sendto(part, address)
            except BlockingIOError:
                break
            except OSError as error:
                if self.segments and error.errno in (errno.EIO, errno.EINVAL):
                    # The option can be accepted by a device that then cannot honour it.
                    self.segments = False
                    try_linux_option(self._socket, socket.IPPROTO_UDP, _UDP_SEGMENT, 0)
                    continue
                self.errors[address] = time.monotonic(), error
            batch = batch[len(part) :]
        return batch
