"""Packet sockets: whole Ethernet frames, read from and written to one device."""

import socket
import struct

# From the Linux headers; Python lacks them.
SOL_PACKET = 263
_ETH_P_ALL = 3
_PACKET_STATISTICS = 6
_PACKET_VNET_HDR = 15
_PACKET_IGNORE_OUTGOING = 23
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _SO_TIMESTAMP = 32, 33, 29

_BUFFER_BYTES = 64 << 20
_TIMEVAL = struct.Struct("ll")
_LARGEST_BATCH = 66_000


def open_device(device: str, *, reads: bool, batches: bool = False) -> socket.socket:
    """With `batches`, a header before each frame carries its GSO and checksum state along."""
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    sock.setblocking(False)
    sock.setsockopt(SOL_PACKET, _PACKET_VNET_HDR, batches)
    sock.setsockopt(SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
    sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    for forced, capped in (_SO_RCVBUFFORCE, socket.SO_RCVBUF), (_SO_SNDBUFFORCE, socket.SO_SNDBUF):
        try:
            sock.setsockopt(socket.SOL_SOCKET, forced, _BUFFER_BYTES)
        except PermissionError:
            sock.setsockopt(socket.SOL_SOCKET, capped, _BUFFER_BYTES)
    sock.bind((device, _ETH_P_ALL if reads else 0))
    return sock


def read_waiting(sock: socket.socket, most: int) -> list[tuple[int, bytes]]:
    """Frames that have arrived, each with its time in microseconds since the epoch."""
    frames = []
    for _ in range(most):
        try:
            frame, notes, _, _ = sock.recvmsg(_LARGEST_BATCH, socket.CMSG_SPACE(_TIMEVAL.size))
        except BlockingIOError:
            break
        seconds, microseconds = _TIMEVAL.unpack(notes[0][2])
        frames.append((seconds * 1_000_000 + microseconds, frame))
    return frames


def missed(sock: socket.socket) -> int:
    """Frames that found the socket full since the last call."""
    return int(struct.unpack("II", sock.getsockopt(SOL_PACKET, _PACKET_STATISTICS, 8))[1])
