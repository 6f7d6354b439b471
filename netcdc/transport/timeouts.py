"""When the kernel retries a TCP connection, and when it gives one up.

Left alone, it gives up after a number of retries (tcp_retries2), whatever time they took. So every
connection is told a time: its `patience`, in seconds, which follows from --lost-after.
"""

import socket

from netcdc.transport import sockets
from netcdc.transport.sockets import try_linux_option

BUSY_SECONDS = 3600.0  # How long a peer whose host still answers may leave its data unread.
LONGEST_SECONDS = (2**31 - 1) // 1000  # The kernel counts milliseconds in an int: 24 days.

_TCP_THIN_LINEAR_TIMEOUTS, _TCP_RTO_MAX_MS = 16, 44
_LONGEST_KEEPIDLE = 32767
_SHORTEST_GAP, _LONGEST_GAP = 2.0, 120.0  # Between retries. The kernel allows no longer one.
# Fifteen unanswered probes of a closed window end a connection, whatever its time. With gaps that
# double up to this share of the patience, they last longer than the patience.
_GAP_SHARE = 1 / 8


def give_up_after(sock: socket.socket, patience: float) -> None:
    """Break the connection once the other host has been silent this long, and no sooner."""
    _retry_for(sock, patience, patience)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sockets.LINUX:
        idle = int(min(max(1, patience / 2), _LONGEST_KEEPIDLE))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, idle)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)


def outlast(sock: socket.socket, patience: float) -> None:
    """For a connection whose silence the caller judges. The kernel's own limit would also count
    the time for which a busy peer keeps its window closed."""
    _retry_for(sock, patience, max(patience, BUSY_SECONDS))
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 0)


def _retry_for(sock: socket.socket, patience: float, limit: float) -> None:
    # Without these two, a few losses in a row back a quiet connection off for many seconds.
    gap = min(max(_SHORTEST_GAP, patience * _GAP_SHARE), _LONGEST_GAP)
    try_linux_option(sock, socket.IPPROTO_TCP, _TCP_THIN_LINEAR_TIMEOUTS, 1)
    try_linux_option(sock, socket.IPPROTO_TCP, _TCP_RTO_MAX_MS, int(gap * 1000))
    if sockets.LINUX:
        milliseconds = int(min(limit, LONGEST_SECONDS) * 1000)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
