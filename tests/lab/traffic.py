"""Programs that the tests run on a lab's hosts. They use nothing of netcdc.

python traffic.py FUNCTION JSON_ARGUMENTS
"""

import json
import select
import socket
import sys
import time

PORT = 9000
PAYLOAD = 1472
UDP_SEGMENT, UDP_GRO = 103, 104


def say(message):
    print(json.dumps(message), flush=True)


def udp():
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
    return sock


def listen(groups=()):
    """At each line of input, tell the numbers of the datagrams so far, and the largest read."""
    sock = udp()
    sock.setsockopt(socket.IPPROTO_UDP, UDP_GRO, 1)
    sock.bind(("", PORT))
    members = [udp() for _ in range(0, len(groups), 20)]
    for index, group in enumerate(groups):
        request = socket.inet_aton(group) + bytes(4)
        members[index // 20].setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    say("ready")
    numbers, largest = [], 0
    while True:
        if sock in select.select([sock, sys.stdin], [], [])[0]:
            data = sock.recv(65536)
            largest = max(largest, len(data))
            numbers += [int.from_bytes(data[at : at + 4]) for at in range(0, len(data), PAYLOAD)]
        elif sys.stdin.readline():
            say({"numbers": numbers, "largest": largest})
        else:
            return


def send(targets, batches=1, batch=1):
    """Send each target `batches` GSO batches of `batch` full datagrams, numbered from 0."""
    sock = udp()
    sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, PAYLOAD)
    for index, target in enumerate(targets * batches):
        numbers = range(index * batch, (index + 1) * batch)
        sock.sendto(b"".join(n.to_bytes(4).ljust(PAYLOAD) for n in numbers), (target, PORT))


def echo():
    with socket.create_server(("", PORT)) as server:
        say("ready")
        connection, _ = server.accept()
        while data := connection.recv(1 << 16):
            connection.sendall(data)


def round_trips(target, size, times):
    seconds = []
    with socket.create_connection((target, PORT)) as connection:
        for turn in range(times):
            start, message = time.monotonic(), bytes([turn]) * size
            connection.sendall(message)
            assert connection.recv(size, socket.MSG_WAITALL) == message
            seconds.append(time.monotonic() - start)
    say(seconds)


if __name__ == "__main__":
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
