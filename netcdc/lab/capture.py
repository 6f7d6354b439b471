"""Runs on the switch, and writes every frame that crosses it to standard output as pcap.

It says "ready" on standard error, and stops when standard input closes.
"""

import select
import socket
import struct
import sys

from netcdc.lab import frames
from netcdc.lab.wiring import BRIDGE, MONITOR

_FILE_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)  # Microseconds, Ethernet.
_RECORD_HEADER = struct.Struct("=IIII")
_PACKET_ADD_MEMBERSHIP, _PACKET_MR_PROMISC = 1, 1


def main() -> None:
    monitor = frames.open_device(MONITOR, reads=True)
    # The kernel takes this back when the socket closes, however the process ends.
    promiscuous = struct.pack("iHH8x", socket.if_nametoindex(BRIDGE), _PACKET_MR_PROMISC, 0)
    monitor.setsockopt(frames.SOL_PACKET, _PACKET_ADD_MEMBERSHIP, promiscuous)
    print("ready", file=sys.stderr, flush=True)

    with open(sys.stdout.fileno(), "wb", buffering=1 << 20) as out:
        out.write(_FILE_HEADER)
        stopping = False
        while not stopping:
            stopping = sys.stdin in select.select([sys.stdin, monitor], [], [])[0]
            for microseconds, frame in frames.read_waiting(monitor, 200_000 if stopping else 1000):
                time = divmod(microseconds, 1_000_000)
                out.write(_RECORD_HEADER.pack(*time, len(frame), len(frame)) + frame)
    if missed := frames.missed(monitor):
        print(f"it lacks {missed} frames that came too fast. Lower --rate", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(error.strerror)
