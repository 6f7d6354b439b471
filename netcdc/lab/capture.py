"""Runs on the switch, and writes every frame that crosses it to standard output as pcap.

Its messages therefore go to standard error: `Up`, and `Captured` in answer to `Stop`.
"""

import select
import socket
import struct
import sys

from netcdc.errors import NetworkError
from netcdc.lab import frames
from netcdc.lab.messages import Captured, Up
from netcdc.lab.wiring import BRIDGE, MONITOR
from netcdc.pipes import Pipe

_FILE_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)  # Microseconds, Ethernet.
_RECORD_HEADER = struct.Struct("=IIII")
_PACKET_ADD_MEMBERSHIP, _PACKET_MR_PROMISC = 1, 1


def _capture(owner: Pipe) -> None:
    monitor = frames.open_device(MONITOR, reads=True)
    # The kernel takes this back when the socket closes, however the process ends.
    promiscuous = struct.pack("iHH8x", socket.if_nametoindex(BRIDGE), _PACKET_MR_PROMISC, 0)
    monitor.setsockopt(frames.SOL_PACKET, _PACKET_ADD_MEMBERSHIP, promiscuous)
    owner.send(Up())

    with open(sys.stdout.fileno(), "wb", buffering=1 << 20) as out:
        out.write(_FILE_HEADER)
        stopping = False
        while not stopping:
            stopping = sys.stdin in select.select([sys.stdin, monitor], [], [])[0]
            for microseconds, frame in frames.read_waiting(monitor, 200_000 if stopping else 1000):
                time = divmod(microseconds, 1_000_000)
                out.write(_RECORD_HEADER.pack(*time, len(frame), len(frame)) + frame)
    owner.send(Captured(frames.missed(monitor)))


def main() -> None:
    owner = Pipe(sys.stdin.buffer, sys.stderr.buffer)
    try:
        _capture(owner)
    except OSError as error:
        owner.fail(NetworkError(str(error.strerror)))


if __name__ == "__main__":
    main()
