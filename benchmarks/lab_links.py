"""Does a lab link carry its stated rate, and how long does a lab take to come up?

python benchmarks/lab_links.py [--lab docker] [--delay 5ms] [--seconds 3]

One host sends flat out. A receiver times what arrives, as Ethernet bytes, after a warm-up. Each
figure is that rate over the stated one, so 1.000 is exact. On a shared medium, the
acknowledgements of TCP take about 2% of it.
"""

import argparse
import json
import socket
import statistics
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE

from netcdc.config import TOPOLOGIES, Config
from netcdc.lab import Network, open_lab

SCRIPT = Path(__file__).resolve()
GROUP, PORT = "239.1.2.3", 9000
UDP_SEGMENT, UDP_GRO = 103, 104
FRAME, DATAGRAM = 1514, 1472
WARM_UP = 3.0  # At 10 Mbit/s, TCP takes this long to fill the holes that its start left.
RATES = {"10mbit": 10**7, "100mbit": 10**8, "1000mbit": 10**9}


def receive(protocol, seconds):
    if protocol == "tcp":
        server = socket.create_server(("", PORT))
        print(flush=True)
        sock = server.accept()[0]
        payload = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)
    else:
        sock, payload = socket.socket(type=socket.SOCK_DGRAM), DATAGRAM
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        sock.setsockopt(socket.IPPROTO_UDP, UDP_GRO, 1)
        membership = socket.inet_aton(GROUP) + bytes(4)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        sock.bind(("", PORT))
        print(flush=True)
    sock.settimeout(10)
    buffer = bytearray(1 << 20)

    def read_for(duration):
        received, start = 0, time.monotonic()
        while (elapsed := time.monotonic() - start) < duration:
            received += sock.recv_into(buffer)
        return received / payload * FRAME * 8 / elapsed

    read_for(WARM_UP)
    print(read_for(seconds))


def send(protocol, seconds, target):
    if protocol == "tcp":
        sock = socket.create_connection((target, PORT))
    else:
        sock = socket.socket(type=socket.SOCK_DGRAM)
        sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, DATAGRAM)
        # Less than the link's queue, so that a full link blocks the sender and drops nothing.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 40_000)
        sock.connect((GROUP, PORT))
    batch, end = bytes(40 * DATAGRAM), time.monotonic() + WARM_UP + seconds + 0.5
    with suppress(ConnectionError):  # The receiver has what it needs.
        while time.monotonic() < end:
            sock.sendall(batch)


def carried(lab, protocol, receivers, seconds):
    """Bits a second at the slowest receiver."""

    def start(host, *arguments):
        argv = [*lab.python, str(SCRIPT), "--on-host", json.dumps(arguments)]
        return stack.enter_context(lab.spawn(host, argv, stdout=PIPE))

    with ExitStack() as stack:
        programs = [start(host, "receive", protocol, seconds) for host in receivers]
        for program in programs:
            program.stdout.readline()
        start(0, "send", protocol, seconds, lab.address(receivers[0]))
        return min(float(program.stdout.readline()) for program in programs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lab", default="netns", choices=["netns", "docker"])
    parser.add_argument("--delay")
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()

    def lab_of(workers, **settings):
        config = Config.from_options({"delay": options.delay, **settings})
        return open_lab(options.lab, Network.from_config(config, workers), paths=[SCRIPT.parent])

    print(f"{'topology':10}{'rate':>10}{'multicast':>11}{'TCP':>8}")
    for topology in TOPOLOGIES:
        for name, rate in RATES.items():
            with lab_of(7, topology=topology, rate=name) as lab:
                multicast = carried(lab, "udp", [1, 2, 3, 4], options.seconds) / rate
                tcp = carried(lab, "tcp", [1], options.seconds) / rate
            print(f"{topology:10}{name:>10}{multicast:11.3f}{tcp:8.3f}", flush=True)

    with lab_of(7) as lab:
        fastest = carried(lab, "udp", [1, 2, 3, 4], options.seconds)
    print(f"With no limit, multicast to 4 of 8 hosts carries {fastest / 1e9:.1f} Gbit/s.")

    for topology in TOPOLOGIES:
        times = []
        for _ in range(3):
            start = time.monotonic()
            with lab_of(31, topology=topology, rate="100mbit", loss="1%"):
                times.append(time.monotonic() - start)
        print(f"31 workers, {topology}, with loss: up in {statistics.median(times):.2f} s.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--on-host"]:
        role, *arguments = json.loads(sys.argv[2])
        {"send": send, "receive": receive}[role](*arguments)
    else:
        main()
